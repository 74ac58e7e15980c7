//! `portcullis schema`.

use clap::{Args, ValueEnum};
use portcullis::Result;
use portcullis::policy::{Manifest, Settings};
use schemars::schema_for;

use crate::print;

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis schema settings > ~/.portcullis/settings.schema.json
  portcullis schema manifest > plugin.schema.json

An editor with the YAML language server uses it for a file that starts with:
  # yaml-language-server: $schema=plugin.schema.json")]
pub struct Schema {
    /// The kind of file
    file: File,
}

#[derive(Clone, ValueEnum)]
enum File {
    /// settings.yaml, global or a project's
    Settings,
    /// A plugin's plugin.yaml
    Manifest,
    /// A reviewed list
    List,
}

impl Schema {
    pub fn run(self) -> Result<()> {
        print::json(&match self.file {
            File::Settings => schema_for!(Settings),
            File::Manifest => schema_for!(Manifest),
            File::List => portcullis::admin::list_schema(),
        })
    }
}
