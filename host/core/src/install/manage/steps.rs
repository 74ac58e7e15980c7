//! The steps of an install, an update and a removal.

use jiff::Timestamp;
use portcullis_policy::ExtensionName;

use super::addon::Staged;
use super::candidate::Candidate;
use super::{InstallPermit, Installs, Reviewed, Wanted};
use crate::install::Store;
use crate::install::record::{Record, Records};
use crate::{Error, ErrorKind, Result};

/// How many earlier versions of an extension stay in the store.
const KEPT_VERSIONS: usize = 3;

/// What an install did.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// These bytes were already installed and intact, so nobody was asked.
    Unchanged,
    /// They are installed now, with these tools.
    Installed(Vec<String>),
}

impl Installs<'_> {
    /// Fetches and verifies an entry, asks the person, and installs it. Until then, any older version goes on working.
    pub async fn install(&self, entry: &Reviewed) -> Result<Outcome> {
        let (home, name) = (self.admin.home, &entry.name);
        let is_same = |record: &Record| {
            let same_api = match (&entry.api, &record.api) {
                (Some(setup), Some(api)) => setup.is_in_place(Store(home), name, api),
                (setup, api) => setup.is_none() && api.is_none(),
            };
            record.sha256 == entry.sha256
                && record.version == entry.version
                && same_api
                && record.addon.as_ref().map(|addon| &addon.setup) == entry.addon.as_ref()
                && Store(home).read(name, entry.sha256).is_ok()
                && self.verify_addon(name, record).is_ok()
        };
        let is_built_in = self
            .host()
            .plugins
            .iter()
            .any(|plugin| plugin.name() == name && plugin.digest == entry.sha256);
        if is_built_in {
            return Ok(Outcome::Unchanged);
        }
        if let Some(record) = Records::now(home)?.get(name).filter(is_same) {
            let Some(tools) = self.held_back(name, &record) else {
                return Ok(Outcome::Unchanged);
            };
            let plugin = self.approve_tools(name, record, &tools).await?;
            return Ok(Outcome::Installed(plugin.public_names().collect()));
        }
        let candidate = self.candidate(entry).await?;
        if entry.api.is_none() && crate::api::is_wanted_by(&candidate.plugin.description.imports) {
            return Err(Error::usage(format!(
                "{name} needs a spec: install it with `portcullis api add NAME --spec FILE|URL`"
            )));
        }
        let permit = self.consent(&candidate).await?;
        let staged = match &entry.addon {
            Some(setup) => Some(self.stage(&permit, &candidate, setup).await?),
            None => self.compile(&candidate).await.map(|()| None)?,
        };
        self.switch(&candidate, staged.as_ref(), permit)?;
        let plugin = staged.map_or(candidate.plugin, |staged| staged.plugin);
        Ok(Outcome::Installed(plugin.public_names().collect()))
    }

    async fn compile(&self, candidate: &Candidate) -> Result<()> {
        let message = format!("Compiling {}", candidate.entry.name);
        let (host, plugin) = (self.host().clone(), candidate.plugin.clone());
        self.progress(&message, 0, None);
        let compiled =
            tokio::task::spawn_blocking(move || host.sandbox.compile(&plugin, host.home.as_ref()))
                .await;
        self.progress(&message, 1, Some(1));
        compiled.map_err(Error::failed)?
    }

    /// The bytes go in first and the record last, so a crash at any point leaves the old version or the new.
    fn switch(
        &self,
        Candidate {
            entry,
            source,
            plugin,
            replaces,
            ..
        }: &Candidate,
        staged: Option<&Staged>,
        permit: InstallPermit,
    ) -> Result<()> {
        let (home, name) = (self.admin.home, &entry.name);
        self.change_store(|mut records| {
            // All of this may have changed while the person was thinking.
            self.revocations()?.check_installed(name, entry.sha256)?;
            self.check_fit(plugin)?;
            let old = records.get(name);
            if old != *replaces && old.as_ref().is_some_and(|old| old.sha256 != entry.sha256) {
                return Err(Error::failed(format!("another version of {name} was installed meanwhile. Install again to see what would change")));
            }
            let earlier = old.into_iter().flat_map(|old| [old.sha256].into_iter().chain(old.earlier));
            let record = Record {
                version: entry.version.clone(),
                kind: entry.kind,
                sha256: entry.sha256,
                source: source.to_string(),
                list: entry.list.to_string(),
                installed: Timestamp::now(),
                earlier: earlier.filter(|digest| *digest != entry.sha256).take(KEPT_VERSIONS).collect(),
                api: plugin.api.clone(),
                addon: staged.map(|staged| staged.addon.clone()),
            };
            if let Some(setup) = &entry.api {
                self.put_in_place(&permit, name, setup)?;
            }
            if let Some(staged) = staged {
                Store(home).put(&permit, name, entry.sha256, &plugin.wasm()?)?;
                self.move_in(&permit, staged)?;
            } else {
                Store(home).add(&permit, name, entry.sha256, &plugin.wasm()?)?;
            }
            records.insert(name.clone(), &record)?;
            records.save(home)
        })
    }

    pub(super) fn change_store(&self, change: impl FnOnce(Records) -> Result<()>) -> Result<()> {
        let store = Store(self.admin.home);
        let _lock = store.lock()?;
        let changed = change(Records::now(self.admin.home)?);
        store.sweep();
        changed
    }

    /// For one installed extension or for each, the newer entry that there is, or why none can be chosen.
    pub async fn updates(&self, only: Option<&ExtensionName>) -> Result<Vec<Result<Reviewed>>> {
        let (catalog, records) = (self.catalog().await?, Records::now(self.admin.home)?);
        if let Some(name) = only.filter(|name| records.get(name).is_none()) {
            return Err(self.not_installed(name));
        }
        let update = |(name, record): (&ExtensionName, Result<Record>)| {
            let record = record?;
            let newest = match &record.api {
                Some(api) => catalog
                    .find(&Wanted::api_plugin()?)
                    .map(|plugin| plugin.clone().keeping(name, api.clone())),
                None => catalog
                    .find(&Wanted {
                        name: name.clone(),
                        version: None,
                    })
                    .cloned(),
            };
            match newest {
                Ok(newest) if newest.version > record.version => Ok(Some(newest)),
                Ok(same)
                    if same.version == record.version && self.has_news(name, &record, &same) =>
                {
                    Ok(Some(same))
                }
                Err(error) if error.kind() == ErrorKind::Verification => Err(error),
                _ => catalog
                    .revocations
                    .check(name, record.sha256)
                    .map(|()| None),
            }
        };
        let chosen = records
            .each()
            .filter(|(name, _)| only.is_none_or(|only| only == *name));
        Ok(chosen
            .filter_map(|installed| update(installed).transpose())
            .collect())
    }

    /// Whether an add-on's entry has changed since its install, or its program has changed its tools.
    fn has_news(&self, name: &ExtensionName, record: &Record, entry: &Reviewed) -> bool {
        record.addon.as_ref().is_some_and(|addon| {
            Some(&addon.setup) != entry.addon.as_ref() || self.held_back(name, record).is_some()
        })
    }

    /// Removes an extension, with its remembered answers and what it stored, which another of its name must not get.
    pub fn remove(&self, name: &ExtensionName) -> Result<()> {
        self.change_store(|mut records| {
            if !records.remove(name) {
                return Err(self.not_installed(name));
            }
            // The record goes last, because a removal that is cut short can be run again only while there is one.
            let projects = std::fs::read_dir(self.admin.home.join("caches"));
            for project in projects.into_iter().flatten().flatten() {
                // Most projects have none of this extension's.
                let _ = std::fs::remove_dir_all(project.path().join(name.as_str()));
            }
            self.admin.approvals.forget_extension(name)?;
            records.save(self.admin.home)
        })
    }

    pub(super) fn not_installed(&self, name: &ExtensionName) -> Error {
        if self.is_built_in(name) {
            return Error::usage(format!(
                "{name} is built in. `extensions.{name}.enabled: false` in the settings turns it off"
            ));
        }
        Error::new(
            ErrorKind::NotFound,
            format!("{name} is not installed. `portcullis list` shows what is"),
        )
    }
}
