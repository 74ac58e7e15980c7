//! What an instance's imports work on.

use std::any::Any;
use std::sync::Arc;

use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, DynPollable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::MAX_HANDLES;
use super::engine::{MAX_MEMORIES, MAX_TABLE_ENTRIES, MAX_TABLES};
use super::printed::Printed;
use super::stopped::OverLimit;
use crate::Call;
use crate::fs::Handle;

/// Random bytes are made on the host's time, where the guest cannot be interrupted.
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// One instance's side of the host. An application implements its own WIT interfaces for this type.
pub struct Guest {
    pub(crate) call: Arc<Call>,
    /// Dropped before `table`, so that a request sees its guest gone before it sees its body end.
    pub(crate) http: Option<Box<crate::net::Http>>,
    pub(crate) table: ResourceTable,
    /// Cloned by each open file, so its count is theirs.
    pub(crate) open_files: Arc<()>,
    /// Whether it asked where it stands, after which its paths can be taken as they come.
    pub(crate) knows_cwd: bool,
    pub(super) memory: Memory,
    pub(super) printed: Printed,
    /// Made on first use, which most calls never come to.
    wasi: Option<Box<WasiCtx>>,
}

impl Guest {
    pub(super) fn new(call: Arc<Call>) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        Self {
            http: None,
            table,
            open_files: Arc::default(),
            knows_cwd: false,
            memory: Memory {
                used: 0,
                limit: call.limits.memory,
            },
            printed: Printed::new(call.clone()),
            wasi: None,
            call,
        }
    }

    /// Passes a kept instance on to its next call.
    pub(super) fn serve(&mut self, call: Arc<Call>) {
        self.printed.start_over(call.clone());
        self.call = call;
    }

    /// Whether it has any handle but those that carry no permission: its preopens and standard streams.
    pub(super) fn holds_anything_open(&mut self) -> bool {
        // A file's streams are counted with the file, and a request's cannot outlive the body that they belong to.
        let is_harmless = |entry: &(dyn Any + Send)| {
            entry.is::<Handle>()
                || entry.is::<DynInputStream>()
                || entry.is::<DynOutputStream>()
                || entry.is::<DynPollable>()
        };
        Arc::strong_count(&self.open_files) > 1
            || !self.table.iter_mut().all(|entry| is_harmless(entry))
    }

    /// The call that the instance is serving.
    pub fn call(&self) -> &Arc<Call> {
        &self.call
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let build = || {
            let mut wasi = WasiCtx::builder();
            wasi.stdout(self.printed.stream(0))
                .stderr(self.printed.stream(1));
            wasi.allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .max_random_size(MAX_RANDOM_BYTES);
            if let Some(stdin) = self
                .call
                .export()
                .command_line(&self.call.arguments)
                .and_then(|(_, stdin)| stdin)
            {
                wasi.stdin(MemoryInputPipe::new(stdin.to_owned()));
            }
            Box::new(wasi.build())
        };
        WasiCtxView {
            ctx: self.wasi.get_or_insert_with(build),
            table: &mut self.table,
        }
    }
}

/// Counts all of an instance's memories together. wasmtime's own limit is for each one.
pub(super) struct Memory {
    used: u64,
    limit: u64,
}

impl ResourceLimiter for Memory {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.used = self.used.saturating_add((desired - current) as u64);
        if self.used > self.limit {
            Err(OverLimit::Memory.into())
        } else {
            Ok(true)
        }
    }

    fn table_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(desired <= MAX_TABLE_ENTRIES)
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }
}
