//! `portcullis pack`.

use std::path::{Path, PathBuf};

use clap::Args;
use portcullis::Result;
use portcullis::admin::{pack, replace_file};
use portcullis::policy::{Digest, Manifest, read_yaml};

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
        let file = Path::new("plugin.yaml");
        let yaml = read(file).map_err(|cause| {
            usage(format!(
                "{cause}. Run this in a plugin's folder, which `portcullis new NAME` makes"
            ))
        })?;
        let Manifest { name, version, .. } = read_yaml(file, &yaml)?;

        let built = self.wasm.map_or_else(build, Ok)?;
        let packed = pack(&read(&built)?, Path::new(".")).map_err(usage)?;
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

fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).map_err(|cause| usage(format!("cannot read {}: {cause}", file.display())))
}
