//! The digests that some list has revoked.
//!
//! What each list said when it was last read is kept in `revoked.json`. So a revocation outlasts its list's going
//! missing, reaches running servers from a remote list, and holds in a project that does not name the list. It also
//! spares each start from parsing the lists.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use portcullis_policy::{Digest, ExtensionName, Policy, printable};
use serde::{Deserialize, Serialize};

use super::reviewed_list::{Location, ReviewedList, Revoked, missing};
use crate::home::{read_stored, replace_file};
use crate::watched::{Stamp, Watched};
use crate::{Error, ErrorKind, Home, Result};

const FORMAT: u32 = 1;
const FILE: &str = "revoked.json";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct LastRead {
    version: u32,
    lists: BTreeMap<String, Said>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Said {
    /// The file as it was, for a local list.
    pub(super) stamp: Option<Stamp>,
    pub(super) revoked: Vec<Revoked>,
}

impl LastRead {
    fn load(home: &Home, watched: &mut Watched) -> Result<Self> {
        let path = home.join(FILE);
        let stored = watched
            .read(&path)?
            .map(|json| read_stored(&path, &json, FORMAT));
        Ok(stored.transpose()?.unwrap_or_default())
    }

    /// Stores what one list says. `read` runs under the lock, so an older reading cannot replace a newer one.
    pub(super) fn keep(
        home: &Home,
        list: &Location,
        read: impl FnOnce() -> Result<Said>,
    ) -> Result<()> {
        let _lock = home.lock("revoked")?;
        let (mut all, said) = (Self::load(home, &mut Watched::default())?, read()?);
        if all.lists.insert(list.to_string(), said.clone()) == Some(said) {
            return Ok(());
        }
        all.version = FORMAT;
        replace_file(
            &home.join(FILE),
            &serde_json::to_vec_pretty(&all).map_err(Error::failed)?,
        )
    }

    #[cfg(feature = "installs")]
    pub(super) fn said_by(home: &Home, list: &Location) -> Result<Vec<Revoked>> {
        Ok(Self::load(home, &mut Watched::default())?
            .lists
            .remove(&list.to_string())
            .unwrap_or_default()
            .revoked)
    }

    fn catch_up(
        &mut self,
        home: &Home,
        list: &Location,
        path: &Path,
        watched: &mut Watched,
    ) -> Result<()> {
        let known = self.lists.get(&list.to_string());
        match watched.stamp(path)? {
            None if known.is_none() && matches!(list, Location::File(_)) => {
                return Err(missing(path));
            }
            None => return Ok(()),
            stamp if known.is_some_and(|known| known.stamp == stamp) => return Ok(()),
            Some(_) => {}
        }
        let read = || {
            let mut file = Watched::default();
            let bytes = file.read(path)?.ok_or_else(|| missing(path))?;
            Ok(Said {
                revoked: ReviewedList::parse(path, &bytes)?.revoked,
                stamp: file.into_settled_stamp(),
            })
        };
        let mut said = None;
        // Where the home cannot be written the list still applies, and is parsed again next time.
        let _ = Self::keep(home, list, || said.insert(read()).clone());
        self.lists
            .insert(list.to_string(), said.unwrap_or_else(read)?);
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Revocations {
    /// Each with the list that says so, and its reason.
    revoked: HashMap<Digest, (String, Option<String>)>,
    /// A list that cannot be read might revoke anything.
    unreadable: Option<Error>,
}

impl Revocations {
    pub(crate) fn load(home: &Home, policy: &Policy, watched: &mut Watched) -> Result<Self> {
        let mut revocations = Self::default();
        let mut last_read = LastRead::load(home, watched)?;
        for list in Location::all(home, policy)? {
            if let Location::Own(path) | Location::File(path) = &list
                && let Err(error) = last_read.catch_up(home, &list, path, watched)
            {
                revocations.unreadable.get_or_insert(error);
            }
        }
        let shipped = (
            Location::Shipped.to_string(),
            ReviewedList::shipped()?.revoked,
        );
        for (list, revoked) in last_read
            .lists
            .into_iter()
            .map(|(list, said)| (list, said.revoked))
            .chain([shipped])
        {
            revocations.revoked.extend(
                revoked
                    .into_iter()
                    .map(|Revoked { sha256, reason }| (sha256, (list.clone(), reason))),
            );
        }
        Ok(revocations)
    }

    pub(crate) fn check(&self, name: &ExtensionName, digest: Digest) -> Result<()> {
        let Some((list, reason)) = self.revoked.get(&digest) else {
            return Ok(());
        };
        let reason = reason
            .as_ref()
            .map(|reason| format!(": {}", printable(reason)))
            .unwrap_or_default();
        let message = format!(
            "Blocked: {name} is revoked by {}{reason}\n  sha256: {digest}\n  Those bytes will not run. Use another version.",
            printable(list)
        );
        Err(Error::new(ErrorKind::Denied, message))
    }

    /// Stricter than [`check`](Self::check), which lets built-in plugins go on while a list is broken.
    pub(crate) fn check_installed(&self, name: &ExtensionName, digest: Digest) -> Result<()> {
        self.check(name, digest)?;
        let stopped = |cause: &Error| {
            Error::usage(format!(
                "{name} is stopped while a reviewed list cannot be read, since that might revoke it: {cause}"
            ))
        };
        self.unreadable.as_ref().map(stopped).map_or(Ok(()), Err)
    }
}
