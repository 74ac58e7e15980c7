//! Which project settings the person has read and accepted, by the SHA-256 of each file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use portcullis_policy::Digest;
use serde::{Deserialize, Serialize};

use crate::home::{read_stored, replace_file};
use crate::watched::Watched;
use crate::{Error, Home, Result};

const FORMAT: u32 = 1;
const FILE: &str = "trust.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Trust {
    version: u32,
    files: BTreeMap<PathBuf, Digest>,
    /// What our own edit is putting in place of a trusted file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    edits: BTreeMap<PathBuf, Digest>,
}

impl Trust {
    pub(crate) fn load(home: &Home, watched: &mut Watched) -> Result<Self> {
        let path = home.join(FILE);
        let stored = watched
            .read(&path)?
            .map(|json| read_stored(&path, &json, FORMAT));
        Ok(stored.transpose()?.unwrap_or_default())
    }

    pub(crate) fn covers(&self, file: &Path, bytes: &[u8]) -> bool {
        [self.files.get(file), self.edits.get(file)].contains(&Some(&Digest::of(bytes)))
    }

    #[cfg(feature = "installs")]
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(PathBuf::as_path)
    }

    /// The caller holds the settings lock.
    pub(crate) fn record(mut self, home: &Home, file: &Path, bytes: &[u8]) -> Result<()> {
        self.files.insert(file.to_owned(), Digest::of(bytes));
        self.edits.remove(file);
        self.save(home)
    }

    /// Replaces a trusted file. Both contents are trusted meanwhile, so an edit that is cut short loses no trust.
    pub(crate) fn carry_over(
        mut self,
        home: &Home,
        file: &Path,
        old: Option<&[u8]>,
        new: &[u8],
    ) -> Result<()> {
        self.files
            .extend(old.map(|old| (file.to_owned(), Digest::of(old))));
        self.edits.insert(file.to_owned(), Digest::of(new));
        self.save(home)?;
        replace_file(file, new)?;
        self.record(home, file, new)
    }

    fn save(&mut self, home: &Home) -> Result<()> {
        self.version = FORMAT;
        let path = home.join(FILE);
        replace_file(
            &path,
            &serde_json::to_vec_pretty(self).map_err(Error::at("write", &path))?,
        )
    }
}
