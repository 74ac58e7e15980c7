//! Native add-ons: programs that speak MCP on their standard streams, and run confined.
//!
//! Reading what is installed of one is always built. Running it is the `addons` feature.

mod describe;
#[cfg(feature = "addons")]
mod duty;
mod explain;
#[cfg(feature = "addons")]
pub(crate) mod files;
#[cfg(feature = "addons")]
mod process;
#[cfg(feature = "addons")]
mod reply;
#[cfg(feature = "addons")]
mod running;
#[cfg(feature = "addons")]
mod session;
mod setup;
mod tool;
mod tool_list;

use std::sync::Arc;

use portcullis_policy::{Digest, ExtensionName};
use serde::{Deserialize, Serialize};

pub(crate) use explain::explain;
#[cfg(feature = "installs")]
pub(crate) use process::{find_program, list_tools};
#[cfg(feature = "addons")]
pub(crate) use running::{Addons, run};
pub(crate) use setup::Setup;
pub(crate) use tool::Definition;
pub(crate) use tool_list::ToolList;

use crate::plugin::{Plugin, Wasm};
use crate::{Error, Home, Result};

/// What an install record holds of an add-on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Addon {
    pub(crate) setup: Setup,
    /// Of the unpacked files together.
    pub(crate) files: Digest,
    /// Of the pinned tool list, which is in the store.
    pub(crate) tools: Digest,
}

impl Addon {
    /// The add-on with its pinned tools. Nothing is started.
    pub(crate) fn plugin(
        &self,
        home: &Home,
        name: &ExtensionName,
        version: &semver::Version,
        digest: Digest,
        archive: Wasm,
    ) -> Result<Arc<Plugin>> {
        let pinned = ToolList::pinned(home, name, self)?;
        let description = self.setup.describe(name, version, Some(&pinned))?;
        let mut plugin = Plugin::native(name.clone(), digest, description, archive);
        plugin.addon = Some(self.clone());
        Ok(Arc::new(plugin))
    }
}

/// Refuses an add-on in an application that cannot run one.
pub(crate) fn check_supported(name: &ExtensionName) -> Result<()> {
    if cfg!(feature = "addons") {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{name} is a native add-on, and this application was built without the `addons` feature of Portcullis"
    )))
}
