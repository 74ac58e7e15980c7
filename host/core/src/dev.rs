//! Runs an author's own file, which no list vouches for.
//!
//! Its manifest can claim any name. So it runs as `dev-NAME`, and its answers and state belong to its path.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use portcullis_policy::{Digest, ExtensionName, Manifest, Rule, printable};

use crate::admin::{Admin, Inspection};
use crate::approvals::{Answered, Scopes};
use crate::extensions::unknown;
use crate::home::replace_file;
use crate::install::MAX_BYTES;
use crate::plugin::{Plugin, Wasm, description_of};
use crate::snapshot::Snapshot;
use crate::watched::read_plain_file;
use crate::{Approver, Builder, Error, ErrorKind, Home, Host, Question, Result};

/// An author's file in a host of its own, before anyone has agreed to run it.
pub struct Dev {
    host: Host,
    plugin: Arc<Plugin>,
    path: PathBuf,
}

impl Dev {
    /// Reads a component. Nothing is compiled or run.
    pub fn open(mut host: Builder, file: &Path) -> Result<Self> {
        let missing = || {
            let message = format!(
                "there is no {}. `portcullis pack` builds it",
                file.display()
            );
            Error::new(ErrorKind::NotFound, message)
        };
        let read = read_plain_file(file, MAX_BYTES).map_err(Error::at("read", file));
        let (bytes, _) = read.map_err(Error::usage)?.ok_or_else(missing)?;
        let path = file.canonicalize().map_err(Error::at("find", file))?;
        let description = description_of(&file.display(), &bytes)?;
        let manifest = description.manifest.as_ref();
        let name = own_name(manifest, &path)?.for_dev();
        let answers = answers_key(&path, &name, manifest);
        let digest = Digest::of(&bytes);
        let wasm = Wasm::Dev {
            bytes,
            answers,
            state: format!("{name} {path:?}"),
        };
        let plugin = Plugin::new(name, digest, description, wasm);
        host.dev = Some(plugin.clone());
        Ok(Self {
            host: host.build()?,
            plugin,
            path,
        })
    }

    /// The public name of one of the file's own tools, from that or its own name, or the one it has once installed.
    pub fn tool(&self, given: &str) -> Result<String> {
        let tools = &self.plugin.description.tools;
        let wanted = given.replace('-', "_");
        let public = |tool: &str| self.plugin.name().public_name(tool);
        let installed = |tool: &str| {
            let manifest = self.plugin.description.manifest.as_ref()?;
            Some(manifest.name.public_name(tool))
        };
        let names = || tools.iter().map(|tool| tool.name.as_str());
        let found = names().find(|tool| *tool == wanted).or_else(|| {
            names().find(|tool| public(tool) == wanted || installed(tool).as_ref() == Some(&wanted))
        });
        let lister = format!("portcullis inspect {}", self.path.display());
        found
            .map(public)
            .ok_or_else(|| unknown("tool", given, names().map(str::to_owned), &lister))
    }

    /// The host that runs the file, once a person has agreed. No mode, rule or option skips the question.
    pub async fn admit(self, approver: Option<&dyn Approver>) -> Result<Host> {
        let admin = self.host.admin()?;
        let snapshot = self.host.shared.snapshot()?;
        let revocations = snapshot.extensions.installed.revocations();
        revocations.check_installed(self.plugin.name(), self.plugin.digest)?;
        self.check_name(&snapshot)?;

        let text = format!(
            "{} may run from {}",
            self.plugin.name(),
            printable(&self.path.to_string_lossy())
        );
        let scopes = Scopes::of_dev(&admin.project(), &self.plugin, text);
        let is_remembered = || admin.approvals.holds(&scopes);
        if !is_remembered()? {
            let mut question = self.question(&admin)?;
            question.scopes = Some(scopes.clone());
            let given = |_: &Question| Ok(is_remembered()?.then_some(Answered::Person));
            admin.consent(question, approver, given).await?;
            admin.approvals.keep(&scopes)?;
        }
        self.drop_last_builds_code(admin.home);
        Ok(self.host)
    }

