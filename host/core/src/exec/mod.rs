//! The exec gate: starts programs for a guest.

pub(crate) mod git;
mod grants;
mod notes;
mod pipeline;
mod program;
mod proxy;
mod streams;
mod variables;

use std::sync::{Arc, LazyLock};

use wasmtime::component::{HasSelf, Linker};

pub(crate) use self::grants::{file_action, is_denied_program, program_action};
pub(crate) use self::program::locate;
#[cfg(feature = "addons")]
pub(crate) use self::{
    grants::{ChildGrants, standing},
    pipeline::confine,
    program::is_program,
    proxy::Proxy,
};
use crate::Guest;
use crate::confine::Toolchains;
use crate::wit::{exec, types};

pub(crate) fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    exec::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

impl exec::Host for Guest {
    async fn run(&mut self, pipeline: Vec<exec::Command>) -> Result<exec::Output, types::Error> {
        Ok(self.call.run_pipeline(&pipeline).await?)
    }
}

/// The person's toolchains, by the environment that the host was started with.
pub(crate) fn toolchains() -> &'static Arc<Toolchains> {
    static FOUND: LazyLock<Arc<Toolchains>> = LazyLock::new(|| {
        let home = std::env::home_dir().unwrap_or_else(|| "/nonexistent".into());
        Arc::new(Toolchains::new(&home, std::env::vars_os()))
    });
    &FOUND
}
