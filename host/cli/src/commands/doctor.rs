//! `portcullis doctor`.

use clap::Args;
use portcullis::admin::{Admin, Check, Health};
use portcullis::{Error, Result};

use crate::print;

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis doctor
  portcullis -C ~/code/app doctor --json

It exits 0 unless it finds a fault. A warning is not one.")]
pub struct Doctor {
    /// Print a JSON array of the checks
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self, admin: Admin<'_>) -> Result<()> {
        let checks = admin.doctor();
        if self.json {
            print::json(&checks)?;
        } else {
            checks.iter().map(text).try_for_each(print::line)?;
        }
        let mut faults = checks.iter().filter(|check| check.health == Health::Fault);
        let Some(first) = faults.next() else {
            return Ok(());
        };
        let message = match faults.count() {
            0 => "found a fault".to_owned(),
            more => format!("found {} faults", more + 1),
        };
        Err(Error::new(first.kind, message))
    }
}

fn text(check: &Check) -> String {
    let health = match check.health {
        Health::Ok => "ok",
        Health::Warning => "warning",
        Health::Fault => "FAULT",
    };
    let fix = check.fix.iter().map(|fix| format!("\nfix: {fix}"));
    let text = check.found.clone() + &fix.collect::<String>();
    let indent = format!("\n{:19}", "");
    format!(
        "{health:9}{:10}{}",
        check.topic,
        text.replace('\n', &indent)
    )
}
