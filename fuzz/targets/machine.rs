//! The made-up machine of the policy's tests, with its extensions ready for many inputs.

#[path = "../../host/policy/tests/policy/world.rs"]
pub mod world;

use std::sync::LazyLock;

use portcullis_policy::{Action, Extension, Scope, Written, printable};

pub static EXTENSIONS: LazyLock<[Extension; 5]> =
    LazyLock::new(|| ["files", "shell", "fetch", "remote", "stripe"].map(world::extension));

pub fn action(text: &str, extension: &Extension) -> Option<Action> {
    let written = Written::parse(text, extension).map_err(|why| assert_printable(&why));
    written.ok().map(|_| world::action(extension, text))
}

/// Decides an action for each tool, and puts the verdict into words.
pub fn explain(scope: &Scope, extension: &Extension, action: &Action) {
    for tool in (0..extension.tools.len()).map(Some).chain([None]) {
        let explanation = scope.explain(tool, action, &scope.decide(tool, action));
        assert_printable(&explanation.reason);
        explanation.remedy.iter().for_each(assert_printable);
    }
}

/// No input may put a terminal's control characters into a message.
pub fn assert_printable(message: &impl ToString) {
    for line in message.to_string().split('\n') {
        assert_eq!(printable(line), line);
    }
}
