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

use portcullis_policy::{ExtensionName, Policy};

use crate::plugin::Plugin;
use crate::watched::Watched;
use crate::{Error, Home, Result};

pub(crate) use reviewed_list::ReviewedList;
pub(crate) use revoked::Revocations;
pub(crate) use store::{MAX_BYTES, Store};

/// What is installed and what is revoked, at one moment.
#[derive(Default)]
pub(crate) struct Installed {
    home: Option<Home>,
    records: record::Records,
    revocations: Revocations,
}

impl Installed {
    pub(crate) fn load(home: &Home, policy: &Policy, watched: &mut Watched) -> Result<Self> {
        Ok(Self {
            home: Some(home.clone()),
            records: record::Records::load(home, watched)?,
            revocations: Revocations::load(home, policy, watched)?,
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &ExtensionName> {
        self.records.names()
    }

    pub(crate) fn revocations(&self) -> &Revocations {
        &self.revocations
    }

    /// An installed plugin, or why it cannot be used. `earlier` serves again if it is from the same install.
    pub(crate) fn plugin(
        &self,
        name: &ExtensionName,
        earlier: Option<&Arc<Plugin>>,
    ) -> Result<Arc<Plugin>> {
        let (Some(home), Some(record)) = (&self.home, self.records.read(name).transpose()?) else {
            return Err(Error::failed(format!("{name} is not installed")));
        };
        self.revocations.check_installed(name, record.sha256)?;
        let same = earlier.filter(|plugin| {
            plugin.digest == record.sha256 && plugin.installed() == Some(record.installed)
        });
        same.cloned()
            .map_or_else(|| Store(home).plugin(name, &record), Ok)
    }
}
