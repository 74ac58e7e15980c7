//! The grammar of a rule: `name`, `name(pattern)`, `name(operation)`, `name(operation:pattern)`.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use crate::message::shortened;
use crate::pattern::{CommandPattern, Part, PathPattern, UrlPattern};
use crate::request::{METHODS, known_method};
use crate::{Access, Invalid, Kind};

pub(crate) const CAPABILITIES: [&str; 4] = ["fs", "exec", "net", "env"];

/// Twice the longest path that Linux takes.
const MAX_LENGTH: usize = 8192;

/// A rule whose syntax has been checked. Two rules are equal when their text is.
#[derive(Clone)]
pub struct Rule(Arc<(String, Subject)>);

/// What a rule is about.
#[derive(Debug)]
pub(crate) enum Subject {
    Capability(Capability),
    /// What is in the brackets can be read only once the tool's tags are known.
    Tool {
        name: ToolName,
        inside: Option<String>,
    },
}

#[derive(Debug)]
pub(crate) enum Capability {
    Fs(Option<Access>, Option<PathPattern>),
    Exec(Option<CommandPattern>),
    Net(Option<&'static str>, Option<UrlPattern>),
    Env(Option<Part>),
}

impl Rule {
    /// The rule as written.
    pub fn as_str(&self) -> &str {
        &self.0.0
    }

    /// Whether it is about `fs`, `exec`, `net` or `env`, and not about a tool.
    pub fn is_capability(&self) -> bool {
        self.capability().is_some()
    }

    pub(crate) fn subject(&self) -> &Subject {
        &self.0.1
    }

    pub(crate) fn capability(&self) -> Option<&Capability> {
        match self.subject() {
            Subject::Capability(capability) => Some(capability),
            Subject::Tool { .. } => None,
        }
    }
}

impl FromStr for Rule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let subject = parse(text).map_err(|why| in_rule(text, &why))?;
        Ok(Self(Arc::new((text.to_owned(), subject))))
    }
}

pub(crate) fn in_rule(text: &str, why: &Invalid) -> Invalid {
    Invalid(format!("in the rule `{}`: {}", shortened(text), why.0))
}

fn parse(text: &str) -> Result<Subject, Invalid> {
    if text.len() > MAX_LENGTH {
        return Err(Invalid(format!("it is longer than {MAX_LENGTH} bytes")));
    }
    if text.contains(char::is_control) {
        return Err(Invalid::new("it holds a control character"));
    }
    let (name, inside) = split_brackets(text)?;
    let inside = inside.map(trim_pattern);
    if inside == Some("") {
        return Err(Invalid(format!(
            "the brackets are empty. Write `{name}` alone to match everything"
        )));
    }
    let pattern = inside.unwrap_or("");
    Ok(Subject::Capability(match name {
        "fs" => Capability::fs(pattern)?,
        "exec" => Capability::exec(pattern)?,
        "net" => Capability::net(pattern)?,
        "env" => Capability::env(pattern)?,
        _ => {
            return Ok(Subject::Tool {
                name: name.parse()?,
                inside: inside.map(str::to_owned),
            });
        }
    }))
}

/// Drops the spaces around a pattern, except a last one that is escaped.
fn trim_pattern(text: &str) -> &str {
    let text = text.trim_start_matches(' ');
    let trimmed = text.trim_end_matches(' ');
    let backslashes = trimmed.len() - trimmed.trim_end_matches('\\').len();
    text.get(..trimmed.len() + backslashes % 2).unwrap_or(text)
}

/// Splits `name(inside)`, the form of both rules and actions.
pub(crate) fn split_brackets(text: &str) -> Result<(&str, Option<&str>), Invalid> {
    let Some((name, rest)) = text.split_once('(') else {
        return Ok((text, None));
    };
    match rest.strip_suffix(')') {
        Some(inside) => Ok((name.trim_end(), Some(inside))),
        None => Err(Invalid::new(
            "it does not end with `)`. In YAML, put quotes around one that holds `,` or ` #`",
        )),
    }
}

/// The word before a colon, if it looks as though it was meant as an operation.
pub(crate) fn leading_word(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.split_once(':')?;
    let word = word.trim_end();
    let is_word = !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphabetic() || "_-,| ".contains(c));
    (is_word && !rest.starts_with("//")).then(|| (word, rest.trim_start()))
}

fn unless_empty<T>(
    text: &str,
    parse: fn(&str) -> Result<T, Invalid>,
) -> Result<Option<T>, Invalid> {
    (!text.is_empty()).then(|| parse(text)).transpose()
}

