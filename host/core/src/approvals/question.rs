//! A question for a person, and who can be asked it.

use std::pin::Pin;

use jiff::Timestamp;
use portcullis_policy::{Action, AskPlace, By, Digest, printable};
use serde::{Deserialize, Serialize};

use super::remembered::Scopes;
use super::{Silence, Want};
use crate::call::Call;

/// The sentence names this many actions, and the detail has them all.
const MAX_IN_SENTENCE: usize = 3;
const MAX_DETAIL_BYTES: usize = 256 << 10;

/// What a person is asked. The host writes it from the real action, and its text is safe to print.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// What `portcullis approvals approve` takes.
    pub id: String,
    /// One sentence, such as "files wants to delete src/old.rs".
    pub question: String,
    /// A diff, the full command, or the whole list of actions.
    pub detail: Option<String>,
    /// What [`Answer::Remember`] would allow from now on. Without this, that answer is not on offer.
    pub remember: Option<String>,
    /// Why it is asked, where a rule is the cause, or where one that seems to allow it does not.
    pub reason: Option<String>,
    /// The actions, written like rules.
    pub actions: Vec<String>,
    /// The extension that wants them.
    pub extension: String,
    /// The tool that was called.
    pub tool: String,
    /// The project that it was called in.
    pub project: String,
    /// The bytes that a yes would install. An MCP client is never asked such a question.
    pub install: Option<Digest>,
    /// What an auto-approval window holds to cover this install. It is not stored with the question.
    #[serde(skip)]
    pub pick: Option<Digest>,
    /// A yes also holds for later runs, as the sentence says, so it is not "once".
    #[serde(default)]
    pub lasting: bool,
    /// When it stops waiting for an answer.
    pub expires: Timestamp,
    /// The same for the same actions in the same call, so that a retry finds the answer.
    #[serde(skip)]
    pub(crate) key: String,
    #[serde(skip)]
    pub(crate) scopes: Option<Scopes>,
    /// The command that would add a rule to allow it.
    #[serde(skip)]
    remedy: Option<String>,
}

/// A person's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Allow what the question names.
    Once,
    /// Allow it, and from now on what [`Question::remember`] describes.
    Remember,
    /// Refuse it, and its like for the rest of the call.
    Deny,
}

/// An answer on its way. `None` is no answer, and grants nothing.
pub type Asking<'a> = Pin<Box<dyn Future<Output = Option<Answer>> + Send + 'a>>;

/// A way to ask a person. Any `Fn(&Question) -> Answer` is one. It runs on the caller's task, so one that waits for
/// a person should implement [`ask`](Self::ask), and not block.
///
/// ```
/// # #[tokio::main] async fn main() -> portcullis::Result<()> {
/// use portcullis::{Answer, Host, Question};
///
/// let host = Host::builder()
///     .settings("rules: {ask: [files_read]}")
///     .built_in_plugins()
///     .approver(|question: &Question| {
///         assert!(question.question.starts_with("files wants to"));
///         Answer::Deny
///     })
///     .build()?;
/// let refusal = host.call("files_read", serde_json::json!({"path": "Cargo.toml"})).await;
/// assert!(refusal.unwrap_err().is_declined());
/// # Ok(()) }
/// ```
pub trait Approver: Send + Sync {
    /// Asks. The future is dropped if the question is answered elsewhere, or the wait runs out.
    fn ask<'a>(&'a self, question: &'a Question) -> Asking<'a>;

    /// Which entry of `ask_in` this is. An application's own approver is none of them, and is always asked.
    fn place(&self) -> Option<AskPlace> {
        None
    }

    /// Whether there is anyone to ask. If not, the caller is told so at once.
    fn can_ask(&self) -> bool {
        true
    }
}

impl<F: Fn(&Question) -> Answer + Send + Sync> Approver for F {
    fn ask<'a>(&'a self, question: &'a Question) -> Asking<'a> {
        Box::pin(async move { Some(self(question)) })
    }
}

