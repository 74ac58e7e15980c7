//! Runs a component's export in a fresh, bounded instance.

#[cfg(feature = "installs")]
mod admission;
mod code;
mod engine;
mod environment;
mod guest;
mod host_interface;
mod idle;
mod imports;
mod printed;
mod stopped;
mod ticker;

use std::sync::{Arc, OnceLock};

use wasmtime::component::{Linker, Val};
use wasmtime::{Engine, Store};

pub(crate) use code::Code;
pub(crate) use engine::calls_that_fit;
pub use guest::Guest;
pub(crate) use idle::Idle;
use ticker::Ticker;
#[cfg(feature = "addons")]
pub(crate) use {environment::variables_allowed_by, stopped::check_size};

use crate::call::Call;
use crate::component::Output;
use crate::task::step_aside;
use crate::{Content, Error, Permit, Reply, Result};

/// wasmtime's own cap is 100,000, and each handle costs the host memory.
const MAX_HANDLES: usize = 4096;
/// Room in one value for what is around the text, above the limit on output.
const VALUE_OVERHEAD: u64 = 4096;

/// How long a call may compute on its caller's thread. It is two ticks, since the first may come at once.
const FIRST_TICKS: u64 = 2;

/// Adds an application's own WIT interface.
pub(crate) type Interface = Box<dyn Fn(&mut Linker<Guest>) -> wasmtime::Result<()> + Send + Sync>;

/// The engine, made on first use so that listing tools never pays for it.
pub(crate) struct Sandbox {
    concurrency: u32,
    interfaces: Vec<Interface>,
    runtime: OnceLock<Result<Runtime>>,
}

struct Runtime {
    engine: Engine,
    linker: Linker<Guest>,
    ticker: Ticker,
}

impl Sandbox {
    pub(crate) fn new(concurrency: u32, interfaces: Vec<Interface>) -> Self {
        Self {
            concurrency,
            interfaces,
            runtime: OnceLock::new(),
        }
    }

    fn idle_limit(&self) -> u32 {
        self.concurrency.min(idle::MAX_IDLE)
    }

    fn runtime(&self) -> Result<&Runtime> {
        let start = || {
            let engine = engine::start(self.concurrency + self.idle_limit())?;
            let mut linker = imports::linker(&engine)?;
            self.interfaces
                .iter()
                .try_for_each(|interface| interface(&mut linker))?;
            wasmtime::error::Ok(Runtime {
                ticker: Ticker::start(&engine)?,
                engine,
                linker,
            })
        };
        let runtime = self.runtime.get_or_init(|| {
            start().map_err(|cause| Error::failed(format!("cannot start the sandbox: {cause:#}")))
        });
        runtime.as_ref().map_err(Error::clone)
    }
}

/// A live instance and its store.
pub(crate) struct Instance {
    store: Store<Guest>,
    instance: wasmtime::component::Instance,
}

pub(crate) async fn run(call: &Arc<Call>, _: Permit) -> Result<Reply> {
    let plugin = call.plugin();
    let load = || async {
        step_aside().await;
        let _stopped = call.clock.stop();
        Code::load(
            call.host.sandbox.runtime()?,
            plugin,
            call.host.home.as_ref(),
        )
    };
    let code = match plugin.code.get() {
        Some(code) => code,
        None => Box::pin(plugin.code.get_or_try_init(load)).await?,
    };
    let runtime = call.host.sandbox.runtime()?;
    let _ticking = runtime.ticker.keep_ticking();

    let idle = call
        .reuses_instance()
        .then(|| call.host.idle.upgrade())
        .flatten();
    let mut instance = match idle.as_ref().and_then(|idle| idle.take(call)) {
        Some(instance) => instance.for_next(call),
        None => Instance::new(runtime, code, call).await?,
    };
    let returned = instance.call(code, call).await?;
    if let Some(idle) = idle {
        idle.keep(instance, call, call.host.sandbox.idle_limit());
    }
    let output = returned?;
    stopped::check_size(
        call,
        Reply {
            content: output.content,
            structured: output.structured,
            notes: Vec::new(),
        },
    )
}

impl Instance {
    async fn new(runtime: &Runtime, code: &Code, call: &Arc<Call>) -> Result<Self> {
        let mut store = Store::new(&runtime.engine, Guest::new(call.clone()));
        store.limiter(|guest| &mut guest.memory);
        store.set_max_component_handles(MAX_HANDLES);
        let most_in_one_value = call.limits.output.max(call.limits.memory / 2) + VALUE_OVERHEAD;
        store.set_hostcall_fuel(most_in_one_value.try_into().unwrap_or(usize::MAX));
        // After its first ticks the call has its own thread, and yields only so that its time limit and a cancel are seen.
        store.set_epoch_deadline(FIRST_TICKS);
        store.epoch_deadline_async_yield_and_update(1);
        let instance = code.pre.instantiate_async(&mut store).await;
        Ok(Self {
            instance: instance.map_err(|cause| stopped::explain(store.data(), &cause))?,
            store,
        })
    }

    fn for_next(mut self, call: &Arc<Call>) -> Self {
        self.store.data_mut().serve(call.clone());
        self.store.set_epoch_deadline(FIRST_TICKS);
        self
    }

    /// The outer error is a guest that was stopped, and cannot be used again. The inner one is the tool's own.
    async fn call(&mut self, code: &Code, call: &Call) -> Result<Result<Output>> {
        let export = call.export();
        let function = self
            .instance
            .get_func(&mut self.store, code.exports[call.tool]);
        let function = function
            .ok_or_else(|| Error::failed(format!("{} is not a function", call.tool_name)))?;
        let mut results = [Val::Bool(false)];
        let count = usize::from(export.command || export.has_result());
        let arguments = if export.command {
            &[]
        } else {
            &call.arguments[..]
        };
        let called = function
            .call_async(&mut self.store, arguments, &mut results[..count])
            .await;
        let [result] = results;
        let guest = self.store.data();
        if !export.command {
            called.map_err(|cause| stopped::explain(guest, &cause))?;
            return Ok(export
                .returned((count > 0).then_some(result))
                .map_err(|text| stopped::check_error(guest, text)));
        }

        let status = match called {
            Ok(()) => i32::from(!matches!(result, Val::Result(Ok(_)))),
            Err(cause) => {
                cause
                    .downcast_ref::<wasmtime_wasi::I32Exit>()
                    .ok_or_else(|| stopped::explain(guest, &cause))?
                    .0
            }
        };
        let [stdout, stderr] = guest.printed.texts();
        Ok(match status {
            0 => Ok(Output {
                content: [stdout, stderr]
                    .into_iter()
                    .filter(|text| !text.is_empty())
                    .map(Content::Text)
                    .collect(),
                structured: None,
            }),
            _ => Err(Error::failed(format!(
                "{stdout}{stderr}{} exited with status {status}",
                call.tool_name
            ))),
        })
    }
}
