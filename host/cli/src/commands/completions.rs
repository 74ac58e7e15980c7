//! `portcullis completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use portcullis::Result;

use super::CommandLine;
use crate::print;

#[derive(Args)]
#[command(after_help = "Examples:
  source <(portcullis completions bash)
  portcullis completions zsh > ~/.zfunc/_portcullis
  portcullis completions fish > ~/.config/fish/completions/portcullis.fish")]
pub struct Completions {
    /// The shell that will read them
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut CommandLine::command(),
            "portcullis",
            &mut script,
        );
        print::exactly(String::from_utf8_lossy(&script))
    }
}
