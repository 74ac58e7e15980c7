name: git
version: 0.1.0
description: Show and commit changes in a git repository
needs: ["exec(git)", "fs(./**)"]
tools:
  status: {risk: execute}
  diff: {risk: execute}
  log: {risk: execute}
  commit: {risk: execute}
