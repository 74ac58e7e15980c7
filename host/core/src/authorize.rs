//! The only place that decides, asks and writes the audit.

use portcullis_policy::{Access, Action, By, Decision, Verdict, printable};

use crate::approvals::{Answer, Answered, Question, Turn, Want};
use crate::call::Call;
use crate::task::step_aside;
use crate::{Error, ErrorKind, Result};

/// Proof that an action was allowed and recorded. The code of an effect takes one, so it cannot be run unjudged.
#[derive(Debug)]
#[must_use]
pub struct Permit(());

/// A yes that is not in the audit yet, for an action of which more is still to be judged.
pub(crate) struct Approved {
    action: Action,
    pub(crate) verdict: Verdict,
    answered: Option<Answered>,
}

impl Call {
    /// Judges an action, asks the person if the policy says so, and records the decision.
    pub async fn authorize(&self, action: Action) -> Result<Permit> {
        self.authorize_want(Want::from(action)).await
    }

    pub(crate) async fn authorize_want(&self, want: Want) -> Result<Permit> {
        self.record(&self.approve(want).await?)
    }

    pub(crate) async fn approve(&self, want: Want) -> Result<Approved> {
        let mut verdict = self.judge(&want)?;
        let mut answered = None;
        while verdict.decision == Decision::Ask {
            answered = self.grants.lock().spend(&want, verdict.by);
            if answered.is_some() {
                break;
            }
            Box::pin(self.settle(vec![want.clone()])).await?;
            verdict = self.judge(&want)?;
        }
        Ok(Approved {
            action: want.action,
            verdict,
            answered,
        })
    }

    pub(crate) fn record(&self, approved: &Approved) -> Result<Permit> {
        self.permit(&approved.action, &approved.verdict, approved.answered)
    }

    /// A permit for an action that the policy allows outright, for callers that cannot wait.
    pub(crate) fn authorize_unasked(&self, action: &Action) -> Option<Permit> {
        let verdict = self.decide(action);
        (verdict.decision == Decision::Allow).then(|| self.permit(action, &verdict, None).ok())?
    }

    /// Gets one answer for all of `wants` before any of them happens. Each still needs its own permit.
    pub(crate) async fn settle(&self, wants: Vec<Want>) -> Result<()> {
        if wants
            .iter()
            .all(|want| self.judge_quietly(want).decision == Decision::Allow)
        {
            return Ok(());
        }
        step_aside().await;
        let open = self.unsettled(wants)?;
        if open.is_empty() {
            return Ok(());
        }
        let _stopped = (self.clock.stop(), self.child_clock.stop());
        let mut turn = self.desk.take_turn(self.host.approvals.as_ref()).await;
        let settled = self.ask(open, &mut turn).await;
        // A call that is cancelled never gets here, so its question stays for a late answer.
        turn.withdraw();
        settled
    }

    async fn ask(&self, mut open: Vec<Want>, turn: &mut Turn<'_>) -> Result<()> {
        let mut question: Option<Question> = None;
        let mut answer = None;
        loop {
            // The person may have changed the rules meanwhile, and a newer deny beats any answer.
            self.refresh_policy()?;
            let asked = open.len();
            open = self.unsettled(open)?;
            let answered = match answer {
                _ if open.is_empty() => return Ok(()),
                Some(Answer::Deny) => return Err(self.declined(&open, turn)),
                Some(Answer::Once | Answer::Remember) => Some(Answered::Person),
                None if open
                    .iter()
                    .any(|want| self.grants.lock().declined_the_like(want)) =>
                {
                    return Err(self.declined(&open, turn));
                }
                None => self
                    .standing_approval(&open)
                    .map_err(|cause| self.undecided(&open, &cause))?,
            };
            if let Some(answered) = answered {
                self.grants.lock().add(&open, answered);
                return Ok(());
            }
            if open.len() != asked {
                question = None;
            }
            let question = question.get_or_insert_with(|| {
                self.trail.lock().asked(self, &open);
                Question::about(self, &open)
            });
            answer = turn
                .answer(question)
                .await
                .map_err(|cause| self.undecided(&open, &cause))?;
        }
    }

    /// Whether an action would go ahead with no question. Nothing is recorded.
    pub(crate) fn allows(&self, want: impl Into<Want>) -> bool {
        let want = want.into();
        let verdict = self.decide(&want.action);
        match verdict.decision {
            Decision::Ask => self.already_answered(&want, verdict.by).unwrap_or(false),
            decision => decision == Decision::Allow,
        }
    }

    pub(crate) fn decide(&self, action: &Action) -> Verdict {
        self.governed.lock().scope.decide(Some(self.tool), action)
    }

    fn judge_quietly(&self, want: &Want) -> Verdict {
        want.at_least(self.decide(&want.action))
    }

