name: files
version: 0.1.0
description: Read, search and change files
needs: [fs]
tools:
  read: {risk: read, main: {name: path, kind: path}}
  list: {risk: read, main: {name: path, kind: path}}
  glob: {risk: read, main: {name: path, kind: path}}
  search: {risk: read, main: {name: path, kind: path}}
  create: {risk: write, main: {name: path, kind: path}}
  edit: {risk: write, main: {name: path, kind: path}}
  overwrite: {risk: destructive, main: {name: path, kind: path}}
  move: {risk: destructive, main: {name: from, kind: path}}
  delete: {risk: destructive, main: {name: path, kind: path}}
