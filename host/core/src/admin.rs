//! What the `portcullis` program's commands and approvals page are built on. Running plugins needs none of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use portcullis_policy::{Digest, Extension, ExtensionName, Finding, Places, Policy, Risk, Rule};
use serde::Serialize;

pub use crate::approvals::{Approvals, AutoKind, AutoWindow, Presence, Remembered};
pub use crate::audit::{AuditFilter, AuditReader};
pub use crate::component::{pack, read_manifest};
#[cfg(feature = "installs")]
pub use crate::dev::Dev;
#[cfg(feature = "installs")]
pub use crate::doctor::{Check, Health};
pub use crate::explain::{Explained, Placed};
pub use crate::home::replace_file;
#[cfg(feature = "installs")]
pub use crate::install::manage::{
    Grants, InspectedTool, Inspection, Installs, Listed, NewApi, NewReview, Outcome, Reviewed,
    Wanted, need_in_words,
};
pub use crate::settings_files::{OverlayFile, SettingsEditor};
use crate::snapshot::Snapshot;
pub use crate::undo::{Undo, Undone};
use crate::{Error, Home, Host, Result};

/// Reads a file that a person named, if it exists. It may be as large as a component.
pub fn read_file(path: &Path) -> Result<Option<Vec<u8>>> {
    let read = crate::watched::read_plain_file(path, crate::install::MAX_BYTES);
    let read = read.map_err(|cause| Error::usage(Error::at("read", path)(cause)))?;
    Ok(read.map(|(bytes, _)| bytes))
}

/// The JSON Schema of a reviewed list.
pub fn list_schema() -> schemars::Schema {
    schemars::schema_for!(crate::install::ReviewedList)
}

impl Host {
    /// The settings, approvals and records of a host that has a home.
    pub fn admin(&self) -> Result<Admin<'_>> {
        let parts = self
            .shared
            .home
            .as_ref()
            .zip(self.shared.approvals.as_ref());
        let (home, approvals) =
            parts.ok_or_else(|| Error::usage("this host has no home, so it stores nothing"))?;
        Ok(Admin {
            host: self,
            home,
            approvals,
        })
    }
}

/// A person's view of a host.
#[derive(Clone, Copy)]
pub struct Admin<'a> {
    pub(crate) host: &'a Host,
    /// Where it stores things.
    pub home: &'a Home,
    /// Its questions and their answers.
    pub approvals: &'a Approvals,
}

impl<'a> Admin<'a> {
    /// The policy and the extensions as they are now.
    pub fn current(&self) -> Result<Current> {
        self.host.shared.snapshot().map(Current)
    }

    /// The settings files, which can be edited even while they are broken.
    pub fn settings(&self) -> SettingsEditor<'a> {
        SettingsEditor {
            host: self.host,
            home: self.home,
        }
    }

    /// The changes that can be undone.
    pub fn undo(&self) -> Undo<'a> {
        Undo(self.home, self.host.shared.audit.as_deref())
    }

    /// What remembered answers and undo belong to here: the project, or the working folder outside one.
    pub fn project(&self) -> PathBuf {
        let Places { project, cwd, .. } = self.host.shared.places();
        project.unwrap_or(cwd)
    }
}

/// The policy and the extensions at one moment.
pub struct Current(pub(crate) Arc<Snapshot>);

/// An extension as a person sees it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExtensionSummary {
    /// Its name.
    pub name: ExtensionName,
    /// Its version, if it says.
    pub version: Option<String>,
    /// The SHA-256 of its code.
    pub sha256: Digest,
    /// Whether it is a native add-on.
    pub native: bool,
    /// The most that it can ever get.
    pub reach: Vec<Rule>,
    /// Its tools' public names and risks.
    pub tools: Vec<(String, Risk)>,
}

impl Current {
    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// Whether nothing has been reloaded between the two.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The tools that the policy offers.
    pub fn tools(&self) -> Vec<crate::Tool> {
        self.0.tools()
    }

    /// The extensions, built in and installed.
    pub fn extensions(&self) -> Vec<ExtensionSummary> {
        let summary = |governed: &Arc<crate::snapshot::Governed>| {
            let plugin = &governed.plugin;
            let tools = plugin.extension.tools.iter().enumerate();
            ExtensionSummary {
                name: plugin.name().clone(),
                version: plugin
                    .description
                    .manifest
                    .as_ref()
                    .map(|manifest| manifest.version.clone()),
                sha256: plugin.digest,
                native: plugin.extension.native,
                reach: governed.scope.reach(),
                tools: tools
                    .map(|(index, (name, _))| {
                        (plugin.name().public_name(name), governed.scope.risk(index))
                    })
                    .collect(),
            }
        };
        self.0.extensions.iter().map(summary).collect()
    }

    /// Why some installed extensions cannot be used. The others are not affected.
    pub fn problems(&self) -> impl Iterator<Item = &Error> {
        self.0.extensions.unusable().map(|(_, problem)| problem)
    }

    /// What is in the settings but does nothing, such as a misspelt extension.
    pub fn findings(&self) -> Vec<Finding> {
        self.0.policy.findings(&self.installed())
    }

    pub(crate) fn installed(&self) -> Vec<&Extension> {
        let extensions = self.0.extensions.iter();
        extensions
            .map(|governed| &governed.plugin.extension)
            .collect()
    }
}
