//! Installed extensions, and the reviewed lists that they come from.
//!
//! Reading what is installed and what is revoked is always built. Changing it is the `installs` feature.

mod record;
mod reviewed_list;
mod revoked;
mod store;

#[cfg(feature = "installs")]
pub(crate) mod manage;

use std::sync::Arc;

use portcullis_policy::ExtensionName;

use crate::plugin::Plugin;
use crate::watched::Watched;
use crate::{Home, Result};

pub(crate) use revoked::Revocations;
pub(crate) use store::Store;

/// A plugin, or why it cannot be used.
type Loaded = Result<Arc<Plugin>>;

/// Every installed extension. `loaded` finds one that is already in memory.
pub(crate) fn installed<'a>(
    home: &Home,
    revocations: &Revocations,
    loaded: impl Fn(&ExtensionName) -> Option<&'a Arc<Plugin>>,
    watched: &mut Watched,
) -> Result<Vec<(ExtensionName, Loaded)>> {
    let records = record::Records::load(home, watched)?;
    let load = |name: &ExtensionName, record: record::Record| {
        revocations.check_installed(name, record.sha256)?;
        match loaded(name).filter(|plugin| {
            plugin.digest == record.sha256 && plugin.installed() == Some(record.installed)
        }) {
            Some(plugin) => Ok(plugin.clone()),
            None => Store(home).plugin(name, &record),
        }
    };
    let each = records
        .each()
        .map(|(name, record)| (name.clone(), record.and_then(|record| load(name, record))));
    Ok(each.collect())
}
