//! `portcullis api`.

use clap::Subcommand;
use portcullis::Result;
use portcullis::admin::{Admin, NewApi, Outcome};
use portcullis::policy::ExtensionName;

use crate::prompt::Terminal;
use crate::{print, progress_bar};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  portcullis api add stripe --spec openapi.yaml")]
pub enum Api {
    /// Install a REST API as an extension, once you say yes
    #[command(
        after_help = "Its key goes under `extensions.NAME.secrets` in the settings, where no plugin sees it.

Examples:
  portcullis api add stripe --spec openapi.yaml --read-only
  portcullis call stripe_routes query='list customers'"
    )]
    Add {
        /// What its tools' names start with
        name: ExtensionName,
        /// Its OpenAPI 3.0 or 3.1 spec, in JSON or YAML
        #[arg(long, value_name = "FILE|URL")]
        spec: String,
        /// Its address, in place of the spec's server
        #[arg(long, value_name = "URL")]
        base_url: Option<String>,
        /// Also write settings that allow GET and HEAD with no question, and refuse every other method
        #[arg(long)]
        read_only: bool,
    },
}

impl Api {
    pub async fn run(self, admin: Admin<'_>) -> Result<()> {
        let Self::Add {
            name,
            spec,
            base_url,
            read_only,
        } = self;
        let terminal = Terminal::open();
        let installs = progress_bar::installs(admin).asking(Terminal::approver(&terminal));
        let new = NewApi {
            name: &name,
            spec: &spec,
            base_url: base_url.as_deref(),
            read_only,
        };
        print::line(match installs.add_api(new).await? {
            Outcome::Unchanged => format!("{name} is already installed with these routes."),
            Outcome::Installed(tools) => format!("Installed {name}: {}", tools.join(", ")),
        })
    }
}
