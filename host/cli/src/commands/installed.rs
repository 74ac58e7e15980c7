//! `portcullis list`, `inspect` and `verify`.

use clap::Args;
use portcullis::Result;
use portcullis::admin::{Admin, Listed};

use super::install::all_of;
use crate::{print, progress_bar};

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis list
  portcullis list --json")]
pub struct List {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis inspect git
  portcullis inspect ./hello.wasm --json")]
pub struct Inspect {
    /// An extension that is built in, installed or on a reviewed list, or a file or URL
    #[arg(value_name = "NAME|FILE")]
    what: String,
    /// Print JSON, with the imports too
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self, admin: Admin<'_>) -> Result<()> {
        let listed = admin.installs().list()?;
        if self.json {
            return print::json(&listed);
        }
        let row = |listed: &Listed| {
            let state = if listed.problem.is_some() {
                "stopped".to_owned()
            } else {
                let native = if listed.native { ", native" } else { "" };
                format!("tools: {}{native}", listed.tools.len())
            };
            let sha256 = listed.sha256.map(|sha256| format!("{sha256:.12}"));
            [
                Some(listed.name.to_string()),
                listed.version.clone(),
                sha256,
                Some(state),
                listed.source.clone(),
            ]
            .map(Option::unwrap_or_default)
        };
        print::table("", listed.iter().map(row))?;
        listed
            .iter()
            .flat_map(|listed| listed.problem.iter().chain(&listed.held_back))
            .for_each(|problem| print::note(format!("warning: {problem}")));
        Ok(())
    }
}

impl Inspect {
    pub async fn run(self, admin: Admin<'_>) -> Result<()> {
        let inspection = progress_bar::installs(admin).inspect(&self.what).await?;
        if self.json {
            print::json(&inspection)
        } else {
            print::line(inspection)
        }
    }
}

pub async fn verify(admin: Admin<'_>) -> Result<()> {
    let installs = progress_bar::installs(admin);
    let lists = installs.verify_lists().await;
    let checked = installs.verify()?;
    if checked.is_empty() {
        print::line("Nothing is installed.")?;
    }
    let report = |(name, checked): (_, Result<()>)| {
        checked.and_then(|()| print::line(format!("{name}: ok")))
    };
    all_of(checked.into_iter().map(report).chain([lists]))
}
