//! The format of a reviewed list, and where lists are.

use std::fmt;
use std::path::{Path, PathBuf};

use portcullis_policy::{Digest, ExtensionName, Policy, printable, read_yaml};
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use url::Url;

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
    #[serde(default)]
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
    /// A path from the list's folder, or an `https`, `http` or `oci` URL.
    pub(super) source: String,
    pub(super) sha256: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reviewed: Option<Review>,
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
