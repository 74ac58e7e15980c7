//! Bad settings are refused, with the file, the line and a way to put it right.

use std::path::Path;
use std::sync::Arc;

use portcullis_policy::*;

use crate::world::*;

fn error(bytes: impl AsRef<[u8]>) -> String {
    let load = || {
        let global = Arc::new(Settings::parse(Path::new("settings.yaml"), bytes.as_ref())?);
        let policy = Policy::new(
            Sources {
                global,
                ..sources("")
            },
            &|_| None,
        )?;
        ["files", "remote"]
            .iter()
            .try_for_each(|name| policy.scope(&extension(name)).map(drop))
    };
    load().map_or_else(|error: FileError| error.to_string(), |()| "ACCEPTED".into())
}

fn errors<const N: usize>(texts: [&str; N], wrap: fn(&str) -> String) -> String {
    let all = texts
        .map(|text| format!("{text:?}\n  {}\n", error(wrap(text))))
        .concat();
    assert!(!all.contains("ACCEPTED"), "{all}");
    all
}

#[test]
fn bad_keys_and_values_are_named() {
    let texts = [
        "rules:\n  deney: [fs]",
        "rules:\n  deny: [fs]\n  deny: [net]",
        "extensions:\n  a: {}\n  a: {}",
        "mode: full_control",
        "version: 2\nnew_key: 1",
        "rules:\n  deny: fs",
        "rules:\n  deny:\n    - {rule: fs, reson: x}",
        "rules:\n  deny:\n    -\n",
        "rules:\n  ask: [env(A)]",
        "rules:\n\tdeny: [fs]",
        "rules:\n  deny: [fs\n",
        "rules: {}\n---\nrules: {}",
        "protected: [*.pem]",
        "protected: [fs(a)]",
        "extensions:\n  Files: {}",
        "extensions:\n  files:\n    enabled: no",
        "extensions:\n  files:\n    needs: [files_read]",
        "extensions:\n  files:\n    limits: {timeout: 30}",
        "extensions:\n  files:\n    limits: {memory: lots}",
        "extensions:\n  files:\n    tools:\n      reed: {risk: read}",
        "extensions:\n  files:\n    rules: {deny: [shell_run]}",
        "extensions:\n  files:\n    permissions: {allow: [{methods: []}]}",
        "extensions:\n  files:\n    permissions: {deny: [{resources: [delet]}]}",
        "extensions:\n  files:\n    secrets: [{host: a.test, header: Key}]",
    ];
    insta::assert_snapshot!(errors(texts, str::to_owned));
}

#[test]
fn a_rule_that_would_not_be_enforced_is_refused() {
    let rules = [
        "exce(rm)",
        "Bash(rm)",
        "fs(./a",
        "fs()",
        "fs(raed:./a)",
        "fs(read:)",
        "fs(*.{pem,key})",
        "fs(*.[ch])",
        "fs(src/**.rs)",
        "fs($HOME/a)",
        "fs(./*/../a)",
        "exec(git:*)",
        "exec(echo \"a)",
        "net(GETT:a.test)",
        "net(ftp://a.test)",
        "net(10.0.0.0/8)",
        "net(a.*.test)",
        "net(a.test/?q=1)",
        "net(a.test, b.test)",
        "net(::1)",
        "env(A=1)",
        "files_delet",
        "files_re*",
        "remote_connect(uplod)",
        "remote_connect(exce:a)",
    ];
    insta::assert_snapshot!(errors(rules, |rule| format!(
        "rules:\n  deny:\n    - '{rule}'"
    )));
}

#[test]
fn an_unknown_profile_is_refused() {
    let error = Policy::new(
        Sources {
            profile: Some("reveiw".into()),
            ..sources("")
        },
        &|_| None,
    )
    .unwrap_err();
    assert_eq!(
        error.message,
        "unknown profile `reveiw`. Did you mean `review`?"
    );
}

#[test]
fn files_built_to_exhaust_the_reader_are_refused() {
    assert!(error("[".repeat(1 << 20)).contains("nested more than 64"));
    assert!(error(" ".repeat(9 << 20)).contains("over 8 MiB"));
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(9));
    assert!(
        error(format!(
            "a0: &a0 x\n{}",
            (0..30).map(level).collect::<String>()
        ))
        .contains("aliases repeat")
    );
    assert!(error("a: &a [*a]").contains("no anchor"));
    assert!(
        error(b"# ok\n# caf\xe9\n").starts_with("settings.yaml:2: this line is not valid UTF-8")
    );
    assert!(error("a: b\nc: \u{1}").starts_with("settings.yaml:2: "));
}

#[test]
fn a_file_with_nothing_in_it_gives_the_defaults() {
    for text in [
        "",
        "\n",
        "# Nothing yet",
        "\u{feff}",
        "---\n",
        "{}",
        "version: 1\nrules:\n  deny:\n",
    ] {
        assert_eq!(policy(sources(text)).rules(), []);
    }
}
