name: fetch
version: 0.1.0
description: Read web pages and send HTTP requests
needs: [net]
tools:
  get: {risk: read, main: {name: url, kind: url}}
  request:
    risk: destructive
    main: {name: url, kind: url}
    operation: {name: method, values: [GET, HEAD, OPTIONS, POST, PUT, PATCH, DELETE]}
