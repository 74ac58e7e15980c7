//! What there is: listing, inspecting and verifying.

use portcullis_policy::{Digest, ExtensionName, Risk, Rule};
use serde::Serialize;

use super::source::Source;
use super::{Grants, Installs, Wanted};
use crate::install::record::Records;
use crate::install::{Revocations, Store};
use crate::plugin::Plugin;
use crate::{Error, Result};

const BUILT_IN: &str = "built in";
/// Fewer digits could match by a slip of the hand.
const SHORT_DIGEST: usize = 12;

/// An extension that is built in or installed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Listed {
    /// Its name.
    pub name: ExtensionName,
    /// Its version, where that is known.
    pub version: Option<String>,
    /// The SHA-256 of its code, unless its record is damaged.
    pub sha256: Option<Digest>,
    /// Where it came from, or `built in`.
    pub source: Option<String>,
    /// The list that vouched for it.
    pub list: Option<String>,
    /// Whether it is a native add-on.
    pub native: bool,
    /// Its tools' public names.
    pub tools: Vec<String>,
    /// Why it cannot be used.
    pub problem: Option<String>,
    /// Says so, if an add-on has changed its tools and that waits for approval.
    pub held_back: Option<String>,
}

/// What a file is and what it needs. It displays as lines for a person.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The extension's name.
    pub name: ExtensionName,
    /// Its version, where that is known.
    pub version: Option<String>,
    /// What its author says that it is.
    pub description: Option<String>,
    /// Where it is from.
    pub source: String,
    /// The SHA-256 of the file.
    pub sha256: Digest,
    /// The list that vouches for it.
    pub list: Option<String>,
    /// The program and its arguments, if it is a native add-on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// The most that it may ask for, until the settings widen that.
    pub needs: Vec<Rule>,
    /// What the settings already give its name.
    pub grants: Grants,
    /// Its tools.
    pub tools: Vec<InspectedTool>,
    /// Each export that is not a tool, with the reason.
    pub left_out: Vec<(String, String)>,
    /// The interfaces that it imports.
    pub imports: Vec<String>,
}

/// One tool of an [`Inspection`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct InspectedTool {
    /// Its public name.
    pub name: String,
    /// The most that a call of it may do.
    pub risk: Risk,
    /// What a call costs, in credits.
    pub cost: Option<u64>,
}

impl Inspection {
    pub(crate) fn of(
        plugin: &Plugin,
        version: Option<String>,
        source: String,
        list: Option<String>,
    ) -> Self {
        let manifest = plugin.description.manifest.as_ref();
        let tool = |(name, tags): &(String, portcullis_policy::ToolTags)| InspectedTool {
            name: plugin.name().public_name(name),
            risk: tags.risk,
            cost: tags.cost,
        };
        Self {
            name: plugin.name().clone(),
            version: version.or_else(|| Some(manifest?.version.clone())),
            description: manifest.and_then(|manifest| manifest.description.clone()),
            source,
            sha256: plugin.digest,
            list,
            command: plugin
                .addon
                .as_ref()
                .map(|addon| addon.setup.command.clone()),
            needs: plugin.extension.needs.clone(),
            grants: Grants::default(),
            tools: plugin.extension.tools.iter().map(tool).collect(),
            left_out: plugin.description.left_out.clone(),
            imports: plugin.description.imports.clone(),
        }
    }
}

