name: echo
version: 1.0.0
instance: reuse
tools:
  echo: {risk: read}
