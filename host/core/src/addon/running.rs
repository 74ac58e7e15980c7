//! The add-ons that one host has running, and a call of one of their tools.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use portcullis_policy::{Digest, ExtensionName};
use rmcp::model::CallToolRequestParams;
use wasmtime::component::Val;

use super::duty::Duty;
use super::files::{Depth, folder};
use super::process::{Launch, Process};
use super::reply::{reply, report};
use super::{Addon, ToolList};
use crate::approvals::Want;
use crate::call::Call;
use crate::confine::Kernel;
use crate::exec::Proxy;
use crate::slots::Slots;
use crate::snapshot::Snapshot;
use crate::task::step_aside;
use crate::{Error, ErrorKind, Home, Reply, Result};

/// It is empty, and costs nothing, until an add-on is called.
#[derive(Default)]
pub(crate) struct Addons(Mutex<HashMap<ExtensionName, Arc<Seat>>>);

struct Seat {
    /// Calls that wait here hold none of the host's slots, so an add-on that hangs cannot use those up.
    queue: Slots,
    /// Locked for the whole of a call, which takes the process out. So a call that is dropped kills it.
    turn: tokio::sync::Mutex<Option<Running>>,
}

struct Running {
    process: Process,
    /// What it listed last.
    tools: Option<ToolList>,
    terms: Digest,
    /// The newest snapshot that is known to have those terms.
    checked: Weak<Snapshot>,
}

impl Addons {
    fn seat(&self, call: &Call) -> Arc<Seat> {
        let new = || {
            Arc::new(Seat {
                queue: Slots::new(call.host.slots.total.div_ceil(8)),
                turn: Default::default(),
            })
        };
        let mut seats = self.0.lock();
        let seat = seats.entry(call.plugin().name().clone());
        seat.or_insert_with(new).clone()
    }

    /// Waits until few enough calls of this add-on are under way.
    pub(crate) async fn admit(&self, call: &Call) -> Result<()> {
        let place = in_time(call, self.seat(call).queue.take()).await??;
        *call.addon_place.lock() = Some(place);
        Ok(())
    }

    /// Stops those that have been removed, revoked or replaced, or whose policy has changed.
    pub(crate) fn stop_outdated(&self, now: &Arc<Snapshot>) {
        self.stop_idle(|name, running| !running.runs_under(now, name));
    }

    pub(crate) fn stop_all(&self) {
        self.stop_idle(|_, _| true);
    }

    fn stop_idle(&self, is_due: impl Fn(&ExtensionName, &mut Running) -> bool) {
        let seats = self.0.lock().clone();
        for (name, seat) in seats {
            // One that is serving a call is looked at when that ends.
            if let Ok(mut turn) = seat.turn.try_lock() {
                turn.take_if(|running| is_due(&name, running));
            }
        }
    }
}

/// Waits for the add-on's other calls, on a clock of its own.
async fn in_time<T>(call: &Call, wait: impl Future<Output = T>) -> Result<T> {
    let (_stopped, limit) = (call.clock.stop(), call.limits.timeout);
    tokio::time::timeout(limit, wait).await.map_err(|_| {
        let message = format!(
            "{} was not started: {} serves one call at a time, and was busy with others for {limit:?}",
            call.tool_name,
            call.plugin().name()
        );
        Error::new(ErrorKind::Limit, message)
    })
}

/// All that an add-on runs under. It keeps its variables and open files, so a change to any of this takes a restart.
fn terms(snapshot: &Snapshot, name: &ExtensionName) -> Option<Digest> {
    let (policy, governed) = (&snapshot.policy, snapshot.extension(name).ok()?);
    let (plugin, scope) = (&governed.plugin, &governed.scope);
    let rules = policy.rules().into_iter();
    let rules = rules
        .filter(|rule| rule.extension.as_ref().is_none_or(|only| only == name))
        .map(|rule| (rule.decision, rule.rule, rule.file, rule.waiting_for_trust));
    let resources = policy.resource_rules().into_iter();
    let resources = resources
        .filter(|rule| rule.extension == *name)
        .map(|rule| (rule.decision, rule.text, rule.waiting_for_trust));
    let tools =
        (0..plugin.extension.tools.len()).map(|tool| (scope.offers(tool), scope.risk(tool)));
    let all = (
        (plugin.digest, plugin.installed()),
        (policy.mode(), policy.places(), scope.limits()),
        (scope.reach(), scope.closed_anchors()),
        Vec::from_iter(policy.protected().into_iter().map(|guard| guard.rule)),
        Vec::from_iter(policy.secrets().map(|secret| secret.from_env)),
        Vec::from_iter(rules),
        Vec::from_iter(resources),
        Vec::from_iter(tools),
    );
    Some(Digest::of(format!("{all:?}").as_bytes()))
}

