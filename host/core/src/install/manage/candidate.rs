//! Bytes that have been verified and inspected, and wait for a person's yes.

use std::sync::Arc;

use portcullis_policy::{Digest, ExtensionName, printable};

use super::source::Source;
use super::{Grants, Installs, Reviewed};
use crate::component::{adapt, imports_only};
use crate::install::Store;
use crate::install::record::{Record, Records};
use crate::install::store::mismatch;
use crate::plugin::{Plugin, Wasm, description_of};
use crate::{Error, Result};

pub(super) struct Candidate {
    pub(super) entry: Reviewed,
    pub(super) source: Source,
    pub(super) plugin: Arc<Plugin>,
    /// What is installed under this name now.
    pub(super) replaces: Option<Record>,
    pub(super) grants: Grants,
}

impl Installs<'_> {
    pub(super) async fn candidate(&self, entry: &Reviewed) -> Result<Candidate> {
        let Reviewed {
            name,
            version,
            sha256,
            list,
            ..
        } = entry;
        let source = entry.source()?;
        let replaces = Records::now(self.admin.home)?.get(name);
        // An earlier version is still in the store, so going back works when its source has moved on.
        let kept = replaces
            .as_ref()
            .filter(|record| record.sha256 == *sha256 || record.earlier.contains(sha256));
        let bytes = match kept.and_then(|_| Store(self.admin.home).read(name, *sha256).ok()) {
            Some(bytes) => bytes,
            None => self.fetch(&source).await?,
        };
        let actual = Digest::of(&bytes);
        if actual != *sha256 {
            let what = printable(&format!(
                "{source} is not the file that {list} vouches for as {name} {version}"
            ))
            .into_owned();
            return Err(mismatch(
                &what,
                "sha256",
                sha256,
                actual,
                "Nothing was installed.",
            ));
        }
        let mut plugin = match &entry.addon {
            Some(setup) => super::addon::examine(name, version, setup, &source.to_string(), bytes)?,
            None => self.examine(name.clone(), actual, bytes)?,
        };
        if let Some(setup) = &entry.api {
            plugin = setup.api.set_up(plugin, self.admin.home)?;
        }
        self.check_fit(&plugin)?;
        Ok(Candidate {
            grants: self.grants(name, &plugin.extension.needs)?,
            entry: entry.clone(),
            source,
            plugin,
            replaces,
        })
    }

    /// Describes a component, and refuses one that could never run here. None of its code is compiled.
    pub(super) fn examine(
        &self,
        name: ExtensionName,
        digest: Digest,
        bytes: Vec<u8>,
    ) -> Result<Arc<Plugin>> {
        let description = description_of(&name, &bytes)?;
        let component = adapt(&bytes).map_err(Error::usage)?;
        self.host()
            .sandbox
            .check_imports(&name, imports_only(&component).map_err(Error::usage)?)?;
        if description.tools.is_empty() {
            let reasons = description
                .left_out
                .iter()
                .take(20)
                .map(|(export, why)| format!("\n  {}: {why}", printable(export)));
            return Err(Error::usage(format!(
                "{name} exports nothing that can be a tool{}",
                reasons.collect::<String>()
            )));
        }
        Ok(Plugin::new(
            name,
            digest,
            description,
            Wasm::InMemory(bytes.into()),
        ))
    }

    /// Refuses a plugin that would clash with another extension, or with the settings.
    pub(super) fn check_fit(&self, plugin: &Plugin) -> Result<()> {
        let (name, snapshot) = (plugin.name(), self.host().snapshot()?);
        if self.is_built_in(name) {
            return Err(Error::usage(format!(
                "{name} is built in, so nothing can be installed under that name"
            )));
        }
        // Those that are stopped now, as by a broken list, have their names again later.
        let records = Records::now(self.admin.home)?;
        let stopped = snapshot.extensions.unusable().filter_map(|(other, _)| {
            Store(self.admin.home)
                .plugin(other, &records.get(other)?)
                .ok()
        });
        let others = snapshot
            .extensions
            .iter()
            .map(|other| other.plugin.clone())
            .chain(stopped);
        let own: std::collections::HashSet<_> = plugin.public_names().collect();
        for other in others.filter(|other| other.name() != name) {
            if let Some(tool) = other.public_names().find(|tool| own.contains(tool)) {
                return Err(Error::usage(format!(
                    "{name} and {} would both have a tool called {tool}: review one under another name",
                    other.name()
                )));
            }
        }
        snapshot
            .policy
            .scope(&plugin.extension)
            .map(drop)
            .map_err(Error::from)
    }
}
