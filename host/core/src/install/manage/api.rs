//! `api add`: the reviewed `api` plugin, installed under a name of its own with the routes of a spec.

use std::sync::Arc;

use portcullis_policy::{Decision, ExtensionName, Rule, edit, printable};

use super::source::Source;
use super::{InstallPermit, Installs, Outcome, Reviewed, Wanted};
use crate::api::Api;
use crate::api::openapi::Spec;
use crate::install::Store;
use crate::{Error, Result};

/// The plugin's name on the reviewed lists.
const PLUGIN: &str = "api";
const READING: [&str; 2] = ["GET", "HEAD"];

/// An API to add.
#[derive(Clone, Copy, Debug)]
pub struct NewApi<'a> {
    /// What its tools' names start with.
    pub name: &'a ExtensionName,
    /// The path or URL of its OpenAPI spec.
    pub spec: &'a str,
    /// Its address, in place of the spec's server.
    pub base_url: Option<&'a str>,
    /// Also write settings that allow reading with no question, and refuse all else.
    pub read_only: bool,
}

/// What makes an entry one API's own.
#[derive(Debug)]
pub(super) struct Setup {
    pub(super) api: Api,
    /// Empty where they are in the store already.
    files: Vec<Vec<u8>>,
    elsewhere: usize,
    /// The allows that `--read-only` writes, unless it was not given or the settings already have its effect.
    read_only: Option<Vec<Rule>>,
}

impl Setup {
    /// The lines that the install question adds.
    pub(super) fn wording(&self) -> String {
        let mut text = format!(
            "\nRoutes: {}, at {}",
            self.api.route_count,
            self.api.base_text()
        );
        if self.elsewhere > 0 {
            text += &format!(
                "\nLeft out: {} of the spec's routes, for naming another server",
                self.elsewhere
            );
        }
        if self.read_only.is_some() {
            text += "\nRead-only: your settings will allow GET and HEAD there with no question, and refuse every other method";
        }
        text
    }

    /// Whether an install would change nothing but the code.
    pub(super) fn is_in_place(&self, store: Store, name: &ExtensionName, installed: &Api) -> bool {
        self.api == *installed
            && self.read_only.is_none()
            && installed.verify(store.0, name).is_ok()
    }
}

impl Wanted {
    pub(super) fn api_plugin() -> Result<Self> {
        PLUGIN.parse()
    }
}

impl Reviewed {
    /// This entry of the plugin, for an API that is installed already.
    pub(super) fn keeping(self, name: &ExtensionName, api: Api) -> Self {
        self.set_up(
            name,
            Setup {
                api,
                files: Vec::new(),
                elsewhere: 0,
                read_only: None,
            },
        )
    }

    fn set_up(mut self, name: &ExtensionName, setup: Setup) -> Self {
        self.name = name.clone();
        self.api = Some(Arc::new(setup));
        self
    }
}

impl Installs<'_> {
    /// Reads a spec, asks the person, and installs its API. One of the same name is replaced.
    pub async fn add_api(&self, new: NewApi<'_>) -> Result<Outcome> {
        let entry = self.find(&Wanted::api_plugin()?).await?;
        let source = Source::parse(new.spec, &self.host().cwd)?;
        let found_at = match &source {
            Source::File(_) => None,
            Source::Http(url) => Some(crate::install::reviewed_list::without_login(url)),
            _ => return Err(Error::usage("--spec takes a file, or an http or https URL")),
        };
        let spec = Spec::read(&self.fetch(&source).await?, found_at.as_ref(), new.base_url);
        let spec = spec.map_err(|problem| {
            Error::usage(printable(&format!(
                "cannot use the spec {source}: {problem}"
            )))
        })?;
        let (api, files) = Api::of(spec.base, spec.routes)?;
        let read_only = if new.read_only {
            self.read_only_rules(new.name, &api)?
        } else {
            None
        };
        self.install(&entry.set_up(
            new.name,
            Setup {
                api,
                files,
                elsewhere: spec.elsewhere,
                read_only,
            },
        ))
        .await
    }

    /// The allows to write, unless nothing is left to write.
    fn read_only_rules(&self, name: &ExtensionName, api: &Api) -> Result<Option<Vec<Rule>>> {
        let (snapshot, global) = (self.host().snapshot()?, self.admin.home.settings());
        let mut has_block = false;
        for rule in snapshot.policy.resource_rules() {
            if rule.extension != *name || rule.decision != Decision::Allow || rule.waiting_for_trust
            {
                continue;
            }
            let reads = |method: &String| {
                READING
                    .iter()
                    .any(|reading| reading.eq_ignore_ascii_case(method))
            };
            // One more allow would narrow nothing.
            if !rule
                .methods
                .as_ref()
                .is_some_and(|methods| methods.iter().all(reads))
            {
                let (text, file) = (printable(&rule.text), rule.file.display());
                return Err(Error::usage(format!(
                    "{name} would not be read-only, because {file} has `{text}` in its permissions. Remove that first"
                )));
            }
            has_block |= rule.file == global;
        }
        let wanted: Vec<Rule> = READING
            .iter()
            .map(|method| api.rule(Some(method)))
            .collect::<Result<_>>()?;
        let written = snapshot.policy.rules();
        let is_written = |rule: &Rule| {
            let mut allows = written
                .iter()
                .filter(|other| other.file == global && other.decision == Decision::Allow);
            allows
                .any(|other| other.extension.as_ref() == Some(name) && other.rule == rule.as_str())
        };
        Ok((!has_block || !wanted.iter().all(is_written)).then_some(wanted))
    }

    /// Comes before the record, so that a read-only API is never there without its block.
    pub(super) fn put_in_place(
        &self,
        permit: &InstallPermit,
        name: &ExtensionName,
        setup: &Setup,
    ) -> Result<()> {
        for file in &setup.files {
            Store(self.admin.home).put(permit, name, portcullis_policy::Digest::of(file), file)?;
        }
        if setup.read_only.is_none() {
            return Ok(());
        }
        // The settings may have changed while the person was thinking.
        let (file, rules) = (
            self.admin.home.settings(),
            self.read_only_rules(name, &setup.api)?,
        );
        let change = |bytes: &[u8]| {
            let narrowed = edit::add_resource_allow(&file, bytes, name, &READING)?;
            let allow = |bytes: Vec<u8>, rule| {
                edit::add_rule(&file, &bytes, Decision::Allow, rule, Some(name), None)
            };
            rules.iter().flatten().try_fold(narrowed, allow).map(Some)
        };
        self.admin.settings().edit(&file, change).map(drop)
    }
}
