//! One settings file, global or a project's, checked as far as it can be on its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::limits::{LimitKeys, Time};
use crate::pattern::PathPattern;
use crate::resources::Permissions;
use crate::rule::{Capability, Need, ToolName};
use crate::yaml::{Document, Located, TextOrMap, present};
use crate::{
    Access, AskPlace, Decision, ExtensionName, FileError, Invalid, Mode, Origin, Risk, Rule, Secret,
};

const VERSION: u64 = 1;

/// The settings of the Portcullis plugin sandbox.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(skip)]
    pub(crate) file: PathBuf,
    /// The version of this format, which is 1.
    version: Option<Located<u64>>,
    /// What happens when no rule matches. It is read from the global file only.
    pub(crate) mode: Option<Located<Mode>>,
    /// Rules for every extension.
    pub(crate) rules: RuleLists,
    /// More paths that Safe Edit asks about before they are written.
    pub(crate) protected: Vec<Located<ProtectedPath>>,
    /// Settings for one extension each.
    pub(crate) extensions: IndexMap<ExtensionName, Located<ExtensionSettings>>,
    /// Named sets of tools, chosen with `--profile`.
    pub(crate) profiles: IndexMap<String, Profile>,
    /// Where questions may appear.
    #[serde(deserialize_with = "present")]
    pub(crate) ask_in: Option<Vec<AskPlace>>,
    /// How long a call waits for an answer. The default is 90s.
    pub(crate) approval_wait: Option<Time>,
    /// More lists of reviewed code to install from.
    pub(crate) reviewed_lists: Vec<ListSource>,
    /// PEM files of more certificate authorities to trust.
    pub(crate) extra_ca_certs: Vec<PathBuf>,
}

impl Settings {
    /// Reads the contents of `file`. An empty file gives the defaults.
    pub fn parse(file: &Path, bytes: &[u8]) -> Result<Self, FileError> {
        if bytes.is_empty() {
            return Ok(Self {
                file: file.to_owned(),
                ..Self::default()
            });
        }
        Self::read(&Document::parse(file, bytes)?)
    }

    pub(crate) fn read(document: &Document) -> Result<Self, FileError> {
        // This comes first, since a newer file's other keys would look like misspellings.
        if let Some(node) = document.root.get("version")
            && let Some(version) = node.text().and_then(|text| text.parse::<u64>().ok())
            && version != VERSION
        {
            let advice = if version > VERSION {
                "Update Portcullis"
            } else {
                "Write `version: 1`"
            };
            let what = format!(
                "these settings are version {version}, and this Portcullis reads version {VERSION}. {advice}"
            );
            return Err(FileError::new(document.file, Some(node.line), what));
        }
        let settings = Self {
            file: document.file.to_owned(),
            ..document.read()?
        };
        let asks_env = |rule: &Stated| {
            rule.decision == Decision::Ask
                && matches!(rule.rule.capability(), Some(Capability::Env(_)))
        };
        if let Some(rule) = settings.stated().find(asks_env) {
            let what = format!(
                "`{}` cannot be an ask, since variables are handed over before a call starts. Allow or deny it",
                rule.rule
            );
            return Err(settings.error(rule.line, what));
        }
        Ok(settings)
    }

    /// The file that they were read from.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The mode that this file names, if it names one.
    pub fn mode(&self) -> Option<Mode> {
        self.mode.as_ref().map(|mode| mode.value)
    }

    /// Every allow, ask and deny in the file.
    pub(crate) fn stated(&self) -> impl Iterator<Item = Stated<'_>> {
        let own = self
            .extensions
            .iter()
            .flat_map(|(name, own)| own.value.rules.stated(Some(name)));
        self.rules.stated(None).chain(own)
    }

    /// Whether anything here applies only once the file is trusted.
    pub fn needs_trust(&self) -> bool {
        let loosens = |own: &ExtensionSettings| {
            let limits = &own.limits;
            !(own.needs.is_empty() && own.tools.is_empty() && own.secrets.is_empty())
                || own
                    .permissions
                    .as_ref()
                    .is_some_and(|block| block.value.allow.is_some())
                || limits.timeout.or(limits.child_timeout).is_some()
                || limits.memory.or(limits.output).is_some()
        };
        self.stated().any(|rule| rule.decision == Decision::Allow)
            || self.extensions.values().any(|own| loosens(&own.value))
            || !(self.profiles.is_empty()
                && self.reviewed_lists.is_empty()
                && self.extra_ca_certs.is_empty())
            || self.ask_in.is_some()
            || self.approval_wait.is_some()
    }

    pub(crate) fn error(&self, line: usize, what: impl std::fmt::Display) -> FileError {
        FileError::new(&self.file, Some(line), what)
    }

    pub(crate) fn origin(&self, text: &str, line: usize, reason: Option<&str>) -> Arc<Origin> {
        let reason = reason.map(str::to_owned);
        Arc::new(Origin {
            text: text.to_owned(),
            file: self.file.clone(),
            line: Some(line),
            reason,
        })
    }
}

