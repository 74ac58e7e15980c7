//! The settings files on disk: finding them, reading them while an editor may be saving, and changing them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use portcullis_policy::{FileError, Mode, Overlay, Settings, edit};

use crate::fs::resolve;
use crate::home::replace_file;
use crate::places::overlay_in;
use crate::trust::Trust;
use crate::watched::{Watched, age};
use crate::{Error, Home, Host, Result};

/// How long an editor's save may leave a file empty or missing.
const SAVE_GAP: Duration = Duration::from_millis(150);

/// A project's settings file, as it was read.
pub struct OverlayFile {
    /// Where it is.
    pub path: PathBuf,
    /// What it held.
    pub bytes: Vec<u8>,
    /// Whether the person has trusted exactly these bytes.
    pub trusted: bool,
}

/// Every settings file that applies in one working folder.
#[derive(Default)]
pub(crate) struct SettingsFiles {
    pub(crate) global: Arc<Settings>,
    pub(crate) overlays: Vec<Overlay>,
    /// The files that held anything.
    pub(crate) filled: Vec<PathBuf>,
}

impl SettingsFiles {
    /// `filled` are the files that held anything last time.
    pub(crate) fn load(
        home: &Home,
        cwd: &Path,
        filled: &[PathBuf],
        watched: &mut Watched,
    ) -> Result<Self> {
        let mut files = Self::default();
        let global = home.settings();
        if let Some(bytes) = read_saved(&global, filled, watched)? {
            files.global = files.parse(&global, &bytes)?;
        }
        for file in overlays(home, cwd, filled, watched)? {
            let overlay = Overlay {
                settings: files.parse(&file.path, &file.bytes)?,
                folder: file.path.ancestors().nth(2).unwrap_or(cwd).to_owned(),
                trusted: file.trusted,
            };
            files.overlays.push(overlay);
        }
        Ok(files)
    }

    fn parse(&mut self, path: &Path, bytes: &[u8]) -> Result<Arc<Settings>> {
        if !bytes.is_empty() {
            self.filled.push(path.to_owned());
        }
        Ok(Arc::new(Settings::parse(path, bytes)?))
    }
}

fn overlays(
    home: &Home,
    cwd: &Path,
    filled: &[PathBuf],
    watched: &mut Watched,
) -> Result<Vec<OverlayFile>> {
    let mut found = Vec::new();
    for path in cwd.ancestors().map(overlay_in) {
        let Some(bytes) = read_saved(&path, filled, watched)? else {
            continue;
        };
        if resolve(&path, true).path != resolve(&home.settings(), true).path {
            refuse_link(&path)?;
            found.push(OverlayFile {
                path,
                bytes,
                trusted: false,
            });
        }
    }
    if !found.is_empty() {
        let trust = Trust::load(home, watched)?;
        for file in &mut found {
            file.trusted = trust.covers(&file.path, &file.bytes);
        }
    }
    Ok(found)
}

/// A cloned link could have us quote a private file in an error, or keep the rules where a guest can edit them.
fn refuse_link(overlay: &Path) -> Result<()> {
    if resolve(overlay, true)
        .path
        .ends_with(".portcullis/settings.yaml")
    {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{} is a link that leads out of .portcullis: put the settings in the file itself",
        overlay.display()
    )))
}

/// Editors empty a file, or move it away, before they write it. Its denies must not lapse in between.
fn read_saved(path: &Path, filled: &[PathBuf], watched: &mut Watched) -> Result<Option<Vec<u8>>> {
    let was_filled = filled.iter().any(|file| file == path);
    let mut bytes = watched.read(path)?;
    let saving = match &bytes {
        None => was_filled,
        Some(bytes) => bytes.is_empty() && path.metadata().is_ok_and(|file| age(&file) < SAVE_GAP),
    };
    if saving {
        std::thread::sleep(SAVE_GAP);
        bytes = watched.read(path)?;
    }
    if was_filled && bytes.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::usage(format!(
            "{}:1: the file has been emptied, as if a save were cut short. To have no settings, write `{{}}` or delete it",
            path.display()
        )));
    }
    Ok(bytes)
}

/// The settings files of one host, for the commands that change them.
pub struct SettingsEditor<'a> {
    pub(crate) host: &'a Host,
    pub(crate) home: &'a Home,
}

impl SettingsEditor<'_> {
    /// The project settings files that apply here, nearest first.
    pub fn overlays(&self) -> Result<Vec<OverlayFile>> {
        overlays(
            self.home,
            &self.host.shared.cwd,
            &[],
            &mut Watched::default(),
        )
    }

    /// Where this project's own settings go.
    pub fn project_file(&self) -> Result<PathBuf> {
        let outside =
            || Error::usage("this folder is in no project: go into one, or leave out --project");
        Ok(overlay_in(
            &self.host.shared.places().project.ok_or_else(outside)?,
        ))
    }

    /// Lets the whole of a project's file apply, for as long as it holds the bytes that were shown.
    pub fn trust(&self, file: &OverlayFile) -> Result<()> {
        let _lock = self.home.lock("settings")?;
        Trust::load(self.home, &mut Watched::default())?.record(self.home, &file.path, &file.bytes)
    }

    /// Sets the mode, which only the global file holds.
    pub fn set_mode(&self, mode: Mode) -> Result<()> {
        let file = self.home.settings();
        self.edit(&file, |bytes| edit::set_mode(&file, bytes, mode).map(Some))
            .map(drop)
    }

    /// Passes a settings file's bytes through `change`, one process at a time. Returns whether it changed.
    ///
    /// A project's file keeps trust only if it had it, or is new.
    pub fn edit(
        &self,
        file: &Path,
        change: impl FnOnce(&[u8]) -> Result<Option<Vec<u8>>, FileError>,
    ) -> Result<bool> {
        let is_overlay = file != self.home.settings();
        if is_overlay {
            refuse_link(file)?;
        }
        let _lock = self.home.lock("settings")?;
        let mut watched = Watched::default();
        let old = watched.read(file)?;
        let new = change(old.as_deref().unwrap_or_default())?;
        let Some(new) = new.filter(|new| Some(new) != old.as_ref()) else {
            return Ok(false);
        };
        // An emptied file would look like a save that was cut short.
        let new = if new.is_empty() {
            b"version: 1\n".to_vec()
        } else {
            new
        };
        self.host.shared.check_settings(file, &new)?;
        let trust = is_overlay
            .then(|| Trust::load(self.home, &mut watched))
            .transpose()?;
        let old = old.as_deref();
        match trust.filter(|trust| old.is_none_or(|old| trust.covers(file, old))) {
            Some(trust) => trust.carry_over(self.home, file, old, &new)?,
            None => replace_file(file, &new)?,
        }
        Ok(true)
    }
}
