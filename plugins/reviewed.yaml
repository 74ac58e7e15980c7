# The list that ships with the host. `cargo xtask bundle` writes `serial` and `entries`.
version: 1
serial: 4
entries:
- name: api
  version: 0.1.0
  kind: component
  source: bundled:api
  sha256: ca19952fe6da1ddc5863b3c3cc731c1d1abfa88853b76faf22cf3b7d46a9cf5f
- name: fetch
  version: 0.1.0
  kind: component
  source: bundled:fetch
  sha256: 885fd63cf5d8c64bf7939dac53f88a6c2215135fb274ee9e6a5d9f1b7b5071f8
- name: files
  version: 0.1.0
  kind: component
  source: bundled:files
  sha256: 6cf17953c99faf1a3dcf7041857fff9622edc89f0976b6948080237adb3a2a05
- name: git
  version: 0.1.0
  kind: component
  source: bundled:git
  sha256: 69b5f6c11704996921bf1482ef07e17d846221490c42e721148bb294bcdf4cb1
- name: shell
  version: 0.1.0
  kind: component
  source: bundled:shell
  sha256: 4b0789f75210fca21d0ee9983e1ae256e1ad57865b2b1c8b4beda3b5b4fee20e
revoked: []
