//! An add-on's tools: the reviewer's tags, with the program's own definitions.

use std::collections::HashMap;

use portcullis_policy::{ExtensionName, Instance, Manifest, printable};

use super::{Setup, ToolList};
use crate::component::{Description, Export};
use crate::{Error, Result};

/// The longest name that MCP clients accept for a tool.
const MAX_PUBLIC_NAME: usize = 64;

impl Setup {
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
