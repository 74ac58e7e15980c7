//! The person's own reviewed list. Being on it makes nothing runnable: an install still asks.

use portcullis_policy::{Digest, ExtensionName, printable};
use semver::Version;

use super::catalog::{Catalog, parse_version, this_platform};
use super::lists::read_list;
use super::source::Source;
use super::{Inspection, Installs, Reviewed, addon, archive};
use crate::addon::Setup;
use crate::home::replace_file;
use crate::install::reviewed_list::{
    ANY_PLATFORM, Artifact, Entry, FORMAT, Kind, Location, Review, ReviewedList, Revoked,
    check_platform,
};
use crate::install::store::mismatch;
use crate::plugin::Plugin;
use crate::{Error, Result};

const HEADER: &str = "# Your own reviewed list. `portcullis review` writes this file anew, so keep remarks in `note` and `reason`.\n";

/// A file to put on the person's own list.
#[derive(Clone, Debug, Default)]
pub struct NewReview {
    /// A path, or a URL that starts with `https://`, `http://` or `oci://`.
    pub source: String,
    /// Its name, in place of the manifest's or the file's.
    pub name: Option<ExtensionName>,
    /// Its version, in place of the manifest's.
    pub version: Option<String>,
    /// What its SHA-256 must be.
    pub sha256: Option<Digest>,
    /// For a native add-on's archive, the YAML file with its command, needs and tools.
    pub addon: Option<std::path::PathBuf>,
    /// What that archive runs on, such as `linux-aarch64` or `any`. The default is this platform.
    pub platform: Option<String>,
}

impl Installs<'_> {
    /// Fetches and inspects a file, and adds it to the person's own list.
    pub async fn review(&self, new: NewReview) -> Result<Inspection> {
        let source = Source::parse(&new.source, &self.host().cwd)?;
        let setup = new
            .addon
            .map(|file| addon::read_setup(&self.host().cwd.join(file)));
        let setup = setup.transpose()?;
        let platform = new.platform.unwrap_or_else(this_platform);
        check_platform(&platform).map_err(Error::usage)?;
        let is_chosen = new.name.is_some() || new.version.is_some();
        let plugin = self
            .open(&source, new.name, new.sha256, setup.as_ref())
            .await?;
        let (name, sha256) = (plugin.name(), plugin.digest);
        self.check_fit(&plugin)?;
        let catalog = self.catalog().await?;
        catalog.revocations.check(name, sha256)?;
        let version = version_for(&plugin, new.version, &catalog)?;
        let own = Location::Own(Location::own_file(self.admin.home));
        let namesake = namesake(&plugin, &catalog, &own);
        if let Some(other) = namesake.filter(|_| !is_chosen && stated_version(&plugin).is_none()) {
            return Err(Error::usage(printable(&format!(
                "{source} would take the name {name}, which is other code in {}. Give it its own with `--name`, or `--version` if it is a version of that",
                other.list
            ))));
        }
        self.edit_own_list(|list| {
            let is_same = |entry: &Entry| entry.name == *name && entry.version == version;
            let position = list.entries.iter().position(is_same);
            let mut entry = match position {
                Some(position) => list.entries.remove(position),
                None => new_entry(name, &version, setup.is_some()),
            };
            let is_for_here = platform == this_platform()
                || platform == ANY_PLATFORM && !entry.platforms.contains_key(&this_platform());
            if is_for_here {
                catalog
                    .check_agreement(name, &version, sha256, &own)
                    .map_err(|error| {
                        error.saying(format!("{error} `--version` and `--name` give one."))
                    })?;
            }
            let earlier = match &setup {
                Some(_) => {
                    let archive = Artifact { source: source.written(), sha256 };
                    let earlier = entry.platforms.insert(platform, archive);
                    earlier.map(|archive| archive.sha256)
                }
                None => {
                    entry.source = Some(source.written());
                    entry.sha256.replace(sha256)
                }
            };
            if earlier.is_some_and(|earlier| earlier != sha256) || entry.addon.is_some() != setup.is_some() && position.is_some() {
                return Err(Error::failed(format!(
                    "your list has another {name} {version} already. `--version` and `--name` tell them apart"
                )));
            }
            entry.addon = setup.clone();
            list.entries.retain(|entry| !is_same(entry));
            list.entries.push(entry);
            Ok(())
        })?;
        if let Some(other) = namesake.filter(|other| other.version != version) {
            self.warn(printable(&format!(
                "{name} {} is in {}. `install {name}` and `update` take the highest version on any list, and this file is {version}",
                other.version, other.list
            )));
        }
        self.with_grants(Inspection {
            command: setup.map(|setup| setup.command),
            ..Inspection::of(
                &plugin,
                Some(version.to_string()),
                source.to_string(),
                Some(own.to_string()),
            )
        })
    }

    /// Fetches a file that is on no list yet. Its name is `name`, else its manifest's, else its own.
    pub(super) async fn open(
        &self,
        source: &Source,
        name: Option<ExtensionName>,
        expected: Option<Digest>,
        setup: Option<&Setup>,
    ) -> Result<std::sync::Arc<Plugin>> {
        let (bytes, shown) = (
            self.fetch(source).await?,
            printable(&source.to_string()).into_owned(),
        );
        let actual = Digest::of(&bytes);
        if let Some(expected) = expected.filter(|expected| *expected != actual) {
            return Err(mismatch(
                &format!("{shown} is not the file that you named"),
                "sha256",
                expected,
                actual,
                "It was not added.",
            ));
        }
        let manifest = match setup {
            Some(_) => None,
            None if archive::is_archive(&bytes) => {
                return Err(Error::usage(format!(
                    "{shown} is an archive, which says nothing of itself. To review it as a native add-on, give its command, needs and tools with `review add --addon FILE`"
                )));
            }
            None => crate::plugin::description_of(&shown, &bytes)?.manifest,
        };
        let name = match name.or(manifest.map(|manifest| manifest.name)) {
            Some(name) => name,
            None => name_of(source).parse().map_err(|cause| {
                Error::usage(format!(
                    "{shown} needs a name from `review add --name`: {cause}"
                ))
            })?,
        };
        match setup {
            Some(setup) => addon::examine(&name, &Version::new(0, 0, 0), setup, &shown, bytes),
            None => self.examine(name, actual, bytes),
        }
    }

    /// Stops these bytes from running or being installed, whichever list vouches for them. Gives the list that says so.
    pub fn revoke(&self, sha256: Digest, reason: Option<String>) -> Result<std::path::PathBuf> {
        self.edit_own_list(|list| {
            let earlier = list
                .revoked
                .iter()
                .position(|revoked| revoked.sha256 == sha256)
                .and_then(|index| list.revoked.remove(index).reason);
            list.revoked.push(Revoked {
                sha256,
                reason: reason.or(earlier),
            });
            Ok(())
        })?;
        // Reading the list notes the revocation where it outlasts the file. Broken settings put that off until they are mended.
        let _ = self.revocations();
        Ok(Location::own_file(self.admin.home))
    }

    fn edit_own_list(&self, change: impl FnOnce(&mut ReviewedList) -> Result<()>) -> Result<()> {
        let (home, file) = (self.admin.home, Location::own_file(self.admin.home));
        let _lock = home.lock("reviewed")?;
        let mut list = match read_list(&file)? {
            Some(list) => list,
            // A list that went missing starts again with what it had revoked.
            None => ReviewedList {
                revoked: crate::install::revoked::LastRead::said_by(
                    home,
                    &Location::Own(file.clone()),
                )?,
                ..ReviewedList::default()
            },
        };
        change(&mut list)?;
        (list.version, list.serial) = (FORMAT, list.serial.saturating_add(1));
        replace_file(
            &file,
            format!(
                "{HEADER}{}",
                serde_yaml::to_string(&list).map_err(Error::failed)?
            )
            .as_bytes(),
        )
    }
}

