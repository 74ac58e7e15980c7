//! The format of a reviewed list, and where lists are.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use portcullis_policy::{Digest, ExtensionName, Policy, printable, read_yaml};
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

use crate::addon::Setup;
use crate::home::check_format;
use crate::{Error, Home, Result};

pub(super) const FORMAT: u32 = 1;

/// The code that someone has reviewed for Portcullis to install, and the code that they have revoked.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReviewedList {
    /// The version of this format, which is 1.
    pub(super) version: u32,
    /// Raised with each change. It never goes down.
    #[serde(default)]
    pub(super) serial: u64,
    #[serde(default, deserialize_with = "whole_entries")]
    pub(super) entries: Vec<Entry>,
    #[serde(default)]
    pub(super) revoked: Vec<Revoked>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub(super) name: ExtensionName,
    /// A semantic version.
    #[schemars(with = "String")]
    pub(super) version: Version,
    #[serde(default)]
    pub(super) kind: Kind,
    /// For a component: a path from the list's folder, or an `https`, `http` or `oci` URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sha256: Option<Digest>,
    /// For a native add-on: its archive for each platform, such as `linux-x86_64`, or for `any`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) platforms: BTreeMap<String, Artifact>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) addon: Option<Setup>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reviewed: Option<Review>,
}

/// A file, and what its bytes must be.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Artifact {
    /// A path from the list's folder, or an `https` or `http` URL.
    pub(super) source: String,
    pub(super) sha256: Digest,
}

/// An entry that has the keys of its kind, and no others.
#[derive(Deserialize)]
#[serde(try_from = "Entry")]
struct Whole(Entry);

impl TryFrom<Entry> for Whole {
    type Error = String;

    fn try_from(entry: Entry) -> Result<Self, String> {
        let keys = [
            ("source", Kind::Component, entry.source.is_some()),
            ("sha256", Kind::Component, entry.sha256.is_some()),
            ("platforms", Kind::Native, !entry.platforms.is_empty()),
            ("addon", Kind::Native, entry.addon.is_some()),
        ];
        let mut wrong = keys
            .iter()
            .filter(|(_, kind, given)| *given != (*kind == entry.kind));
        let Some((key, _, given)) = wrong.next() else {
            entry
                .platforms
                .keys()
                .try_for_each(|name| check_platform(name))?;
            return Ok(Self(entry));
        };
        Err(format!(
            "{} {} `{key}`: a component has `source` and `sha256`, and a native add-on has `kind: native`, `platforms` and `addon`",
            entry.name,
            if *given { "cannot have" } else { "is missing" }
        ))
    }
}

fn whole_entries<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Entry>, D::Error> {
    let entries = Vec::<Whole>::deserialize(from)?;
    Ok(entries.into_iter().map(|whole| whole.0).collect())
}

pub(super) const ANY_PLATFORM: &str = "any";

/// Names that are still to come are taken, but not the other spellings of today's, which would never match.
pub(super) fn check_platform(name: &str) -> Result<(), String> {
    const MISSPELT: [&str; 5] = ["darwin", "osx", "amd64", "x64", "arm64"];
    let is_part = |part: &str| {
        let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        !part.is_empty() && part.chars().all(fits) && !MISSPELT.contains(&part)
    };
    let parts = name.split_once('-');
    if name == ANY_PLATFORM || parts.is_some_and(|(system, cpu)| is_part(system) && is_part(cpu)) {
        return Ok(());
    }
    Err(format!(
        "`{}` is not a platform such as linux-x86_64, linux-aarch64, macos-aarch64 or any",
        printable(name)
    ))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    #[default]
    Component,
    Native,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Review {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) date: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Revoked {
    pub(super) sha256: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<String>,
}

impl ReviewedList {
    pub(super) fn parse(name: &Path, bytes: &[u8]) -> Result<Self> {
        read_versioned(name, bytes, FORMAT)
    }

    pub(super) fn shipped() -> Result<Self> {
        Self::parse(
            Path::new(&Location::Shipped.to_string()),
            crate::bundled::REVIEWED_LIST,
        )
    }
}

/// Reads YAML that has a `version`. A later format is named as the cause, and not the keys that it added.
pub(super) fn read_versioned<T: serde::de::DeserializeOwned>(
    name: &Path,
    bytes: &[u8],
    newest: u32,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let Header { version } = read_yaml(name, bytes)?;
    check_format(name, version, newest)?;
    Ok(read_yaml(name, bytes)?)
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Location {
    Shipped,
    /// The person's own, which need not exist.
    Own(PathBuf),
    File(PathBuf),
    Remote {
        url: Url,
        key: String,
    },
}

impl Location {
    pub(super) fn own_file(home: &Home) -> PathBuf {
        home.join("reviewed.yaml")
    }

    /// Every list that applies under a policy.
    pub(super) fn all(home: &Home, policy: &Policy) -> Result<Vec<Self>> {
        let mut all = vec![Self::Shipped, Self::Own(Self::own_file(home))];
        for named in policy.reviewed_lists() {
            let unusable = |why: &dyn fmt::Display| {
                Error::usage(format!(
                    "cannot use {} of `reviewed_lists`: {why}",
                    printable(&named.source)
                ))
            };
            all.push(match &named.key {
                _ if !named.source.contains("://") => {
                    Self::File(policy.places().locate(&named.folder, named.source.as_ref()))
                }
                Some(key) => Self::Remote {
                    url: named.source.parse().map_err(|cause| unusable(&cause))?,
                    key: key.clone(),
                },
                None => return Err(unusable(&"a remote list needs the `key` that signs it")),
            });
        }
        Ok(all)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shipped => f.write_str("the list that ships with Portcullis"),
            Self::Own(path) | Self::File(path) => path.display().fmt(f),
            Self::Remote { url, .. } => without_login(url).fmt(f),
        }
    }
}

/// A URL that is safe to show and to record.
pub(super) fn without_login(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only for a URL that cannot have a login.
    let _ = (url.set_username(""), url.set_password(None));
    url
}

pub(super) fn missing(path: &Path) -> Error {
    Error::usage(format!(
        "the reviewed list {} does not exist: put it back, or take it out of `reviewed_lists`",
        path.display()
    ))
}
