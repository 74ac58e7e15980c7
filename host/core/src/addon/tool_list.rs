//! An add-on's tool list: the one that is pinned, and a later one that is held back.
//!
//! Descriptions steer an agent, so a program must not be able to change them unseen.

use std::collections::BTreeMap;

use portcullis_policy::ExtensionName;
use serde::{Deserialize, Serialize};

use super::{Addon, Definition};
use crate::home::read_stored;
use crate::install::Store;
use crate::{Home, Result};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolList {
    version: u32,
    tools: BTreeMap<String, Definition>,
}

impl ToolList {
    pub(crate) fn pinned(home: &Home, name: &ExtensionName, addon: &Addon) -> Result<Self> {
        let json = Store(home).read(name, addon.tools)?;
        read_stored(format!("the tools of {name}").as_ref(), &json, FORMAT)
    }

    pub(crate) fn get(&self, tool: &str) -> Option<&Definition> {
        self.tools.get(tool)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.keys().map(String::as_str)
    }
}

#[cfg(feature = "addons")]
impl ToolList {
    /// The largest servers that we know have about a hundred tools, in 150 KiB.
    pub(super) const MAX_BYTES: usize = 2 << 20;

    pub(super) fn of(name: &ExtensionName, tools: Vec<rmcp::model::Tool>) -> Result<Self> {
        let define = |tool: rmcp::model::Tool| {
            let definition = Definition {
                description: tool.description.unwrap_or_default().into_owned(),
                input_schema: (*tool.input_schema).clone(),
                output_schema: tool.output_schema.as_deref().cloned(),
            };
            (tool.name.into_owned(), definition)
        };
        let list = Self {
            version: FORMAT,
            tools: tools.into_iter().map(define).collect(),
        };
        if list.to_json()?.len() > Self::MAX_BYTES {
            let limit = Self::MAX_BYTES >> 20;
            let message = format!("the tool list of {name} is over the limit of {limit} MiB");
            return Err(crate::Error::new(crate::ErrorKind::Limit, message));
        }
        Ok(list)
    }

    pub(crate) fn to_json(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(crate::Error::failed)
    }

    /// It is named for the pinned list, so it goes when that does.
    fn held_back_file(home: &Home, name: &ExtensionName, addon: &Addon) -> std::path::PathBuf {
        let pinned = Store(home).file(addon.tools);
        pinned.with_extension(format!("{name}.held-back"))
    }

    /// Keeps what the program lists now for the person to approve, if that is not what is pinned.
    pub(super) fn hold_back(&self, home: &Home, name: &ExtensionName, addon: &Addon) -> Result<()> {
        let file = Self::held_back_file(home, name, addon);
        if *self == Self::pinned(home, name, addon)? {
            // There is usually none.
            let _ = std::fs::remove_file(file);
            return Ok(());
        }
        crate::home::replace_file(&file, &self.to_json()?)
    }

    #[cfg(feature = "installs")]
    pub(crate) fn held_back(home: &Home, name: &ExtensionName, addon: &Addon) -> Option<Self> {
        let file = Self::held_back_file(home, name, addon);
        read_stored(&file, &std::fs::read(&file).ok()?, FORMAT).ok()
    }
}
