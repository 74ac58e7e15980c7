//! Rules that name a tool. What their brackets mean depends on the tool's tags.

use std::ops::Range;

use indexmap::IndexMap;

use crate::message::nearest_within;
use crate::pattern::{Bases, Part};
use crate::policy::Layer;
use crate::request::known_method;
use crate::rule::{Capability, Subject, ToolName, in_rule, leading_word};
use crate::rule_set::{Effect, Entry, RuleSet};
use crate::settings::Stated;
use crate::{Extension, Invalid, Kind, Policy, Rule, ToolTags};

/// An extension's tools by public name, with the person's own tags applied.
#[derive(Debug)]
pub(crate) struct Tools {
    /// `<extension>_`
    prefix: String,
    positions: IndexMap<String, usize, foldhash::fast::RandomState>,
    pub all: Vec<(String, ToolTags)>,
}

impl Tools {
    pub fn new(extension: &Extension) -> Self {
        let names = extension.public_names();
        Self {
            prefix: extension.name.public_name(""),
            positions: names.iter().cloned().zip(0..).collect(),
            all: names
                .into_iter()
                .zip(extension.tools.iter().map(|(_, tags)| tags.clone()))
                .collect(),
        }
    }

    pub fn position(&self, public_name: &str) -> Option<usize> {
        self.positions.get(public_name).copied()
    }

    pub fn tags(&self, tool: usize) -> Option<&ToolTags> {
        self.all.get(tool).map(|(_, tags)| tags)
    }

    /// The tools that `name` stands for. `own` says that it must be this extension's.
    pub fn named(&self, name: &ToolName, own: bool) -> Result<Range<usize>, Invalid> {
        if name.all_of() == Some(&self.prefix) {
            return Ok(0..self.all.len());
        }
        let name = name.as_str();
        if let Some(tool) = self.position(name) {
            return Ok(tool..tool + 1);
        }
        let names = || self.positions.keys().map(String::as_str);
        // `stripe_test_get` may be a tool of `stripe-test`, and must not break `stripe`.
        let misspelt =
            |rest: &str| !rest.contains('_') || nearest_within(name, names(), 2).is_some();
        if own || name.strip_prefix(&self.prefix).is_some_and(misspelt) {
            return Err(Invalid::unknown("tool", name, names()));
        }
        Ok(0..0)
    }
}

/// Where a rule stands, and what it is compiled against.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub policy: &'a Policy,
    pub tools: &'a Tools,
    pub bases: Bases<'a>,
    /// It stands under `extensions.<name>`, so an allow also widens the reach.
    pub own: bool,
}

impl<'a> Context<'a> {
    pub fn of(stated: &Stated, layer: Layer<'a>, policy: &'a Policy, tools: &'a Tools) -> Self {
        Self {
            policy,
            tools,
            bases: layer.bases(),
            own: stated.extension.is_some(),
        }
    }
}

impl RuleSet {
    pub fn add_rule(&mut self, rule: &Rule, entry: Entry, context: Context) -> Result<(), Invalid> {
        match rule.subject() {
            Subject::Capability(capability) => self.add_capability(capability, entry, context),
            Subject::Tool { name, inside } => self
                .add_tool_rule(name, inside.as_deref().unwrap_or(""), &entry, context)
                .map_err(|why| in_rule(rule.as_str(), &why))?,
        }
        Ok(())
    }

    pub fn add_capability(&mut self, capability: &Capability, entry: Entry, context: Context) {
        if context.own && entry.effect == Effect::Allow {
            self.add(
                capability,
                Entry {
                    effect: Effect::Reach,
                    ..entry.clone()
                },
                context.bases,
                context.policy,
            );
        }
        self.add(capability, entry, context.bases, context.policy);
    }

    fn add_tool_rule(
        &mut self,
        name: &ToolName,
        inside: &str,
        entry: &Entry,
        context: Context,
    ) -> Result<(), Invalid> {
        let generous = entry.effect.is_generous();
        for tool in context.tools.named(name, context.own)? {
            let (public_name, tags) = &context.tools.all[tool];
            let (operation, pattern) = split_checked(tags, inside)?;
            let entry = Entry {
                tool: Some(tool),
                ..entry.clone()
            };
            let method = operation
                .and_then(known_method)
                .filter(|_| tags.kind() == Kind::Url);
            let capability = match (method, operation) {
                (Some(_), _) => Some(Capability::net(inside)?),
                _ if pattern.is_empty() => None,
                (None, Some(operation)) if tags.kind() != Kind::Text && !generous => {
                    return Err(Invalid(format!(
                        "the effects of a call are judged without its operation, so an allow cannot name both `{operation}` and a {}. Leave one out",
                        tags.kind()
                    )));
                }
                _ => Capability::of_kind(tags.kind(), pattern)?,
            };
            if let Some(capability) = &capability {
                // `files_*(./secrets)` must also stop `search`, whose main argument is not a path.
                let limit = entry
                    .tool
                    .filter(|_| !(generous && name.all_of().is_some()));
                self.add_capability(
                    capability,
                    Entry {
                        tool: limit,
                        ..entry.clone()
                    },
                    context,
                );
            }
            if inside.is_empty() && entry.effect != Effect::Ask {
                self.whole_tool[tool].push(entry);
            } else if capability.is_none() || pattern.is_empty() {
                let operation = operation
                    .map_or_else(Part::any, |word| Part::Literal(word.to_lowercase().into()));
                let argument = if pattern.is_empty() {
                    Part::Many
                } else {
                    Part::parse(pattern)
                };
                self.indexes(entry.effect).call.insert_under(
                    [public_name.as_bytes()],
                    &[operation, argument],
                    entry,
                );
            }
        }
        Ok(())
    }
}

/// Splits off the operation, and refuses a word that was plainly meant as one.
fn split_checked<'a>(
    tags: &'a ToolTags,
    inside: &'a str,
) -> Result<(Option<&'a str>, &'a str), Invalid> {
    let (operation, pattern) = tags.split_operation(inside);
    if operation.is_some() || tags.operation.is_none() || inside.is_empty() {
        return Ok((operation, pattern));
    }
    let meant = match leading_word(inside) {
        Some((word, rest)) if !rest.starts_with(|c: char| c.is_ascii_digit()) => {
            let own_word =
                tags.kind() == Kind::Text || Capability::of_kind(tags.kind(), inside).is_err();
            own_word.then_some(word)
        }
        _ if inside.contains(['*', '\\']) => None,
        _ => nearest_within(inside, tags.operations(), 1).map(|_| inside),
    };
    match meant {
        Some(word) => Err(Invalid::unknown("operation", word, tags.operations())),
        None => Ok((None, pattern)),
    }
}