/// A rule where it stands in a file.
#[derive(Clone, Copy)]
pub(crate) struct Stated<'a> {
    pub decision: Decision,
    pub rule: &'a Rule,
    pub extension: Option<&'a ExtensionName>,
    pub reason: Option<&'a str>,
    pub line: usize,
}

/// A deny beats an ask, and an ask beats an allow.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RuleLists {
    /// What goes ahead unasked.
    allow: Vec<Located<RuleEntry>>,
    /// What asks, in every mode.
    ask: Vec<Located<RuleEntry>>,
    /// What is refused.
    deny: Vec<Located<RuleEntry>>,
}

impl RuleLists {
    pub fn stated<'a>(
        &'a self,
        extension: Option<&'a ExtensionName>,
    ) -> impl Iterator<Item = Stated<'a>> {
        let lists = [
            (Decision::Deny, &self.deny),
            (Decision::Ask, &self.ask),
            (Decision::Allow, &self.allow),
        ];
        lists.into_iter().flat_map(move |(decision, list)| {
            list.iter().map(move |Located { line, value }| Stated {
                decision,
                rule: &value.rule,
                extension,
                reason: value.reason.as_deref(),
                line: *line,
            })
        })
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(from = "TextOrMap<Rule, RuleKeys>")]
struct RuleEntry {
    rule: Rule,
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RuleKeys {
    rule: Rule,
    /// Shown when the rule decides.
    reason: Option<String>,
}

impl From<TextOrMap<Rule, RuleKeys>> for RuleEntry {
    fn from(written: TextOrMap<Rule, RuleKeys>) -> Self {
        match written {
            TextOrMap::Text(rule) => Self { rule, reason: None },
            TextOrMap::Map(RuleKeys { rule, reason }) => Self { rule, reason },
        }
    }
}

/// A path pattern, matched like a deny. With `read:` before it, reading asks too.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct ProtectedPath {
    pub text: String,
    pub from: Access,
    #[schemars(skip)]
    pub pattern: PathPattern,
}

impl TryFrom<String> for ProtectedPath {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        match Capability::fs(text.trim())? {
            Capability::Fs(from, Some(pattern))
                if !text.starts_with("fs(") && !text.contains(char::is_control) =>
            {
                Ok(Self {
                    text,
                    from: from.unwrap_or(Access::Write),
                    pattern,
                })
            }
            _ => Err(Invalid::new(
                "`protected` lists paths, such as `project.godot` or `./config/**`",
            )),
        }
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExtensionSettings {
    /// `false` in any file turns the extension off.
    pub enabled: Option<Located<bool>>,
    /// Widens the extension's reach, and grants nothing.
    pub needs: Vec<Located<Need>>,
    /// Your own tags for its tools.
    pub tools: IndexMap<String, Located<OwnTag>>,
    /// Rules for this extension only. Its allows also widen its reach.
    pub rules: RuleLists,
    /// Narrows it to some of its routes or tools.
    #[serde(deserialize_with = "present")]
    pub permissions: Option<Located<Permissions>>,
    /// Headers that the host adds to its requests.
    pub secrets: Vec<Secret>,
    pub limits: LimitKeys,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OwnTag {
    pub risk: Risk,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Profile {
    /// Leaves out the tools tagged above this.
    pub max_risk: Option<Risk>,
    /// Leaves out all but these tools: public names, or `files_*`.
    #[serde(deserialize_with = "present")]
    pub tools: Option<Vec<Located<ToolName>>>,
}

/// Where a list of reviewed code is.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSource {
    /// A URL or a path.
    pub source: String,
    /// The minisign public key that signs it.
    pub key: Option<String>,
    /// The folder that a relative `source` starts from.
    #[serde(skip)]
    pub folder: PathBuf,
}
