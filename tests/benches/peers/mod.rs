//! The peers and their guests, installed from their registries into `target/peers` on first use.

mod extism;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use portcullis::policy::Digest;

use crate::contender::Language;
use crate::site::output;
pub use extism::Extism;

/// ACT's templates fetch its WIT from a branch on GitHub. This release has the same files.
const ACT_WIT_CRATE: (&str, &str) = ("act-runtime", "0.14.6");

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("host/cli is two deep")
        .into()
}

/// The folders in which cargo unpacks each registry's crates.
pub fn crate_sources() -> Result<Vec<PathBuf>> {
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")))
        .context("no cargo home")?;
    entries(&home.join("registry/src"))
}

/// What a folder holds, in order.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Every file beneath a folder, in order.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in entries(folder)? {
        match path.symlink_metadata()?.file_type() {
            kind if kind.is_dir() => files.extend(files_in(&path)?),
            kind if kind.is_file() => files.push(path),
            _ => {}
        }
    }
    Ok(files)
}

#[derive(Default)]
pub struct Peers {
    used: RefCell<BTreeSet<String>>,
}

impl Peers {
    /// Of those that this run has used.
    pub fn versions(&self) -> Vec<String> {
        self.used.borrow().iter().cloned().collect()
    }

    fn note_version(&self, program: PathBuf) -> Result<PathBuf> {
        let version = output(Command::new(&program).arg("--version"))?;
        self.used
            .borrow_mut()
            .extend(version.lines().next().map(String::from));
        Ok(program)
    }

    pub fn act(&self) -> Result<PathBuf> {
        self.note_version(python_packages()?.join("bin/act"))
    }

    pub fn act_guest(&self, language: Language) -> Result<PathBuf> {
        let pack = |folder: &Path| {
            output(
                Command::new(python_packages()?.join("bin/act-build"))
                    .arg("pack")
                    .arg(folder.join("guest.wasm")),
            )
            .map(drop)
        };
        match language {
            Language::Rust => guest("act", |folder| {
                add_act_wit(folder)?;
                build_rust(folder, "act_echo", "wasm32-wasip2")?;
                pack(folder)
            }),
            Language::Python => guest("act-python", |folder| {
                add_act_wit(&folder.join("../act"))?;
                componentize(folder, "../act/wit", "act_echo")?;
                pack(folder)
            }),
        }
    }

    pub fn our_python_guest(&self) -> Result<PathBuf> {
        self.note_version(python_packages()?.join("bin/componentize-py"))?;
        guest("python", |folder| componentize(folder, "wit", "app"))
    }

    pub fn extism(&self) -> Result<Extism> {
        let plugin = guest("extism", |folder| {
            build_rust(folder, "extism_echo", "wasm32-unknown-unknown")
        })?;
        let where_packages_are = [
            "-c",
            "import sysconfig; print(sysconfig.get_path('platlib'))",
        ];
        let packages =
            output(Command::new(python_packages()?.join("bin/python")).args(where_packages_are))?;
        let library = Path::new(packages.trim()).join("extism_sys/libextism_sys.so");
        let extism = Extism::load(&library, &fs::read(plugin)?)?;
        self.used
            .borrow_mut()
            .insert(format!("Extism {}", extism.version));
        Ok(extism)
    }

    /// Unpacks the system's own release of a Debian package, which needs no root.
    pub fn debian(&self, package: &str, program: &str) -> Result<PathBuf> {
        let folder = installed(package, &[], |folder| {
            output(
                Command::new("apt-get")
                    .args(["download", package])
                    .current_dir(folder),
            )?;
            output(
                Command::new("dpkg-deb")
                    .arg("--extract")
                    .args(entries(folder)?)
                    .arg(folder),
            )
            .map(drop)
        })?;
        self.note_version(folder.join("usr/bin").join(program))
    }
}

fn guest_sources() -> PathBuf {
    repository().join("tests/benches/guests")
}

/// The folder that `install` fills, which runs again if it did not finish or its sources have changed.
fn installed(
    name: &str,
    sources: &[PathBuf],
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let folder = repository().join("target/peers").join(name);
    let sources = sources
        .iter()
        .map(fs::read)
        .collect::<Result<Vec<_>, _>>()?;
    let done = folder.join(format!("installed-{}", Digest::of(&sources.concat())));
    if !done.exists() {
        eprintln!("  installing {name}");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        install(&folder).with_context(|| format!("cannot install {name}"))?;
        fs::write(done, "")?;
    }
    Ok(folder)
}

fn python_packages() -> Result<PathBuf> {
    let requirements = [guest_sources().join("requirements.txt")];
    installed("pypi", &requirements, |folder| {
        output(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
        // act-sdk wants Python 3.14, and gets it: it runs on the one that componentize-py puts in the guest.
        let install = [
            "install",
            "--no-deps",
            "--only-binary=:all:",
            "--ignore-requires-python",
            "--requirement",
        ];
        output(
            Command::new(folder.join("bin/pip"))
                .args(install)
                .args(&requirements),
        )
        .map(drop)
    })
}

/// Copies the guests' sources, and has `build` leave `guest.wasm` in the folder of this one.
fn guest(name: &str, build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let sources = files_in(&guest_sources())?;
    let folder = installed(&format!("{name}-guest"), &sources, |folder| {
        for source in &sources {
            let copy = folder.join(source.strip_prefix(guest_sources())?);
            fs::create_dir_all(copy.parent().context("no folder")?)?;
            fs::copy(source, copy)?;
        }
        build(&folder.join(name))
    })?;
    Ok(folder.join(name).join("guest.wasm"))
}

fn add_act_wit(folder: &Path) -> Result<()> {
    let (name, version) = ACT_WIT_CRATE;
    // This unpacks the crate, and none of its dependencies.
    output(
        Command::new("cargo")
            .args(["info", &format!("{name}@{version}")])
            .current_dir(folder),
    )?;
    let mut places = crate_sources()?
        .into_iter()
        .map(|registry| registry.join(format!("{name}-{version}/wit/deps")));
    let wit = places
        .find(|wit| wit.exists())
        .with_context(|| format!("cargo did not unpack {name}"))?;
    output(
        Command::new("cp")
            .arg("-r")
            .arg(wit)
            .arg(folder.join("wit")),
    )
    .map(drop)
}

fn build_rust(folder: &Path, library: &str, target: &str) -> Result<()> {
    let built = repository().join("target/peers/cargo");
    output(Command::new("rustup").args(["target", "add", target]))?;
    let mut build = Command::new("cargo");
    build
        .args(["build", "--release", "--locked", "--target", target])
        .current_dir(folder);
    output(
        build
            .env("CARGO_TARGET_DIR", &built)
            .env("CARGO_BUILD_BUILD_DIR", &built),
    )?;
    fs::copy(
        built.join(format!("{target}/release/{library}.wasm")),
        folder.join("guest.wasm"),
    )?;
    Ok(())
}

fn componentize(folder: &Path, wit: &str, module: &str) -> Result<()> {
    let packages = python_packages()?;
    let mut build = Command::new(packages.join("bin/componentize-py"));
    build.args(["-d", wit, "componentize", module, "-o", "guest.wasm"]);
    output(build.env("VIRTUAL_ENV", packages).current_dir(folder)).map(drop)
}
