//! Finds the path in a rule that depends on where the project is.

use crate::rule::{Capability, Subject, leading_word, split_brackets};
use crate::tool_rule::Tools;
use crate::{Decision, Extension, Kind, Rule};

impl Rule {
    /// The pattern that it matches from the project's top, if it is about such a path.
    pub fn relative_path(&self, decision: Decision, installed: &[&Extension]) -> Option<String> {
        let inside = split_brackets(self.as_str()).ok()?.1?.trim();
        let (kind, pattern) = match self.subject() {
            Subject::Capability(Capability::Fs(..)) => (Kind::Path, inside),
            Subject::Capability(Capability::Exec(_)) => (Kind::Command, inside),
            Subject::Capability(_) => return None,
            Subject::Tool { name, .. } => installed.iter().find_map(|extension| {
                let named = Tools::new(extension).named(name, false).ok()?;
                let mut tags = extension.tools.get(named)?.iter().map(|(_, tags)| tags);
                let tags = tags.find(|tags| tags.kind() != Kind::Text)?;
                Some((tags.kind(), tags.split_operation(inside).1))
            })?,
        };
        let generous = decision != Decision::Allow;
        match Capability::of_kind(kind, pattern).ok()?? {
            Capability::Fs(_, Some(path)) => path.in_project(
                leading_word(pattern).map_or(pattern, |(_, rest)| rest),
                generous,
            ),
            // A deny or an ask matches a program's name wherever it lives.
            Capability::Exec(Some(command)) if !generous => command
                .path()?
                .in_project(pattern.split(' ').next()?, generous),
            _ => None,
        }
    }
}
