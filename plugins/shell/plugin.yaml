name: shell
version: 0.1.0
description: Run programs from a command line
needs: [fs, exec, net]
tools:
  run: {risk: execute, main: {name: command, kind: command}}
