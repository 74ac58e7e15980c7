//! A list from a server. It counts only with a valid signature and a serial that has not gone down.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use minisign_verify::{PublicKey, Signature};
use portcullis_policy::Digest;
use serde::{Deserialize, Serialize};
use url::Url;

use super::Installs;
use crate::home::{read_stored, replace_file};
use crate::install::reviewed_list::{Location, ReviewedList, Revoked};
use crate::install::revoked::{LastRead, Said};
use crate::install::store::mismatch;
use crate::watched::Watched;
use crate::{Error, ErrorKind, Result};

const FORMAT: u32 = 1;
const MAX_LIST_BYTES: u64 = 8 << 20;
const MAX_SIGNATURE_BYTES: u64 = 1 << 20;

/// The last copy that passed. It is kept for each source and key, so a new key starts afresh.
#[derive(Serialize, Deserialize)]
struct GoodCopy {
    version: u32,
    serial: u64,
    /// The list's own bytes, in base64.
    list: String,
    /// All that was revoked at this serial, so that replaying an earlier copy with the same one lifts nothing.
    revoked: Vec<Revoked>,
}

pub(super) fn public_key(list: &Location, key: &str) -> Result<PublicKey> {
    PublicKey::from_base64(key.trim()).map_err(|cause| {
        Error::usage(format!(
            "the key for {list} is not a minisign public key: {cause}"
        ))
    })
}

impl Installs<'_> {
    pub(super) async fn remote_list(
        &self,
        location: &Location,
        url: &Url,
        key: &str,
    ) -> Result<ReviewedList> {
        let name = location.to_string();
        let public_key = public_key(location, key)?;
        let file = self.admin.home.folder("lists")?.join(format!(
            "{}.json",
            Digest::of(format!("{name} {}", key.trim()).as_bytes())
        ));
        let fetched = self.signed(url, &name, &public_key).await;

        let mut list = ReviewedList::default();
        LastRead::keep(self.admin.home, location, || {
            let last: Option<GoodCopy> = Watched::default()
                .read(&file)?
                .map(|json| read_stored(&file, &json, FORMAT))
                .transpose()?;
            let bytes = match (fetched, &last) {
                (Ok(bytes), _) => bytes,
                (Err(cause), Some(last)) if cause.kind() == ErrorKind::Failed => {
                    self.warn(format!(
                        "{cause}\n  Using the last good copy of that list, serial {}.",
                        last.serial
                    ));
                    BASE64_STANDARD
                        .decode(&last.list)
                        .map_err(Error::at("read", &file))?
                }
                (Err(cause), _) => return Err(cause),
            };
            list = ReviewedList::parse(Path::new(&name), &bytes)?;
            match last {
                Some(last) if list.serial < last.serial => {
                    let what = format!(
                        "the serial of {name} went down, as it would if an old copy were served to undo a revocation"
                    );
                    return Err(mismatch(
                        &what,
                        "serial",
                        format!("{} or more", last.serial),
                        list.serial,
                        "Tell whoever keeps the list.",
                    ));
                }
                Some(mut last) if list.serial == last.serial => {
                    let current: std::collections::HashSet<_> =
                        list.revoked.iter().map(|revoked| revoked.sha256).collect();
                    last.revoked
                        .retain(|revoked| !current.contains(&revoked.sha256));
                    list.revoked.append(&mut last.revoked);
                }
                _ => {}
            }
            let copy = GoodCopy {
                version: FORMAT,
                serial: list.serial,
                list: BASE64_STANDARD.encode(bytes),
                revoked: list.revoked.clone(),
            };
            replace_file(&file, &serde_json::to_vec(&copy).map_err(Error::failed)?)?;
            Ok(Said {
                stamp: None,
                revoked: copy.revoked,
            })
        })?;
        Ok(list)
    }

    async fn signed(&self, url: &Url, name: &str, key: &PublicKey) -> Result<Vec<u8>> {
        let unsigned = |why: &dyn std::fmt::Display| {
            Error::new(
                ErrorKind::Verification,
                format!("{name} has no valid signature from the key in the settings: {why}"),
            )
        };
        let mut signature_url = url.clone();
        signature_url.set_path(&format!("{}.minisig", url.path()));
        let list = self.download(url, MAX_LIST_BYTES).await?;
        let signature = self
            .download(&signature_url, MAX_SIGNATURE_BYTES)
            .await
            .map_err(|cause| unsigned(&cause))?;
        let signature = Signature::decode(&String::from_utf8_lossy(&signature))
            .map_err(|cause| unsigned(&cause))?;
        key.verify(&list, &signature, true)
            .map_err(|cause| unsigned(&cause))?;
        Ok(list)
    }

    /// Fetches the remote lists, so that what they revoke stops here too.
    pub async fn refresh_lists(&self) -> Result<()> {
        let mut refreshed = Ok(());
        for location in Location::all(self.admin.home, &self.host().snapshot()?.policy)? {
            if let Location::Remote { url, key } = &location {
                refreshed = refreshed.and(self.remote_list(&location, url, key).await.map(drop));
            }
        }
        refreshed
    }
}
