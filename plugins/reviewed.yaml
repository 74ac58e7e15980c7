# The list that ships with the host. `cargo xtask bundle` writes `serial` and `entries`.
version: 1
serial: 0
entries: []
revoked: []
