//! What a reviewer says of an add-on: how it starts, what it needs, and its tools' tags. The program has no say.

use std::collections::HashMap;

use indexmap::IndexMap;
use portcullis_policy::{
    Digest, ExtensionName, Instance, Manifest, Rule, ToolTags, deserialize_needs, printable,
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::ToolList;
use crate::component::{Description, Export};
use crate::{Error, Result};

/// Stands for the folder that the archive was unpacked in.
pub(super) const OWN_FOLDER: &str = "${addon}";
pub(super) const PROJECT: &str = "${project}";

/// The longest name that MCP clients accept for a tool.
const MAX_PUBLIC_NAME: usize = 64;

/// How a native add-on starts, and what it may do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Setup {
    /// What it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    /// The program and its arguments. `${addon}` is the unpacked archive, and `${project}` is the project.
    #[serde(deserialize_with = "command")]
    pub(crate) command: Vec<String>,
    /// The most that it can ever be allowed: `fs`, `exec`, `net` and `env` rules.
    #[serde(default, deserialize_with = "deserialize_needs")]
    needs: Vec<Rule>,
    /// The tools to offer, by the program's own names for them, with their tags. Any others are left out.
    pub(crate) tools: IndexMap<String, ToolTags>,
}

fn command<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let words = Vec::<String>::deserialize(from)?;
    let program = words.first().map_or("", String::as_str);
    let is_known = |word: &String| {
        let rest = word.replace(OWN_FOLDER, "").replace(PROJECT, "");
        !rest.contains("${")
    };
    let is_findable = match program.strip_prefix(OWN_FOLDER) {
        Some(inside) => inside.starts_with('/') && inside.split('/').all(|part| part != ".."),
        None if program.contains("${") => false,
        None => program.starts_with('/') || !(program.is_empty() || program.contains(['/', ' '])),
    };
    if !words.iter().all(is_known) {
        Err(de::Error::custom(format!(
            "only {OWN_FOLDER} and {PROJECT} are filled in, in a command"
        )))
    } else if !is_findable {
        Err(de::Error::custom(format!(
            "a command is a list of words. The first is a program on PATH, an absolute path, or {OWN_FOLDER}/ and a file in the archive"
        )))
    } else {
        Ok(words)
    }
}

impl Setup {
    /// Of an archive together with this way of running it, since a yes to one way is none to another.
    pub(crate) fn digest_with(&self, archive: Digest) -> Digest {
        Digest::of(format!("{archive} {:?}", (&self.command, &self.needs, &self.tools)).as_bytes())
    }

    /// The program's path in the archive, unless it is one of the system's.
    #[cfg(feature = "installs")]
    pub(crate) fn own_program(&self) -> Option<&str> {
        let inside = self.command.first()?.strip_prefix(OWN_FOLDER)?;
        Some(inside.trim_start_matches('/'))
    }

    /// Its tools as the program lists them in `offered`. Before an install, there are only their names and tags.
    pub(crate) fn describe(
        &self,
        name: &ExtensionName,
        version: &semver::Version,
        offered: Option<&ToolList>,
    ) -> Result<Description> {
        let unusable = |why: String| Error::usage(printable(&format!("{name}: {why}")));
        if self.tools.is_empty() {
            return Err(unusable("its reviewed entry lists no `tools`".into()));
        }
        let (mut tools, mut left_out, mut taken) = (Vec::new(), Vec::new(), HashMap::new());
        for (tool, tags) in &self.tools {
            let own = tool.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            if own.is_empty() || name.public_name(&own).len() > MAX_PUBLIC_NAME {
                return Err(unusable(format!(
                    "the tool `{tool}` needs a name that makes at most {MAX_PUBLIC_NAME} characters with the add-on's own"
                )));
            }
            if let Some(other) = taken.insert(own.clone(), tool) {
                return Err(unusable(format!(
                    "the tools `{other}` and `{tool}` would both be called {own}"
                )));
            }
            let definition = match offered.map(|offered| offered.get(tool)) {
                None => Default::default(),
                Some(Some(definition)) => definition.clone(),
                Some(None) => {
                    left_out.push((tool.clone(), "the program does not offer it".to_owned()));
                    continue;
                }
            };
            let tags = match offered {
                Some(_) => definition
                    .fit(tags)
                    .map_err(|why| unusable(format!("the tool `{tool}` {why}")))?,
                None => tags.clone(),
            };
            tools.push(Export::of_addon(own, tool, tags, definition));
        }
        let unlisted = offered.iter().flat_map(|offered| offered.names());
        left_out.extend(
            unlisted
                .filter(|tool| !self.tools.contains_key(*tool))
                .map(|tool| {
                    (
                        tool.to_owned(),
                        "the reviewed entry does not list it".into(),
                    )
                }),
        );
        Ok(Description {
            manifest: Some(Manifest {
                name: name.clone(),
                version: version.to_string(),
                description: self.description.clone(),
                needs: self.needs.clone(),
                instance: Instance::default(),
                tools: self.tools.clone(),
            }),
            tools,
            left_out,
            imports: Vec::new(),
        })
    }
}
