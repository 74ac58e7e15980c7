//! Builds and packs guest crates, to the same bytes from any checkout and any cargo home.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::rust_flags::{FLAGS, TARGET};

/// A built component, packed if its crate has a manifest.
pub struct Component {
    pub name: String,
    pub folder: PathBuf,
    pub wasm: Vec<u8>,
}

pub struct Builder {
    target_dir: PathBuf,
    portcullis: PathBuf,
}

impl Builder {
    /// Builds the `portcullis` program, which does the packing. It is run and not linked, so that
    /// xtask builds whatever state the host is in.
    pub fn new(root: &Path) -> Result<Self> {
        let target = root.join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
        let build = ["build", "--workspace", "--bins", "--target-dir"];
        run(Command::new("cargo")
            .current_dir(root)
            .args(build)
            .arg(&target))?;
        Ok(Self {
            target_dir: target.join("guests"),
            portcullis: target.join("debug/portcullis"),
        })
    }

    /// Every crate of a guest workspace that has a world, in order of name.
    pub fn components(&self, workspace: &Path) -> Result<Vec<Component>> {
        // The registry's folder must exist before its name can be remapped.
        run(Command::new("cargo")
            .current_dir(workspace)
            .args(["fetch", "--locked"]))?;
        let flags = rustflags()?;
        let folders = subfolders(workspace)?.into_iter();
        let crates = folders.filter(|folder| folder.join("wit/world.wit").exists());
        crates
            .map(|folder| self.component(folder, &flags))
            .collect()
    }

    fn component(&self, folder: PathBuf, flags: &str) -> Result<Component> {
        let name = folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        // One crate at a time, so that no plugin carries features that only another one needs.
        run(Command::new("cargo")
            .current_dir(&folder)
            .args([
                "build",
                "--locked",
                "--release",
                "--target",
                TARGET,
                "--target-dir",
            ])
            .arg(&self.target_dir)
            .env("CARGO_ENCODED_RUSTFLAGS", flags)
            .env("CARGO_INCREMENTAL", "0"))?;

        let file = format!("{}.wasm", name.replace('-', "_"));
        let mut built = self.target_dir.join(TARGET).join("release").join(&file);
        if folder.join("plugin.yaml").exists() {
            let packed = self.target_dir.join(&file);
            run(Command::new(&self.portcullis)
                .env("PORTCULLIS_HOME", self.target_dir.join("home"))
                .arg("-C")
                .arg(&folder)
                .args(["pack", "--wasm"])
                .arg(&built)
                .arg("--out")
                .arg(&packed))?;
            built = packed;
        }
        let wasm = fs::read(&built).with_context(|| built.display().to_string())?;
        Ok(Component { name, folder, wasm })
    }
}

/// Panic messages hold source paths, so those outside the workspace get fixed names.
fn rustflags() -> Result<String> {
    let mut flags = Vec::from(FLAGS.map(String::from));
    let mut remap = |from: &Path, to: &str| {
        flags.push(format!("--remap-path-prefix={}={to}", from.display()));
    };

    let default_home = env::home_dir().map(|home| home.join(".cargo"));
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or(default_home);
    for registry in subfolders(
        &cargo_home
            .context("There is no cargo home")?
            .join("registry/src"),
    )? {
        remap(&registry, "/crates");
    }

    // With the rust-src component installed, rustc would name that copy of the standard library.
    let sysroot = run(Command::new("rustc").args(["--print", "sysroot"]))?;
    let version = run(Command::new("rustc").arg("-vV"))?;
    let commit = version
        .lines()
        .find_map(|line| line.strip_prefix("commit-hash: "));
    let library = Path::new(sysroot.trim()).join("lib/rustlib/src/rust");
    remap(
        &library,
        &format!("/rustc/{}", commit.context("rustc names no commit")?),
    );
    Ok(flags.join("\x1f"))
}

fn subfolders(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.is_dir());
    paths.sort();
    Ok(paths)
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("Could not start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}
