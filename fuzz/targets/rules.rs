//! The first line is a rule and the rest is an action. What a rule allows, the same rule denies.
#![no_main]

mod machine;

use machine::{EXTENSIONS, action, assert_printable, explain, world};
use portcullis_policy::{Access, Action, By, Decision, Policy, Rule, Settings, Sources, edit};

fn policy(decision: Decision, rule: &Rule) -> Option<Policy> {
    let file = world::GLOBAL.as_ref();
    let bytes = edit::add_rule(file, b"", decision, rule, None, None);
    let bytes = bytes.inspect_err(|why| assert!(!why.to_string().contains("by hand"), "{why}"));
    let sources = Sources {
        places: world::places(),
        global: Settings::parse(file, &bytes.ok()?).unwrap().into(),
        ..Sources::default()
    };
    let policy = Policy::new(sources, &|_| None).ok()?;
    assert_eq!(policy.rules()[0].rule, rule.as_str());
    Some(policy)
}

/// An allow of `write` covers reading too, and a deny of it covers deleting.
fn at_the_top(action: &Action) -> Action {
    let mut action = action.clone();
    if let Action::Fs(file) = &mut action {
        file.access = Access::Delete;
    }
    action
}

fn check(text: &str) -> Option<()> {
    let (rule, written) = text.split_once('\n').unwrap_or((text, text));
    let rule: Rule = rule.parse().inspect_err(assert_printable).ok()?;
    assert_eq!(rule.as_str().parse::<Rule>().unwrap(), rule);
    let (allows, denies) = (
        policy(Decision::Allow, &rule)?,
        policy(Decision::Deny, &rule)?,
    );
    for extension in &*EXTENSIONS {
        let (Some(action), Ok(allows)) = (action(written, extension), allows.scope(extension))
        else {
            continue;
        };
        let denies = denies.scope(extension).ok()?;
        explain(&denies, extension, &action);
        for tool in (0..extension.tools.len()).map(Some) {
            let allowed = allows.decide(tool, &action);
            if (allowed.decision, allowed.by) == (Decision::Allow, By::Rule) {
                assert_eq!(
                    denies.decide(tool, &at_the_top(&action)).decision,
                    Decision::Deny
                );
            }
        }
    }
    Some(())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    check(text);
});
