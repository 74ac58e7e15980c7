//! The audit: every decision, with the rule that made it.

mod log;
mod query;
mod trail;

use std::io;

use jiff::Timestamp;
use portcullis_policy::{Action, CallAction, Decision, Places};
use serde::{Deserialize, Serialize};

pub(crate) use log::AuditLog;
pub use query::{AuditFilter, AuditReader};
pub(crate) use trail::Trail;

const FORMAT: u32 = 1;

/// An argument can be a whole file, and the audit is for reading.
const MAX_CALL_TEXT: usize = 200;
const MAX_EFFECT_TEXT: usize = 8192;

/// One decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The format of this record.
    pub version: u32,
    /// When it was decided.
    pub time: Timestamp,
    /// The call that it was part of, which `portcullis undo` takes.
    pub call: String,
    /// The project that the call was made in.
    pub project: String,
    /// The extension that acted.
    pub extension: String,
    /// The tool's public name.
    pub tool: String,
    /// The action, written like a rule.
    pub action: String,
    /// What was decided. An `ask` is followed by the `allow` or `deny` that it led to, if it was answered.
    pub decision: Decision,
    /// What decided: a row of the policy's order, or `answer`, `remembered` or `auto`. For an undo, `person`.
    pub by: String,
    /// The rule that matched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The file that holds the rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The rule's line in that file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// How many like decisions this record stands for, where it sums up a long run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
}

impl Record {
    /// The action of the record that a call gets when it is undone.
    pub const UNDO: &str = "undo(call)";

    pub(crate) fn of_undo(
        call: &str,
        project: &std::path::Path,
        extension: &str,
        tool: &str,
    ) -> Self {
        Self {
            version: FORMAT,
            time: Timestamp::now(),
            call: call.to_owned(),
            project: project.to_string_lossy().into_owned(),
            extension: extension.to_owned(),
            tool: tool.to_owned(),
            action: Self::UNDO.to_owned(),
            decision: Decision::Allow,
            by: "person".to_owned(),
            rule: None,
            file: None,
            line: None,
            count: None,
        }
    }

    /// The record of an install's question being asked.
    #[cfg(feature = "installs")]
    pub(crate) fn of_install(
        id: String,
        question: &crate::Question,
        project: &std::path::Path,
    ) -> Self {
        Self {
            version: FORMAT,
            time: Timestamp::now(),
            call: id,
            project: project.to_string_lossy().into_owned(),
            extension: question.extension.clone(),
            tool: question.tool.clone(),
            action: question.actions.concat(),
            decision: Decision::Ask,
            by: portcullis_policy::By::Install.to_string(),
            rule: None,
            file: None,
            line: None,
            count: None,
        }
    }
}

/// Where an application keeps its own audit. Any `Fn(&[Record]) -> io::Result<()>` is one.
///
/// ```
/// # #[tokio::main] async fn main() -> portcullis::Result<()> {
/// use portcullis::{Host, Record};
///
/// let (sender, actions) = std::sync::mpsc::channel();
/// let sink = move |records: &[Record]| {
///     let mut actions = records.iter().map(|record| record.action.clone());
///     actions.try_for_each(|action| sender.send(action)).map_err(std::io::Error::other)
/// };
/// let host = Host::builder().project(".").built_in_plugins().audit(sink).build()?;
/// host.call("files_read", serde_json::json!({"path": "Cargo.toml"})).await?;
/// assert_eq!(actions.try_iter().last().unwrap(), "fs(read:./Cargo.toml)");
/// # Ok(()) }
/// ```
pub trait AuditSink: Send + Sync {
    /// Stores records. A change waits for this to return, and is refused if it fails.
    fn record(&self, records: &[Record]) -> io::Result<()>;
}

impl<F: Fn(&[Record]) -> io::Result<()> + Send + Sync> AuditSink for F {
    fn record(&self, records: &[Record]) -> io::Result<()> {
        self(records)
    }
}

pub(crate) fn action_text(action: &Action, places: &Places) -> String {
    let start = |text: &str, limit| format!("{}…", &text[..text.floor_char_boundary(limit)]);
    let text = match action {
        Action::Call(CallAction {
            tool,
            operation,
            argument: Some(argument),
        }) if argument.len() > MAX_CALL_TEXT => {
            let argument = Some(start(argument, MAX_CALL_TEXT));
            Action::Call(CallAction {
                tool: tool.clone(),
                operation: operation.clone(),
                argument,
            })
            .text(places)
        }
        _ => action.text(places),
    };
    if text.len() <= MAX_EFFECT_TEXT {
        text
    } else {
        start(&text, MAX_EFFECT_TEXT) + ")"
    }
}
