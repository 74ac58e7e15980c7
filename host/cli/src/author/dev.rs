//! `portcullis dev`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use portcullis::admin::Dev as AuthorsFile;
use portcullis::{Builder, Caller, Notice, Result};

use crate::commands::{Call, decided};
use crate::print;
use crate::prompt::Terminal;

#[derive(Args)]
#[command(
    after_help = "Examples:
  portcullis dev greeter.wasm greet name=Ada
  portcullis dev greeter.wasm greet --args '{\"name\": \"Ada\"}' --json

It asks before the first run, and again when the path or the needs change. The plugin runs as
dev-NAME, so rules, secrets and limits for it go under `extensions.dev-NAME` in the settings.",
    mut_args(|arg| match arg.get_id().as_str() {
        "tool" => arg.help("The name of a function that it exports"),
        _ => arg,
    })
)]
pub struct Dev {
    /// The component that `portcullis pack` wrote
    file: PathBuf,
    #[command(flatten)]
    call: Call,
}

impl Dev {
    pub async fn run(mut self, host: Builder) -> Result<()> {
        let file = AuthorsFile::open(host.concurrency(1), &self.file)?;
        self.call.tool = file.tool(&self.call.tool)?;
        let host = file.admit(Terminal::approver(&Terminal::open())).await?;
        let caller = Caller {
            listener: Some(Arc::new(show)),
            ..Caller::default()
        };
        self.call.run_on(&host, caller).await
    }
}

/// Every line starts with a label of ours, so that a guest's text cannot pass for a decision or a question.
fn show(notice: Notice<'_>) {
    let (label, text) = match notice {
        Notice::Log { level, message } => (level, message.to_owned()),
        Notice::Progress {
            done,
            total,
            message,
        } => {
            let of = total.map(|total| format!("/{total}")).unwrap_or_default();
            ("progress", format!("{done}{of} {message}"))
        }
        Notice::Decided(record) => (
            record.decision.as_str(),
            portcullis::policy::printable(&decided(record)).into_owned(),
        ),
        _ => return,
    };
    for line in text.lines().filter(|line| !line.is_empty()) {
        print::note(format!("[{label}] {line}"));
    }
}