fn no_pattern_after(operation: &str) -> Invalid {
    Invalid(format!(
        "nothing follows `{operation}:`. Add a pattern, or leave out the colon"
    ))
}

impl Capability {
    /// The capability rule that a pattern stands for in a rule about a tool of this kind.
    pub fn of_kind(kind: Kind, text: &str) -> Result<Option<Self>, Invalid> {
        match kind {
            Kind::Path => Self::fs(text).map(Some),
            Kind::Command => Self::exec(text).map(Some),
            Kind::Url => Self::net(text).map(Some),
            Kind::Text => Ok(None),
        }
    }

    pub fn fs(text: &str) -> Result<Self, Invalid> {
        let (access, pattern) = match leading_word(text) {
            Some((word, "")) => return Err(no_pattern_after(word)),
            Some((word, rest)) => (Some(word.parse()?), rest),
            None => match Access::ALL.iter().find(|access| access.as_str() == text) {
                Some(access) => (Some(*access), ""),
                None => (None, text),
            },
        };
        Ok(Self::Fs(access, unless_empty(pattern, PathPattern::parse)?))
    }

    fn exec(text: &str) -> Result<Self, Invalid> {
        unless_empty(text, CommandPattern::parse).map(Self::Exec)
    }

    pub fn net(text: &str) -> Result<Self, Invalid> {
        let is_port = |rest: &str| {
            let port = rest.split('/').next().unwrap_or(rest);
            port == "*" || port.bytes().all(|byte| byte.is_ascii_digit())
        };
        let (method, pattern) = match leading_word(text) {
            Some((word, "")) => return Err(no_pattern_after(word)),
            Some((word, rest)) if let Some(method) = known_method(word) => (Some(method), rest),
            Some((word, rest)) if !is_port(rest) => {
                return Err(Invalid::unknown("method", word, METHODS));
            }
            _ => known_method(text).map_or((None, text), |method| (Some(method), "")),
        };
        Ok(Self::Net(method, unless_empty(pattern, UrlPattern::parse)?))
    }

    fn env(text: &str) -> Result<Self, Invalid> {
        if text.contains(['=', ',', ' ', '$', ':', '?', '[', '{']) {
            return Err(Invalid::new(
                "write the name of one variable, with `*` as the only wildcard",
            ));
        }
        unless_empty(text, |name| Ok(Part::parse(name))).map(Self::Env)
    }
}

/// A tool's public name, or `<extension>_*`.
#[derive(Clone, Debug)]
pub(crate) struct ToolName(String);

impl ToolName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The `<extension>_` of a name that stands for all of an extension's tools.
    pub fn all_of(&self) -> Option<&str> {
        self.0.strip_suffix('*')
    }
}

impl FromStr for ToolName {
    type Err = Invalid;

    fn from_str(written: &str) -> Result<Self, Invalid> {
        let name = written.replace('-', "_");
        let fixed = name.strip_suffix("_*").unwrap_or(&name);
        if fixed.contains('*') {
            return Err(Invalid::new(
                "`*` in a name stands for all of one extension's tools, as in `files_*`",
            ));
        }
        let well_formed = name.contains('_')
            && fixed.starts_with(|c: char| c.is_ascii_lowercase())
            && fixed.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if well_formed {
            return Ok(Self(name));
        }
        let mut why = Invalid::unknown("capability", written, CAPABILITIES);
        if !why.0.ends_with('?') {
            why.0 += ", or a tool such as `files_read`";
        }
        Err(why)
    }
}

impl fmt::Display for ToolName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

stored_as_text!(ToolName, { "type": "string" });

/// A rule that may stand in a `needs` list.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Rule")]
pub(crate) struct Need(pub Rule);

impl TryFrom<Rule> for Need {
    type Error = Invalid;

    fn try_from(rule: Rule) -> Result<Self, Invalid> {
        if rule.is_capability() {
            return Ok(Self(rule));
        }
        Err(in_rule(
            rule.as_str(),
            &Invalid::new("a need is about `fs`, `exec`, `net` or `env`, not a tool"),
        ))
    }
}

/// Reads a list of needs, which are rules about capabilities only.
pub fn needs<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Rule>, D::Error> {
    Ok(Vec::<Need>::deserialize(from)?
        .into_iter()
        .map(|need| need.0)
        .collect())
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Rule {}

impl Hash for Rule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

stored_as_text!(Rule, { "type": "string", "examples": ["fs(read:./docs/**)", "exec(git *)", "net(example.com)"] });
