//! What an extension says about itself, and what the host knows of it once installed.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rule::needs;
use crate::yaml::TextOrMap;
use crate::{ExtensionName, Instance, Kind, Risk, Routes, Rule};

/// A plugin's `plugin.yaml`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The name that it is installed under.
    pub name: ExtensionName,
    /// The plugin's own version.
    pub version: String,
    /// What it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The most that it can ever be allowed: `fs`, `exec`, `net` and `env` rules.
    #[serde(default, deserialize_with = "needs")]
    pub needs: Vec<Rule>,
    /// Whether an instance may serve several calls.
    #[serde(default)]
    pub instance: Instance,
    /// The tags of its tools, by their own names.
    #[serde(default)]
    pub tools: IndexMap<String, ToolTags>,
}

/// What the policy needs to know about a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolTags {
    /// The most that a call may do.
    pub risk: Risk,
    /// The parameter that a rule's pattern is about. The default is the first, as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main: Option<Main>,
    /// The parameter that picks one of several operations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    /// What a call costs, in credits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<u64>,
}

impl ToolTags {
    pub(crate) fn kind(&self) -> Kind {
        self.main.as_ref().map_or(Kind::Text, |main| main.kind)
    }

    pub(crate) fn operations(&self) -> impl Iterator<Item = &str> + Clone {
        self.operation
            .iter()
            .flat_map(|operation| &operation.values)
            .map(String::as_str)
    }

    /// Splits `operation:rest`, or a lone operation, if this tool has one so called.
    pub(crate) fn split_operation<'a>(&self, text: &'a str) -> (Option<&str>, &'a str) {
        let (word, rest) = text.split_once(':').unwrap_or((text, ""));
        match self
            .operations()
            .find(|known| known.eq_ignore_ascii_case(word.trim()))
        {
            Some(operation) => (Some(operation), rest.trim_start()),
            None => (None, text),
        }
    }
}

/// A tool's main parameter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "TextOrMap<String, MainKeys>")]
pub struct Main {
    /// The parameter's name.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MainKeys {
    name: String,
    #[serde(default)]
    kind: Kind,
}

impl From<TextOrMap<String, MainKeys>> for Main {
    fn from(written: TextOrMap<String, MainKeys>) -> Self {
        match written {
            TextOrMap::Text(name) => Self {
                name,
                kind: Kind::Text,
            },
            TextOrMap::Map(MainKeys { name, kind }) => Self { name, kind },
        }
    }
}

/// A tool's operation parameter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    /// The parameter's name.
    pub name: String,
    /// The operations that rules may name.
    pub values: Vec<String>,
}

/// An installed extension.
#[derive(Clone, Debug)]
pub struct Extension {
    /// The name that it is installed under.
    pub name: ExtensionName,
    /// A native add-on, whose effects cannot be judged one by one.
    pub native: bool,
    /// The needs that were approved at install.
    pub needs: Vec<Rule>,
    /// Its tools, by their own names.
    pub tools: Vec<(String, ToolTags)>,
    /// The routes of the HTTP API that it speaks to.
    pub routes: Option<Arc<Routes>>,
}

impl Extension {
    pub(crate) fn public_names(&self) -> Vec<String> {
        self.tools
            .iter()
            .map(|(tool, _)| self.name.public_name(tool))
            .collect()
    }
}
