//! The steps that only a native add-on's install has: unpacking it, and pinning its tools.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use portcullis_policy::{Digest, ExtensionName, printable, read_yaml};
use semver::Version;
use similar::TextDiff;

use super::candidate::Candidate;
use super::{InstallPermit, Installs, Reviewed, archive};
use crate::addon::files::{Depth, Tree, folder};
use crate::addon::{Addon, Setup, ToolList, list_tools};
use crate::install::Store;
use crate::install::record::{Record, Records};
use crate::plugin::{Plugin, Wasm};
use crate::watched::Watched;
use crate::{Error, ErrorKind, Result};

/// An add-on that is unpacked beside its place in the store. Dropping this removes what has not been moved there.
pub(super) struct Staged {
    pub(super) addon: Addon,
    /// With the tools that were pinned.
    pub(super) plugin: Arc<Plugin>,
    tools: Vec<u8>,
    staging: tempfile::TempDir,
    /// Keeps another install from sweeping it away.
    _in_use: File,
}

/// Describes an add-on by its entry alone, and refuses an archive that could never be unpacked.
pub(super) fn examine(
    name: &ExtensionName,
    version: &Version,
    setup: &Setup,
    shown: &str,
    bytes: Vec<u8>,
) -> Result<Arc<Plugin>> {
    let description = setup.describe(name, version, None)?;
    archive::check(shown, &bytes, setup.own_program())?;
    let (digest, archive) = (Digest::of(&bytes), Wasm::InMemory(bytes.into()));
    Ok(Arc::new(Plugin::native(
        name.clone(),
        digest,
        description,
        archive,
    )))
}

pub(super) fn read_setup(file: &Path) -> Result<Setup> {
    let missing = || {
        Error::new(
            ErrorKind::NotFound,
            format!("{} does not exist", file.display()),
        )
    };
    let yaml = Watched::default().read(file)?.ok_or_else(missing)?;
    Ok(read_yaml(file, &yaml)?)
}

