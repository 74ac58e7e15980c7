//! One call's part of the audit. Reads are written when the call ends, and everything else at once.

use jiff::Timestamp;
use portcullis_policy::{Access, Action, Decision, Verdict};

use super::{FORMAT, Record, action_text};
use crate::approvals::{Answered, Want};
use crate::call::Call;
use crate::{Error, Notice, Result};

/// Past these, a call's allowed reads and its refusals are counted, so that a loop cannot rotate history away.
const MAX_READS: u64 = 20;
const MAX_REFUSALS: u64 = 1000;
const MAX_EFFECTS: usize = 50;

#[derive(Default)]
pub(crate) struct Trail {
    unwritten: Vec<Record>,
    reads: Run,
    refusals: Run,
    /// A stat and an open of one file are one read to a person.
    last_read: Option<std::path::PathBuf>,
    /// The changes that went ahead, for a caller whose call could not finish.
    pub(crate) effects: Vec<String>,
}

/// Like decisions, of which the first ones are recorded and the rest are counted on one record.
#[derive(Default)]
struct Run {
    seen: u64,
    summary: Option<Record>,
}

impl Run {
    fn add(&mut self, limit: u64, record: impl FnOnce() -> Record) -> Option<Record> {
        self.seen += 1;
        if self.seen <= limit {
            return Some(record());
        }
        self.summary.get_or_insert_with(record).count = Some(self.seen - limit);
        None
    }
}

impl Trail {
    pub(crate) fn allowed(
        &mut self,
        call: &Call,
        action: &Action,
        verdict: &Verdict,
        answered: Option<Answered>,
        changes: bool,
    ) -> Result<()> {
        let record = || record(call, action, Decision::Allow, verdict, answered);
        match action {
            Action::Fs(file) if file.access == Access::Read => {
                if self.last_read.as_ref() != Some(&file.path) {
                    self.last_read = Some(file.path.clone());
                    self.unwritten.extend(self.reads.add(MAX_READS, record));
                }
                Ok(())
            }
            _ if changes => {
                self.unwritten.push(record());
                self.flush(call)
                    .inspect_err(|_| drop(self.unwritten.pop()))?;
                match self.effects.len() {
                    ..MAX_EFFECTS => self.effects.push(call.shown(action)),
                    MAX_EFFECTS => self
                        .effects
                        .push("and more, which the audit lists".to_owned()),
                    _ => {}
                }
                Ok(())
            }
            _ => {
                self.unwritten.push(record());
                Ok(())
            }
        }
    }

    pub(crate) fn refused(
        &mut self,
        call: &Call,
        action: &Action,
        verdict: &Verdict,
        answered: Option<Answered>,
    ) {
        let record = || record(call, action, Decision::Deny, verdict, answered);
        self.unwritten
            .extend(self.refusals.add(MAX_REFUSALS, record));
        self.try_flush(call);
    }

    pub(crate) fn asked(&mut self, call: &Call, open: &[Want]) {
        let asked = |want: &Want| {
            Some(record(
                call,
                &want.action,
                Decision::Ask,
                want.verdict.as_ref()?,
                None,
            ))
        };
        self.unwritten.extend(open.iter().filter_map(asked));
        self.try_flush(call);
    }

    pub(crate) fn close(&mut self, call: &Call) -> Result<()> {
        for summary in [self.reads.summary.take(), self.refusals.summary.take()]
            .into_iter()
            .flatten()
        {
            if summary.count > Some(1) {
                call.desk.tell(Notice::Decided(&summary));
            }
            self.unwritten.push(summary);
        }
        self.flush(call)
    }

    /// What cannot be written now is tried again when the call ends, and reported then.
    fn try_flush(&mut self, call: &Call) {
        let _ = self.flush(call);
    }

    fn flush(&mut self, call: &Call) -> Result<()> {
        if let Some(sink) = call
            .host
            .audit
            .as_ref()
            .filter(|_| !self.unwritten.is_empty())
        {
            sink.record(&self.unwritten).map_err(Error::failed)?;
        }
        self.unwritten.clear();
        Ok(())
    }
}

fn record(
    call: &Call,
    action: &Action,
    decision: Decision,
    verdict: &Verdict,
    answered: Option<Answered>,
) -> Record {
    let rule = verdict.rule.as_deref();
    let record = Record {
        version: FORMAT,
        time: Timestamp::now(),
        call: call.id.clone(),
        project: call.project().to_string_lossy().into_owned(),
        extension: call.plugin().name().as_str().to_owned(),
        tool: call.tool_name.clone(),
        action: action_text(action, call.places()),
        decision,
        by: answered
            .map_or(verdict.by.as_str(), Answered::as_str)
            .to_owned(),
        rule: rule.map(|rule| rule.text.clone()),
        file: rule.map(|rule| rule.file.to_string_lossy().into_owned()),
        line: rule.and_then(|rule| rule.line),
        count: None,
    };
    call.desk.tell(Notice::Decided(&record));
    record
}
