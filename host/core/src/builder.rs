//! Setting up a host.

use std::borrow::Cow;
use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use portcullis_policy::{Digest, Mode, Settings};
use wasmtime::component::Linker;

use crate::approvals::Approvals;
use crate::audit::AuditLog;
use crate::host::Shared;
use crate::plugin::Plugin;
use crate::sandbox::{Guest, Interface, Sandbox};
use crate::slots::Slots;
use crate::{Approver, AuditSink, Error, Home, Host, Result};

const DEFAULT_CONCURRENCY: u32 = 64;

/// Sets up a [`Host`]. Left as it is, the host reads and stores nothing, and has no tools.
#[derive(Default)]
#[must_use]
pub struct Builder {
    cwd: Option<PathBuf>,
    project: Option<PathBuf>,
    home: Option<Home>,
    settings: Option<String>,
    profile: Option<String>,
    fallback_mode: Option<Mode>,
    auto_approve: bool,
    has_own_undo: bool,
    secret_files: Vec<PathBuf>,
    built_in: bool,
    concurrency: Option<u32>,
    plugins: Vec<(String, Cow<'static, [u8]>)>,
    pub(crate) dev: Option<Arc<Plugin>>,
    approver: Option<Arc<dyn Approver>>,
    audit: Option<Arc<dyn AuditSink>>,
    interfaces: Vec<Interface>,
    resolver: Option<crate::net::Resolver>,
}

impl Builder {
    /// The folder that plugins work in, and that `./` means in rules.
    pub fn project(mut self, folder: impl Into<PathBuf>) -> Self {
        self.project = Some(folder.into());
        self
    }

    /// Where relative paths start. Unless [`project`](Self::project) is set, the project is found from here.
    pub fn working_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Reads settings and project overlays from disk, and keeps answers, undo copies, compiled code and the audit.
    pub fn home(mut self, home: Home) -> Self {
        self.home = Some(home);
        self
    }

    /// The policy, in the YAML of a settings file. It takes the place of the home's global settings.
    pub fn settings(mut self, yaml: impl Into<String>) -> Self {
        self.settings = Some(yaml.into());
        self
    }

    /// Offers only the tools of this profile.
    pub fn profile(mut self, name: impl Into<Option<String>>) -> Self {
        self.profile = name.into();
        self
    }

    /// The mode to use while the settings name none.
    pub fn fallback_mode(mut self, mode: impl Into<Option<Mode>>) -> Self {
        self.fallback_mode = mode.into();
        self
    }

    /// Says yes to the questions that only the mode raises. Ask rules, protected names and installs still ask.
    pub fn auto_approve(mut self, on: bool) -> Self {
        self.auto_approve = on;
        self
    }

    /// Says that the application can undo changes to files itself, so the host keeps no copies.
    ///
    /// With neither this nor a [`home`](Self::home), changing an existing file is judged as a `delete`.
    pub fn own_undo(mut self) -> Self {
        self.has_own_undo = true;
        self
    }

    /// Puts a file of the application's own under the floor, so that no rule or answer opens it to a plugin.
    pub fn secret_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.secret_files.push(file.into());
        self
    }

    /// Adds the built-in plugins.
    pub fn built_in_plugins(mut self) -> Self {
        self.built_in = true;
        self
    }

    /// How many calls may run at once, 64 by default. Further calls wait their turn.
    pub fn concurrency(mut self, calls: u32) -> Self {
        self.concurrency = Some(calls.clamp(1, 1024));
        self
    }

    /// Adds a component that the application vouches for. Its tools are called `<name>_<function>`.
    pub fn plugin(mut self, name: impl Into<String>, wasm: impl Into<Cow<'static, [u8]>>) -> Self {
        self.plugins.push((name.into(), wasm.into()));
        self
    }

    /// Who answers when the policy says to ask. With nobody, such an action is refused.
    pub fn approver(mut self, approver: impl Approver + 'static) -> Self {
        self.approver = Some(Arc::new(approver));
        self
    }

    /// Where decisions are recorded, in place of the home's audit files.
    pub fn audit(mut self, sink: impl AuditSink + 'static) -> Self {
        self.audit = Some(Arc::new(sink));
        self
    }

    /// Adds the application's own WIT interface. Its functions get permission from [`Guest::call`].
    pub fn interface(
        mut self,
        link: impl Fn(&mut Linker<Guest>) -> wasmtime::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.interfaces.push(Box::new(link));
        self
    }

    /// Looks up the names that plugins reach, in place of the system. It may block. Its answers are judged all the same.
    pub fn resolver(
        mut self,
        look_up: impl Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static,
    ) -> Self {
        self.resolver = Some(Arc::new(look_up));
        self
    }

    /// Makes the host. Nothing is compiled until a tool is called.
    pub fn build(self) -> Result<Host> {
        let real = |folder: &Path| {
            folder
                .canonicalize()
                .map_err(|cause| Error::usage(Error::at("work in", folder)(cause)))
        };
        let project = self.project.as_deref().map(real).transpose()?;
        let cwd = real(
            self.cwd
                .as_deref()
                .or(project.as_deref())
                .unwrap_or(Path::new(".")),
        )?;
        if !cwd.is_dir() {
            return Err(Error::usage(format!(
                "cannot work in {}: it is not a folder",
                cwd.display()
            )));
        }
        let home = self.home.as_ref();
        let mut plugins = if self.built_in {
            crate::bundled::built_in(home)?
        } else {
            Vec::new()
        };
        for (name, wasm) in self.plugins {
            plugins.push(Plugin::in_memory(
                name.parse().map_err(Error::usage)?,
                Digest::of(&wasm),
                wasm,
                home,
            )?);
        }
        plugins.extend(self.dev);
        let settings = self
            .settings
            .map(|yaml| Settings::parse(Path::new("settings"), yaml.as_bytes()));
        let concurrency = self
            .concurrency
            .unwrap_or(DEFAULT_CONCURRENCY)
            .min(crate::sandbox::calls_that_fit());
        let log = || Some(Arc::new(AuditLog::new(home?.clone())) as Arc<dyn AuditSink>);
        let idle = Arc::default();
        let absolute = |file: &PathBuf| crate::fs::resolve(&cwd.join(file), true).path;
        let shared = Shared {
            secret_files: self.secret_files.iter().map(absolute).collect(),
            idle: Arc::downgrade(&idle),
            cwd,
            project,
            settings: settings.transpose()?.map(Arc::new),
            profile: self.profile,
            fallback_mode: self.fallback_mode,
            auto_approve: self.auto_approve,
            has_own_undo: self.has_own_undo,
            plugins,
            last_snapshot: Default::default(),
            sandbox: Sandbox::new(concurrency, self.interfaces),
            slots: Slots::new(concurrency),
            #[cfg(feature = "addons")]
            addons: Default::default(),
            resolver: self.resolver,
            audit: self.audit.or_else(log),
            approvals: home.cloned().map(Approvals::new),
            home: self.home,
        };
        Ok(Host::new(shared, idle, self.approver))
    }
}
