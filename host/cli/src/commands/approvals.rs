//! `portcullis approvals`.

use std::collections::HashSet;
use std::time::Duration;

use clap::Subcommand;
use portcullis::admin::{Admin, Presence};
use portcullis::policy::Digest;
use portcullis::{Answer, Approver, Question, Result};

use super::auto::Auto;
use crate::prompt::{Terminal, describe};
use crate::{interrupted, print, progress_bar};

const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Subcommand)]
#[command(after_help = "Examples:
  portcullis approvals list
  portcullis approvals approve 3f9a1c07b2e4
  portcullis approvals watch")]
pub enum Approvals {
    /// List the questions that wait for an answer
    #[command(after_help = "Examples:
  portcullis approvals list
  portcullis approvals list --json")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Say yes to a question
    #[command(after_help = "Examples:
  portcullis approvals approve 3f9a1c07b2e4 --remember
  portcullis approvals approve --install 9f86d0...")]
    Approve {
        /// The question's id
        #[arg(required_unless_present = "install")]
        id: Option<String>,
        /// Print the question of the reviewed entry with this digest, and say yes to one install of it within the hour
        #[arg(long, value_name = "SHA256", conflicts_with_all = ["id", "remember"])]
        install: Option<Digest>,
        /// Allow this kind of action from now on, within the scope that the question shows
        #[arg(long)]
        remember: bool,
    },
    /// Say no to a question
    #[command(after_help = "Examples:
  portcullis approvals deny 3f9a1c07b2e4")]
    Deny {
        /// The question's id
        id: String,
    },
    /// Answer questions in this terminal as they come
    #[command(after_help = "Examples:
  portcullis approvals watch")]
    Watch,
    /// Say yes ahead of time, for a while
    #[command(subcommand)]
    Auto(Auto),
}

impl Approvals {
    pub async fn run(self, admin: Admin<'_>) -> Result<()> {
        match self {
            Self::List { json: true } => print::json(&admin.approvals.pending()?),
            Self::List { json: false } => match admin.approvals.pending()?.as_slice() {
                [] => print::line("No question is waiting."),
                questions => questions.iter().try_for_each(show),
            },
            Self::Approve {
                install: Some(sha256),
                ..
            } => {
                let show = |question: &Question| print::line(describe(question, usize::MAX));
                progress_bar::installs(admin).approve(sha256, show).await?;
                print::line("Approved, for one install within the hour.")
            }
            Self::Approve { id, remember, .. } => answer(
                admin,
                &id.unwrap_or_default(),
                if remember {
                    Answer::Remember
                } else {
                    Answer::Once
                },
            ),
            Self::Deny { id } => answer(admin, &id, Answer::Deny),
            Self::Watch => tokio::select! {
                watched = watch(admin) => watched,
                () = interrupted() => Ok(()),
            },
            Self::Auto(command) => command.run(admin).await,
        }
    }
}

fn show(question: &Question) -> Result<()> {
    print::line(format!(
        "{}  {}\n  {} in {}",
        question.id,
        describe(question, usize::MAX),
        question.tool,
        question.project
    ))?;
    question
        .remember
        .iter()
        .try_for_each(|scope| print::line(format!("  --remember: {scope}")))
}

fn answer(admin: Admin<'_>, id: &str, answer: Answer) -> Result<()> {
    print::line(answered(admin, id, answer)?)
}

/// Answers a question, and says what that did.
pub fn answered(admin: Admin<'_>, id: &str, answer: Answer) -> Result<String> {
    let question = admin.approvals.answer(id, answer)?;
    Ok(match answer {
        Answer::Once | Answer::Remember if question.lasting => {
            format!("Allowed: {}", question.question)
        }
        Answer::Once => format!("Allowed once: {}", question.question),
        Answer::Remember => format!("Remembered: {}", question.remember.unwrap_or_default()),
        Answer::Deny => format!("Denied: {}", question.question),
    })
}

/// With no terminal it only shows the questions, for `approve` and `deny` to answer.
async fn watch(admin: Admin<'_>) -> Result<()> {
    let terminal = Terminal::open();
    let _running = Presence::app(admin.home)?;
    print::note("Waiting for questions. Ctrl-C stops.");
    let mut shown = HashSet::new();
    loop {
        let pending = admin.approvals.pending()?;
        shown.retain(|id| pending.iter().any(|question| question.id == *id));
        match (
            pending
                .iter()
                .find(|question| !shown.contains(&question.id)),
            &terminal,
        ) {
            (None, _) => tokio::time::sleep(LOOK_EVERY).await,
            (Some(question), None) => {
                show(question).map(|()| _ = shown.insert(question.id.clone()))?
            }
            (Some(question), Some(terminal)) => {
                print::note(format!("\n{} in {}:", question.tool, question.project));
                tokio::select! {
                    given = terminal.ask(question) => {
                        let Some(given) = given else { return Ok(()) };
                        answer(admin, &question.id, given).unwrap_or_else(|error| print::error(&error));
                    }
                    gone = until_gone(admin, question) => gone.map(|()| print::note("That was answered elsewhere, or is no longer asked."))?,
                }
            }
        }
    }
}

async fn until_gone(admin: Admin<'_>, question: &Question) -> Result<()> {
    while admin
        .approvals
        .pending()?
        .iter()
        .any(|pending| pending.id == question.id)
    {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    Ok(())
}