/// Judges a call of an add-on's tool, and has the program serve it.
pub(crate) async fn run(call: &Arc<Call>, addon: &Addon) -> Result<Reply> {
    step_aside().await;
    let (name, _place) = (call.plugin().name(), call.addon_place.lock().take());
    let home = call.host.home.as_ref();
    let home = home.ok_or_else(|| Error::failed(format!("{name} is not installed")))?;
    let want = Want {
        unconfined: !Kernel::detect().confines(),
        ..call.as_action().into()
    };
    let approved = call.approve(want.clone()).await?;
    let seat = call.host.addons.seat(call);
    let mut turn = in_time(call, seat.turn.lock()).await?;
    // The rules may have changed while it waited for its turn.
    let mut kept = turn.take();
    let snapshot = call.host.snapshot()?;
    *turn =
        kept.take_if(|kept| !kept.process.session.is_over() && kept.runs_under(&snapshot, name));
    drop(kept);
    call.refresh_policy()?;
    let _permit = match call.judge(&want)? == approved.verdict {
        true => call.record(&approved)?,
        false => call.authorize_want(want).await?,
    };

    let mut running = match turn.take() {
        Some(running) => running,
        None => Running::start(call, home, addon, &snapshot)?,
    };
    let served = running.serve(call, home, addon).await;
    *running.process.duty.write() = Duty::Idle;
    let obstacles = running.process.confinement.take_obstacles();
    report(call, &obstacles, &folder(home, call.plugin().digest));
    let result = served?;
    let now = call.host.snapshot();
    if now.is_ok_and(|now| running.runs_under(&now, name)) {
        *turn = Some(running);
    }
    result
}

impl Running {
    fn start(
        call: &Arc<Call>,
        home: &Home,
        addon: &Addon,
        snapshot: &Arc<Snapshot>,
    ) -> Result<Self> {
        let (name, archive) = (call.plugin().name(), call.plugin().digest);
        {
            let _stopped = call.clock.stop();
            addon.verify_files(home, name, archive, Depth::IfTouched)?;
        }
        let launch = Launch {
            host: &call.host,
            policy: &snapshot.policy,
            governed: &call.governed.lock().clone(),
            setup: &addon.setup,
            folder: &folder(home, archive),
        };
        let record = |action: &_| call.authorize_unasked(action).is_some();
        Ok(Self {
            terms: terms(snapshot, name).ok_or_else(|| Error::failed(format!("{name} is gone")))?,
            process: launch.start(Duty::serving(call), record)?,
            tools: None,
            checked: Arc::downgrade(snapshot),
        })
    }

    fn runs_under(&mut self, snapshot: &Arc<Snapshot>, name: &ExtensionName) -> bool {
        let is_same = std::ptr::eq(self.checked.as_ptr(), &**snapshot)
            || terms(snapshot, name) == Some(self.terms);
        if is_same {
            self.checked = Arc::downgrade(snapshot);
        }
        is_same
    }

    /// The outer error is a program that cannot be used again. The inner one is the tool's own.
    async fn serve(
        &mut self,
        call: &Arc<Call>,
        home: &Home,
        addon: &Addon,
    ) -> Result<Result<Reply>> {
        let Process {
            session,
            confinement,
            connections,
            duty,
        } = &mut self.process;
        let (name, tool) = (call.plugin().name(), call.export());
        let is_new = self.tools.is_none();
        if !is_new {
            // What it tried between calls is not this call's doing.
            while connections.try_recv().is_ok() {}
            confinement.take_obstacles();
            session.begin_call();
            *duty.write() = Duty::serving(call);
        }
        let work = async {
            if session.tools_may_differ() {
                let listed = session.tools().await?;
                listed.hold_back(home, name, addon)?;
                self.tools = Some(listed);
            }
            if is_new {
                // It has started, so it did without whatever it was refused on the way.
                confinement.take_obstacles();
            }
            let now = self.tools.as_ref().and_then(|now| now.get(&tool.function));
            if now != tool.addon.as_deref() {
                let message = format!(
                    "Blocked: {name} has changed or dropped {} since its tools were approved\n  to see the change and approve it, the person can run: portcullis update {name}",
                    call.tool_name
                );
                return Ok(Err(Error::new(ErrorKind::Verification, message)));
            }
            let mut request = CallToolRequestParams::new(tool.function.clone());
            if let [Val::String(json)] = &call.arguments[..] {
                request.arguments = Some(serde_json::from_str(json).map_err(Error::failed)?);
            }
            let result = session.call(request).await?;
            Ok(result.and_then(|result| reply(call, result)))
        };
        let proxy = Proxy { call, confinement };
        tokio::select! {
            served = work => served,
            never = proxy.serve(connections) => match never {},
        }
    }
}
