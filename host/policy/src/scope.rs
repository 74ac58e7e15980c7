//! The policy compiled for one extension.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use crate::limits::LimitKeys;
use crate::matching::visit_path;
use crate::places::segments;
use crate::policy::{Layer, REVIEW, Sources};
use crate::resources::{Refusal, Resources};
use crate::rule_set::{Effect, Entry, RuleSet};
use crate::settings::Stated;
use crate::tool_rule::{Context, Tools};
use crate::{
    Access, Decision, Extension, ExtensionName, FileError, Invalid, Limits, Mode, Origin, Policy,
    Risk, Rule, Secret, floor,
};

/// Decides the actions of one extension. A tool is given by its place in [`Extension::tools`].
#[derive(Debug)]
pub struct Scope {
    pub(crate) policy: Policy,
    pub(crate) extension: Arc<Extension>,
    pub(crate) tools: Arc<Tools>,
    /// Compiled for the first decision, so that an extension which is only listed costs little under many rules.
    pub(crate) rules: LazyLock<RuleSet, Box<dyn FnOnce() -> RuleSet + Send>>,
    /// For each tool, whether a deny with no pattern removes it.
    denied: Vec<bool>,
    pub(crate) resources: Resources,
    /// The `enabled: false` that turns the extension off.
    pub(crate) disabled: Option<Entry>,
    /// For each tool, whether the active profile has it.
    pub(crate) in_profile: Vec<bool>,
    /// For each tool, why the resource rules leave nothing of it.
    pub(crate) removed: Vec<Option<Refusal>>,
    /// This scope with every overlay trusted, made when a refusal is first explained.
    pub(crate) once_trusted: OnceLock<Option<Box<Scope>>>,
    limits: Limits,
    secrets: Vec<Secret>,
}

impl Scope {
    pub(crate) fn new(policy: &Policy, extension: &Extension) -> Result<Self, FileError> {
        let (sources, name) = (&*policy.sources, &extension.name);
        let tools = Arc::new(tagged_tools(sources, extension)?);
        let resources = Resources::new(sources, extension)?;
        let secrets = sources.trusted_layers().flat_map(|layer| {
            layer
                .own(name)
                .into_iter()
                .flat_map(move |own| layer.secrets(own))
        });
        let named = tool_rules(policy, name, &tools)?;
        let denies =
            |entries: &Vec<Entry>| entries.iter().any(|entry| entry.effect == Effect::Deny);
        let denied = named.whole_tool.iter().map(denies).collect();
        let extension = Arc::new(extension.clone());
        let rest = {
            let (policy, extension, tools) = (policy.clone(), extension.clone(), tools.clone());
            move || with_the_rest(named, &policy, &extension, &tools)
        };
        Ok(Self {
            denied,
            rules: LazyLock::new(Box::new(rest)),
            disabled: sources
                .layers()
                .find_map(|layer| disabling(layer, name))
                .map(|origin| Entry::stated(Effect::Deny, Some(origin))),
            in_profile: profile_tools(sources, &tools)?,
            removed: extension
                .tools
                .iter()
                .map(|tool| resources.refuses_tool(tool))
                .collect(),
            once_trusted: OnceLock::new(),
            limits: limits(sources, name),
            secrets: secrets.collect(),
            policy: policy.clone(),
            extension,
            tools,
            resources,
        })
    }

    /// Whether a tool is listed: it is not if no call of it could ever pass.
    pub fn offers(&self, tool: usize) -> bool {
        self.disabled.is_none()
            && self.in_profile.get(tool) == Some(&true)
            && self.removed[tool].is_none()
            && !self.denied[tool]
    }

    fn has_whole_tool(&self, tool: Option<usize>, effect: Effect) -> bool {
        let entries = tool.and_then(|tool| self.rules.whole_tool.get(tool));
        entries.is_some_and(|entries| entries.iter().any(|entry| entry.effect == effect))
    }

