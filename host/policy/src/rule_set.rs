//! The rules that concern one extension, compiled into indexes.

use std::path::PathBuf;
use std::sync::Arc;

use crate::path_index::PathIndex;
use crate::pattern::{Anchored, Bases, Index, Part};
use crate::request::Scheme;
use crate::rule::Capability;
use crate::{Access, Decision, Origin, Policy};

/// What a match means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Floor,
    Deny,
    Ask,
    Protected,
    Allow,
    Reach,
}

impl From<Decision> for Effect {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Allow => Self::Allow,
            Decision::Ask => Self::Ask,
            Decision::Deny => Self::Deny,
        }
    }
}

impl Effect {
    /// Whatever restricts is matched generously, and whatever permits strictly.
    pub fn is_generous(self) -> bool {
        !matches!(self, Self::Allow | Self::Reach)
    }
}

/// What must hold besides the pattern.
#[derive(Clone, Copy, Debug)]
pub(crate) enum When {
    Always,
    UpTo(Access),
    From(Access),
    /// The name does not end like an example's.
    NotExample,
    Request {
        method: Option<&'static str>,
        scheme: Option<Scheme>,
        has_path: bool,
    },
}

/// A pattern's meaning in an index.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub effect: Effect,
    pub when: When,
    /// The one tool that it is limited to.
    pub tool: Option<usize>,
    /// Its path or host has no wildcard, so as an allow it lifts a protected name.
    pub exact: bool,
    /// The rule, unless it is built in.
    pub origin: Option<Arc<Origin>>,
    /// What a built-in one guards.
    pub what: &'static str,
}

impl Entry {
    pub const fn built_in(effect: Effect, what: &'static str) -> Self {
        Self {
            effect,
            when: When::Always,
            tool: None,
            exact: false,
            origin: None,
            what,
        }
    }

    pub fn stated(effect: Effect, origin: Option<Arc<Origin>>) -> Self {
        Self {
            origin,
            ..Self::built_in(effect, "")
        }
    }

    pub fn concerns(&self, tool: Option<usize>) -> bool {
        self.tool.is_none() || self.tool == tool
    }
}

/// One index for each kind of action.
#[derive(Debug)]
pub(crate) struct Indexes {
    pub fs: PathIndex,
    pub exec: Index<Entry>,
    pub net: Index<Entry>,
    pub env: Index<Entry>,
    /// By the tool's public name, its operation and its main argument.
    pub call: Index<Entry>,
}

impl Indexes {
    fn new(generous: bool) -> Self {
        let new = || Index::new(generous);
        Self {
            fs: PathIndex::new(generous),
            exec: new(),
            net: new(),
            env: new(),
            call: new(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct RuleSet {
    /// The floor, denies, asks and protected names.
    pub guards: Indexes,
    pub allows: Indexes,
    pub reach: Indexes,
    /// For each tool, the denies and allows that have no pattern, and so cover all its effects.
    pub whole_tool: Vec<Vec<Entry>>,
    /// The literal start of each `fs` allow and need.
    pub roots: Vec<(PathBuf, Effect, Option<usize>)>,
    /// The whole paths that denies and asks name.
    pub closed: Vec<PathBuf>,
    /// The programs that are denied whatever their arguments.
    pub programs: Vec<(String, Option<usize>)>,
}

impl RuleSet {
    pub fn new(tools: usize) -> Self {
        Self {
            guards: Indexes::new(true),
            allows: Indexes::new(false),
            reach: Indexes::new(false),
            whole_tool: vec![Vec::new(); tools],
            roots: Vec::new(),
            closed: Vec::new(),
            programs: Vec::new(),
        }
    }

    pub fn indexes(&mut self, effect: Effect) -> &mut Indexes {
        match effect {
            Effect::Allow => &mut self.allows,
            Effect::Reach => &mut self.reach,
            _ => &mut self.guards,
        }
    }

    pub fn add_path(&mut self, anchored: &Anchored, entry: Entry) {
        self.indexes(entry.effect).fs.add(anchored.clone(), entry);
    }

    pub fn add(
        &mut self,
        capability: &Capability,
        mut entry: Entry,
        bases: Bases,
        policy: &Policy,
    ) {
        let (effect, generous) = (entry.effect, entry.effect.is_generous());
        let everything = || vec![Part::Many];
        match capability {
            Capability::Fs(access, pattern) => {
                entry.when =
                    access.map_or(When::Always, if generous { When::From } else { When::UpTo });
                entry.exact = pattern.as_ref().is_some_and(|pattern| pattern.is_literal());
                let anchored = pattern
                    .as_ref()
                    .map_or(Some(Anchored::tree("/")), |pattern| {
                        pattern.anchor(bases, generous)
                    });
                if let Some(anchored) = anchored {
                    self.add_fs(anchored, entry, policy);
                }
            }
            Capability::Exec(pattern) => {
                let program = pattern.as_ref().and_then(|pattern| pattern.whole_program());
                self.programs.extend(
                    program
                        .filter(|_| effect == Effect::Deny)
                        .map(|name| (name.to_owned(), entry.tool)),
                );
                let parts = match pattern {
                    None => Some(everything()),
                    Some(pattern) if generous => Some(pattern.generous()),
                    Some(pattern) => pattern.strict(bases),
                };
                if let Some(parts) = parts {
                    self.indexes(effect).exec.insert(&parts, entry);
                }
            }
            Capability::Net(method, pattern) => {
                let pattern = pattern.as_ref();
                let scheme = pattern.and_then(|pattern| pattern.scheme(generous));
                let has_path = pattern.is_some_and(|pattern| pattern.has_path());
                entry.when = When::Request {
                    method: *method,
                    scheme,
                    has_path,
                };
                entry.exact = pattern.is_some_and(|pattern| pattern.names_host());
                self.indexes(effect).net.insert(
                    &pattern.map_or_else(everything, |pattern| pattern.parts(generous)),
                    entry,
                );
            }
            Capability::Env(name) => self
                .indexes(effect)
                .env
                .insert(&[name.clone().unwrap_or(Part::Many)], entry),
        }
    }

    fn add_fs(&mut self, anchored: Anchored, entry: Entry, policy: &Policy) {
        if !entry.effect.is_generous() {
            self.roots
                .push((anchored.prefix.clone(), entry.effect, entry.tool));
            return self.add_path(&anchored, entry);
        }
        let project = policy.places().project.as_deref();
        for anchored in
            anchored.with_links(project, &mut |path| policy.paths.links.get(path)?.clone())
        {
            self.add_path(&anchored, entry.clone());
            self.closed
                .extend(anchored.is_whole().then_some(anchored.prefix));
        }
    }
}
