//! `portcullis serve`.

use clap::Args;
use portcullis::policy::Mode;
use portcullis::{Builder, Host, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{interrupted, mcp, print};

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis serve
  portcullis -C ~/code/app --profile review serve
  portcullis serve --http 127.0.0.1:7410")]
pub struct Serve {
    /// The mode to use while the settings name none
    #[arg(long, value_name = "safe-edit|full-control")]
    mode: Option<Mode>,
    #[command(flatten)]
    http: mcp::Http,
}

impl Serve {
    pub async fn run(self, host: Builder) -> Result<()> {
        let host = self.http.token_file.iter().fold(host, Builder::secret_file);
        let host = host.fallback_mode(self.mode).build()?;
        let current = host.admin()?.current()?;
        // This reads every installed extension, which the handshake need not wait for.
        let warned = tokio::task::spawn_blocking(move || {
            current
                .problems()
                .for_each(|problem| print::note(format!("warning: {problem}")));
            current.findings().iter().for_each(print::finding);
        });
        allow_more_open_files();
        let serve = async {
            match self.http.address {
                Some(address) => self.http.serve(address, host.clone()).await,
                None => mcp::serve_stdio(host.clone()).await,
            }
        };
        let served = tokio::select! {
            served = serve => served,
            () = interrupted() => Ok(()),
            failed = keep_lists_fresh(&host) => failed,
        };
        host.shut_down().await;
        served.and(warned.await.map_err(crate::failed))
    }
}

/// The usual limit of 1,024 would let four calls use up the descriptors of all the others.
fn allow_more_open_files() {
    const WANTED: u64 = 32_768;
    let limit = getrlimit(Resource::Nofile);
    let current = limit
        .current
        .map(|current| current.max(WANTED.min(limit.maximum.unwrap_or(WANTED))));
    // With the old limit, a call that finds none left fails and says so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}

/// A server can run for weeks, and must hear of what a remote list revokes meanwhile.
async fn keep_lists_fresh(host: &Host) -> Result<()> {
    let installs = host.admin()?.installs();
    loop {
        if let Err(problem) = installs.refresh_lists().await {
            print::note(format!("warning: {problem}"));
        }
        tokio::time::sleep(std::time::Duration::from_mins(15)).await;
    }
}
