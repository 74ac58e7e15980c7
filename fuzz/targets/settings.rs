//! Settings are read or refused. An edit changes what it says it does, or is refused.
#![no_main]

mod machine;

use std::path::Path;

use machine::{EXTENSIONS, assert_printable, world};
use portcullis_policy::*;

fn policy(bytes: &[u8]) -> Result<Policy, FileError> {
    let sources = Sources {
        places: world::places(),
        global: Settings::parse(world::GLOBAL.as_ref(), bytes)?.into(),
        ..Sources::default()
    };
    Policy::new(sources, &|_| None)
}

fn rules(bytes: &[u8]) -> Vec<(Decision, String, Option<ExtensionName>)> {
    let listed = policy(bytes).unwrap().rules().into_iter();
    listed
        .map(|one| (one.decision, one.rule, one.extension))
        .collect()
}

fn settings(bytes: &[u8]) -> Option<()> {
    let file = Path::new(world::GLOBAL);
    let policy = policy(bytes).inspect_err(assert_printable).ok()?;
    policy.findings(&EXTENSIONS.each_ref());
    policy.resource_rules();
    policy.protected();
    let extension = &EXTENSIONS[bytes.len() % EXTENSIONS.len()];
    drop(policy.scope(extension).inspect_err(assert_printable));

    let before = rules(bytes);
    let new: Rule = "exec(added-by-the-fuzzer)".parse().unwrap();
    let owner = bytes.len().is_multiple_of(2).then_some(&extension.name);
    if let Ok(added) = edit::add_rule(file, bytes, Decision::Deny, &new, owner, Some("a: 'b'")) {
        let mut after = rules(&added);
        assert!(after.contains(&(Decision::Deny, new.to_string(), owner.cloned())));
        after.retain(|rule| before.contains(rule));
        assert!(before.iter().all(|rule| after.contains(rule)));
    }
    if let Some((_, rule, owner)) = before.get(bytes.len() % before.len().max(1))
        && let Ok(removed) = edit::remove_rule(file, bytes, rule, owner.as_ref())
    {
        let mut others = before.clone();
        others.retain(|other| (&other.1, &other.2) != (rule, owner));
        assert_eq!(rules(&removed.expect("a listed rule is found")), others);
    }
    if let Ok(set) = edit::set_mode(file, bytes, Mode::FullControl) {
        assert_eq!(self::policy(&set).unwrap().mode(), Mode::FullControl);
        assert_eq!(rules(&set), before);
    }
    if let Ok(narrowed) = edit::add_resource_allow(file, bytes, &extension.name, &["GET"]) {
        assert_eq!(rules(&narrowed), before);
    }
    Some(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    settings(bytes);
});
