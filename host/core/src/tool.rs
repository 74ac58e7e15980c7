//! A tool as callers see it, and what a call of one gives back.

use std::fmt;

use portcullis_policy::{ExtensionName, Risk};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::Content;
use crate::snapshot::Governed;

/// A tool that can be called.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tool {
    /// Its public name, `<extension>_<tool>`.
    pub name: String,
    /// The extension that it belongs to.
    pub extension: ExtensionName,
    /// What its author says that it does.
    pub description: String,
    /// The most that a call of it may do.
    pub risk: Risk,
    /// Whether its extension can ever reach the network or start programs.
    pub open_world: bool,
    /// The JSON Schema of its arguments.
    pub input_schema: Map<String, Value>,
    /// The JSON Schema of [`Reply::structured`], if it gives that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Map<String, Value>>,
}

impl Tool {
    pub(crate) fn offered_by(extension: &Governed) -> impl Iterator<Item = Self> {
        let Governed { plugin, scope, .. } = extension;
        let reach = scope.reach().into_iter().map(|rule| rule.to_string());
        let open_world = reach
            .into_iter()
            .any(|rule| rule.starts_with("net") || rule.starts_with("exec"));
        let tools = plugin.description.tools.iter().enumerate();
        tools
            .filter(|(index, _)| scope.offers(*index))
            .map(move |(index, export)| Self {
                name: plugin.name().public_name(&export.name),
                extension: plugin.name().clone(),
                description: export.description.clone(),
                risk: scope.risk(index),
                open_world,
                input_schema: export.input_schema(),
                output_schema: export.output_schema(),
            })
    }
}

/// What a tool gave back. It displays as its text, or as JSON if it is only structured.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reply {
    /// Text, images and other blocks.
    pub content: Vec<Content>,
    /// A result of any other type, as a JSON object.
    pub structured: Option<Value>,
    /// The host's own words on the call, such as refusals that the tool did not pass on.
    pub notes: Vec<String>,
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(structured), []) = (&self.structured, &self.content[..]) {
            return write!(f, "{structured}");
        }
        for (index, block) in self.content.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "\n" })?;
            match block {
                Content::Text(text) | Content::Document { text, .. } => f.write_str(text)?,
                Content::Image { mime_type, data } | Content::Audio { mime_type, data } => {
                    write!(f, "[{mime_type}, {} bytes]", data.len())?;
                }
                Content::Link { uri, .. } => f.write_str(uri)?,
            }
        }
        Ok(())
    }
}
