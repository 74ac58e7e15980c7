//! The policy and the tools at one moment. A call starts from the current snapshot, so edits need no restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use portcullis_policy::{ExtensionName, Overlay, Policy, Scope, Settings, Sources};

use crate::extensions::Extensions;
use crate::fs::resolve;
use crate::host::Shared;
use crate::http_client::HttpClient;
use crate::net::Pool;
use crate::plugin::Plugin;
use crate::settings_files::SettingsFiles;
use crate::watched::Watched;
use crate::{Result, Tool};

/// A plugin under one policy.
pub(crate) struct Governed {
    pub(crate) plugin: Arc<Plugin>,
    pub(crate) scope: Scope,
}

pub(crate) struct Snapshot {
    pub(crate) policy: Policy,
    pub(crate) extensions: Extensions,
    pub(crate) http: HttpClient,
    /// Kept with the settings, so that none outlasts the trust in its certificate.
    pub(crate) connections: Pool,
    watched: Watched,
    filled: Vec<PathBuf>,
}

impl Snapshot {
    fn load(host: &Shared, last: Option<&Snapshot>) -> Result<Self> {
        let mut watched = Watched::default();
        let mut files = match &host.home {
            Some(home) => SettingsFiles::load(
                home,
                &host.cwd,
                last.map_or(&[], |last| &last.filled),
                &mut watched,
            )?,
            None => SettingsFiles::default(),
        };
        if let Some(settings) = &host.settings {
            files.global = settings.clone();
        }
        let policy = host.policy(files.global, files.overlays)?;
        let extensions = Extensions::load(
            host,
            &policy,
            last.map(|last| &last.extensions),
            &mut watched,
        )?;
        Ok(Self {
            http: HttpClient::new(policy.extra_ca_certs().to_vec()),
            connections: Pool::default(),
            policy,
            extensions,
            watched,
            filled: files.filled,
        })
    }

    pub(crate) fn tools(&self) -> Vec<Tool> {
        self.extensions
            .iter()
            .flat_map(|extension| Tool::offered_by(extension))
            .collect()
    }

    pub(crate) fn tool(&self, name: &str) -> Result<(&Arc<Governed>, usize)> {
        self.extensions.tool(name)
    }

    pub(crate) fn extension(&self, name: &ExtensionName) -> Result<&Arc<Governed>> {
        self.extensions.named(name)
    }
}

impl Shared {
    /// The snapshot of the files as they are now. While one is broken there is none, so nothing runs.
    pub(crate) fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let last = self.last_snapshot.lock().clone();
        if let Some(last) = last.as_ref().filter(|last| last.watched.unchanged()) {
            return Ok(last.clone());
        }
        let snapshot = Arc::new(Snapshot::load(self, last.as_deref())?);
        *self.last_snapshot.lock() = Some(snapshot.clone());
        #[cfg(feature = "addons")]
        self.addons.stop_outdated(&snapshot);
        Ok(snapshot)
    }

    fn policy(&self, global: Arc<Settings>, overlays: Vec<Overlay>) -> Result<Policy> {
        let sources = Sources {
            places: self.places(),
            global,
            overlays,
            profile: self.profile.clone(),
            fallback_mode: self.fallback_mode,
        };
        let leads_to = |path: &Path| Some(resolve(path, true).path).filter(|real| real != path);
        Ok(Policy::new(sources, &leads_to)?)
    }

    /// Refuses settings that would stop every call, before they are saved.
    pub(crate) fn check_settings(&self, file: &Path, bytes: &[u8]) -> Result<()> {
        // The files may be broken now, and this the edit that mends them.
        let Ok(snapshot) = self.snapshot() else {
            return Ok(());
        };
        let sources = Sources {
            places: self.places(),
            global: Arc::new(Settings::parse(file, bytes)?),
            overlays: Vec::new(),
            profile: None,
            fallback_mode: None,
        };
        let policy = Policy::new(sources, &|_| None)?;
        for extension in snapshot.extensions.iter() {
            policy.scope(&extension.plugin.extension)?;
        }
        Ok(())
    }
}
