//! A plugin's machine code, compiled once for each digest and engine.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

use wasmtime::Engine;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};

use super::{Guest, Runtime};
use crate::component::adapt;
use crate::home::replace_file;
use crate::plugin::Plugin;
use crate::{Error, Home, Result};

pub(crate) struct Code {
    pub(super) pre: InstancePre<Guest>,
    /// Each tool's function.
    pub(super) exports: Vec<ComponentExportIndex>,
}

impl Code {
    pub(super) fn load(runtime: &Runtime, plugin: &Plugin, home: Option<&Home>) -> Result<Self> {
        let cannot_run = |cause: wasmtime::Error| {
            Error::failed(format!("cannot run {}: {cause:#}", plugin.name()))
        };
        let engine = &runtime.engine;
        let engine_key = BuildHasherDefault::<DefaultHasher>::default()
            .hash_one(engine.precompile_compatibility_hash());
        let cache = home.map(|home| {
            (
                home,
                home.join(format!(
                    "compiled/{}-{engine_key:016x}.cwasm",
                    plugin.digest
                )),
            )
        });
        let cached = || map(engine, &cache.as_ref()?.1);
        let compile = || {
            // Several processes that start at once compile once.
            let _lock = home.map(|home| home.lock(&format!("compile-{}", plugin.digest)));
            if let Some(component) = cached() {
                return Ok(component);
            }
            let component = Component::new(engine, adapt(&plugin.wasm()?).map_err(Error::failed)?)
                .map_err(cannot_run)?;
            if let (Some((home, cache)), Ok(code)) = (&cache, component.serialize()) {
                // Without the cache the next start is slower, and nothing else.
                let _ = home
                    .folder("compiled")
                    .and_then(|_| replace_file(cache, &code));
            }
            Ok::<_, Error>(component)
        };
        let component = cached().map_or_else(compile, Ok)?;

        let find = |tool: &crate::component::Export| {
            let interface = tool
                .interface
                .as_ref()
                .and_then(|name| component.get_export_index(None, name));
            let missing = || {
                Error::failed(format!(
                    "{} has no export called {}",
                    plugin.name(),
                    tool.function
                ))
            };
            component
                .get_export_index(interface.as_ref(), &tool.function)
                .ok_or_else(missing)
        };
        let exports = plugin
            .description
            .tools
            .iter()
            .map(find)
            .collect::<Result<_>>()?;
        Ok(Self {
            pre: runtime
                .linker
                .instantiate_pre(&component)
                .map_err(cannot_run)?,
            exports,
        })
    }
}

/// `None` if there is no cached code, or this engine cannot use it.
#[allow(unsafe_code)]
fn map(engine: &Engine, path: &Path) -> Option<Component> {
    // SAFETY: the file is our own compiler's output. It is in the host's home, which only its owner can enter and
    // the floor closes to every guest and child, and it is only ever replaced whole, never written in place.
    unsafe { Component::deserialize_file(engine, path) }.ok()
}
