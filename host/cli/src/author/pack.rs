//! `portcullis pack`.

use std::path::{Path, PathBuf};

use clap::Args;
use portcullis::Result;
use portcullis::admin::{pack, read_file, read_manifest, replace_file};
use portcullis::policy::{Digest, Manifest};

use super::build::build;
use crate::{print, usage};

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis pack
  portcullis -C greeter pack
  portcullis pack --wasm built.wasm --out greeter.wasm")]
pub struct Pack {
    /// A component that you have built. Without this, cargo or componentize-py builds one
    #[arg(long, value_name = "FILE")]
    wasm: Option<PathBuf>,
    /// Where to write the packed one. The default is NAME.wasm
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Pack {
    pub fn run(self) -> Result<()> {
        // A slip in the manifest should not have to wait for a build.
        let Manifest { name, version, .. } = read_manifest(Path::new("plugin.yaml"))?;

        let built = self.wasm.map_or_else(build, Ok)?;
        let missing = || {
            usage(format!(
                "cannot read {}: there is no such file",
                built.display()
            ))
        };
        let packed =
            pack(&read_file(&built)?.ok_or_else(missing)?, Path::new(".")).map_err(usage)?;
        let out = self.out.unwrap_or_else(|| format!("{name}.wasm").into());
        replace_file(&out, &packed)?;
        print::line(format!(
            "Packed {name} {version} as {} ({} KiB)\nSHA-256: {}",
            out.display(),
            packed.len().div_ceil(1024),
            Digest::of(&packed)
        ))
    }
}
