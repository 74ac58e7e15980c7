//! The global settings and a project's overlays, taken together.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::pattern::{Anchored, Bases};
use crate::rule::{Capability, Subject};
use crate::rule_set::{Effect, Entry, When};
use crate::settings::{ExtensionSettings, Stated};
use crate::{
    AskPlace, Decision, Extension, ExtensionName, FileError, Invalid, ListSource, Mode, Places,
    Scope, Secret, Settings, floor,
};

/// The built-in profile, which keeps only the tools tagged `read`.
pub(crate) const REVIEW: &str = "review";

/// A project's settings file.
#[derive(Clone, Debug)]
pub struct Overlay {
    /// What it says.
    pub settings: Arc<Settings>,
    /// The folder that holds its `.portcullis`, which is what `./` means in it.
    pub folder: PathBuf,
    /// The person has trusted these very bytes.
    pub trusted: bool,
}

/// Everything that a policy is made from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Where things are.
    pub places: Places,
    /// The person's own settings.
    pub global: Arc<Settings>,
    /// The projects' settings, in any order.
    pub overlays: Vec<Overlay>,
    /// The name of the active profile.
    pub profile: Option<String>,
    /// The mode while the global settings name none.
    pub fallback_mode: Option<Mode>,
}

/// One settings file in its place.
#[derive(Clone, Copy)]
pub(crate) struct Layer<'a> {
    pub settings: &'a Settings,
    /// Absent for the global file.
    pub folder: Option<&'a Path>,
    pub trusted: bool,
    places: &'a Places,
}

impl<'a> Layer<'a> {
    pub fn bases(self) -> Bases<'a> {
        let Places {
            home, project, cwd, ..
        } = self.places;
        Bases {
            home: home.as_deref(),
            project: self.folder.or(project.as_deref()),
            cwd,
        }
    }

    pub fn own(self, name: &ExtensionName) -> Option<&'a ExtensionSettings> {
        self.settings.extensions.get(name).map(|own| &own.value)
    }

    /// The rules that concern an extension, whether or not they are in force.
    pub fn stated_for(self, name: &'a ExtensionName) -> impl Iterator<Item = Stated<'a>> {
        let own = self
            .own(name)
            .into_iter()
            .flat_map(move |own| own.rules.stated(Some(name)));
        self.settings.rules.stated(None).chain(own)
    }

    /// Where the files that it names start from.
    fn directory(self) -> &'a Path {
        self.folder
            .or(self.settings.file.parent())
            .unwrap_or(&self.places.cwd)
    }

    /// An extension's secrets, with their files as absolute paths.
    pub fn secrets(self, own: &'a ExtensionSettings) -> impl Iterator<Item = Secret> {
        own.secrets.iter().map(move |secret| Secret {
            from_file: secret.from_file.as_deref().map(|file| self.locate(file)),
            ..secret.clone()
        })
    }

    pub fn locate(self, written: &Path) -> PathBuf {
        self.places.locate(self.directory(), written)
    }
}

impl Sources {
    /// The reviewed lists that are files. Whoever could write one could vouch for code, or lift a revocation.
    pub(crate) fn local_lists(&self) -> impl Iterator<Item = PathBuf> {
        self.trusted_layers().flat_map(|layer| {
            let local = layer
                .settings
                .reviewed_lists
                .iter()
                .filter(|list| !list.source.contains("://"));
            local.map(move |list| layer.locate(list.source.as_ref()))
        })
    }

