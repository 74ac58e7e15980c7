//! The caller's side of a call that takes a while: putting its questions to someone, and pausing it for a late answer.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use portcullis_policy::Digest;
use tokio::sync::OwnedSemaphorePermit;

use crate::approvals::{Question, Silence};
use crate::call::Call;
use crate::task::Running;
use crate::{Approver, Error, ErrorKind, Reply, Result};

/// Each parked call holds an instance and a thread.
const MAX_PARKED: usize = 16;

/// Hears what a call says before its result. It runs on the call's thread, so it should not block.
pub type Listener = Arc<dyn Fn(Notice<'_>) + Send + Sync>;

/// Something that a call has to say before its result. Text in it is the guest's, and is not escaped.
#[derive(Debug)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// A line of the guest's log, or something that it printed.
    Log {
        /// `debug`, `info`, `warn`, `error`, `stdout` or `stderr`.
        level: &'static str,
        /// What it said.
        message: &'a str,
    },
    /// How far the guest has got.
    Progress {
        /// The work done so far.
        done: f64,
        /// All of the work, if that is known.
        total: Option<f64>,
        /// What it is doing.
        message: &'a str,
    },
    /// A decision, as it is made. Past the audit's limits for one call, one last record counts the rest.
    Decided(&'a crate::Record),
    /// A question has no answer yet. This repeats every few seconds.
    Waiting {
        /// The question.
        question: &'a Question,
        /// How long this caller has waited for it.
        waited: Duration,
    },
}

/// Whoever is waiting for one call.
#[derive(Default)]
pub struct Caller<'a> {
    /// Who is asked, unless the approvals app is running.
    pub approver: Option<&'a dyn Approver>,
    /// Who hears of logs and progress.
    pub listener: Option<Listener>,
    /// Keeps a call paused when its question gets no answer, so that the same call, made again, resumes it.
    pub may_retry: bool,
}

/// A call that waits for a person, with its share of the room for such calls.
struct Waiting {
    running: Running,
    room: Option<OwnedSemaphorePermit>,
}

#[derive(Default)]
pub(crate) struct Parked(Mutex<Vec<(Digest, Waiting)>>);

impl Parked {
    /// The paused call that `call` is a retry of.
    pub(crate) fn resume(&self, call: &Call) -> Option<Running> {
        let mut parked = self.0.lock();
        parked.retain(|(_, waiting)| !waiting.running.call.desk.has_expired());
        let same = |(key, waiting): &(Digest, Waiting)| {
            waiting.running.call.tool_name == call.tool_name && *key == call.fingerprint()
        };
        let index = parked.iter().position(same)?;
        Some(parked.remove(index).1.running)
    }

    pub(crate) fn clear(&self) {
        self.0.lock().clear();
    }

    /// Pauses a call if there is room. A call that has changed nothing gives up its place, since a retry can redo it.
    fn park(&self, waiting: Waiting) -> bool {
        let mut parked = self.0.lock();
        if parked.len() >= MAX_PARKED {
            let Some(harmless) = parked
                .iter()
                .position(|(_, other)| other.running.call.trail.lock().effects.is_empty())
            else {
                return false;
            };
            parked.remove(harmless);
        }
        waiting.running.call.desk.leave();
        parked.push((waiting.running.call.fingerprint(), waiting));
        true
    }

    /// Waits for a call's result, and for the answers that it needs on the way.
    pub(crate) async fn attend(&self, running: Running, caller: &Caller<'_>) -> Result<Reply> {
        let call = running.call.clone();
        let mut attended = Attended {
            parked: self,
            waiting: Some(Waiting {
                running,
                room: None,
            }),
            may_retry: caller.may_retry,
        };
        let Some(Waiting { running, room }) = &mut attended.waiting else {
            return Err(Error::failed("the call is gone"));
        };
        call.desk.listen(caller.listener.clone());
        let make_room = |asking: bool| {
            *room = asking
                .then(|| {
                    room.take()
                        .or_else(|| call.host.slots.asking.clone().try_acquire_owned().ok())
                })
                .flatten();
            room.is_some()
        };
        let (question, silence) = tokio::select! {
            biased;
            result = &mut running.thread => return result.map_err(Error::failed)?,
            unanswered = call.desk.attend(&call.host, caller.approver, make_room) => unanswered,
        };
        if !attended.park() {
            // The call's own records are closed before its caller is told, since the process may be about to end.
            if let Some(mut waiting) = attended.waiting.take() {
                call.desk.cancel.notify_one();
                let _cancelled = (&mut waiting.running.thread).await;
            }
            return Err(unanswered(&call, &question, silence, false));
        }
        Err(unanswered(&call, &question, silence, true))
    }
}

/// A caller that gives up while a question is open does not lose the call.
struct Attended<'a> {
    parked: &'a Parked,
    waiting: Option<Waiting>,
    may_retry: bool,
}

impl Attended<'_> {
    fn park(&mut self) -> bool {
        let asking = |waiting: &mut Waiting| {
            waiting.room.is_some() && waiting.running.call.host.approvals.is_some()
        };
        self.waiting
            .take_if(|waiting| self.may_retry && asking(waiting))
            .is_some_and(|waiting| self.parked.park(waiting))
    }
}

impl Drop for Attended<'_> {
    fn drop(&mut self) {
        self.park();
    }
}

fn unanswered(call: &Call, question: &Question, silence: Silence, parked: bool) -> Error {
    let mut message = question.unanswered(silence, call.host.approvals.is_some());
    let trail = call.trail.lock();
    if parked {
        message += "\n  The call is paused, and the same call with the same arguments resumes it.";
    } else if !trail.effects.is_empty() {
        message += &format!(
            "\n  Before it stopped, the call had already done this: {}",
            trail.effects.join(", ")
        );
    }
    Error::new(ErrorKind::Unanswered, message)
}
