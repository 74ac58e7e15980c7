//! The policy and the tools at one moment. A call starts from the current snapshot, so edits need no restart.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use portcullis_policy::{
    ExtensionName, Overlay, Policy, Scope, Settings, Sources, nearest, printable,
};

use crate::fs::resolve;
use crate::host::Shared;
use crate::http_client::HttpClient;
use crate::install::{Revocations, installed};
use crate::net::Pool;
use crate::plugin::Plugin;
use crate::settings_files::SettingsFiles;
use crate::watched::Watched;
use crate::{Error, ErrorKind, Result};

/// A plugin under one policy.
pub(crate) struct Governed {
    pub(crate) plugin: Arc<Plugin>,
    pub(crate) scope: Scope,
}

pub(crate) struct Snapshot {
    pub(crate) policy: Policy,
    pub(crate) extensions: Vec<Arc<Governed>>,
    /// Extensions that cannot be used, each with the error that a call of it gets.
    pub(crate) unusable: Vec<(ExtensionName, Error)>,
    pub(crate) http: HttpClient,
    /// Kept with the settings, so that none outlasts the trust in its certificate.
    pub(crate) connections: Pool,
    /// Public names, each with its extension and its index there.
    tools: HashMap<String, (usize, usize)>,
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
        let revocations = host
            .home
            .as_ref()
            .map(|home| Revocations::load(home, &policy, &mut watched));
        let revocations = revocations.transpose()?.unwrap_or_default();
        let loaded = |name: &ExtensionName| {
            Some(
                &last?
                    .extensions
                    .iter()
                    .find(|extension| extension.plugin.name() == name)?
                    .plugin,
            )
        };
        let installed = host
            .home
            .as_ref()
            .map(|home| installed(home, &revocations, loaded, &mut watched));

        let mut snapshot = Self {
            http: HttpClient::new(policy.extra_ca_certs().to_vec()),
            connections: Pool::default(),
            policy,
            extensions: Vec::new(),
            unusable: Vec::new(),
            tools: HashMap::new(),
            watched,
            filled: files.filled,
        };
        for plugin in &host.plugins {
            snapshot.check_names(plugin)?;
            snapshot.add(
                plugin.name().clone(),
                revocations
                    .check(plugin.name(), plugin.digest)
                    .map(|()| plugin.clone()),
            )?;
        }
        for (name, plugin) in installed.transpose()?.into_iter().flatten() {
            let plugin = plugin.and_then(|plugin| snapshot.check_names(&plugin).map(|()| plugin));
            snapshot.add(name, plugin)?;
        }
        Ok(snapshot)
    }

    fn check_names(&self, plugin: &Plugin) -> Result<()> {
        if self
            .extensions
            .iter()
            .any(|other| other.plugin.name() == plugin.name())
        {
            return Err(Error::usage(format!(
                "two extensions are both called {}",
                plugin.name()
            )));
        }
        match plugin
            .public_names()
            .find(|name| self.tools.contains_key(name))
        {
            Some(name) => Err(Error::usage(format!(
                "two extensions both have a tool called {name}"
            ))),
            None => Ok(()),
        }
    }

    fn add(&mut self, name: ExtensionName, plugin: Result<Arc<Plugin>>) -> Result<()> {
        match plugin {
            Ok(plugin) => {
                let position = self.extensions.len();
                self.tools.extend(
                    plugin
                        .public_names()
                        .zip((0..).map(|tool| (position, tool))),
                );
                let scope = self.policy.scope(&plugin.extension)?;
                self.extensions.push(Arc::new(Governed { plugin, scope }));
            }
            Err(problem) => self.unusable.push((name, problem)),
        }
        Ok(())
    }

    /// Why the extension that a tool's name starts with cannot be used.
    fn problem_with(&self, tool: &str) -> Option<Error> {
        let tool = tool.replace('-', "_");
        let owners = self
            .unusable
            .iter()
            .filter(|(name, _)| tool.starts_with(&name.public_name("")));
        owners
            .max_by_key(|(name, _)| name.as_str().len())
            .map(|(_, problem)| problem.clone())
    }

    pub(crate) fn tool(&self, name: &str) -> Result<(&Arc<Governed>, usize)> {
        match self
            .tools
            .get(name)
            .or_else(|| self.tools.get(&name.replace('-', "_")))
        {
            Some(&(extension, tool)) => Ok((&self.extensions[extension], tool)),
            None => Err(self.problem_with(name).unwrap_or_else(|| {
                unknown(
                    "tool",
                    name,
                    self.tools.keys().map(String::as_str),
                    "portcullis tools",
                )
            })),
        }
    }

    pub(crate) fn extension(&self, name: &ExtensionName) -> Result<&Arc<Governed>> {
        let names = self
            .extensions
            .iter()
            .map(|extension| extension.plugin.name().as_str());
        let found = self
            .extensions
            .iter()
            .find(|extension| extension.plugin.name() == name);
        let problem = || {
            self.unusable
                .iter()
                .find(|(other, _)| other == name)
                .map(|(_, problem)| problem.clone())
        };
        found.ok_or_else(|| {
            problem()
                .unwrap_or_else(|| unknown("extension", name.as_str(), names, "portcullis list"))
        })
    }
}

fn unknown<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
    lister: &str,
) -> Error {
    let mut known: Vec<_> = known.collect();
    known.sort_unstable();
    let help = match nearest(name, known) {
        Some(nearest) => format!("Did you mean `{nearest}`?"),
        None => format!("`{lister}` shows the ones that there are."),
    };
    Error::new(
        ErrorKind::NotFound,
        format!("there is no {what} called `{}`. {help}", printable(name)),
    )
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
        for extension in &snapshot.extensions {
            policy.scope(&extension.plugin.extension)?;
        }
        Ok(())
    }
}