    pub(crate) fn global_layer(&self) -> Layer<'_> {
        Layer {
            settings: &self.global,
            folder: None,
            trusted: true,
            places: &self.places,
        }
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = Layer<'_>> + Clone {
        [self.global_layer()]
            .into_iter()
            .chain(self.overlays.iter().map(|overlay| Layer {
                settings: &overlay.settings,
                folder: Some(&overlay.folder),
                trusted: overlay.trusted,
                places: &self.places,
            }))
    }

    pub(crate) fn trusted_layers(&self) -> impl Iterator<Item = Layer<'_>> + Clone {
        self.layers().filter(|layer| layer.trusted)
    }

    /// The lowest value in a trusted overlay, or else the global one.
    pub(crate) fn chosen<T: Ord>(&self, value: impl Fn(Layer) -> Option<T>) -> Option<T> {
        self.trusted_layers()
            .skip(1)
            .filter_map(&value)
            .min()
            .or_else(|| value(self.global_layer()))
    }

    fn check_profile(&self) -> Result<(), FileError> {
        let Some(name) = self.profile.as_deref() else {
            return Ok(());
        };
        let known = self
            .trusted_layers()
            .flat_map(|layer| layer.settings.profiles.keys());
        let known = known.map(String::as_str).chain([REVIEW]);
        if known.clone().any(|known| known == name) {
            return Ok(());
        }
        Err(
            match self
                .layers()
                .find(|layer| layer.settings.profiles.contains_key(name))
            {
                Some(layer) => {
                    let what =
                        format!("the profile `{name}` waits for trust. Run `portcullis trust`");
                    FileError::new(&layer.settings.file, None, what)
                }
                None => FileError::new(
                    &self.global.file,
                    None,
                    Invalid::unknown("profile", name, known),
                ),
            },
        )
    }
}

/// The settings in force. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) sources: Arc<Sources>,
    pub(crate) paths: Arc<GuardedPaths>,
    ask_in: Vec<AskPlace>,
    reviewed_lists: Vec<ListSource>,
    extra_ca_certs: Vec<PathBuf>,
}

/// What had to be looked up on disk.
#[derive(Debug, Default)]
pub(crate) struct GuardedPaths {
    /// The floor and the protected paths, which are the same for every extension.
    pub shared: Vec<(Anchored, Entry)>,
    /// Where the literal start of each deny and ask leads, if that is elsewhere.
    pub links: HashMap<PathBuf, Option<PathBuf>, foldhash::fast::RandomState>,
}

impl Policy {
    /// Combines the sources. It fails if the active profile does not exist.
    ///
    /// `resolve` gives where a path really leads, or `None` if that is nowhere else. It is called
    /// once for each built-in path, and for each distinct literal start of a deny or ask, so that
    /// these also cover the targets of their links.
    pub fn new(
        sources: Sources,
        resolve: &dyn Fn(&Path) -> Option<PathBuf>,
    ) -> Result<Self, FileError> {
        sources.check_profile()?;
        let (mut ask_in, mut reviewed_lists, mut extra_ca_certs) =
            (AskPlace::ALL.to_vec(), Vec::new(), Vec::new());
        for layer in sources.trusted_layers() {
            let settings = layer.settings;
            ask_in.retain(|place| {
                settings
                    .ask_in
                    .as_ref()
                    .is_none_or(|listed| listed.contains(place))
            });
            let placed = |list: &ListSource| ListSource {
                folder: layer.directory().to_owned(),
                ..list.clone()
            };
            reviewed_lists.extend(settings.reviewed_lists.iter().map(placed));
            extra_ca_certs.extend(
                settings
                    .extra_ca_certs
                    .iter()
                    .map(|file| layer.locate(file)),
            );
        }
        let paths = Arc::new(GuardedPaths::new(&sources, resolve));
        Ok(Self {
            sources: Arc::new(sources),
            paths,
            ask_in,
            reviewed_lists,
            extra_ca_certs,
        })
    }

    /// Compiles the policy for one extension. It fails on a rule that names a tool or operation
    /// that the extension does not have.
    pub fn scope(&self, extension: &Extension) -> Result<Scope, FileError> {
        Scope::new(self, extension)
    }

    /// Where things are.
    pub fn places(&self) -> &Places {
        &self.sources.places
    }

    /// The mode: the global file's, else the fallback, else Safe Edit.
    pub fn mode(&self) -> Mode {
        self.sources
            .global
            .mode()
            .or(self.sources.fallback_mode)
            .unwrap_or_default()
    }

    /// The name of the active profile.
    pub fn profile(&self) -> Option<&str> {
        self.sources.profile.as_deref()
    }

    /// Where questions may appear, in the order to try.
    pub fn ask_in(&self) -> &[AskPlace] {
        &self.ask_in
    }

