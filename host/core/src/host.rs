//! The host: what applications and the program's front ends hold.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use portcullis_policy::{Mode, Places, Settings};
use serde_json::Value;

use crate::approvals::Approvals;
use crate::attend::{Caller, Parked};
use crate::call::Call;
use crate::plugin::Plugin;
use crate::sandbox::{Idle, Sandbox};
use crate::slots::Slots;
use crate::snapshot::Snapshot;
use crate::task::{Started, start};
use crate::{Approver, AuditSink, Builder, Error, Home, Reply, Result, Tool, places};

/// What every call of one host uses.
pub(crate) struct Shared {
    pub(crate) cwd: PathBuf,
    pub(crate) project: Option<PathBuf>,
    pub(crate) home: Option<Home>,
    pub(crate) settings: Option<Arc<Settings>>,
    pub(crate) profile: Option<String>,
    pub(crate) fallback_mode: Option<Mode>,
    pub(crate) auto_approve: bool,
    pub(crate) has_own_undo: bool,
    pub(crate) secret_files: Vec<PathBuf>,
    /// The plugins that are part of the program.
    pub(crate) plugins: Vec<Arc<Plugin>>,
    pub(crate) last_snapshot: Mutex<Option<Arc<Snapshot>>>,
    pub(crate) sandbox: Sandbox,
    pub(crate) idle: Weak<Idle>,
    pub(crate) slots: Slots,
    #[cfg(feature = "addons")]
    pub(crate) addons: crate::addon::Addons,
    pub(crate) resolver: Option<crate::net::Resolver>,
    pub(crate) audit: Option<Arc<dyn AuditSink>>,
    pub(crate) approvals: Option<Approvals>,
}

impl Shared {
    pub(crate) fn places(&self) -> Places {
        Places {
            secret_files: self.secret_files.clone(),
            ..places::find(&self.cwd, self.project.as_deref(), self.home.as_ref())
        }
    }
}

/// Runs plugins' tools under a policy. It is cheap to clone, and needs a Tokio runtime with timers and I/O.
#[derive(Clone)]
pub struct Host {
    pub(crate) shared: Arc<Shared>,
    /// Parked calls and idle instances hold `shared`. They are kept apart from it, so that they go with the host.
    parked: Arc<Parked>,
    _idle: Arc<Idle>,
    approver: Option<Arc<dyn Approver>>,
}

impl Host {
    /// Starts setting up a host.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn new(
        shared: Shared,
        idle: Arc<Idle>,
        approver: Option<Arc<dyn Approver>>,
    ) -> Self {
        Self {
            shared: Arc::new(shared),
            parked: Arc::default(),
            _idle: idle,
            approver,
        }
    }

    /// The tools that the policy offers now. No plugin is compiled or run to list them.
    pub fn tools(&self) -> Result<Vec<Tool>> {
        Ok(self.shared.snapshot()?.tools())
    }

    /// Calls a tool with a JSON object of arguments. Dropping the future cancels the call.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Reply> {
        let caller = Caller {
            approver: self.approver.as_deref(),
            ..Caller::default()
        };
        self.call_for(caller, tool, arguments).await
    }

    /// Like [`call`](Self::call), for a caller who has their own way to ask and to hear of progress.
    pub async fn call_for(
        &self,
        caller: Caller<'_>,
        tool: &str,
        arguments: Value,
    ) -> Result<Reply> {
        let arguments = match arguments {
            Value::Object(arguments) => arguments,
            Value::Null => Default::default(),
            _ => return Err(Error::usage("a tool's arguments are a JSON object")),
        };
        let call = Call::new(&self.shared, tool, arguments)?;
        let running = match self.parked.resume(&call) {
            Some(running) => running,
            None => {
                #[cfg(feature = "addons")]
                if call.plugin().addon.is_some() {
                    Box::pin(self.shared.addons.admit(&call)).await?;
                }
                let slot = self.shared.slots.take().await?;
                call.desk.listen(caller.listener.clone());
                match start(call, slot) {
                    Started::Done(result) => return result,
                    Started::Running(running) => running,
                }
            }
        };
        // Boxed, or its size would be copied about with the future of every short call.
        Box::pin(self.parked.attend(running, &caller)).await
    }

    /// Ends the calls that are paused for an answer, and waits until every call has left its records in order.
    /// Drop the futures of calls in progress first.
    pub async fn shut_down(&self) {
        self.parked.clear();
        self.shared.slots.all_free().await;
        #[cfg(feature = "addons")]
        self.shared.addons.stop_all();
    }
}
