name: probe
version: 0.1.0
description: Tries one thing at a time, for the host's tests
needs: [fs, exec, net, env]
tools:
  echo: {risk: read}
  spin: {risk: read}
  sleep: {risk: read}
  grow: {risk: read}
  trap: {risk: read}
  flood: {risk: read}
  print: {risk: read}
  hold-open: {risk: read, main: {name: path, kind: path}}
  env: {risk: read}
  connect: {risk: execute}
  counter: {risk: read}
  paid: {risk: read, cost: 5}
  image: {risk: read}
  state-get: {risk: read}
  state-set: {risk: write}
  state-delete: {risk: write}
  state-keys: {risk: read}
  run: {risk: execute, main: {name: program, kind: command}}
  http:
    risk: destructive
    main: {name: url, kind: url}
    operation: {name: method, values: [GET, HEAD, OPTIONS, POST, PUT, PATCH, DELETE]}
  fs-read: {risk: read}
  fs-write: {risk: write}
  fs-any: {risk: destructive}