    /// Whether anything within the reach goes unasked, wherever it is.
    fn allows_everywhere(&self, tool: Option<usize>) -> bool {
        self.policy.mode() == Mode::FullControl || self.has_whole_tool(tool, Effect::Allow)
    }

    /// A tool's tag, after the person's own.
    pub fn risk(&self, tool: usize) -> Risk {
        self.tools
            .tags(tool)
            .map_or(Risk::Execute, |tags| tags.risk)
    }

    /// Whether `folder` lies above something that may be read unasked. A guest may then look it
    /// up, but not list it.
    pub fn passes_through(&self, tool: Option<usize>, folder: &Path) -> bool {
        let below = |index: &crate::pattern::Index<Entry>, path: &Path| {
            index.any_below(segments(path), |entry| entry.concerns(tool))
        };
        let reaches = |path: &Path| below(&self.rules.reach.fs, path);
        let places = self.policy.places();
        let to_project = || {
            places
                .project
                .as_deref()
                .is_some_and(|project| project.starts_with(folder) && reaches(project))
        };
        let unasked = || {
            self.allows_everywhere(tool)
                || places.in_project(folder)
                || to_project()
                || below(&self.rules.allows.fs, folder)
        };
        if self.disabled.is_some()
            || tool.is_some_and(|tool| !self.offers(tool))
            || !reaches(folder)
            || !unasked()
        {
            return false;
        }
        // No file has this name, so only a pattern for everything beneath the folder matches it.
        let mut sealed = false;
        visit_path(
            &self.rules.guards.fs,
            &folder.join("\0/\0"),
            Access::Read,
            &mut |entry| {
                sealed |= entry.concerns(tool) && entry.effect != Effect::Protected;
            },
        );
        !sealed
    }

    /// The bounds on each call.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The headers that the host adds to this extension's requests.
    pub fn secrets(&self) -> &[Secret] {
        &self.secrets
    }

    /// The most that it can ever get: its needs, and the needs and allows in its own settings.
    pub fn reach(&self) -> Vec<Rule> {
        let name = &self.extension.name;
        let stated = self
            .policy
            .sources
            .trusted_layers()
            .filter_map(|layer| layer.own(name))
            .flat_map(|own| {
                let allows = own
                    .rules
                    .stated(None)
                    .filter(|stated| stated.decision == Decision::Allow);
                let allows = allows
                    .map(|stated| stated.rule)
                    .filter(|rule| self.widens_reach(rule));
                own.needs.iter().map(|need| &need.value.0).chain(allows)
            });
        let mut seen = HashSet::new();
        self.extension
            .needs
            .iter()
            .chain(stated)
            .filter(|rule| seen.insert(rule.as_str()))
            .cloned()
            .collect()
    }

    fn widens_reach(&self, allow: &Rule) -> bool {
        allow.is_capability()
            || self.alone(allow).is_some_and(|rules| {
                !(rules.reach.fs.is_empty()
                    && rules.reach.exec.is_empty()
                    && rules.reach.net.is_empty())
            })
    }

    /// Compiles one allow as though it stood in this extension's global settings.
    pub(crate) fn alone(&self, allow: &Rule) -> Option<RuleSet> {
        let bases = self.policy.sources.global_layer().bases();
        let context = Context {
            policy: &self.policy,
            tools: &self.tools,
            bases,
            own: true,
        };
        let mut rules = RuleSet::new(self.tools.all.len());
        rules
            .add_rule(allow, Entry::stated(Effect::Allow, None), context)
            .ok()?;
        Some(rules)
    }

    /// Whether any variable could be allowed. If not, the environment need not be looked at.
    pub fn env_names_possible(&self) -> bool {
        let whole_tool =
            || (0..self.tools.all.len()).any(|tool| self.has_whole_tool(Some(tool), Effect::Allow));
        !self.rules.reach.env.is_empty() && (!self.rules.allows.env.is_empty() || whole_tool())
    }