    /// The verdict, or the refusal if that is to deny.
    pub(crate) fn judge(&self, want: &Want) -> Result<Verdict> {
        let verdict = self.judge_quietly(want);
        if verdict.decision != Decision::Deny {
            return Ok(verdict);
        }
        self.trail
            .lock()
            .refused(self, &want.action, &verdict, None);
        let why = self
            .governed
            .lock()
            .scope
            .explain(Some(self.tool), &want.action, &verdict);
        let mut message = format!(
            "Blocked: {}\n  action: {}",
            printable(&why.reason),
            self.shown(&want.action)
        );
        if let Some(remedy) = why.remedy {
            message += &format!(
                "\n  to allow it, the person can run: {}",
                printable(&remedy)
            );
        }
        Err(self.refuse(Error::new(ErrorKind::Denied, message)))
    }

    /// Those of `wants` that still need an answer, each with the verdict that asks.
    fn unsettled(&self, wants: Vec<Want>) -> Result<Vec<Want>> {
        let mut open = Vec::new();
        for mut want in wants {
            let verdict = self.judge(&want)?;
            if verdict.decision == Decision::Ask {
                let answered = self.already_answered(&want, verdict.by);
                want.verdict = Some(verdict);
                if !answered.map_err(|cause| self.undecided(std::slice::from_ref(&want), &cause))? {
                    open.push(want);
                }
            }
        }
        Ok(open)
    }

    /// Whether this call has been given a yes for it, or the person asked us to remember one.
    fn already_answered(&self, want: &Want, by: By) -> Result<bool> {
        if self.grants.lock().cover(want, by) {
            return Ok(true);
        }
        let remembered = match &self.host.approvals {
            Some(approvals) if want.is_routine(by) => {
                approvals.remembers(self.project(), self.plugin(), want)?
            }
            _ => false,
        };
        if remembered {
            self.grants.lock().add_remembered(want);
        }
        Ok(remembered)
    }

    /// A yes that the person gave ahead of time, to this run or for a while.
    fn standing_approval(&self, open: &[Want]) -> Result<Option<Answered>> {
        let approved = open.iter().all(|want| want.is_routine(want.by()))
            && (self.host.auto_approve
                || match &self.host.approvals {
                    Some(approvals) => approvals.draw_for(self, open)?,
                    None => false,
                });
        Ok(approved.then_some(Answered::Auto))
    }

    pub(crate) fn refresh_policy(&self) -> Result<()> {
        let current = self
            .host
            .snapshot()
            .and_then(|snapshot| Ok(snapshot.tool(&self.tool_name)?.0.clone()));
        let current = current.map_err(|cause| self.refuse(cause))?;
        if current.plugin.digest != self.plugin().digest
            || current.plugin.addon != self.plugin().addon
        {
            let message = format!(
                "Blocked: {} was updated while this call waited. Call it again.",
                self.plugin().name()
            );
            return Err(self.refuse(Error::new(ErrorKind::Denied, message)));
        }
        *self.governed.lock() = current;
        Ok(())
    }

    fn permit(
        &self,
        action: &Action,
        verdict: &Verdict,
        answered: Option<Answered>,
    ) -> Result<Permit> {
        let changes = match action {
            Action::Fs(file) => file.access > Access::Read,
            Action::Call(_) => self.plugin().extension.native,
            Action::Env(_) => false,
            _ => true,
        };
        let recorded = self
            .trail
            .lock()
            .allowed(self, action, verdict, answered, changes);
        recorded.map(|()| Permit(())).map_err(|cause| {
            let cause = format!("{cause}\n  action: {}", self.shown(action));
            self.refuse(Error::unaudited(cause))
        })
    }

    fn declined(&self, open: &[Want], turn: &Turn<'_>) -> Error {
        self.grants.lock().decline(open);
        self.refuse(Error::declined(self.record_refusal(
            open,
            turn.refusal(),
            Some(Answered::Person),
        )))
    }

    /// An error while deciding ends as a refusal.
    fn undecided(&self, open: &[Want], cause: &Error) -> Error {
        self.refuse(Error::new(
            ErrorKind::Unanswered,
            self.record_refusal(open, &format!("it needs approval, and {cause}"), None),
        ))
    }

    fn record_refusal(&self, open: &[Want], why: &str, answered: Option<Answered>) -> String {
        let mut message = format!("Blocked: {why}");
        for (index, want) in open.iter().enumerate() {
            if let Some(verdict) = &want.verdict {
                self.trail
                    .lock()
                    .refused(self, &want.action, verdict, answered);
            }
            if index < 5 {
                message += &format!("\n  action: {}", self.shown(&want.action));
            }
        }
        message
    }

    /// An action as a person would write it, safe to print and of bounded length.
    pub(crate) fn shown(&self, action: &Action) -> String {
        printable(&crate::audit::action_text(action, self.places())).into_owned()
    }
}
