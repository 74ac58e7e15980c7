name: editor
version: 0.1.0
needs: ["fs(./**)"]
tools:
  set-scene: {risk: write, main: {name: path, kind: path}}
  append: {risk: write, main: {name: path, kind: path}}
