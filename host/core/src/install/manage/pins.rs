//! A project's `.portcullis/lock.yaml`. It picks among reviewed entries, and vouches for nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;

use portcullis_policy::{Digest, ExtensionName, printable};
use semver::Version;
use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, for_this_platform, this_platform};
use super::source::Source;
use super::{Installs, Reviewed, Wanted};
use crate::fs::resolve;
use crate::home::replace_file;
use crate::install::record::Records;
use crate::install::reviewed_list::read_versioned;
use crate::install::store::mismatch;
use crate::watched::Watched;
use crate::{Error, ErrorKind, Result};

const FORMAT: u32 = 1;
const HEADER: &str = "# Written by `portcullis install NAME --project`. A bare `portcullis install` installs these.\n";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pins {
    version: u32,
    #[serde(default)]
    extensions: Vec<Pin>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pin {
    name: ExtensionName,
    version: Version,
    /// Left out for a file, whose path differs between machines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sha256: Option<Digest>,
    /// In place of those two for a native add-on, so that one lock file serves a whole team.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    platforms: BTreeMap<String, Digest>,
}

impl Installs<'_> {
    /// The project's lock file, if a pin can be added to what it holds.
    pub fn sound_lock_file(&self) -> Result<PathBuf> {
        self.pins().and_then(|_| self.lock_file())
    }

    fn lock_file(&self) -> Result<PathBuf> {
        let outside = || Error::usage("this folder is in no project, so it has no lock file");
        let file = self
            .host()
            .places()
            .project
            .ok_or_else(outside)?
            .join(".portcullis/lock.yaml");
        // A cloned link could have us overwrite a private file, or quote it in an error.
        if !resolve(&file, true).path.ends_with(".portcullis/lock.yaml") {
            return Err(Error::usage(format!(
                "{} is a link that leads out of .portcullis: make it a plain file",
                file.display()
            )));
        }
        Ok(file)
    }

    fn pins(&self) -> Result<Option<Pins>> {
        let file = self.lock_file()?;
        Watched::default()
            .read(&file)?
            .map(|bytes| read_versioned(&file, &bytes, FORMAT))
            .transpose()
    }

    /// The reviewed entry for each pin, or why there is none.
    pub async fn pinned(&self) -> Result<Vec<Result<Reviewed>>> {
        let file = self.lock_file()?;
        let none = || {
            Error::new(
                ErrorKind::NotFound,
                format!(
                    "there is no {}: name what to install, as in `portcullis install git`",
                    file.display()
                ),
            )
        };
        let pins = self.pins()?.ok_or_else(none)?.extensions;
        let mut names = std::collections::HashSet::new();
        if let Some(again) = pins.iter().find(|pin| !names.insert(&pin.name)) {
            return Err(Error::usage(format!(
                "{} pins {} twice",
                file.display(),
                again.name
            )));
        }
        let catalog = self.catalog().await?;
        Ok(pins.iter().map(|pin| pin.entry(&catalog)).collect())
    }

    /// Warns if the project pins something other than what is now installed under a name.
    pub fn warn_of_drift(&self, name: &ExtensionName) {
        match self.drift(name) {
            Ok(None) => {}
            Ok(Some(drift)) => self.warn(drift),
            Err(cause) => self.warn(format!(
                "cannot tell whether the project pins {name}: {cause}"
            )),
        }
    }

    fn drift(&self, name: &ExtensionName) -> Result<Option<String>> {
        if self.host().places().project.is_none() || self.is_built_in(name) {
            return Ok(None);
        }
        let pins = self.pins()?.unwrap_or_default().extensions;
        let Some(pin) = pins.iter().find(|pin| pin.name == *name) else {
            return Ok(None);
        };
        let next = match Records::now(self.admin.home)?.get(name) {
            Some(now) if now.version == pin.version && Some(now.sha256) == pin.digest() => {
                return Ok(None);
            }
            Some(now) => format!(
                "would ask to go back to that. To pin what is installed: portcullis install {name}@{} --project",
                now.version
            ),
            None => "would ask to install it again. To unpin it, delete its entry from that file"
                .to_owned(),
        };
        Ok(Some(format!(
            "{} still pins {name} {}, so a bare `portcullis install` {next}",
            self.lock_file()?.display(),
            pin.version
        )))
    }

    /// Pins an entry in the project, in place of any other version.
    pub fn pin(&self, entry: &Reviewed) -> Result<()> {
        let source = Some(entry.source()?)
            .filter(|source| !matches!(source, Source::File(_)) && entry.addon.is_none())
            .map(|source| source.to_string());
        let _lock = self.admin.home.lock("pins")?;
        let mut extensions = self.pins()?.unwrap_or_default().extensions;
        extensions.retain(|pin| pin.name != entry.name);
        extensions.push(Pin {
            name: entry.name.clone(),
            version: entry.version.clone(),
            source,
            sha256: entry.addon.is_none().then_some(entry.sha256),
            platforms: (entry.platforms.iter())
                .map(|(platform, archive)| (platform.clone(), archive.sha256))
                .collect(),
        });
        extensions.sort_by(|a, b| a.name.cmp(&b.name));
        let yaml = serde_yaml::to_string(&Pins {
            version: FORMAT,
            extensions,
        })
        .map_err(Error::failed)?;
        replace_file(&self.lock_file()?, format!("{HEADER}{yaml}").as_bytes())
    }
}

impl Pin {
    fn digest(&self) -> Option<Digest> {
        for_this_platform(&self.platforms).copied().or(self.sha256)
    }

    fn entry(&self, catalog: &Catalog) -> Result<Reviewed> {
        let entry = catalog.find(&Wanted {
            name: self.name.clone(),
            version: Some(self.version.clone()),
        })?;
        let what = format!(
            "lock.yaml pins a {} {} that is not the reviewed one",
            self.name, self.version
        );
        let pinned = self.digest();
        if Some(entry.sha256) != pinned {
            return Err(mismatch(
                &what,
                "sha256",
                entry.sha256,
                pinned.map_or_else(
                    || format!("none for {}", this_platform()),
                    |pinned| pinned.to_string(),
                ),
                "It was not installed.",
            ));
        }
        let Some(source) = &self.source else {
            return Ok(entry.clone());
        };
        // Several lists may vouch for the same bytes, each with a source of its own.
        let is_same = |other: &&Reviewed| other.name == self.name && other.version == self.version;
        match catalog.entries.iter().filter(is_same).find(|other| {
            other
                .source()
                .is_ok_and(|listed| listed.to_string() == *source)
        }) {
            Some(entry) => Ok(entry.clone()),
            None => Err(mismatch(
                &what,
                "source",
                printable(&entry.source()?.to_string()),
                printable(source),
                "It was not installed.",
            )),
        }
    }
}
