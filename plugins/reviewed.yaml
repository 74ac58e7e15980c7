# The list that ships with the host. `cargo xtask bundle` writes `serial` and `entries`.
version: 1
serial: 6
entries:
- name: api
  version: 0.1.0
  kind: component
  source: bundled:api
  sha256: 5034af4176b9957c75bb2afbf8af72675b2e8ed2cca36dbfb44e2d3278f578a8
- name: fetch
  version: 0.1.0
  kind: component
  source: bundled:fetch
  sha256: 1977e007fb41420b758ea1c452505b4c04cdbd7277fb918ed48d1b03714e6619
- name: files
  version: 0.1.0
  kind: component
  source: bundled:files
  sha256: 6cf17953c99faf1a3dcf7041857fff9622edc89f0976b6948080237adb3a2a05
- name: git
  version: 0.1.0
  kind: component
  source: bundled:git
  sha256: a79ef49c90734e44f7504ac0c83759e3b976936a16bd3b16c715c21f063790dc
- name: shell
  version: 0.1.0
  kind: component
  source: bundled:shell
  sha256: f9d32208a91ba1404531c1c07ada08777c2f784f92a245e01644c533c351612b
revoked: []