    /// How long a call waits for an answer.
    pub fn approval_wait(&self) -> Duration {
        let wait = self
            .sources
            .chosen(|layer| Some(layer.settings.approval_wait?.0));
        wait.unwrap_or(Duration::from_secs(90))
    }

    /// The lists of reviewed code that trusted settings name.
    pub fn reviewed_lists(&self) -> &[ListSource] {
        &self.reviewed_lists
    }

    /// The certificate files that trusted settings name, as absolute paths.
    pub fn extra_ca_certs(&self) -> &[PathBuf] {
        &self.extra_ca_certs
    }

    /// The secrets of every extension that trusted settings name, whether or not it is installed.
    pub fn secrets(&self) -> impl Iterator<Item = Secret> {
        self.sources.trusted_layers().flat_map(|layer| {
            let extensions = layer.settings.extensions.values();
            extensions.flat_map(move |own| layer.secrets(&own.value))
        })
    }

    /// What this policy would be after `portcullis trust`, if that would change anything.
    pub(crate) fn once_trusted(&self) -> Option<Self> {
        self.sources
            .overlays
            .iter()
            .find(|overlay| !overlay.trusted)?;
        let mut sources = Sources::clone(&self.sources);
        sources
            .overlays
            .iter_mut()
            .for_each(|overlay| overlay.trusted = true);
        Some(Self {
            sources: Arc::new(sources),
            ..self.clone()
        })
    }
}

impl GuardedPaths {
    fn new(sources: &Sources, resolve: &dyn Fn(&Path) -> Option<PathBuf>) -> Self {
        let project = sources.places.project.as_deref();
        let resolve = &mut |path: &Path| resolve(path).filter(|target| target != path);
        let mut shared = floor::paths(&sources.places);
        let lists = sources.local_lists();
        shared.extend(lists.map(|file| (Anchored::tree(file), floor::REVIEWED_LIST.entry())));
        let mut links = HashMap::default();
        for layer in sources.layers() {
            let (settings, bases) = (layer.settings, layer.bases());
            for listed in &settings.protected {
                let origin = Some(settings.origin(&listed.value.text, listed.line, None));
                let entry = Entry {
                    when: When::From(listed.value.from),
                    origin,
                    ..Entry::built_in(Effect::Protected, "")
                };
                shared.extend(
                    listed
                        .value
                        .pattern
                        .anchor(bases, true)
                        .map(|anchored| (anchored, entry)),
                );
            }
            let secrets = settings
                .extensions
                .values()
                .filter(|_| layer.trusted)
                .flat_map(|own| &own.value.secrets);
            for file in secrets.filter_map(|secret| secret.from_file.as_deref()) {
                shared.push((
                    Anchored::tree(layer.locate(file)),
                    floor::SECRET_FILE.entry(),
                ));
            }
            let mut remember = |path: &Path| {
                if !links.contains_key(path) {
                    links.insert(path.to_owned(), resolve(path));
                }
                None
            };
            let mut look_up = |capability: &Capability| {
                if let Capability::Fs(_, Some(pattern)) = capability
                    && let Some(anchored) = pattern.anchor(bases, true)
                {
                    anchored.with_links(project, &mut remember);
                }
            };
            for stated in settings
                .stated()
                .filter(|stated| stated.decision != Decision::Allow)
            {
                match stated.rule.subject() {
                    Subject::Capability(capability) => look_up(capability),
                    // Whether a tool's pattern is a path is not known yet, so it is taken for one.
                    Subject::Tool {
                        inside: Some(inside),
                        ..
                    } => {
                        let readings = [
                            Some(inside.as_str()),
                            inside.split_once(':').map(|(_, rest)| rest.trim_start()),
                        ];
                        readings
                            .into_iter()
                            .flatten()
                            .flat_map(Capability::fs)
                            .for_each(|fs| look_up(&fs));
                    }
                    Subject::Tool { .. } => {}
                }
            }
        }
        let mut linked = Vec::with_capacity(shared.len() * 3 / 2);
        for (anchored, entry) in shared {
            linked.extend(
                anchored
                    .with_links(project, resolve)
                    .into_iter()
                    .map(|anchored| (anchored, entry.clone())),
            );
        }
        Self {
            shared: linked,
            links,
        }
    }
}