impl Question {
    pub(crate) fn about(call: &Call, wants: &[Want]) -> Self {
        let places = call.places();
        // What only the mode asks about goes last, so that a protected file cannot hide among many others.
        let mut ordered: Vec<&Want> = wants.iter().collect();
        ordered.sort_by_key(|want| !want.beneath && want.is_routine(want.by()));
        // A move's own end comes first among its wants, so no other needs to be compared.
        if let Some(first) = wants.first() {
            ordered.retain(|want| !want.is_arrival_of(first));
        }
        let phrases: Vec<String> = ordered.iter().map(|want| want.phrase(places)).collect();
        let mut sentence = format!(
            "{} wants to {}",
            call.plugin().name(),
            phrases[..phrases.len().min(MAX_IN_SENTENCE)].join(", and ")
        );
        let mut detail: Vec<String> = Vec::new();
        if phrases.len() > MAX_IN_SENTENCE {
            sentence += &format!(", and {} more", phrases.len() - MAX_IN_SENTENCE);
            detail.extend(phrases);
        }
        let is_call = wants
            .iter()
            .any(|want| matches!(want.action, Action::Call(_)));
        if let Some(cost) = call.cost().filter(|_| is_call) {
            sentence += &format!(", for {cost} credits");
        }
        detail.extend(wants.iter().filter_map(Want::full_text));
        let mut detail = detail.join("\n");
        if detail.len() > MAX_DETAIL_BYTES {
            let cut = detail.floor_char_boundary(MAX_DETAIL_BYTES);
            detail = format!(
                "{}\n… and {} more bytes that are not shown",
                &detail[..cut],
                detail.len() - cut
            );
        }

        let scopes = Scopes::of(call, wants).filter(|_| call.host.approvals.is_some());
        let explain = |want: &Want| {
            Some(call.governed.lock().scope.explain(
                Some(call.tool),
                &want.action,
                want.verdict.as_ref()?,
            ))
        };
        let is_planted = |want: &Want| {
            call.governed
                .lock()
                .scope
                .is_planted(Some(call.tool), &want.action)
        };
        let reason = wants
            .iter()
            .find(|want| (want.by() == By::Rule || is_planted(want)) && !want.unconfined)
            .and_then(explain)
            .map(|why| why.reason);
        let remedy = match wants {
            [want] if !want.beneath && !want.unconfined => explain(want).and_then(|why| why.remedy),
            _ => None,
        };
        let exactly: Vec<_> = wants
            .iter()
            .map(|want| {
                (
                    &want.action,
                    want.beneath,
                    want.unconfined,
                    want.by(),
                    &want.manner,
                    &want.detail,
                    &want.stamp,
                )
            })
            .collect();
        Self {
            question: sentence,
            detail: (!detail.is_empty()).then_some(detail),
            remember: scopes.as_ref().map(Scopes::text),
            reason: reason.map(|reason| printable(&reason).into_owned()),
            actions: wants.iter().map(|want| call.shown(&want.action)).collect(),
            extension: call.plugin().name().to_string(),
            tool: call.tool_name.clone(),
            project: printable(&call.project().to_string_lossy()).into_owned(),
            key: Digest::of(format!("{} {exactly:?}", call.fingerprint()).as_bytes()).to_string(),
            scopes,
            remedy: remedy.map(|remedy| printable(&remedy).into_owned()),
            ..Self::default()
        }
    }

    /// The refusal for a caller who got no answer. `queued` is whether the question is still there to answer.
    pub(crate) fn unanswered(&self, silence: Silence, queued: bool) -> String {
        let why = match silence {
            Silence::Nowhere => "approval is needed, and Portcullis could not ask anyone",
            Silence::NotYet => "approval is pending",
            Silence::TooMany => {
                "approval is pending, and too many calls are already waiting for a person"
            }
        };
        let mut message = format!("Blocked: {why}: {}", self.question);
        for action in self.actions.iter().take(MAX_IN_SENTENCE) {
            message += &format!("\n  action: {action}");
        }
        if let Some(reason) = &self.reason {
            message += &format!("\n  {reason}");
        }
        if queued {
            let or_remember = if self.remember.is_some() {
                " [--remember]"
            } else {
                ""
            };
            message += &format!(
                "\n  to allow it, the person can run: portcullis approvals approve {}{or_remember}",
                self.id
            );
            message += "\n  Then try again within the hour. `portcullis ui` and `portcullis approvals watch` show questions as they come.";
        }
        if let Some(remedy) = &self.remedy {
            message += &format!("\n  to stop it asking: {remedy}");
        }
        message
    }
}
