//! Asking whether code may run at all. No mode, rule or flag is consulted here, so none can skip the question.

use jiff::Timestamp;
use portcullis_policy::Decision;

use super::{Answered, Desk, Silence};
use crate::admin::Admin;
use crate::call::new_id;
use crate::{Answer, Approver, Error, ErrorKind, Question, Record, Result};

impl Admin<'_> {
    /// Returns once a person has said yes and that is in the audit. `given` finds a yes that came another way.
    pub(crate) async fn consent(
        &self,
        mut question: Question,
        approver: Option<&dyn Approver>,
        given: impl Fn(&Question) -> Result<Option<Answered>>,
    ) -> Result<()> {
        let (desk, host) = (Desk::default(), &self.host.shared);
        let record = Record::of_install(new_id(), &question, &self.project());
        let audit = |decision, by: &str| {
            let record = Record {
                time: Timestamp::now(),
                decision,
                by: by.to_owned(),
                ..record.clone()
            };
            host.audit
                .as_ref()
                .map_or(Ok(()), |sink| sink.record(&[record]))
        };
        let mut turn = desk.take_turn(Some(self.approvals)).await;
        // A refusal goes ahead without its record, and a yes does not.
        let _ = audit(Decision::Ask, "install");
        let answered = async {
            loop {
                if let Some(by) = given(&question)? {
                    turn.withdraw();
                    return Ok::<_, Error>((Answer::Once, by));
                }
                if let Some(answer) = turn.answer(&mut question).await? {
                    return Ok((answer, Answered::Person));
                }
            }
        };
        let (answer, by) = tokio::select! {
            biased;
            answered = answered => answered?,
            (question, silence) = desk.attend(host, approver, |_| true) => return Err(unanswered(&question, silence)),
        };
        if answer == Answer::Deny {
            let _ = audit(Decision::Deny, by.as_str());
            return Err(Error::declined(format!(
                "Blocked: {}\n  action: {}",
                turn.refusal(),
                record.action
            )));
        }
        audit(Decision::Allow, by.as_str()).map_err(Error::unaudited)
    }
}

fn unanswered(question: &Question, silence: Silence) -> Error {
    let mut message = question.unanswered(silence, true);
    if let Some(sha256) = question.install {
        message +=
            &format!("\n  A script answers with: portcullis approvals approve --install {sha256}");
    }
    let detail = question.detail.iter().flat_map(|detail| detail.lines());
    message.extend(detail.map(|line| format!("\n  │ {line}")));
    Error::new(ErrorKind::Unanswered, message)
}
