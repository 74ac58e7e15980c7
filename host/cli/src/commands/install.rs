//! `portcullis install`, `update` and `remove`.

use clap::Args;
use portcullis::Result;
use portcullis::admin::{Admin, Installs, Outcome, Reviewed, Wanted};
use portcullis::policy::ExtensionName;

use crate::prompt::Terminal;
use crate::{print, progress_bar};

#[derive(Args)]
#[command(
    after_help = "Every install asks first, and no option skips that. A script answers with
`portcullis approvals approve --install SHA256`.

Examples:
  portcullis install git
  portcullis install hello@1.0.0 --project"
)]
pub struct Install {
    /// A name on a reviewed list. Without one, all that the project's .portcullis/lock.yaml pins
    #[arg(value_name = "NAME[@VERSION]")]
    name: Option<String>,
    /// Also pin it in the project's .portcullis/lock.yaml
    #[arg(long, requires = "name")]
    project: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis update
  portcullis update git")]
pub struct Update {
    /// The extension. Without one, all of them
    name: Option<ExtensionName>,
}

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis remove git")]
pub struct Remove {
    /// The extension
    name: ExtensionName,
}

impl Install {
    pub async fn run(self, admin: Admin<'_>) -> Result<()> {
        let terminal = Terminal::open();
        let installs = progress_bar::installs(admin).asking(Terminal::approver(&terminal));
        let Some(name) = self.name else {
            return install_each(&installs, installs.pinned().await?).await;
        };
        let wanted: Wanted = name.parse()?;
        let lock_file = self
            .project
            .then(|| installs.sound_lock_file())
            .transpose()?;
        let entry = installs.find(&wanted).await?;
        install(&installs, &entry).await?;
        let Some(lock_file) = lock_file else {
            installs.warn_of_drift(entry.name());
            return Ok(());
        };
        installs.pin(&entry)?;
        print::line(format!("Pinned it in {}.", lock_file.display()))
    }
}

impl Update {
    pub async fn run(self, admin: Admin<'_>) -> Result<()> {
        let terminal = Terminal::open();
        let installs = progress_bar::installs(admin).asking(Terminal::approver(&terminal));
        match installs.updates(self.name.as_ref()).await? {
            updates if updates.is_empty() => print::line("No reviewed list has anything newer."),
            updates => install_each(&installs, updates).await,
        }
    }
}

impl Remove {
    pub fn run(self, admin: Admin<'_>) -> Result<()> {
        let (installs, name) = (progress_bar::installs(admin), &self.name);
        installs.remove(name)?;
        print::line(format!(
            "Removed {name}, with its remembered answers and its stored state."
        ))?;
        match installs.grants_to(name) {
            Ok(grants) if grants.is_empty() => {}
            Ok(grants) => print::line(format!(
                "These stay in your settings, and whatever is next installed as {name} gets them:{grants}"
            ))?,
            Err(cause) => print::note(format!(
                "warning: what your settings give {name} stays, and cannot be shown: {cause}"
            )),
        }
        installs.warn_of_drift(name);
        Ok(())
    }
}

async fn install(installs: &Installs<'_>, entry: &Reviewed) -> Result<()> {
    let what = format!("{} {}", entry.name(), entry.version());
    print::line(match installs.install(entry).await? {
        Outcome::Unchanged => format!("{what} is already installed."),
        Outcome::Installed(tools) => format!("Installed {what}: {}", tools.join(", ")),
    })
}

/// One that fails does not hold up the rest, so that all of their questions are asked.
async fn install_each(installs: &Installs<'_>, entries: Vec<Result<Reviewed>>) -> Result<()> {
    let mut results = Vec::new();
    for entry in entries {
        let installed = async {
            let entry = entry?;
            install(installs, &entry).await?;
            installs.warn_of_drift(entry.name());
            Ok(())
        };
        results.push(installed.await);
    }
    all_of(results)
}

/// Reports every error. The one with the highest exit code is the command's own, so that nothing hides a mismatch.
pub fn all_of(results: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let mut errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    errors.sort_by_key(|error| error.kind() as u8);
    let last = errors.pop();
    errors.iter().for_each(print::error);
    last.map_or(Ok(()), Err)
}
