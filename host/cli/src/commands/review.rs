//! `portcullis review`.

use std::path::PathBuf;

use clap::Subcommand;
use portcullis::Result;
use portcullis::admin::{Admin, NewReview};
use portcullis::policy::{Digest, ExtensionName};

use crate::{print, progress_bar};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  portcullis review add ./hello.wasm
  portcullis review revoke 2c26b4...")]
pub enum Review {
    /// Show what a file is and what it needs, and put it on your own reviewed list
    #[command(after_help = "Examples:
  portcullis review add ./hello.wasm
  portcullis review add oci://ghcr.io/team/hello:1.0.0 --sha256 9f86d0...
  portcullis review add ./notes.tar.gz --addon notes.yaml --platform any")]
    Add {
        /// A file, or a URL that starts with https://, http:// or oci://
        source: String,
        /// The name to install it under, in place of its manifest's or its file's
        #[arg(long)]
        name: Option<ExtensionName>,
        /// Its version, in place of its manifest's
        #[arg(long)]
        version: Option<String>,
        /// Refuse it unless this is its SHA-256
        #[arg(long, value_name = "HEX")]
        sha256: Option<Digest>,
        /// The source is a native add-on's archive, and this YAML file has its command, needs and tools
        #[arg(long, value_name = "FILE")]
        addon: Option<PathBuf>,
        /// What the archive runs on, such as linux-aarch64, or `any`. The default is this machine's
        #[arg(long, requires = "addon")]
        platform: Option<String>,
    },
    /// Stop these bytes from running or being installed, whichever list vouches for them
    #[command(after_help = "Examples:
  portcullis review revoke 2c26b4... --reason 'Leaks tokens'")]
    Revoke {
        /// Their SHA-256, or the start of it that `portcullis list` shows
        sha256: String,
        /// Why, for whoever meets the refusal
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

impl Review {
    pub async fn run(self, admin: Admin<'_>) -> Result<()> {
        let installs = progress_bar::installs(admin);
        match self {
            Self::Add {
                source,
                name,
                version,
                sha256,
                addon,
                platform,
            } => {
                let added = installs
                    .review(NewReview {
                        source,
                        name,
                        version,
                        sha256,
                        addon,
                        platform,
                    })
                    .await?;
                print::line(format!(
                    "{added}\n\nIt is on your list now. `portcullis install {}@{}` asks, and installs it.",
                    added.name,
                    added.version.as_deref().unwrap_or_default()
                ))
            }
            Self::Revoke { sha256, reason } => {
                let sha256 = installs.digest_meant(&sha256)?;
                let list = installs.revoke(sha256, reason)?;
                let stopped = installs
                    .list()
                    .into_iter()
                    .flatten()
                    .filter(|listed| listed.sha256 == Some(sha256));
                match stopped
                    .map(|listed| listed.name.to_string())
                    .collect::<Vec<_>>()
                    .as_slice()
                {
                    [] => print::line(format!("Revoked {sha256}.")),
                    names => print::line(format!(
                        "Revoked {sha256}. That stops {} from its next call.",
                        names.join(" and ")
                    )),
                }?;
                print::line(format!(
                    "To undo that, delete it from `revoked` in {}.",
                    list.display()
                ))
            }
        }
    }
}
