//! Where work that needs an answer meets the caller who waits for it. The work posts its question and looks for
//! the answer. The caller puts the question to a person. With no caller at the desk, the work is paused.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use portcullis_policy::AskPlace;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::queue::LIFETIME;
use super::{Answer, Approvals, Approver, Presence, Question};
use crate::call::new_id;
use crate::host::Shared;
use crate::{Error, ErrorKind, Listener, Notice, Result};

/// How often waiting work looks for an answer from another process.
const LOOK_EVERY: Duration = Duration::from_millis(20);
const APP_CHECK_EVERY: Duration = Duration::from_millis(250);
const REMIND_EVERY: Duration = Duration::from_secs(5);

/// Why a caller got no answer.
#[derive(Clone, Copy)]
pub(crate) enum Silence {
    Nowhere,
    NotYet,
    TooMany,
}

#[derive(Default)]
pub(crate) struct Desk {
    state: Mutex<State>,
    /// One question at a time.
    turn: tokio::sync::Mutex<()>,
    to_caller: Notify,
    to_work: Notify,
    pub(crate) cancel: Notify,
}

#[derive(Default)]
struct State {
    question: Option<Arc<Question>>,
    /// The caller's own answer, with the id of its question.
    answer: Option<(String, Answer)>,
    listener: Option<Listener>,
    paused: bool,
    /// How many callers have left. A pause can be over before the work looks.
    departures: u64,
    expired: bool,
}

impl Desk {
    pub(crate) fn listen(&self, listener: Option<Listener>) {
        self.state.lock().listener = listener;
    }

    pub(crate) fn tell(&self, notice: Notice<'_>) {
        let listener = self.state.lock().listener.clone();
        if let Some(listener) = listener {
            listener(notice);
        }
    }

    /// Pauses the work at its question until a caller attends again.
    pub(crate) fn leave(&self) {
        let mut state = self.state.lock();
        *state = State {
            paused: true,
            departures: state.departures + 1,
            ..State::default()
        };
    }

    /// Tells one caller's wait from the next. `None` while the work is paused.
    fn visit(&self) -> Option<u64> {
        let state = self.state.lock();
        (!state.paused).then_some(state.departures)
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.state.lock().expired
    }

    pub(crate) async fn take_turn<'a>(&'a self, approvals: Option<&'a Approvals>) -> Turn<'a> {
        Turn {
            desk: self,
            approvals,
            posted: None,
            unanswered_in: None,
            late: false,
            _turn: self.turn.lock().await,
        }
    }

    /// Puts each question to a person, and returns only when one gets no answer.
    /// `make_room` is told when waiting starts and stops, and can refuse to let it start.
    pub(crate) async fn attend(
        &self,
        host: &Shared,
        approver: Option<&dyn Approver>,
        mut make_room: impl FnMut(bool) -> bool,
    ) -> (Arc<Question>, Silence) {
        self.state.lock().paused = false;
        self.to_work.notify_one();
        loop {
            let Some(question) = self.question_other_than(None).await else {
                continue;
            };
            if !make_room(true) {
                return (question, Silence::TooMany);
            }
            tokio::select! {
                biased;
                _settled = self.question_other_than(Some(&question.id)) => make_room(false),
                silence = self.put(host, &question, approver) => return (question.clone(), silence),
                never = self.remind(&question) => match never {},
            };
        }
    }

    async fn question_other_than(&self, id: Option<&str>) -> Option<Arc<Question>> {
        loop {
            let question = self.state.lock().question.clone();
            if question.as_ref().map(|question| question.id.as_str()) != id {
                return question;
            }
            self.to_caller.notified().await;
        }
    }

    /// Leaves the question to the app while one runs, and otherwise asks the caller's approver.
    async fn put(
        &self,
        host: &Shared,
        question: &Question,
        approver: Option<&dyn Approver>,
    ) -> Silence {
        let Ok(snapshot) = host.snapshot() else {
            return Silence::Nowhere;
        };
        let may_ask = |place| {
            snapshot.policy.ask_in().contains(&place)
                && (place != AskPlace::Client || question.install.is_none())
        };
        let approver =
            approver.filter(|approver| approver.place().is_none_or(may_ask) && approver.can_ask());
        let app_comes_first =
            may_ask(AskPlace::App) && approver.is_none_or(|approver| approver.place().is_some());
        let asking = async {
            while app_comes_first && host.home.as_ref().is_some_and(Presence::has_app) {
                sleep(APP_CHECK_EVERY).await;
            }
            approver
                .ok_or(Silence::Nowhere)?
                .ask(question)
                .await
                .ok_or(Silence::NotYet)
        };
        match timeout(snapshot.policy.approval_wait(), asking)
            .await
            .unwrap_or(Err(Silence::NotYet))
        {
            Ok(answer) => {
                self.state.lock().answer = Some((question.id.clone(), answer));
                self.to_work.notify_one();
                std::future::pending().await
            }
            Err(silence) => silence,
        }
    }

