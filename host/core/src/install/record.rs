//! `installed.json`: what the person said yes to. Replacing this one file is the whole of a switch.

use std::collections::BTreeMap;

use jiff::Timestamp;
use portcullis_policy::{Digest, ExtensionName};
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::reviewed_list::Kind;
use crate::home::read_stored;
use crate::watched::Watched;
use crate::{Error, Home, Result};

const FORMAT: u32 = 1;
const FILE: &str = "installed.json";

/// One installed extension. It holds nothing that its stored bytes say themselves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) version: Version,
    pub(super) kind: Kind,
    pub(super) sha256: Digest,
    pub(super) source: String,
    /// The list that vouched for it.
    pub(super) list: String,
    pub(super) installed: Timestamp,
    /// Earlier versions that are still in the store, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) earlier: Vec<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) api: Option<crate::api::Api>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) addon: Option<crate::addon::Addon>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Records {
    version: u32,
    /// Each is read by itself, so one that is damaged spoils no other.
    extensions: BTreeMap<ExtensionName, Box<RawValue>>,
}

impl Records {
    pub(super) fn load(home: &Home, watched: &mut Watched) -> Result<Self> {
        let path = home.join(FILE);
        let stored = watched
            .read(&path)?
            .map(|json| read_stored(&path, &json, FORMAT));
        Ok(stored.transpose()?.unwrap_or_default())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &ExtensionName> {
        self.extensions.keys()
    }

    pub(super) fn read(&self, name: &ExtensionName) -> Option<Result<Record>> {
        Some(read(name, self.extensions.get(name)?))
    }

    #[cfg(feature = "installs")]
    pub(super) fn each(&self) -> impl Iterator<Item = (&ExtensionName, Result<Record>)> {
        self.extensions
            .iter()
            .map(|(name, json)| (name, read(name, json)))
    }
}

#[cfg(feature = "installs")]
impl Records {
    pub(super) fn now(home: &Home) -> Result<Self> {
        Self::load(home, &mut Watched::default())
    }

    /// A damaged record counts as none, so that an install replaces it.
    pub(super) fn get(&self, name: &ExtensionName) -> Option<Record> {
        self.read(name)?.ok()
    }

    pub(super) fn insert(&mut self, name: ExtensionName, record: &Record) -> Result<()> {
        self.extensions.insert(
            name,
            serde_json::value::to_raw_value(record).map_err(Error::failed)?,
        );
        Ok(())
    }

    pub(super) fn remove(&mut self, name: &ExtensionName) -> bool {
        self.extensions.remove(name).is_some()
    }

    /// The caller holds the lock on installs.
    pub(super) fn save(mut self, home: &Home) -> Result<()> {
        self.version = FORMAT;
        crate::home::replace_file(
            &home.join(FILE),
            &serde_json::to_vec_pretty(&self).map_err(Error::failed)?,
        )
    }
}

fn read(name: &ExtensionName, json: &RawValue) -> Result<Record> {
    serde_json::from_str(json.get()).map_err(|cause| {
        Error::failed(format!("the record of {name} in {FILE} cannot be read: {cause}. `portcullis install {name}` replaces it"))
    })
}