impl Installs<'_> {
    /// The built-in extensions, then the installed ones.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let (snapshot, records) = (self.host().snapshot()?, Records::now(self.admin.home)?);
        let listed = |name: &ExtensionName, version, sha256, source, list| Listed {
            name: name.clone(),
            version,
            sha256,
            source,
            list,
            native: false,
            held_back: None,
            tools: snapshot
                .extension(name)
                .iter()
                .flat_map(|extension| extension.plugin.public_names())
                .collect(),
            problem: snapshot
                .extensions
                .unusable()
                .find(|(other, _)| *other == name)
                .map(|(_, problem)| problem.to_string()),
        };
        let built_in = self.host().plugins.iter().map(|plugin| {
            let version = plugin
                .description
                .manifest
                .as_ref()
                .map(|manifest| manifest.version.clone());
            listed(
                plugin.name(),
                version,
                Some(plugin.digest),
                Some(BUILT_IN.to_owned()),
                None,
            )
        });
        let installed = records.each().map(|(name, record)| match record {
            Ok(record) => Listed {
                native: record.addon.is_some(),
                held_back: self.held_back(name, &record).map(|_| {
                    format!("{name} has changed its tools, and that is held back. `portcullis update {name}` shows the change and asks")
                }),
                ..listed(
                    name,
                    Some(record.version.to_string()),
                    Some(record.sha256),
                    Some(record.source),
                    Some(record.list),
                )
            },
            Err(_) => listed(name, None, None, None, None),
        });
        Ok(built_in.chain(installed).collect())
    }

    /// The SHA-256 that a person means: all of one, or the start that `list` shows of one.
    pub fn digest_meant(&self, text: &str) -> Result<Digest> {
        let malformed = match text.parse() {
            Ok(digest) => return Ok(digest),
            Err(malformed) => malformed,
        };
        let start = text.to_ascii_lowercase();
        let listed = self.list()?.into_iter().filter_map(|listed| listed.sha256);
        let fitting: std::collections::BTreeSet<_> = listed
            .filter(|digest| digest.to_string().starts_with(&start))
            .collect();
        match fitting.first() {
            Some(digest) if fitting.len() == 1 && start.len() >= SHORT_DIGEST => Ok(*digest),
            _ => Err(Error::usage(format!(
                "{malformed}, or the first {SHORT_DIGEST} or more of exactly one that `portcullis list` shows"
            ))),
        }
    }

    /// Describes what is built in, installed or listed under a name, or else a file or URL. Nothing runs or is stored.
    pub async fn inspect(&self, what: &str) -> Result<Inspection> {
        let is_file = self.host().cwd.join(what).is_file();
        let Ok(wanted) = what.parse::<Wanted>() else {
            return self.inspect_source(what).await;
        };
        if let Some(plugin) = self
            .host()
            .plugins
            .iter()
            .find(|plugin| *plugin.name() == wanted.name)
        {
            return self.with_grants(Inspection::of(plugin, None, BUILT_IN.to_owned(), None));
        }
        let record = Records::now(self.admin.home)?.get(&wanted.name);
        if let Some(record) = record.filter(|record| {
            wanted
                .version
                .as_ref()
                .is_none_or(|version| *version == record.version)
        }) {
            let plugin = Store(self.admin.home).plugin(&wanted.name, &record)?;
            return self.with_grants(Inspection::of(
                &plugin,
                Some(record.version.to_string()),
                record.source,
                Some(record.list),
            ));
        }
        match self.find(&wanted).await {
            Err(_) if is_file => self.inspect_source(what).await,
            entry => Ok(self.candidate(&entry?).await?.inspection()),
        }
    }

    async fn inspect_source(&self, text: &str) -> Result<Inspection> {
        let source = Source::parse(text, &self.host().cwd)?;
        let plugin = self.open(&source, None, None, None).await?;
        self.with_grants(Inspection::of(&plugin, None, source.to_string(), None))
    }

    /// Hashes each installed file again, and checks it against what is revoked.
    pub fn verify(&self) -> Result<Vec<(ExtensionName, Result<()>)>> {
        self.verify_against(&self.revocations()?)
    }

    pub(crate) fn verify_against(
        &self,
        revocations: &Revocations,
    ) -> Result<Vec<(ExtensionName, Result<()>)>> {
        let records = Records::now(self.admin.home)?;
        let check = |name, sha256| {
            Store(self.admin.home)
                .read(name, sha256)
                .and_then(|_| revocations.check_installed(name, sha256))
        };
        Ok(records
            .each()
            .map(|(name, record)| {
                (
                    name.clone(),
                    record.and_then(|record| {
                        check(name, record.sha256)?;
                        self.verify_addon(name, &record)?;
                        record
                            .api
                            .map_or(Ok(()), |api| api.verify(self.admin.home, name))
                    }),
                )
            })
            .collect())
    }
}
