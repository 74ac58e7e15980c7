//! The host's home folder, and the ways of writing there that survive a crash or a second process.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::fs::resolve;
use crate::{Error, Result};

/// The floor closes names that start so. A guest that opened a draft could write the file that it becomes.
const DRAFT: &str = ".portcullis-draft-";
const STALE_DRAFT: Duration = Duration::from_mins(10);

/// The folder that holds a person's settings, answers, installs, undo copies and audit.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// The home at `folder`, which is created when something is first stored.
    pub fn at(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let folder = std::path::absolute(folder).map_err(Error::at("find", folder))?;
        Ok(Self(resolve(&folder, true).path))
    }

    /// `$PORTCULLIS_HOME`, or else `~/.portcullis`.
    pub fn from_env() -> Result<Self> {
        let named = std::env::var_os("PORTCULLIS_HOME").filter(|name| !name.is_empty());
        let usual = || Some(std::env::home_dir()?.join(".portcullis"));
        let folder = named.map(PathBuf::from).or_else(usual);
        Self::at(folder.ok_or_else(|| Error::usage("no home folder: set PORTCULLIS_HOME"))?)
    }

    /// Where it is, with links resolved.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The global settings file.
    pub fn settings(&self) -> PathBuf {
        self.join("settings.yaml")
    }

    pub(crate) fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    /// A folder in the home, created if need be. Only its owner may enter it.
    pub(crate) fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let folder = self.join(name);
        make_private_folder(&folder).map_err(Error::at("create", &folder))?;
        Ok(folder)
    }

    /// Waits until no other process is changing `what`, and holds them off until the result is dropped.
    pub(crate) fn lock(&self, what: &str) -> Result<File> {
        let path = self.folder("locks")?.join(what);
        let file = File::create(&path).and_then(|file| file.lock().map(|()| file));
        file.map_err(Error::at("lock", &path))
    }
}

pub(crate) fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Replaces a file whole or not at all. A link stays a link, and the file keeps its mode.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let path = resolve(&std::path::absolute(path)?, true).path;
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        fs::create_dir_all(folder)?;
        remove_stale_drafts(folder);
        let usual = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut draft = tempfile::Builder::new()
            .prefix(DRAFT)
            .permissions(usual)
            .tempfile_in(folder)?;
        if let Ok(old) = fs::metadata(&path) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(Error::at("write", path))
}

/// A process that is killed leaves its draft behind, perhaps in a folder that the person keeps in git.
fn remove_stale_drafts(folder: &Path) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
        if file.file_name().to_string_lossy().starts_with(DRAFT) && age() > Some(STALE_DRAFT) {
            // The next write tries again.
            let _ = fs::remove_file(file.path());
        }
    }
}

/// Reads JSON that we stored, unless a later release wrote it in a format past `newest`.
pub(crate) fn read_stored<T: DeserializeOwned>(path: &Path, json: &[u8], newest: u32) -> Result<T> {
    let version = format_of(json).map_err(Error::at("read", path))?;
    check_format(path, version, newest)?;
    serde_json::from_slice(json).map_err(Error::at("read", path))
}

pub(crate) fn format_of(json: &[u8]) -> serde_json::Result<u32> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    serde_json::from_slice(json).map(|Header { version }| version)
}

pub(crate) fn check_format(path: &Path, version: u32, newest: u32) -> Result<()> {
    if version <= newest {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{} is in format {version}, and this release reads up to {newest}: upgrade Portcullis",
        path.display()
    )))
}
