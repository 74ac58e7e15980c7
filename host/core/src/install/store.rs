//! The store: installed bytes under their SHA-256, each with a description that can be rebuilt from them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use portcullis_policy::{Digest, ExtensionName};
use serde::{Deserialize, Serialize};

use super::record::{Record, Records};
use crate::component::Description;
use crate::home::replace_file;
use crate::plugin::{DESCRIPTION_FORMAT, Plugin, Wasm, description_of};
use crate::watched::{Stamp, Watched, read_plain_file};
use crate::{Error, ErrorKind, Home, Result};

const FOLDER: &str = "store";

/// The largest file that is installed. A Python component, the largest kind that we know, has about 40 MiB.
pub(crate) const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Described {
    /// The stored file when its bytes were last verified. If it has been touched since, they are verified again.
    stamp: Stamp,
    description: Description,
}

#[derive(Clone, Copy)]
pub(crate) struct Store<'a>(pub(crate) &'a Home);

impl Store<'_> {
    pub(crate) fn file(self, digest: Digest) -> PathBuf {
        self.0.join(format!("{FOLDER}/{digest}"))
    }

    /// The stored bytes, if they are still the ones that were installed.
    pub(crate) fn read(self, name: &ExtensionName, digest: Digest) -> Result<Vec<u8>> {
        let path = self.file(digest);
        let found = match read_plain_file(&path, MAX_BYTES) {
            Ok(Some((bytes, _))) => match Digest::of(&bytes) {
                actual if actual == digest => return Ok(bytes),
                actual => actual.to_string(),
            },
            Ok(None) => "no file".to_owned(),
            Err(cause) => format!("a file that cannot be read: {cause}"),
        };
        let what = format!(
            "{} is not the file that was installed as {name}",
            path.display()
        );
        Err(mismatch(
            &what,
            "sha256",
            digest,
            found,
            &format!("`{}` fetches it again.", self.mending(name)),
        ))
    }

    /// The command that installs again what is installed now. With no version it would pick the newest.
    pub(crate) fn mending(self, name: &ExtensionName) -> String {
        let records = Records::load(self.0, &mut Watched::default());
        match records.ok().and_then(|records| records.read(name)?.ok()) {
            Some(Record { api: Some(_), .. }) => format!("portcullis api add {name} --spec …"),
            Some(record) => format!("portcullis install {name}@{}", record.version),
            None => format!("portcullis install {name}"),
        }
    }

    pub(super) fn plugin(self, name: &ExtensionName, record: &Record) -> Result<Arc<Plugin>> {
        let stored = Wasm::Stored {
            home: self.0.clone(),
            since: record.installed,
        };
        if let Some(addon) = &record.addon {
            crate::addon::check_supported(name)?;
            return addon.plugin(self.0, name, &record.version, record.sha256, stored);
        }
        let description = self.description(name, record.sha256)?;
        let plugin = Plugin::new(name.clone(), record.sha256, description, stored);
        match &record.api {
            Some(api) => api.set_up(plugin, self.0),
            None => Ok(plugin),
        }
    }

    pub(super) fn description(self, name: &ExtensionName, digest: Digest) -> Result<Description> {
        let file = self.file(digest);
        let cache = file.with_extension(format!("{DESCRIPTION_FORMAT}.json"));
        let stamp = file.metadata().ok().as_ref().map(Stamp::of);
        if let Some(cached) =
            read_described(&cache).filter(|cached| Some(&cached.stamp) == stamp.as_ref())
        {
            return Ok(cached.description);
        }
        let description = description_of(name, &self.read(name, digest)?)?;
        let Some(stamp) = stamp else {
            return Ok(description);
        };
        let described = Described { stamp, description };
        // Without the cache the next start is slower, and nothing else.
        let _ = serde_json::to_vec(&described).map(|json| replace_file(&cache, &json));
        Ok(described.description)
    }
}