    async fn remind(&self, question: &Question) -> Infallible {
        let start = Instant::now();
        loop {
            self.tell(Notice::Waiting {
                question,
                waited: start.elapsed(),
            });
            sleep(REMIND_EVERY).await;
        }
    }
}

/// The work's side of the desk, for one question. It blocks on the database, so it needs a thread of its own.
pub(crate) struct Turn<'a> {
    desk: &'a Desk,
    approvals: Option<&'a Approvals>,
    /// The id of the question that we have in the queue.
    posted: Option<String>,
    /// The visit in which the question was last seen to have no answer.
    unanswered_in: Option<u64>,
    /// The answer was given while no caller was.
    late: bool,
    _turn: tokio::sync::MutexGuard<'a, ()>,
}

impl Turn<'_> {
    /// Looks for the answer once, and waits a moment if there is none, so that the work can look again at the
    /// policy in between.
    pub(crate) async fn answer(&mut self, question: &mut Question) -> Result<Option<Answer>> {
        let given = self
            .desk
            .state
            .lock()
            .answer
            .take()
            .filter(|(id, _)| *id == question.id)
            .map(|(_, answer)| answer);
        // Remember stores nothing where it was not on offer.
        let given = given.map(|answer| {
            if answer == Answer::Remember && question.remember.is_none() {
                Answer::Once
            } else {
                answer
            }
        });
        let visit = self.desk.visit();
        let answer = match (self.approvals, given) {
            (Some(approvals), Some(given)) => match approvals.answer(&question.id, given) {
                Ok(_) if given == Answer::Remember => Some(given),
                Ok(_) => approvals.post(question)?,
                // Someone else answered first, and the next look finds what they said.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    self.show(None);
                    return Ok(None);
                }
                Err(error) => return Err(error),
            },
            (Some(approvals), None) => approvals.post(question)?,
            (None, given) => given,
        };
        if answer.is_some() {
            self.posted = None;
            let attended = self.unanswered_in.is_some() && self.unanswered_in == self.desk.visit();
            self.late = given.is_none() && !attended;
            return Ok(answer);
        }
        self.unanswered_in = visit;
        if question.id.is_empty() {
            question.id = new_id();
        }
        if self.posted.as_ref() != Some(&question.id) {
            self.withdraw();
            self.posted = Some(question.id.clone());
        }
        self.show(Some(question));
        let _ = timeout(LOOK_EVERY, self.desk.to_work.notified()).await;
        self.wait_for_a_caller().await.map(|()| None)
    }

    /// What to tell a caller whose answer was no. A late one refuses with no question in sight, so it says why.
    pub(crate) fn refusal(&self) -> &'static str {
        if self.late {
            "the person declined this earlier, after its call had stopped waiting. That answer holds for this one attempt"
        } else {
            "the person declined"
        }
    }

    async fn wait_for_a_caller(&self) -> Result<()> {
        while self.desk.state.lock().paused {
            // An hour for the answer, and another for the retry.
            if timeout(2 * LIFETIME, self.desk.to_work.notified())
                .await
                .is_err()
            {
                self.desk.state.lock().expired = true;
                return Err(Error::new(ErrorKind::Unanswered, "nobody answered in time"));
            }
        }
        Ok(())
    }

    fn show(&self, question: Option<&Question>) {
        let mut state = self.desk.state.lock();
        let question = question.filter(|_| !state.paused);
        if state.question.as_ref().map(|shown| &shown.id) != question.map(|question| &question.id) {
            state.question = question.cloned().map(Arc::new);
            self.desk.to_caller.notify_one();
        }
    }

    /// Takes our question out of the queue, because something other than an answer to it has settled it.
    pub(crate) fn withdraw(&mut self) {
        if let (Some(approvals), Some(id)) = (self.approvals, self.posted.take()) {
            // Left in the queue, it expires by itself.
            let _ = approvals.withdraw(&id);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.show(None);
    }
}
