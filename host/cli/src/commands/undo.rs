//! `portcullis undo`.

use clap::Args;
use portcullis::Result;
use portcullis::admin::{Admin, Undone};

use crate::print;

const MAX_STEPS_SHOWN: usize = 20;

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis undo
  portcullis undo 3f9a1c07b2e4")]
pub struct Undo {
    /// The call's id, from `portcullis permissions audit`. Without it, this project's last changing call
    call: Option<String>,
}

impl Undo {
    pub fn run(self, admin: Admin<'_>) -> Result<()> {
        let undone = match &self.call {
            Some(call) => admin.undo().call(call)?,
            None => admin.undo().last(&admin.project())?,
        };
        print::line(report(&undone))?;
        undone
            .warnings
            .iter()
            .for_each(|warning| print::note(format!("warning: {warning}")));
        Ok(())
    }
}

/// What was put back, without the warnings.
pub fn report(undone: &Undone) -> String {
    let mut lines = vec![format!("Undid call {} ({}):", undone.call, undone.tool)];
    lines.extend(undone.steps.iter().take(MAX_STEPS_SHOWN).cloned());
    if undone.steps.len() > MAX_STEPS_SHOWN {
        lines.push(format!("and {} more", undone.steps.len() - MAX_STEPS_SHOWN));
    }
    lines.join("\n  ")
}