    /// Rules and secrets go by name, so no installed extension may answer to this one.
    fn check_name(&self, snapshot: &Snapshot) -> Result<()> {
        let ours = self.plugin.name().public_name("");
        let usable = snapshot.extensions.iter().map(|other| &other.plugin);
        let same = usable
            .filter(|other| !Arc::ptr_eq(other, &self.plugin))
            .map(|other| other.name())
            .filter(|other| other.public_name("") == ours);
        // One whose tools collide with ours is among these, and its tools are not known.
        let overlapping = snapshot.extensions.unusable().map(|(other, _)| other);
        let overlapping = overlapping.filter(|other| {
            let theirs = other.public_name("");
            ours.starts_with(&theirs) || theirs.starts_with(&ours)
        });
        match same.chain(overlapping).next() {
            None => Ok(()),
            Some(other) => Err(Error::usage(format!(
                "this file would run as {}, and the rules of the installed {other} could apply to it. \
                 Give it another name in plugin.yaml",
                self.plugin.name()
            ))),
        }
    }

    fn question(&self, admin: &Admin<'_>) -> Result<Question> {
        let (name, project) = (self.plugin.name(), admin.project());
        let path = printable(&self.path.to_string_lossy()).into_owned();
        let inspection = Inspection::of(&self.plugin, None, path.clone(), None);
        let detail = admin.installs().with_grants(inspection)?.to_string();

        let key = format!("dev {project:?} {}", self.plugin.answers_key());
        let mut question = Question::default();
        question.question = format!(
            "Run the unreviewed {path:?} in this project, now and after each rebuild with the same needs?"
        );
        question.detail = Some(detail);
        question.actions = vec![format!("dev({path} sha256:{})", self.plugin.digest)];
        question.extension = name.to_string();
        question.tool = "dev".to_owned();
        question.project = printable(&project.to_string_lossy()).into_owned();
        question.lasting = true;
        question.key = Digest::of(key.as_bytes()).to_string();
        Ok(question)
    }

    /// Every build has new bytes, and a Python plugin compiles to tens of megabytes. What this misses only takes room.
    fn drop_last_builds_code(&self, home: &Home) -> Option<()> {
        let folder = home.folder("compiled").ok()?;
        let path = Digest::of(self.path.as_os_str().as_encoded_bytes());
        let (note, digest) = (folder.join(format!("dev-{path}")), self.plugin.digest);
        let last = std::fs::read_to_string(&note).ok();
        let last = last.and_then(|last| last.parse::<Digest>().ok());
        if last == Some(digest) {
            return None;
        }
        replace_file(&note, digest.to_string().as_bytes()).ok()?;
        let last = last?.to_string();
        for file in std::fs::read_dir(folder).ok()?.flatten() {
            if file.file_name().to_string_lossy().starts_with(&last) {
                std::fs::remove_file(file.path()).ok()?;
            }
        }
        std::fs::remove_file(home.join(format!("locks/compile-{last}"))).ok()
    }
}

fn own_name(manifest: Option<&Manifest>, path: &Path) -> Result<ExtensionName> {
    let stem = || path.file_stem()?.to_str()?.parse().ok();
    let name = manifest.map(|manifest| manifest.name.clone()).or_else(stem);
    name.map_or_else(|| "plugin".parse().map_err(Error::usage), Ok)
}

/// Takes the place of the code's digest in remembered answers, so that they outlast a rebuild and no more.
fn answers_key(path: &Path, name: &ExtensionName, manifest: Option<&Manifest>) -> Digest {
    let needs = manifest.iter().flat_map(|manifest| &manifest.needs);
    let needs: std::collections::BTreeSet<_> = needs.map(Rule::as_str).collect();
    let key = serde_json::json!(["dev", path.as_os_str().as_encoded_bytes(), name, needs]);
    Digest::of(key.to_string().as_bytes())
}
