//! What holds for any settings.

use std::path::Path;

use portcullis_policy::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::world::*;

const RULES: &[&str] = &[
    "fs",
    "fs(read)",
    "fs(./**)",
    "fs(delete:./a)",
    "fs(write:./a/**)",
    "fs(*.pem)",
    "fs(./.env)",
    "fs(/data/*)",
    "fs(./bin)",
    "exec",
    "exec(git)",
    "exec(git *)",
    "exec(git push)",
    "exec(env *)",
    "net",
    "net(GET:*.test)",
    "net(a.test/x/**)",
    "net(localhost:80)",
    "net(api.stripe.com)",
    "files_*",
    "files_read",
    "files_delete(./a)",
    "shell_run(git *)",
    "remote_connect(exec)",
    "remote_connect(upload:dev-*)",
];

const ACTIONS: [(&str, &[&str]); 5] = [
    (
        "files",
        &[
            "fs(read:./a)",
            "fs(delete:./a)",
            "fs(write:./a/b.pem)",
            "fs(read:./.env)",
            "fs(write:/data/a)",
            "files_delete(./a)",
        ],
    ),
    (
        "shell",
        &[
            "exec(git push)",
            "exec(git log)",
            "exec(env git push)",
            "net(a.test:443)",
            "net(GET:http://localhost/)",
            "net(POST:https://a.test/x/y)",
        ],
    ),
    (
        "plain",
        &[
            "fs(read:./a)",
            "exec(git log)",
            "net(GET:https://a.test/)",
            "env(A)",
        ],
    ),
    (
        "remote",
        &[
            "remote_connect(exec:a)",
            "remote_connect(upload:dev-1)",
            "remote_connect(a)",
        ],
    ),
    (
        "stripe",
        &[
            "net(GET:https://api.stripe.com/v1/charges)",
            "net(POST:https://api.stripe.com/v1/account)",
        ],
    ),
];

/// A list in the settings, as its keys, and an item for it.
type Line = (Vec<&'static str>, Value);

fn rule(decisions: &'static [&'static str]) -> impl Strategy<Value = Line> {
    (select(decisions), select(RULES), any::<bool>()).prop_map(|(decision, rule, own)| {
        let under = if own && !rule.contains('_') {
            &["extensions", "plain"][..]
        } else {
            &[]
        };
        ([under, &["rules", decision]].concat(), json!(rule))
    })
}

fn line() -> impl Strategy<Value = Line> {
    let resources = (
        select(&["allow", "deny"][..]),
        select(&["*", "charges", "account"][..]),
        select(&["GET", "POST"][..]),
    );
    prop_oneof![
        8 => rule(&["allow", "allow", "allow", "ask", "deny"]),
        2 => resources.prop_map(|(list, resource, method)| {
            (vec!["extensions", "stripe", "permissions", list], json!({"resources": [resource], "methods": [method]}))
        }),
        1 => select(&["fs", "exec", "net", "env"][..]).prop_map(|need| (vec!["extensions", "plain", "needs"], json!(need))),
        1 => Just((vec!["protected"], json!("a"))),
    ]
}

fn file(lines: &[Line], full_control: bool) -> String {
    let mut settings =
        json!({"mode": if full_control { Mode::FullControl } else { Mode::SafeEdit }});
    for (keys, item) in lines {
        match keys
            .iter()
            .fold(&mut settings, |value, key| &mut value[*key])
        {
            Value::Array(items) => items.push(item.clone()),
            missing => *missing = json!([item]),
        }
    }
    settings.to_string()
}

/// The verdict on every sample action, with no tool and with each tool.
fn verdicts(sources: Sources) -> Vec<(Decision, By)> {
    static EXTENSIONS: std::sync::LazyLock<[Extension; 5]> =
        std::sync::LazyLock::new(|| ACTIONS.map(|(name, _)| extension(name)));
    let (policy, mut all) = (policy(sources), Vec::new());
    for (extension, (_, texts)) in EXTENSIONS.iter().zip(ACTIONS) {
        let scope = policy.scope(extension).unwrap();
        let program = path("./bin/git");
        let planted = ExecAction {
            name: "git".into(),
            real: program.clone(),
            program,
            on_path: true,
            args: vec![],
        };
        for action in texts
            .iter()
            .map(|text| action(extension, text))
            .chain([Action::Exec(planted)])
        {
            let tools = (0..extension.tools.len()).map(Some).chain([None]);
            all.extend(
                tools
                    .map(|tool| scope.decide(tool, &action))
                    .map(|verdict| (verdict.decision, verdict.by)),
            );
        }
    }
    all
}

fn never_looser(before: Sources, after: Sources) -> bool {
    verdicts(before)
        .into_iter()
        .zip(verdicts(after))
        .all(|(before, after)| after.0 >= before.0)
}

