//! The command line, and one module for each command.

mod api;
mod approvals;
mod audit;
mod auto;
mod call;
mod completions;
mod doctor;
mod install;
mod installed;
mod mode;
mod permissions;
mod review;
mod rules;
mod schema;
mod serve;
mod tools;
mod trust;
mod undo;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use portcullis::{Home, Host, Result};

pub use approvals::answered;
pub use audit::decided;
pub use call::Call;
pub use undo::report as undo_report;

/// Sandboxed tools for agents, which get files, programs and network only by policy.
///
/// The options go before the command, so that nothing after `portcullis call` can loosen anything.
#[derive(Parser)]
#[command(name = "portcullis", version, after_help = EXAMPLES)]
pub struct CommandLine {
    /// Work in this folder
    #[arg(short = 'C', value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Offer only this profile's tools, such as `review`
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// For this run, say yes to what only the mode asks about. Never answers an install
    #[arg(long)]
    auto_approve: bool,
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "Examples:
  portcullis call files_search pattern=TODO
  portcullis permissions deny 'fs(./secrets)'
  portcullis serve

Exit codes: 0 done, 1 the tool failed, 2 usage or settings, 3 not found, 4 denied or declined,
5 needs an answer that it did not get, 6 verification failed, 7 a limit was hit.";

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Call a tool
    Call(call::Call),
    /// List the tools that can be called
    Tools(tools::Tools),
    /// Serve the tools to an MCP client
    Serve(serve::Serve),
    /// Add this server to an MCP client's settings for this project
    Connect(crate::connect::Connect),
    /// Answer questions, and see what has happened, in a browser
    Ui(crate::ui::Ui),
    /// Add, list, take back and explain rules, and read the audit
    #[command(subcommand)]
    Permissions(permissions::Permissions),
    /// Show or change the mode
    Mode(mode::ShowOrSet),
    /// Read this project's settings, and let all of them apply
    #[command(after_help = "Examples:
  portcullis trust
  portcullis -C ~/code/app trust")]
    Trust,
    /// Put back the files that a call changed
    Undo(undo::Undo),
    /// See and answer the questions that wait for you
    #[command(subcommand)]
    Approvals(approvals::Approvals),
    /// Vouch for a file on your own reviewed list, or revoke one
    #[command(subcommand)]
    Review(review::Review),
    /// Install an extension from a reviewed list, once you say yes
    Install(install::Install),
    /// Install newer versions, once you say yes
    Update(install::Update),
    /// Remove an extension
    Remove(install::Remove),
    /// List the extensions that are built in and installed
    List(installed::List),
    /// Show what an extension or a file is, and what it needs
    Inspect(installed::Inspect),
    /// Check that every installed file is intact and not revoked
    #[command(after_help = "Examples:
  portcullis verify")]
    Verify,
    /// Turn an OpenAPI spec into an extension
    #[command(subcommand)]
    Api(api::Api),
    /// Start a plugin of your own, in a new folder
    New(crate::author::New),
    /// Build the plugin in this folder, and embed its manifest and docs
    Pack(crate::author::Pack),
    /// Call a tool of your own plugin without installing it, and show its logs and decisions
    Dev(crate::author::Dev),
    /// Check the settings, the home folder, the store and the kernel
    Doctor(doctor::Doctor),
    /// Print the JSON Schema of a kind of file, for your editor
    Schema(schema::Schema),
    /// Print the completions for a shell
    Completions(completions::Completions),
}

impl CommandLine {
    pub async fn run(self) -> Result<()> {
        let home = Home::from_env()?;
        if let Some(folder) = &self.folder {
            std::env::set_current_dir(folder).map_err(|cause| {
                crate::usage(format!("cannot work in {}: {cause}", folder.display()))
            })?;
        }
        let host = Host::builder()
            .home(home)
            .built_in_plugins()
            .profile(self.profile.clone())
            .auto_approve(self.auto_approve);
        match self.command {
            Command::Call(command) => command.run(host).await,
            Command::Tools(command) => command.run(&host.build()?),
            Command::Serve(command) => command.run(host).await,
            Command::Connect(_) if self.auto_approve => Err(crate::usage(
                "--auto-approve is for one run, and connect does not store it. See `portcullis approvals auto start`",
            )),
            Command::Connect(command) => command.run(host.build()?.admin()?, self.profile),
            Command::Ui(command) => command.run(host.build()?).await,
            Command::Permissions(command) => command.run(host.build()?.admin()?).await,
            Command::Mode(command) => command.run(host.build()?.admin()?),
            Command::Trust => trust::run(host.build()?.admin()?).await,
            Command::Undo(command) => command.run(host.build()?.admin()?),
            Command::Approvals(command) => command.run(host.build()?.admin()?).await,
            Command::Review(command) => command.run(host.build()?.admin()?).await,
            Command::Install(command) => command.run(host.build()?.admin()?).await,
            Command::Update(command) => command.run(host.build()?.admin()?).await,
            Command::Remove(command) => command.run(host.build()?.admin()?),
            Command::List(command) => command.run(host.build()?.admin()?),
            Command::Inspect(command) => command.run(host.build()?.admin()?).await,
            Command::Verify => installed::verify(host.build()?.admin()?).await,
            Command::Api(command) => command.run(host.build()?.admin()?).await,
            Command::New(command) => command.run(),
            Command::Pack(command) => command.run(),
            Command::Dev(command) => command.run(host).await,
            Command::Doctor(command) => command.run(host.build()?.admin()?),
            Command::Schema(command) => command.run(),
            Command::Completions(command) => command.run(),
        }
    }
}
