//! `portcullis approvals auto`.

use std::time::Duration;

use clap::Subcommand;
use portcullis::Result;
use portcullis::admin::{Admin, AutoKind, AutoWindow, Wanted};
use portcullis::policy::Digest;

use crate::{print, progress_bar, prompt};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  portcullis approvals auto start --for 15m --kinds exec --count 10
  portcullis approvals auto stop")]
pub enum Auto {
    /// Open a window, in place of any other
    #[command(
        after_help = "Examples:\n  portcullis approvals auto start --for 1h --kinds delete,exec --count 20"
    )]
    Start {
        /// How long it lasts
        #[arg(long = "for", value_name = "15m|1h|4h", value_parser = humantime::parse_duration)]
        length: Duration,
        /// What it answers: write, delete, exec, net, cost
        #[arg(long, value_name = "KIND,KIND", value_delimiter = ',')]
        kinds: Vec<AutoKind>,
        /// A reviewed entry that it may install once. Its question is printed now
        #[arg(long, value_name = "NAME[@VERSION]", value_delimiter = ',')]
        install: Vec<Wanted>,
        /// How many questions it may answer
        #[arg(long, value_name = "N")]
        count: u32,
        /// With `cost`: the most credits that one call may cost
        #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
        credits_per_call: u64,
        /// With `cost`: the most credits in all
        #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
        credits: u64,
    },
    /// Stop answering for now. The time still runs
    #[command(after_help = "Examples:
  portcullis approvals auto pause")]
    Pause,
    /// Answer again
    #[command(after_help = "Examples:
  portcullis approvals auto resume")]
    Resume,
    /// Close the window
    #[command(after_help = "Examples:
  portcullis approvals auto stop")]
    Stop,
    /// Show what is left of the window
    #[command(after_help = "Examples:
  portcullis approvals auto status --json")]
    Status {
        /// Print JSON, or null if there is no window
        #[arg(long)]
        json: bool,
    },
}

impl Auto {
    pub async fn run(self, admin: Admin<'_>) -> Result<()> {
        let approvals = admin.approvals;
        let window = match self {
            Self::Start {
                length,
                kinds,
                install,
                count,
                credits_per_call,
                credits,
            } => {
                let kinds = kinds.into_iter().collect();
                let window = AutoWindow {
                    kinds,
                    installs: pick(admin, &install).await?,
                    answers_left: count,
                    credits_per_call,
                    credits_left: credits,
                    ..AutoWindow::default()
                };
                Some(approvals.start_auto(window, length, admin.current()?.policy().mode())?)
            }
            Self::Pause => Some(approvals.pause_auto(true)?),
            Self::Resume => Some(approvals.pause_auto(false)?),
            Self::Stop => approvals.stop_auto().map(|()| None)?,
            Self::Status { json: true } => return print::json(&approvals.auto_window()?),
            Self::Status { json: false } => approvals.auto_window()?,
        };
        print::line(
            window
                .as_ref()
                .map_or_else(|| "Auto-approval is off.".to_owned(), describe),
        )
    }
}

/// Shows the question of each picked entry, since nobody will be shown it later.
async fn pick(admin: Admin<'_>, picked: &[Wanted]) -> Result<Vec<Digest>> {
    let (installs, mut digests) = (progress_bar::installs(admin), Vec::new());
    for wanted in picked {
        let entry = installs.find(wanted).await?;
        let question = installs.question(&entry).await?;
        print::line(prompt::describe(&question, usize::MAX))?;
        digests.extend(question.pick);
    }
    Ok(digests)
}

pub fn describe(window: &AutoWindow) -> String {
    let state = if window.paused { "paused" } else { "on" };
    let installs =
        (!window.installs.is_empty()).then(|| format!("{} picked installs", window.installs.len()));
    let kinds: Vec<String> = window
        .kinds
        .iter()
        .map(AutoKind::to_string)
        .chain(installs)
        .collect();
    let mut text = format!(
        "Auto-approval is {state} for {}. It ends at {}. Answers left: {}.",
        kinds.join(", "),
        print::local_time(window.ends),
        window.answers_left
    );
    if window.kinds.contains(&AutoKind::Cost) {
        text += &format!(
            " Credits left: {}, at most {} a call.",
            window.credits_left, window.credits_per_call
        );
    }
    text
}
