name: api
version: 0.1.0
description: Call a REST API that an OpenAPI spec describes
# `portcullis api add` gives each instance the needs of its own server.
needs: []
tools:
  routes: {risk: read}
  get: {risk: read, main: {name: path, kind: text}}
  request:
    risk: destructive
    main: {name: path, kind: text}
    operation: {name: method, values: [GET, HEAD, OPTIONS, POST, PUT, PATCH, DELETE]}