fn awkward_action() -> impl Strategy<Value = (&'static str, Action)> {
    let word = || r#"[a*?\[\]{},'"\\ ():#$é-]{1,6}"#;
    let fs = (
        select(Access::ALL),
        select(&["./", "./a/", "~/", "/data/", "./.git/"][..]),
        word(),
    )
        .prop_map(|(access, folder, name)| {
            Action::Fs(FsAction {
                access,
                path: path(folder).join(name),
                aliases: vec![],
            })
        });
    let exec = (
        select(&["git", "./my tool"][..]),
        vec(prop_oneof![word(), "[a/\n]{0,2}"], 0..3),
    )
        .prop_map(|(program, args)| command([vec![program.to_owned()], args].concat()));
    let net = (
        select(&["GET", "PURGE", "CONNECT"][..]),
        select(&["https://a.test", "http://localhost", "http://[::1]:8"][..]),
        word(),
    )
        .prop_map(|(method, origin, path)| {
            Action::Net(NetAction::request(method, &format!("{origin}/{path}")).unwrap())
        });
    let call = (
        proptest::option::of(Just("upload".to_owned())),
        prop_oneof![word(), Just("exec".to_owned())],
    )
        .prop_map(|(operation, argument)| {
            Action::Call(CallAction {
                tool: "remote_connect".into(),
                operation,
                argument: Some(argument),
            })
        });
    prop_oneof![
        (select(&["shell", "plain"][..]), prop_oneof![fs, exec, net]),
        (Just("remote"), call)
    ]
}

/// Does to the settings what the command line would.
fn run(remedy: &str, mut bytes: Vec<u8>) -> Vec<u8> {
    let file = Path::new(GLOBAL);
    let words = shlex::split(remedy).unwrap();
    for command in words.split(|word| word == "&&") {
        match &command.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [
                "portcullis",
                "permissions",
                "allow",
                rule,
                "--extension",
                name,
            ] => {
                bytes = edit::add_rule(
                    file,
                    &bytes,
                    Decision::Allow,
                    &rule.parse().unwrap(),
                    Some(&name.parse().unwrap()),
                    None,
                )
                .unwrap();
            }
            ["portcullis", "permissions", "revoke", rule] => {
                for extension in [None, Some(&"plain".parse().unwrap())] {
                    bytes = edit::remove_rule(file, &bytes, rule, extension)
                        .unwrap()
                        .unwrap_or(bytes);
                }
            }
            other => panic!("not a command: {other:?}"),
        }
    }
    bytes
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_order_of_rules_and_files_never_matters(
        (lines, shuffled) in vec(line(), 0..12).prop_flat_map(|lines| (Just(lines.clone()), Just(lines).prop_shuffle())),
        split in 0..12usize,
        full: bool,
    ) {
        let (global, overlay) = shuffled.split_at(split.min(shuffled.len()));
        prop_assert_eq!(verdicts(sources(&file(&lines, full))), verdicts(with_overlay(&file(global, full), &file(overlay, full), true)));
    }

    #[test]
    fn a_new_deny_or_ask_never_loosens(lines in vec(line(), 0..10), new in rule(&["ask", "deny"]), full: bool) {
        let more = [&lines[..], &[new]].concat();
        prop_assert!(never_looser(sources(&file(&lines, full)), sources(&file(&more, full))));
    }

    #[test]
    fn an_untrusted_overlay_never_loosens(global in vec(line(), 0..8), overlay in vec(line(), 1..8), full: bool) {
        let global = file(&global, full);
        prop_assert!(never_looser(sources(&global), with_overlay(&global, &file(&overlay, true), false)));
    }

    #[test]
    fn a_remedy_allows_the_action(lines in vec(line(), 0..6), actions in vec(awkward_action(), 4)) {
        let global = file(&lines, false);
        for (name, action) in actions {
            let before = scope(&global, name);
            let verdict = before.decide(None, &action);
            let remedy = before.explain(None, &action, &verdict).remedy;
            if matches!(&action, Action::Exec(exec) if exec.args.concat().contains('\n')) {
                prop_assert!(!remedy.is_some_and(|remedy| remedy.contains("permissions allow")), "{:?}", action);
                continue;
            }
            prop_assert_eq!(remedy.is_none(), verdict.decision == Decision::Allow, "{:?}", action);
            let edited = String::from_utf8(run(&remedy.unwrap_or("portcullis permissions revoke none".into()), global.clone().into())).unwrap();
            prop_assert_eq!(scope(&edited, name).decide(None, &action).decision, Decision::Allow, "{}", edited);
        }
    }

    #[test]
    fn no_text_makes_the_reader_or_an_edit_panic(
        pieces in vec(select(&["rules:", " deny:", "\n", "\r\n", "\r", "  ", "- ", "[", "]", "{", "}", ",", "net", "fs(é)", "&a ", "*a", " #é", "|", "~", "? ", "'"][..]), 0..8),
        start in select(&["", "rules:\n  deny:\n    - ", "rules: {deny: [net"][..]),
        end in select(&["", "]}"][..]),
    ) {
        let (file, text) = (Path::new(GLOBAL), format!("{start}{}{end}", pieces.concat()));
        let added = edit::add_rule(file, text.as_bytes(), Decision::Deny, &"exec".parse().unwrap(), None, Some("a\n\"b"));
        let removed = edit::remove_rule(file, text.as_bytes(), "net", None);
        for bytes in added.into_iter().chain(removed.into_iter().flatten()) {
            prop_assert!(Settings::parse(file, &bytes).is_ok());
        }
    }
}
