//! Every reviewed list at once, and finding the entry that a person means.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::str::FromStr;

use portcullis_policy::{Digest, ExtensionName, nearest, printable};
use semver::Version;
use serde::Serialize;

use super::Installs;
use super::source::Source;
use crate::addon::Setup;
use crate::install::Revocations;
use crate::install::reviewed_list::{
    ANY_PLATFORM, Artifact, Entry, Kind, Location, Review, ReviewedList,
};
use crate::install::store::mismatch;
use crate::watched::Watched;
use crate::{Error, ErrorKind, Result};

/// `NAME` or `NAME@VERSION`.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// The extension.
    pub name: ExtensionName,
    /// Without one, the newest that is not revoked.
    pub version: Option<Version>,
}

impl FromStr for Wanted {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, version) = text
            .split_once('@')
            .map_or((text, None), |(name, version)| (name, Some(version)));
        if name.contains([':', '/', '.']) {
            return Err(Error::new(
                ErrorKind::Denied,
                format!(
                    "Blocked: code is installed only by its name on a reviewed list, and `{}` is not a name\n  to review a file or a URL, the person can run: portcullis review add SOURCE",
                    printable(text)
                ),
            ));
        }
        Ok(Self {
            name: name.parse().map_err(Error::usage)?,
            version: version.map(parse_version).transpose()?,
        })
    }
}

pub(super) fn parse_version(text: &str) -> Result<Version> {
    text.parse().map_err(|cause| {
        Error::usage(format!(
            "`{}` is not a version such as 1.2.0: {cause}",
            printable(text)
        ))
    })
}

/// An entry of a reviewed list. Only reading the lists makes one.
#[derive(Clone, Debug, Serialize)]
pub struct Reviewed {
    pub(super) name: ExtensionName,
    pub(super) version: Version,
    pub(super) kind: Kind,
    pub(super) sha256: Digest,
    pub(super) reviewed: Option<Review>,
    pub(super) addon: Option<Setup>,
    /// A native add-on's archives. `sha256` and `source` are those of this platform's.
    #[serde(skip)]
    pub(super) platforms: BTreeMap<String, Artifact>,
    #[serde(skip)]
    source: String,
    #[serde(skip)]
    pub(super) list: Location,
    #[serde(skip)]
    pub(super) api: Option<std::sync::Arc<super::api::Setup>>,
}

pub(super) fn this_platform() -> String {
    format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)
}

/// What is meant for this platform, or else for any.
pub(super) fn for_this_platform<T>(platforms: &BTreeMap<String, T>) -> Option<&T> {
    platforms
        .get(&this_platform())
        .or(platforms.get(ANY_PLATFORM))
}

impl Reviewed {
    /// None, if the entry has nothing for this platform.
    fn of(entry: &Entry, list: &Location) -> Option<Self> {
        let (source, sha256) = match for_this_platform(&entry.platforms) {
            Some(archive) => (archive.source.clone(), archive.sha256),
            None => entry.source.clone().zip(entry.sha256)?,
        };
        Some(Self {
            name: entry.name.clone(),
            version: entry.version.clone(),
            kind: entry.kind,
            sha256,
            reviewed: entry.reviewed.clone(),
            addon: entry.addon.clone(),
            platforms: entry.platforms.clone(),
            source,
            list: list.clone(),
            api: None,
        })
    }

    /// The name that it is installed under.
    pub fn name(&self) -> &ExtensionName {
        &self.name
    }

    /// Its version.
    pub fn version(&self) -> &Version {
        &self.version
    }

    /// The SHA-256 of the bytes that were reviewed.
    pub fn sha256(&self) -> Digest {
        self.sha256
    }

    pub(super) fn source(&self) -> Result<Source> {
        Source::listed(&self.source, &self.list)
    }

    /// Refuses another entry of this name and version that means something else.
    fn check_same(&self, other: &Self) -> Result<()> {
        self.check_same_bytes(other.sha256, &other.list)?;
        if self.addon == other.addon {
            return Ok(());
        }
        let message = format!(
            "{} and {} disagree on the command, needs or tools of {} {}. One of them needs another version or name.",
            other.list, self.list, self.name, self.version
        );
        Err(Error::new(ErrorKind::Verification, printable(&message)))
    }

    fn check_same_bytes(&self, sha256: Digest, list: &Location) -> Result<()> {
        if self.sha256 == sha256 {
            return Ok(());
        }
        Err(mismatch(
            &format!(
                "{} {} would mean two different files",
                self.name, self.version
            ),
            "sha256",
            format!("{} in {}", self.sha256, self.list),
            format!("{sha256} in {list}"),
            "One of them needs another version or name.",
        ))
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    pub(super) entries: Vec<Reviewed>,
    /// Add-ons with no archive for this platform.
    elsewhere: Vec<Entry>,
    pub(super) revocations: Revocations,
    /// A project's settings whose lists are left out until they are trusted.
    pub(super) untrusted: Option<PathBuf>,
}

impl Installs<'_> {
    pub(super) fn revocations(&self) -> Result<Revocations> {
        Revocations::load(
            self.admin.home,
            &self.host().snapshot()?.policy,
            &mut Watched::default(),
        )
    }

