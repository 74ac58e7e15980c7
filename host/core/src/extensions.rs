//! The extensions of one snapshot. An installed one is read when it is first needed, so a call pays only for its own.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use portcullis_policy::{ExtensionName, Policy, nearest, printable};

use crate::host::Shared;
use crate::install::Installed;
use crate::plugin::Plugin;
use crate::snapshot::Governed;
use crate::watched::Watched;
use crate::{Error, ErrorKind, Result};

pub(crate) struct Extensions {
    policy: Policy,
    pub(crate) installed: Installed,
    /// The program's own come first, and of two that clash the earlier is kept.
    slots: Vec<Slot>,
}

struct Slot {
    name: ExtensionName,
    /// How its tools' public names start.
    prefix: String,
    /// What an earlier snapshot had under this name, which may be compiled already.
    earlier: Option<Arc<Plugin>>,
    loaded: OnceLock<Result<Loaded>>,
}

struct Loaded {
    governed: Arc<Governed>,
    /// Public names, each with its index among the plugin's tools.
    tools: HashMap<String, usize>,
}

impl Slot {
    fn new(name: &ExtensionName, earlier: Option<Arc<Plugin>>) -> Self {
        Self {
            name: name.clone(),
            prefix: name.public_name(""),
            earlier,
            loaded: OnceLock::new(),
        }
    }

    fn plugin(&self) -> Option<Arc<Plugin>> {
        match self.loaded.get() {
            Some(loaded) => Some(loaded.as_ref().ok()?.governed.plugin.clone()),
            None => self.earlier.clone(),
        }
    }
}

impl Extensions {
    pub(crate) fn load(
        host: &Shared,
        policy: &Policy,
        last: Option<&Self>,
        watched: &mut Watched,
    ) -> Result<Self> {
        let installed = host
            .home
            .as_ref()
            .map(|home| Installed::load(home, policy, watched))
            .transpose()?;
        let mut all = Self {
            policy: policy.clone(),
            installed: installed.unwrap_or_default(),
            slots: Vec::new(),
        };
        for plugin in &host.plugins {
            let loaded = all.govern(all.slots.len(), plugin.clone())?;
            let loaded = all
                .installed
                .revocations()
                .check(plugin.name(), plugin.digest)
                .map(|()| loaded);
            all.slots.push(Slot {
                loaded: loaded.into(),
                ..Slot::new(plugin.name(), None)
            });
        }
        let last = last.iter().flat_map(|last| &last.slots);
        let mut earlier: HashMap<_, _> = last
            .filter_map(|slot| Some((&slot.name, slot.plugin()?)))
            .collect();
        all.slots.extend(
            all.installed
                .names()
                .map(|name| Slot::new(name, earlier.remove(name))),
        );
        Ok(all)
    }

    fn loaded(&self, position: usize) -> Result<&Loaded, &Error> {
        let slot = &self.slots[position];
        let load = || {
            self.govern(
                position,
                self.installed.plugin(&slot.name, slot.earlier.as_ref())?,
            )
        };
        slot.loaded.get_or_init(load).as_ref()
    }

    /// Puts a plugin under the policy, unless it clashes with one before `position`.
    fn govern(&self, position: usize, plugin: Arc<Plugin>) -> Result<Loaded> {
        let (prefix, tools): (_, HashMap<_, _>) = (
            plugin.name().public_name(""),
            plugin.public_names().zip(0..).collect(),
        );
        for (position, other) in self.slots[..position].iter().enumerate() {
            if other.name == *plugin.name() {
                return Err(Error::usage(format!(
                    "two extensions are both called {}",
                    other.name
                )));
            }
            if (prefix.starts_with(&other.prefix) || other.prefix.starts_with(&prefix))
                && let Ok(other) = self.loaded(position)
                && let Some(name) = other
                    .tools
                    .keys()
                    .filter(|name| tools.contains_key(*name))
                    .min()
            {
                return Err(Error::usage(format!(
                    "two extensions both have a tool called {name}"
                )));
            }
        }
        let scope = self.policy.scope(&plugin.extension)?;
        Ok(Loaded {
            governed: Arc::new(Governed { plugin, scope }),
            tools,
        })
    }

    /// Those that can be used.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Governed>> {
        (0..self.slots.len()).filter_map(|position| Some(&self.loaded(position).ok()?.governed))
    }

    /// The others, each with the error that a call of it gets.
    pub(crate) fn unusable(&self) -> impl Iterator<Item = (&ExtensionName, &Error)> {
        self.slots
            .iter()
            .enumerate()
            .filter_map(|(position, slot)| Some((&slot.name, self.loaded(position).err()?)))
    }

    pub(crate) fn tool(&self, given: &str) -> Result<(&Arc<Governed>, usize)> {
        let respelt = given.contains('-').then(|| given.replace('-', "_"));
        let name = respelt.as_deref().unwrap_or(given);
        let mut problem = None;
        for (position, _) in self
            .slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| name.starts_with(&slot.prefix))
        {
            match self
                .loaded(position)
                .map(|loaded| (&loaded.governed, loaded.tools.get(name)))
            {
                Ok((governed, Some(&tool))) => return Ok((governed, tool)),
                Ok(_) => {}
                Err(error) => problem = Some(error),
            }
        }
        let known = || {
            self.iter()
                .flat_map(|governed| governed.plugin.public_names())
        };
        Err(problem
            .cloned()
            .unwrap_or_else(|| unknown("tool", given, known(), "portcullis tools")))
    }

    pub(crate) fn named(&self, name: &ExtensionName) -> Result<&Arc<Governed>> {
        let known = self.slots.iter().map(|slot| slot.name.to_string());
        let position = self.slots.iter().position(|slot| slot.name == *name);
        let position = position
            .ok_or_else(|| unknown("extension", name.as_str(), known, "portcullis list"))?;
        self.loaded(position)
            .map(|loaded| &loaded.governed)
            .map_err(Error::clone)
    }
}

pub(crate) fn unknown(
    what: &str,
    name: &str,
    known: impl Iterator<Item = String>,
    lister: &str,
) -> Error {
    let mut known: Vec<_> = known.collect();
    known.sort_unstable();
    let help = match nearest(name, known.iter().map(String::as_str)) {
        Some(nearest) => format!("Did you mean `{nearest}`?"),
        None => format!("`{lister}` shows the ones that there are."),
    };
    Error::new(
        ErrorKind::NotFound,
        format!("there is no {what} called `{}`. {help}", printable(name)),
    )
}
