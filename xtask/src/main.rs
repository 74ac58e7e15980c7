//! `cargo xtask bundle [--check]` rebuilds the committed components and the shipped list.

mod build;
mod reviewed_list;
#[path = "../../host/cli/src/author/rust_flags.rs"]
mod rust_flags;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use build::Builder;

const REVIEWED_LIST: &str = "plugins/reviewed.yaml";

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["bundle"] => bundle(false),
        ["bundle", "--check"] => bundle(true),
        _ => bail!("Usage: cargo xtask bundle [--check]"),
    }
}

fn bundle(check: bool) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .context("xtask has no parent")?;
    let builder = Builder::new(root)?;
    let plugins = builder.components(&root.join("plugins"))?;
    let guests = builder.components(&root.join("tests/guests"))?;

    let list = fs::read_to_string(root.join(REVIEWED_LIST)).context(REVIEWED_LIST)?;
    let list = reviewed_list::updated(&list, &plugins).context(REVIEWED_LIST)?;
    let mut files = vec![(PathBuf::from(REVIEWED_LIST), list.into_bytes())];
    for (folder, components) in [
        ("host/core/bundled", plugins),
        ("tests/guests/built", guests),
    ] {
        let path = |name| Path::new(folder).join(format!("{name}.wasm"));
        files.extend(
            components
                .into_iter()
                .map(|built| (path(built.name), built.wasm)),
        );
    }

    files.retain(|(path, bytes)| fs::read(root.join(path)).ok().as_ref() != Some(bytes));
    if check && !files.is_empty() {
        let stale: Vec<_> = files
            .iter()
            .map(|(path, _)| path.display().to_string())
            .collect();
        bail!(
            "These differ from what their sources build:\n  {}\n\
             Run `cargo xtask bundle` and commit them. The bytes also depend on the version of Rust.",
            stale.join("\n  ")
        );
    }
    for (path, bytes) in files {
        fs::write(root.join(&path), &bytes).with_context(|| path.display().to_string())?;
        println!("Wrote {} ({} bytes)", path.display(), bytes.len());
    }
    Ok(())
}
