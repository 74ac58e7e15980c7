//! Finding out at install whether a component can run here.

use portcullis_policy::{ExtensionName, printable};
use wasmtime::component::Component;

use super::{Code, Sandbox};
use crate::plugin::Plugin;
use crate::{Error, Home, Result};

const HOST_WIT: &str = include_str!("../../wit/host.wit");

impl Sandbox {
    /// Links a component's imports as a call would, so that a missing or different one is named before anyone is asked.
    pub(crate) fn check_imports(&self, name: &ExtensionName, imports_only: &[u8]) -> Result<()> {
        let runtime = self.runtime()?;
        let component = Component::new(&runtime.engine, imports_only);
        let component = component.map_err(|cause| {
            Error::usage(format!(
                "cannot run {name}: {}",
                printable(&format!("{cause:#}"))
            ))
        })?;
        runtime.linker.instantiate_pre(&component).map(drop).map_err(|cause| {
            let ours = HOST_WIT.lines().find_map(|line| line.strip_prefix("package ")?.strip_suffix(';')).unwrap_or_default();
            Error::usage(format!(
                "{name} needs something that this host does not have: {}\n  Portcullis provides {ours}, and WASI 0.2's cli, clocks, filesystem, http, io, random and sockets.",
                printable(&format!("{cause:#}"))
            ))
        })
    }

    /// Compiles a plugin into the home's cache, so that its first call is as quick as any other.
    pub(crate) fn compile(&self, plugin: &Plugin, home: Option<&Home>) -> Result<()> {
        Code::load(self.runtime()?, plugin, home).map(drop)
    }
}
