//! Builds the plugin in the working folder with its language's own tools. They run unconfined, as the author.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use portcullis::Result;
use serde::Deserialize;

use super::rust_flags::TARGET;
use crate::{failed, usage};

const INSTALL_RUST: &str = "Install Rust from https://rustup.rs";

/// Returns the path of the built component.
pub fn build() -> Result<PathBuf> {
    if Path::new("Cargo.toml").exists() {
        rust()
    } else if Path::new("app.py").exists() {
        python()
    } else {
        Err(usage(
            "there is no Cargo.toml or app.py here to build. Build the component yourself, and name it with --wasm",
        ))
    }
}

fn rust() -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        filenames: Vec<PathBuf>,
    }

    let library = run(
        Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]),
        INSTALL_RUST,
    )?;
    if !Path::new(library.trim_end()).exists() {
        return Err(usage(format!(
            "Rust's {TARGET} target is not installed. Install it with: rustup target add {TARGET}"
        )));
    }
    let messages = run(
        Command::new("cargo")
            .args(["build", "--release", "--target", TARGET])
            .arg("--message-format=json-render-diagnostics"),
        INSTALL_RUST,
    )?;
    // Dependencies come first, so the last is the plugin's own.
    let artifacts = messages.lines().flat_map(serde_json::from_str::<Artifact>);
    let mut files = artifacts.flat_map(|artifact| artifact.filenames);
    files
        .rfind(|file| file.extension().is_some_and(|kind| kind == "wasm"))
        .ok_or_else(|| {
            usage(r#"cargo built no component. Cargo.toml needs `crate-type = ["cdylib"]` under `[lib]`"#)
        })
}

fn python() -> Result<PathBuf> {
    const BUILT: &str = "target/app.wasm";
    std::fs::create_dir_all("target")
        .map_err(|cause| failed(format!("cannot create target/: {cause}")))?;
    run(
        Command::new("componentize-py")
            .args(["--wit-path", "wit", "componentize", "app"])
            .args(["--output", BUILT]),
        "Install it with: pip install componentize-py",
    )?;
    Ok(BUILT.into())
}

/// Returns what the program printed. Its errors go straight to the author.
fn run(command: &mut Command, how_to_install: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    match command.stderr(Stdio::inherit()).output() {
        Ok(ran) if ran.status.success() => Ok(String::from_utf8_lossy(&ran.stdout).into_owned()),
        Ok(ran) => Err(failed(format!("{program} failed ({})", ran.status))),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Err(usage(format!(
            "{program} is not on the PATH. {how_to_install}"
        ))),
        Err(cause) => Err(failed(format!("cannot start {program}: {cause}"))),
    }
}