    /// The folders and files under which anything could be allowed unasked, within the reach.
    /// It is an upper bound, and one may lie inside another: `decide` says what holds in each.
    pub fn roots(&self, tool: Option<usize>) -> Vec<PathBuf> {
        let with = |wanted: Effect| -> BTreeSet<&Path> {
            let roots = self.rules.roots.iter();
            let roots = roots
                .filter(|(_, effect, only)| *effect == wanted && (only.is_none() || *only == tool));
            roots.map(|(path, ..)| path.as_path()).collect()
        };
        let (mut unasked, reach) = (with(Effect::Allow), with(Effect::Reach));
        unasked.extend(self.policy.places().project.as_deref());
        unasked.extend(self.allows_everywhere(tool).then_some(Path::new("/")));
        let inside = |path: &Path, others: &BTreeSet<&Path>| {
            path.ancestors().any(|above| others.contains(above))
        };
        let both = unasked
            .union(&reach)
            .filter(|path| inside(path, &unasked) && inside(path, &reach));
        both.map(|path| path.to_path_buf()).collect()
    }

    /// The whole paths that the floor, denies, asks and protected names guard, and the targets of
    /// their links. Some are closed only to writing, or to one tool: `decide` says which. A name
    /// that counts at any depth is given for the top of the project only.
    pub fn closed_anchors(&self) -> Vec<PathBuf> {
        let shared = self
            .policy
            .paths
            .shared
            .iter()
            .filter(|(anchored, _)| anchored.is_whole());
        let all: BTreeSet<&PathBuf> = shared
            .map(|(anchored, _)| &anchored.prefix)
            .chain(&self.rules.closed)
            .collect();
        all.into_iter().cloned().collect()
    }

    /// The names of the programs that are denied whatever their arguments. A deny whose name has
    /// a wildcard is not among them: `decide` finds those.
    pub fn denied_programs(&self, tool: Option<usize>) -> Vec<String> {
        let denied = self
            .rules
            .programs
            .iter()
            .filter(|(_, only)| only.is_none() || *only == tool);
        let all: BTreeSet<&str> = denied
            .map(|(name, _)| name.as_str())
            .chain(floor::PROGRAMS)
            .collect();
        all.into_iter().map(str::to_owned).collect()
    }
}

/// The rules in force for an extension, each with its file.
fn in_force<'a>(
    policy: &'a Policy,
    name: &'a ExtensionName,
) -> impl Iterator<Item = (Layer<'a>, Stated<'a>)> {
    let all = policy.sources.layers();
    all.flat_map(move |layer| layer.stated_for(name).map(move |stated| (layer, stated)))
        .filter(|(layer, stated)| layer.trusted || stated.decision != Decision::Allow)
}

fn entry(layer: Layer, stated: &Stated) -> Entry {
    let origin = layer
        .settings
        .origin(stated.rule.as_str(), stated.line, stated.reason);
    Entry::stated(stated.decision.into(), Some(origin))
}

/// Only a rule that names a tool can be wrong for an extension.
fn tool_rules(policy: &Policy, name: &ExtensionName, tools: &Tools) -> Result<RuleSet, FileError> {
    let mut rules = RuleSet::new(tools.all.len());
    for (layer, stated) in in_force(policy, name).filter(|(_, stated)| !stated.rule.is_capability())
    {
        let context = Context::of(&stated, layer, policy, tools);
        rules
            .add_rule(stated.rule, entry(layer, &stated), context)
            .map_err(|why| layer.settings.error(stated.line, why))?;
    }
    Ok(rules)
}

fn with_the_rest(
    mut rules: RuleSet,
    policy: &Policy,
    extension: &Extension,
    tools: &Tools,
) -> RuleSet {
    rules.guards.fs.share(&policy.paths);
    for layer in policy.sources.trusted_layers() {
        let declared = extension.needs.iter().filter(|_| layer.folder.is_none());
        let added = layer
            .own(&extension.name)
            .into_iter()
            .flat_map(|own| &own.needs);
        for need in declared
            .chain(added.map(|need| &need.value.0))
            .filter_map(Rule::capability)
        {
            rules.add(
                need,
                Entry::stated(Effect::Reach, None),
                layer.bases(),
                policy,
            );
        }
    }
    for (layer, stated) in in_force(policy, &extension.name) {
        if let Some(capability) = stated.rule.capability() {
            let context = Context::of(&stated, layer, policy, tools);
            rules.add_capability(capability, entry(layer, &stated), context);
        }
    }
    rules
}