fn new_entry(name: &ExtensionName, version: &Version, native: bool) -> Entry {
    Entry {
        name: name.clone(),
        version: version.clone(),
        kind: if native {
            Kind::Native
        } else {
            Kind::Component
        },
        source: None,
        sha256: None,
        platforms: Default::default(),
        addon: None,
        reviewed: Some(Review {
            date: Some(jiff::Zoned::now().date().to_string()),
            ..Review::default()
        }),
    }
}

/// The newest entry of this name on others' lists, unless one of them vouches for these very bytes.
fn namesake<'a>(plugin: &Plugin, catalog: &'a Catalog, own: &Location) -> Option<&'a Reviewed> {
    let theirs = || {
        let entries = catalog.entries.iter();
        entries.filter(|entry| entry.name == *plugin.name() && entry.list != *own)
    };
    theirs()
        .max_by_key(|entry| &entry.version)
        .filter(|_| theirs().all(|entry| entry.sha256 != plugin.digest))
}

fn stated_version(plugin: &Plugin) -> Option<String> {
    let manifest = plugin.description.manifest.as_ref();
    Some(
        manifest
            .filter(|_| !plugin.extension.native)?
            .version
            .clone(),
    )
}

/// A file that states no version keeps the one that it is listed under, or else follows the newest of its name.
fn version_for(plugin: &Plugin, given: Option<String>, catalog: &Catalog) -> Result<Version> {
    if let Some(text) = given.or_else(|| stated_version(plugin)) {
        return parse_version(&text);
    }
    let named = || {
        catalog
            .entries
            .iter()
            .filter(|entry| entry.name == *plugin.name())
    };
    let listed = named()
        .find(|entry| entry.sha256 == plugin.digest)
        .map(|entry| entry.version.clone());
    let next = || {
        named()
            .map(|entry| &entry.version)
            .max()
            .map(|last| Version::new(last.major, last.minor, last.patch.saturating_add(1)))
    };
    Ok(listed.or_else(next).unwrap_or(Version::new(0, 0, 0)))
}

/// `My_Tool.component.wasm` is `my-tool`.
fn name_of(source: &Source) -> String {
    let path = match source {
        Source::Bundled(name) => name.into(),
        Source::File(path) => path.to_string_lossy(),
        Source::Http(url) => url.path().into(),
        Source::Oci(reference) => reference.repository().into(),
    };
    let file = path.rsplit('/').next().unwrap_or_default();
    file.split('.')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase()
        .replace(['_', ' '], "-")
}
