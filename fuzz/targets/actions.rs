//! Any action can be decided and explained, and its text names the same action.
#![no_main]

mod machine;

use std::sync::LazyLock;

use machine::{EXTENSIONS, action, assert_printable, explain, world};
use portcullis_policy::{Action, Scope, printable};

const SETTINGS: &str = r#"
rules:
  allow: ["exec(git *)", "fs(read:~/notes/**/*.md)", "net(GET:*.example.com/a/*)", "env(CI_*)"]
  ask: ["exec(git push)", "fs(write:*.lock)", "remote_connect(upload:prod*)"]
  deny: ["exec(git reset --hard)", "exec(aws)", "fs(./secrets)", "net(example.com/admin)"]
extensions:
  stripe:
    permissions: {allow: [{resources: [customers, customers.*]}], deny: [{resources: [account]}]}
"#;

static SCOPES: LazyLock<Vec<Scope>> = LazyLock::new(|| {
    let names = EXTENSIONS.iter().map(|extension| extension.name.as_str());
    names.map(|name| world::scope(SETTINGS, name)).collect()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    for (extension, scope) in EXTENSIONS.iter().zip(&*SCOPES) {
        let Some(first) = action(text, extension) else {
            continue;
        };
        explain(scope, extension, &first);
        let shown = first.text(&world::places());
        assert_printable(&shown);
        if printable(text) == text && matches!(first, Action::Exec(_) | Action::Net(_)) {
            let again = action(&shown, extension).expect(&shown);
            assert_eq!(again.text(&world::places()), shown);
        }
    }
});
