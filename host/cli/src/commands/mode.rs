//! `portcullis mode`.

use clap::Args;
use portcullis::Result;
use portcullis::admin::Admin;
use portcullis::policy::Mode;

use crate::print;

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis mode
  portcullis mode full-control")]
pub struct ShowOrSet {
    /// safe-edit asks before deletes, programs, the network and files outside the project. full-control does not
    #[arg(value_name = "safe-edit|full-control")]
    mode: Option<Mode>,
}

impl ShowOrSet {
    pub fn run(self, admin: Admin<'_>) -> Result<()> {
        match self.mode {
            Some(mode) => admin
                .settings()
                .set_mode(mode)
                .and_then(|()| print::line(mode)),
            None => print::line(admin.current()?.policy().mode()),
        }
    }
}
