//! `portcullis pack`.

use std::path::{Path, PathBuf};

use clap::Args;
use portcullis::Result;
use portcullis::admin::{pack, replace_file};

use crate::usage;

#[derive(Args)]
pub struct Pack {
    /// The built component
    #[arg(long, value_name = "FILE")]
    wasm: PathBuf,
    /// Where to write the packed one
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Pack {
    pub fn run(self) -> Result<()> {
        let wasm = std::fs::read(&self.wasm)
            .map_err(|cause| usage(format!("cannot read {}: {cause}", self.wasm.display())))?;
        replace_file(&self.out, &pack(&wasm, Path::new(".")).map_err(usage)?)
    }
}
