//! Reading the reviewed lists, and checking that each can be used and that they agree.

use std::path::Path;

use super::Installs;
use super::catalog::Catalog;
use super::remote_list::public_key;
use crate::install::reviewed_list::{Location, ReviewedList, missing};
use crate::watched::Watched;
use crate::{Error, Result};

pub(super) fn read_list(path: &Path) -> Result<Option<ReviewedList>> {
    Watched::default()
        .read(path)?
        .map(|bytes| ReviewedList::parse(path, &bytes))
        .transpose()
}

/// With no network, all that can be checked of a remote list is its key, and it counts as empty.
fn read_offline(location: &Location) -> Result<ReviewedList> {
    match location {
        Location::Shipped => ReviewedList::shipped(),
        Location::Own(path) => Ok(read_list(path)?.unwrap_or_default()),
        Location::File(path) => read_list(path)?.ok_or_else(|| missing(path)),
        Location::Remote { key, .. } => public_key(location, key).map(|_| ReviewedList::default()),
    }
}

fn blocking(error: Error) -> Error {
    error.saying(format!(
        "{error}\n  Nothing can be reviewed or installed meanwhile, from any list, since this one might revoke or contradict it."
    ))
}

impl Installs<'_> {
    fn locations(&self) -> Result<Vec<Location>> {
        Location::all(self.admin.home, &self.host().snapshot()?.policy)
    }

    async fn read(&self, location: &Location) -> Result<ReviewedList> {
        match location {
            Location::Remote { url, key } => self.remote_list(location, url, key).await,
            local => read_offline(local),
        }
    }

    /// A list that cannot be read is an error, since it might revoke or contradict any other.
    pub(super) async fn catalog(&self) -> Result<Catalog> {
        let mut catalog = Catalog::default();
        for location in self.locations()? {
            catalog.add(&location, self.read(&location).await.map_err(blocking)?);
        }
        let policy = &self.host().snapshot()?.policy;
        catalog.untrusted = policy.lists_waiting_for_trust().next().map(Path::to_owned);
        catalog.revocations = self.revocations()?;
        Ok(catalog)
    }

    /// Reads every list, and warns of what would stop an install. A remote list that cannot be used is an error.
    pub async fn verify_lists(&self) -> Result<()> {
        let (mut catalog, mut verified) = (Catalog::default(), Ok(()));
        for location in self.locations()? {
            match self.read(&location).await.map_err(blocking) {
                Ok(list) => catalog.add(&location, list),
                Err(error) if matches!(location, Location::Remote { .. }) && verified.is_ok() => {
                    verified = Err(error);
                }
                Err(error) => self.warn(error),
            }
        }
        catalog
            .disagreements()
            .into_iter()
            .for_each(|error| self.warn(error));
        verified
    }

    /// With no network: the lists that cannot be used, and the entries on which the others disagree.
    pub(crate) fn check_lists(&self) -> Result<(Vec<Error>, Vec<Error>)> {
        let (mut catalog, mut unusable) = (Catalog::default(), Vec::new());
        for location in self.locations()? {
            match read_offline(&location) {
                Ok(list) => catalog.add(&location, list),
                Err(error) => unusable.push(error),
            }
        }
        Ok((unusable, catalog.disagreements()))
    }
}
