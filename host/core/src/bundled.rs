//! The plugins that ship inside the program. `cargo xtask bundle` builds them.

use std::sync::Arc;

use crate::plugin::Plugin;
use crate::{Error, Home, Result};

/// A component and its SHA-256, which the build script works out so that a start need not.
macro_rules! bundled {
    ($name:literal) => {
        (
            $name,
            include_bytes!(concat!("../bundled/", $name, ".wasm")),
            include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".sha256")),
        )
    };
}

static BUILT_IN: &[(&str, &[u8], &[u8; 32])] =
    &[bundled!("files"), bundled!("shell"), bundled!("fetch")];

/// The plugins that need no install.
pub(crate) fn built_in(home: Option<&Home>) -> Result<Vec<Arc<Plugin>>> {
    let load = |&(name, wasm, digest): &(&str, &'static [u8], &[u8; 32])| {
        Plugin::in_memory(
            name.parse().map_err(Error::usage)?,
            (*digest).into(),
            wasm.into(),
            home,
        )
    };
    BUILT_IN.iter().map(load).collect()
}

/// The list that ships with the host.
pub(crate) const REVIEWED_LIST: &[u8] = include_bytes!("../bundled/reviewed.yaml");

/// The bytes behind `source: bundled:NAME`.
#[cfg(feature = "installs")]
pub(crate) fn on_the_list(name: &str) -> Option<&'static [u8]> {
    static INSTALLABLE: &[(&str, &[u8], &[u8; 32])] = &[bundled!("git"), bundled!("api")];
    let found = BUILT_IN
        .iter()
        .chain(INSTALLABLE)
        .find(|(other, ..)| *other == name);
    found.map(|(_, wasm, _)| *wasm)
}
