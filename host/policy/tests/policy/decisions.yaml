# Worked examples of the permission model.
#
# The home folder is ~, and the project is ~/proj, marked by .git. No path is a link.
# A check is [extension, action, decision, by], with the tool as a fifth item where it matters. With no tool,
# no tag applies. The extensions are files, shell and fetch, and:
#   plain:  a component with no manifest
#   docs:   a component with the tools search-docs and resolve-library (read), and no routes
#   remote: a native add-on; connect (execute) has the operations exec and upload, and a text main argument
#   stripe: needs net(api.stripe.com), with the routes /v1/account, /v1/charges, /v1/customers,
#           /v1/customers/search, /v1/customers/{customer}, /v1/customers/{customer}/balance_transactions

- name: no settings
  checks:
    - [files, "fs(read:./src/a.rs)", allow, mode]
    - [files, "fs(write:./src/a.rs)", allow, mode]
    - [files, "fs(delete:./src/a.rs)", ask, mode]
    - [files, "fs(read:~/notes.txt)", ask, mode]
    - [files, "fs(write:~/proj-old/a.rs)", ask, mode]
    - [files, "fs(read:./.env)", ask, protected]
    - [files, "fs(read:./app/.env.local)", ask, protected]
    - [files, "fs(read:./.env.example)", allow, mode]
    - [files, "fs(read:./.git/config)", allow, mode]
    - [files, "fs(write:./.git/config)", ask, protected]
    - [files, "fs(write:./.git/hooks/pre-commit)", deny, floor]
    - [files, "fs(write:./.portcullis/settings.yaml)", deny, floor]
    - [files, "fs(read:./../.ssh/id_ed25519)", deny, floor]
    - [files, "exec(git status)", deny, reach]
    - [files, "fs(write:./a)", deny, risk, read]
    - [files, "fs(delete:./a)", deny, risk, edit]
    - [shell, "exec(git status)", ask, mode]
    - [shell, "exec(sudo ls)", deny, floor]
    - [fetch, "net(GET:https://example.com/)", ask, mode]
    - [fetch, "net(POST:https://example.com/)", deny, risk, get]
    - [fetch, "net(GET:http://localhost:3000/)", ask, protected]
    - [plain, "fs(read:./a)", deny, reach]

- name: full control stops asking, and lifts no deny
  global: {mode: full-control, rules: {ask: ["exec(git push)"], deny: ["exec(aws)"]}}
  checks:
    - [files, "fs(delete:./a)", allow, mode]
    - [files, "fs(write:./.git/config)", allow, mode]
    - [files, "fs(read:~/.aws/credentials)", deny, floor]
    - [shell, "exec(ls)", allow, mode]
    - [shell, "exec(git push origin)", ask, rule]
    - [shell, "exec(aws s3 ls)", deny, rule]
    - [plain, "net(GET:https://example.com/)", deny, reach]

- name: deny beats ask beats allow
  global:
    rules:
      allow: ["exec(git *)", "exec(rm *)", "exec(jq)", "exec(cargo test)", "exec(cat src/*.rs)"]
      ask: ["exec(git diff *)", "exec(rm *)"]
      deny: ["exec(rm *)", "exec(git reset)"]
  checks:
    - [shell, "exec(git log --oneline)", allow, rule]
    - [shell, "exec(git diff)", ask, rule]
    - [shell, "exec(rm a)", deny, rule]
    - [shell, "exec(/bin/rm a)", deny, rule]
    - [shell, "exec(git -C dir reset --hard)", deny, rule]
    - [shell, "exec(./git log)", ask, mode]
    - [shell, "exec(jq . a.json)", allow, rule]
    - [shell, "exec(cargo test)", allow, rule]
    - [shell, "exec(cargo test --release)", ask, mode]
    - [shell, "exec(cat src/a.rs)", allow, rule]
    - [shell, "exec(cat src/../../a.rs)", ask, mode]

- name: paths
  global:
    protected: [project.godot]
    rules:
      allow: ["fs(write:/app/*)", "fs(write:~/work/scratch/**)", "fs(./**)", "fs(read:./.env.test)", "fs(~/.aws/**)"]
      deny: ["fs(./secrets)", "fs(*.pem)", "fs(write:./vendor/**)"]
  checks:
    - [files, "fs(write:/app/a)", allow, rule]
    - [files, "fs(read:/app/a)", allow, rule]
    - [files, "fs(delete:/app/a)", ask, mode]
    - [files, "fs(write:/app/a/b)", ask, mode]
    - [files, "fs(write:~/work/scratch/a/.b)", allow, rule]
    - [files, "fs(write:~/work/Scratch/a)", ask, mode]
    - [files, "fs(read:./Secrets/deep/a)", deny, rule]
    - [files, "fs(read:./secrets2/a)", allow, rule]
    - [files, "fs(read:./a/b/key.pem)", deny, rule]
    - [files, "fs(read:./vendor/a)", allow, rule]
    - [files, "fs(delete:./vendor)", deny, rule]
    - [files, "fs(read:./.env)", ask, protected]
    - [files, "fs(read:./.env.test)", allow, rule]
    - [files, "fs(write:./project.godot)", ask, protected]
    - [files, "fs(read:~/.aws/config)", deny, floor]