impl Installs<'_> {
    pub(super) async fn stage(
        &self,
        _: &InstallPermit,
        candidate: &Candidate,
        setup: &Setup,
    ) -> Result<Staged> {
        let Reviewed {
            name,
            version,
            sha256,
            ..
        } = &candidate.entry;
        // It is about to run, and may have been revoked while the person was thinking.
        self.revocations()?.check_installed(name, *sha256)?;
        let (staging, in_use) = Store(self.admin.home).staging()?;
        let (plugin, shown) = (candidate.plugin.clone(), candidate.source.to_string());
        let top = unpacked_in(&staging);
        let message = format!("Unpacking {name}");
        self.progress(&message, 0, None);
        let files = tokio::task::spawn_blocking(move || {
            fs::create_dir(&top).map_err(Error::at("create", &top))?;
            archive::unpack(&shown, &plugin.wasm()?, &top)?;
            let digest = Tree::read(&top).and_then(|tree| tree.digest());
            digest.map_err(Error::at("read", &top))
        });
        let files = files.await;
        self.progress(&message, 1, Some(1));
        let files = files.map_err(Error::failed)??;

        // The same program keeps its pin, or installing it again would be a way round the question about a change.
        let same = candidate
            .replaces
            .as_ref()
            .filter(|old| old.sha256 == *sha256);
        let same = same.and_then(|old| old.addon.as_ref());
        let kept = same.filter(|old| old.setup.command == setup.command);
        let kept = kept.and_then(|old| ToolList::pinned(self.admin.home, name, old).ok());
        let tools = match kept {
            Some(tools) => tools,
            None => {
                let top = unpacked_in(&staging);
                let tools = list_tools(self.host(), &candidate.plugin, setup, &top).await?;
                check_offered(name, setup, &tools)?;
                tools
            }
        };
        let plugin = self.with_tools(name, version, *sha256, setup, &tools)?;
        let tools = tools.to_json()?;
        Ok(Staged {
            addon: Addon {
                setup: setup.clone(),
                files,
                tools: Digest::of(&tools),
            },
            plugin,
            tools,
            staging,
            _in_use: in_use,
        })
    }

    fn with_tools(
        &self,
        name: &ExtensionName,
        version: &Version,
        sha256: Digest,
        setup: &Setup,
        tools: &ToolList,
    ) -> Result<Arc<Plugin>> {
        let description = setup.describe(name, version, Some(tools))?;
        let no_bytes = Wasm::InMemory(Vec::new().into());
        let plugin = Plugin::native(name.clone(), sha256, description, no_bytes);
        self.check_fit(&plugin).map(|()| Arc::new(plugin))
    }

    /// The caller holds the lock on installs.
    pub(super) fn move_in(&self, permit: &InstallPermit, staged: &Staged) -> Result<()> {
        let (home, Staged { addon, plugin, .. }) = (self.admin.home, staged);
        Store(home).put(permit, plugin.name(), addon.tools, &staged.tools)?;
        // Sound files stay, since a program may be running from them.
        if addon
            .verify_files(home, plugin.name(), plugin.digest, Depth::EveryByte)
            .is_ok()
        {
            return Ok(());
        }
        let place = folder(home, plugin.digest);
        let _ = fs::rename(&place, staged.staging.path().join("damaged"));
        fs::rename(unpacked_in(&staged.staging), &place).map_err(Error::at("write", &place))
    }

    /// Hashes an installed add-on's pinned tools and every one of its files.
    pub(super) fn verify_addon(&self, name: &ExtensionName, record: &Record) -> Result<()> {
        record.addon.iter().try_for_each(|addon| {
            ToolList::pinned(self.admin.home, name, addon)?;
            addon.verify_files(self.admin.home, name, record.sha256, Depth::EveryByte)
        })
    }

    pub(super) fn held_back(&self, name: &ExtensionName, record: &Record) -> Option<ToolList> {
        ToolList::held_back(self.admin.home, name, record.addon.as_ref()?)
    }

    /// Asks about the tool list that an add-on was last seen to have, and pins it. Nothing is started.
    pub(super) async fn approve_tools(
        &self,
        name: &ExtensionName,
        record: Record,
        tools: &ToolList,
    ) -> Result<Arc<Plugin>> {
        let home = self.admin.home;
        let mut new = record.clone();
        let addon = new.addon.as_mut().ok_or_else(|| self.not_installed(name))?;
        let plugin = self.with_tools(name, &record.version, record.sha256, &addon.setup, tools)?;
        let changes = changes(&ToolList::pinned(home, name, addon)?, tools);
        let json = tools.to_json()?;
        addon.tools = Digest::of(&json);
        let pinned = addon.tools;
        let permit = self
            .consent_to_tools(name, &record, &plugin.extension.needs, pinned, changes)
            .await?;
        self.change_store(|mut records: Records| {
            if records.get(name).as_ref() != Some(&record) {
                return Err(Error::failed(format!(
                    "{name} was changed meanwhile: try again"
                )));
            }
            Store(home).put(&permit, name, pinned, &json)?;
            new.installed = jiff::Timestamp::now();
            records.insert(name.clone(), &new)?;
            records.save(home)
        })?;
        Ok(plugin)
    }
}

fn unpacked_in(staging: &tempfile::TempDir) -> PathBuf {
    staging.path().join("files")
}

fn check_offered(name: &ExtensionName, setup: &Setup, tools: &ToolList) -> Result<()> {
    let Some(missing) = setup.tools.keys().find(|tool| tools.get(tool).is_none()) else {
        return Ok(());
    };
    Err(Error::usage(printable(&format!(
        "{name} was not installed: its reviewed entry lists the tool `{missing}`, and the program offers only [{}]",
        Vec::from_iter(tools.names().take(200)).join(", ")
    ))))
}

/// Every line that differs, with some around it.
fn changes(old: &ToolList, new: &ToolList) -> String {
    let names = std::collections::BTreeSet::from_iter(old.names().chain(new.names()));
    let mut lines = vec![
        "What agents are told would change as follows. The words are the add-on's own.".to_owned(),
    ];
    for name in names
        .into_iter()
        .filter(|name| old.get(name) != new.get(name))
    {
        let [before, after] = [old, new].map(|list| {
            let json = list
                .get(name)
                .and_then(|tool| serde_json::to_string_pretty(tool).ok());
            json.map(|json| json + "\n").unwrap_or_default()
        });
        let what = match (old.get(name), new.get(name)) {
            (None, _) => "New",
            (_, None) => "Dropped",
            _ => "Changed",
        };
        lines.push(format!("{what} tool {name:?}:"));
        let diff = TextDiff::configure()
            .timeout(Duration::from_millis(100))
            .diff_lines(&before, &after);
        let diff = diff.unified_diff().to_string();
        lines.extend(
            diff.lines()
                .filter(|line| !line.starts_with("@@"))
                .map(str::to_owned),
        );
    }
    Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n")
}