#[cfg(feature = "installs")]
impl Store<'_> {
    /// Held while the store or the records change.
    pub(super) fn lock(self) -> Result<std::fs::File> {
        self.0.lock("installs")
    }

    /// A new folder in the store, which is not swept while the lock that comes with it is held.
    pub(super) fn staging(self) -> Result<(tempfile::TempDir, std::fs::File)> {
        let (_lock, store) = (self.lock()?, self.0.folder(FOLDER)?);
        let make = || {
            let folder = tempfile::tempdir_in(&store)?;
            let in_use = std::fs::File::open(&folder)?;
            in_use.lock().map(|()| (folder, in_use))
        };
        make().map_err(Error::at("write", &store))
    }

    pub(super) fn add(
        self,
        permit: &super::manage::InstallPermit,
        name: &ExtensionName,
        digest: Digest,
        bytes: &[u8],
    ) -> Result<()> {
        self.put(permit, name, digest, bytes)?;
        self.description(name, digest).map(drop)
    }

    /// Stores bytes of any kind.
    pub(super) fn put(
        self,
        _: &super::manage::InstallPermit,
        name: &ExtensionName,
        digest: Digest,
        bytes: &[u8],
    ) -> Result<()> {
        if self.read(name, digest).is_err() {
            self.0.folder(FOLDER)?;
            // Whatever is there is wrong, and if it is a link it must not be written through.
            let _ = std::fs::remove_file(self.file(digest));
            replace_file(&self.file(digest), bytes)?;
        }
        Ok(())
    }

    /// Deletes what no record names, which includes all that an interrupted install left. The caller holds the lock.
    pub(super) fn sweep(self) {
        let Ok(records) = Records::now(self.0) else {
            return;
        };
        let Ok(records) = records
            .each()
            .map(|(_, record)| record)
            .collect::<Result<Vec<_>>>()
        else {
            return;
        };
        let kept: std::collections::HashSet<_> = records
            .iter()
            .flat_map(|record| {
                let routes = record.api.iter().flat_map(crate::api::Api::files);
                record
                    .earlier
                    .iter()
                    .copied()
                    .chain([record.sha256])
                    .chain(routes)
                    .chain(record.addon.as_ref().map(|addon| addon.tools))
            })
            .collect();
        let files = |folder| {
            std::fs::read_dir(self.0.join(folder))
                .into_iter()
                .flatten()
                .flatten()
                .map(|file| file.path())
        };
        let digest_of = |file: &Path| {
            file.file_name()?
                .to_str()?
                .get(..64)?
                .parse::<Digest>()
                .ok()
        };
        // An earlier version of an add-on keeps its archive, and not its unpacked files.
        let is_kept = |file: &Path| match digest_of(file) {
            Some(digest) if file.is_dir() => records.iter().any(|record| record.sha256 == digest),
            Some(digest) => kept.contains(&digest),
            None => {
                file.is_dir()
                    && std::fs::File::open(file).is_ok_and(|staging| staging.try_lock().is_err())
            }
        };
        let unused: Vec<_> = files(FOLDER).filter(|file| !is_kept(file)).collect();
        let dropped: Vec<_> = unused.iter().filter_map(|file| digest_of(file)).collect();
        let compiled = files("compiled")
            .filter(|file| digest_of(file).is_some_and(|digest| dropped.contains(&digest)));
        for file in compiled.chain(unused) {
            // The next sweep tries again.
            let _ = std::fs::remove_file(&file).or_else(|_| std::fs::remove_dir_all(&file));
        }
    }
}

fn read_described(cache: &Path) -> Option<Described> {
    serde_json::from_slice(&std::fs::read(cache).ok()?).ok()
}

/// A failed verification, with both values.
pub(super) fn mismatch(
    what: &str,
    field: &str,
    expected: impl std::fmt::Display,
    actual: impl std::fmt::Display,
    next: &str,
) -> Error {
    Error::new(
        ErrorKind::Verification,
        format!("{what}\n  expected {field}: {expected}\n  actual {field}:   {actual}\n  {next}"),
    )
}