- name: hosts
  global:
    rules:
      allow: ["net(GET:*.example.com)", "net(example.org/docs/**)", "net(127.0.0.1:8080)"]
      deny: ["net(admin.example.com)", "net(example.org/docs/private)"]
  checks:
    - [fetch, "net(GET:https://a.b.example.com/x)", allow, rule]
    - [fetch, "net(GET:https://example.com/)", ask, mode]
    - [fetch, "net(GET:https://badexample.com/)", ask, mode]
    - [fetch, "net(POST:https://a.example.com/)", ask, mode]
    - [fetch, "net(GET:http://a.example.com/)", ask, mode]
    - [fetch, "net(GET:https://a.example.com:8443/)", ask, mode]
    - [fetch, "net(GET:http://ADMIN.example.com.:81/)", deny, rule]
    - [fetch, "net(GET:https://example.org/docs/a?b=c)", allow, rule]
    - [fetch, "net(GET:https://example.org/docs/../a)", ask, mode]
    - [fetch, "net(GET:https://example.org/docs//%70rivate/a)", deny, rule]
    - [fetch, "net(GET:http://127.0.0.1:8080/)", allow, rule]
    - [fetch, "net(GET:http://127.0.0.1:8081/)", ask, protected]

- name: rules that name a tool
  global:
    rules:
      allow: ["files_delete(./tmp/**)", "files_read", "shell_run(git *)", "remote_connect(exec:dev-*)"]
      ask: ["remote_connect(upload)"]
      deny: ["files_move", "remote_connect(exec:prod-*)"]
  checks:
    - [files, "fs(delete:./tmp/a)", allow, rule, delete]
    - [files, "fs(delete:./src/a)", ask, mode, delete]
    - [files, "fs(delete:./tmp/a)", ask, mode, overwrite]
    - [files, "fs(read:~/notes.txt)", allow, rule, read]
    - [files, "fs(read:./.env)", ask, protected, read]
    - [files, "files_move(./a)", deny, rule]
    - [shell, "exec(git status)", allow, rule, run]
    - [shell, "exec(rm a)", ask, mode, run]
    - [remote, "remote_connect(exec:dev-1)", allow, rule]
    - [remote, "remote_connect(exec:prod-1)", deny, rule]
    - [remote, "remote_connect(exec:test-1)", ask, mode]
    - [remote, "remote_connect(upload:dev-1)", ask, rule]

- name: reach
  global:
    rules: {allow: ["fs(read:./**)", "exec(ls)"]}
    extensions: {plain: {needs: ["exec(git)"], rules: {allow: ["fs(read:./docs/**)"]}}}
  checks:
    - [plain, "fs(read:./docs/a)", allow, rule]
    - [plain, "fs(read:./src/a)", deny, reach]
    - [plain, "exec(ls)", deny, reach]
    - [plain, "exec(git status)", ask, mode]

- name: the review profile
  global: {mode: full-control}
  profile: review
  checks:
    - [files, "fs(read:./a)", allow, mode, read]
    - [files, "files_edit(./a)", deny, profile]
    - [shell, "shell_run(ls)", deny, profile]

- name: an untrusted project only tightens
  global: &base
    rules: {deny: ["exec(rm *)"]}
    extensions:
      stripe: {rules: {allow: ["net(api.stripe.com)"]}, permissions: {allow: [{methods: [GET]}]}}
  project: &overlay
    rules: {allow: ["exec(ls)", "exec(rm *)"], deny: ["fs(./build)"]}
    extensions:
      plain: {needs: [fs]}
      stripe: {permissions: {allow: [{resources: [charges]}]}}
  checks:
    - [shell, "exec(ls)", ask, mode]
    - [files, "fs(read:./build/a)", deny, rule]
    - [plain, "fs(read:./a)", deny, reach]
    - [stripe, "net(GET:https://api.stripe.com/v1/charges)", allow, rule]
    - [stripe, "net(POST:https://api.stripe.com/v1/charges)", deny, resources]
    - [stripe, "net(GET:https://api.stripe.com/v1/customers)", deny, resources]

- name: a trusted project appends, and a global deny still wins
  global: *base
  project: *overlay
  trusted: true
  checks:
    - [shell, "exec(ls)", allow, rule]
    - [shell, "exec(rm a)", deny, rule]
    - [plain, "fs(read:./a)", allow, mode]
    - [stripe, "net(POST:https://api.stripe.com/v1/charges)", allow, rule]
    - [stripe, "net(GET:https://api.stripe.com/v1/customers)", allow, rule]

- name: routes
  global:
    mode: full-control
    extensions:
      stripe:
        permissions:
          allow: [{resources: [customers.*, charges, account], methods: [get, POST]}]
          deny: [{resources: [account], methods: [POST, PUT, PATCH, DELETE]}]
  checks:
    - [stripe, "net(GET:https://api.stripe.com/v1/customers/cus_1/balance_transactions)", allow, mode]
    - [stripe, "net(GET:https://api.stripe.com/v1/customers/search)", allow, mode]
    - [stripe, "net(GET:https://api.stripe.com/v1/customers/cus_1)", deny, resources]
    - [stripe, "net(DELETE:https://api.stripe.com/v1/charges)", deny, resources]
    - [stripe, "net(GET:https://api.stripe.com/v1/account)", allow, mode]
    - [stripe, "net(POST:https://api.stripe.com/v1/account/)", deny, resources]
    - [stripe, "net(GET:https://api.stripe.com/v1/unknown)", deny, resources]
    - [stripe, "net(GET:https://example.com/v1/charges)", deny, resources]
    - [docs, "docs_resolve_library(x)", allow, mode]

- name: one tool only, and an empty list
  global:
    extensions:
      docs: {permissions: {allow: [{resources: [search-docs]}]}}
      files: {permissions: {allow: [{resources: []}]}}
  checks:
    - [docs, "docs_search_docs(x)", allow, mode]
    - [docs, "docs_resolve_library(x)", deny, resources]
    - [files, "files_read(./a)", deny, resources]