fn disabling(layer: Layer, name: &ExtensionName) -> Option<Arc<Origin>> {
    let enabled = layer
        .own(name)?
        .enabled
        .as_ref()
        .filter(|enabled| !enabled.value)?;
    Some(layer.settings.origin("enabled: false", enabled.line, None))
}

fn tagged_tools(sources: &Sources, extension: &Extension) -> Result<Tools, FileError> {
    let mut tools = Tools::new(extension);
    let mut own_tags = vec![None::<Risk>; tools.all.len()];
    for layer in sources.trusted_layers() {
        for (name, tag) in layer
            .own(&extension.name)
            .into_iter()
            .flat_map(|own| &own.tools)
        {
            let tool = tools
                .position(&extension.name.public_name(name))
                .ok_or_else(|| {
                    let known = extension.tools.iter().map(|(name, _)| name.as_str());
                    layer
                        .settings
                        .error(tag.line, Invalid::unknown("tool", name, known))
                })?;
            // Where files disagree the safer tag wins: a ceiling for a component, and for a native
            // add-on the cue to ask.
            let safer = if extension.native {
                Risk::max
            } else {
                Risk::min
            };
            let risk = own_tags[tool].map_or(tag.value.risk, |other| safer(other, tag.value.risk));
            own_tags[tool] = Some(risk);
            tools.all[tool].1.risk = risk;
        }
    }
    Ok(tools)
}

/// A profile that several files define has only the tools that all of them keep.
fn profile_tools(sources: &Sources, tools: &Tools) -> Result<Vec<bool>, FileError> {
    let mut kept = vec![true; tools.all.len()];
    let Some(name) = sources.profile.as_deref() else {
        return Ok(kept);
    };
    let mut max_risk = if name == REVIEW {
        Risk::Read
    } else {
        Risk::Execute
    };
    for layer in sources.trusted_layers() {
        let Some(profile) = layer.settings.profiles.get(name) else {
            continue;
        };
        max_risk = max_risk.min(profile.max_risk.unwrap_or(max_risk));
        let mut listed = vec![profile.tools.is_none(); kept.len()];
        for name in profile.tools.iter().flatten() {
            listed[tools
                .named(&name.value, false)
                .map_err(|why| layer.settings.error(name.line, why))?]
            .fill(true);
        }
        kept.iter_mut()
            .zip(listed)
            .for_each(|(kept, listed)| *kept &= listed);
    }
    Ok(kept
        .into_iter()
        .zip(&tools.all)
        .map(|(kept, (_, tags))| kept && tags.risk <= max_risk)
        .collect())
}

fn limits(sources: &Sources, name: &ExtensionName) -> Limits {
    fn one<T: Ord + Copy>(
        sources: &Sources,
        name: &ExtensionName,
        default: T,
        key: fn(&LimitKeys) -> Option<T>,
    ) -> T {
        let value = |layer: Layer| key(&layer.own(name)?.limits);
        let untrusted = sources
            .layers()
            .filter(|layer| !layer.trusted)
            .filter_map(value);
        untrusted.fold(sources.chosen(value).unwrap_or(default), T::min)
    }
    let default = Limits::default();
    Limits {
        timeout: one(sources, name, default.timeout, |keys| Some(keys.timeout?.0)),
        memory: one(sources, name, default.memory, |keys| Some(keys.memory?.0)),
        output: one(sources, name, default.output, |keys| Some(keys.output?.0)),
        child_timeout: one(sources, name, default.child_timeout, |keys| {
            Some(keys.child_timeout?.0)
        }),
    }
}