    /// The entry that an install of `wanted` would use.
    pub async fn find(&self, wanted: &Wanted) -> Result<Reviewed> {
        self.catalog().await?.find(wanted).cloned()
    }

    /// The newest entry of each name that can be installed, and is not already.
    pub async fn available(&self) -> Result<Vec<Reviewed>> {
        let (catalog, snapshot) = (self.catalog().await?, self.host().snapshot()?);
        let names: std::collections::BTreeSet<_> =
            catalog.entries.iter().map(|entry| &entry.name).collect();
        let newest = names.into_iter().filter_map(|name| {
            catalog
                .find(&Wanted {
                    name: name.clone(),
                    version: None,
                })
                .ok()
        });
        let is_in_use = |entry: &Reviewed| {
            snapshot
                .extension(&entry.name)
                .is_ok_and(|in_use| in_use.plugin.digest == entry.sha256)
        };
        Ok(newest
            .filter(|entry| !is_in_use(entry) && !self.is_built_in(&entry.name))
            .cloned()
            .collect())
    }

    pub(super) fn is_built_in(&self, name: &ExtensionName) -> bool {
        self.host()
            .plugins
            .iter()
            .any(|plugin| plugin.name() == name)
    }
}

impl Catalog {
    pub(super) fn add(&mut self, location: &Location, list: ReviewedList) {
        for entry in list.entries {
            match Reviewed::of(&entry, location) {
                Some(reviewed) => self.entries.push(reviewed),
                None => self.elsewhere.push(entry),
            }
        }
    }

    /// Why each entry that contradicts an earlier one cannot be installed.
    pub(super) fn disagreements(&self) -> Vec<Error> {
        let mut firsts = HashMap::new();
        let mut found = Vec::new();
        for entry in &self.entries {
            let first = *firsts.entry((&entry.name, &entry.version)).or_insert(entry);
            found.extend(first.check_same(entry).err());
        }
        found
    }

    pub(super) fn find(&self, Wanted { name, version }: &Wanted) -> Result<&Reviewed> {
        let named: Vec<_> = self
            .entries
            .iter()
            .filter(|entry| entry.name == *name)
            .collect();
        // Of equals the last is taken, so this runs backwards for the first list to be the one that vouches.
        let fitting = named.iter().rev().filter(|entry| {
            version
                .as_ref()
                .is_none_or(|version| entry.version == *version)
        });
        let best = fitting.max_by_key(|entry| {
            (
                self.revocations.check(name, entry.sha256).is_ok(),
                entry.version.pre.is_empty(),
                &entry.version,
            )
        });
        let entry = *best.ok_or_else(|| self.unlisted(name, version.as_ref(), &named))?;
        let mut twins = named.iter().filter(|other| other.version == entry.version);
        twins.try_for_each(|other| other.check_same(entry))?;
        self.revocations.check(name, entry.sha256)?;
        Ok(entry)
    }

    /// Refuses bytes that `list` gives a name and version which already mean other bytes.
    pub(super) fn check_agreement(
        &self,
        name: &ExtensionName,
        version: &Version,
        sha256: Digest,
        list: &Location,
    ) -> Result<()> {
        self.entries
            .iter()
            .filter(|other| other.name == *name && other.version == *version)
            .try_for_each(|other| other.check_same_bytes(sha256, list))
    }

    fn unlisted(
        &self,
        name: &ExtensionName,
        version: Option<&Version>,
        named: &[&Reviewed],
    ) -> Error {
        let is_wanted = |entry: &&Entry| {
            entry.name == *name && version.is_none_or(|version| entry.version == *version)
        };
        if let Some(entry) = self.elsewhere.iter().rfind(is_wanted) {
            let message = format!(
                "{name} {} has no archive for this platform, {}. It has them for {}",
                entry.version,
                this_platform(),
                Vec::from_iter(entry.platforms.keys().map(String::as_str)).join(", ")
            );
            return Error::new(ErrorKind::NotFound, message);
        }
        if let Some(file) = &self.untrusted {
            let version = version
                .map(|version| format!(" {version}"))
                .unwrap_or_default();
            let message = format!(
                "{name}{version} is on no reviewed list that is in force, and those that {} names wait for trust. `portcullis trust` shows that file and asks",
                file.display()
            );
            return Error::new(ErrorKind::NotFound, printable(&message));
        }
        let message = match version.filter(|_| !named.is_empty()) {
            Some(version) => {
                let listed: Vec<_> = named
                    .iter()
                    .map(|entry| entry.version.to_string())
                    .collect();
                format!(
                    "{name} {version} is on no reviewed list. The listed versions are {}",
                    listed.join(", ")
                )
            }
            None => match nearest(
                name.as_str(),
                self.entries.iter().map(|entry| entry.name.as_str()),
            ) {
                Some(nearest) => {
                    format!("{name} is on no reviewed list. Did you mean `{nearest}`?")
                }
                None => format!(
                    "{name} is on no reviewed list. `portcullis review add SOURCE` puts a file on your own"
                ),
            },
        };
        Error::new(ErrorKind::NotFound, message)
    }
}
