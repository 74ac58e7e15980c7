//! What the settings give by name, or will once they are trusted. Whatever is installed under that name gets it.

use std::mem::discriminant;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::rule::Subject;
use crate::{Decision, ExtensionName, Policy, Risk, Rule, Settings};

/// One entry of the settings that gives an extension something.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Grant {
    /// What it gives.
    #[serde(flatten)]
    pub gives: Gift,
    /// Its settings file.
    pub file: PathBuf,
    /// Its line, or that of the extension's block.
    pub line: usize,
    /// It is in an overlay, and has no effect until that is trusted.
    pub waiting_for_trust: bool,
}

/// What a [`Grant`] gives.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Gift {
    /// More reach.
    Need(Rule),
    /// An allow in the extension's own block, or one that names its tools.
    Allow(Rule),
    /// An allow for every extension, of a capability that this one has in its reach.
    SharedAllow(Rule),
    /// A header on its requests.
    Secret {
        /// The header's name.
        header: String,
        /// Where it is sent.
        host: String,
    },
    /// The person's own tag.
    Tag {
        /// The tool's public name.
        tool: String,
        /// Its risk, in place of its author's.
        risk: Risk,
    },
    /// Limits in place of the defaults, by their keys.
    Limits(Vec<&'static str>),
}

impl Policy {
    /// What the settings give to `name`, whether or not it is installed. `needs` are the extension's own, and
    /// `elsewhere` are the trusted settings of other projects.
    pub fn grants(
        &self,
        name: &ExtensionName,
        needs: &[Rule],
        elsewhere: &[Settings],
    ) -> Vec<Grant> {
        let here = self
            .sources
            .layers()
            .map(|layer| (layer.settings, layer.trusted));
        let files = here.chain(elsewhere.iter().map(|settings| (settings, true)));
        let mut grants = Vec::new();
        for (settings, trusted) in files {
            grants.extend(
                gifts(settings, name)
                    .into_iter()
                    .map(|(gives, line)| Grant {
                        gives,
                        file: settings.file.clone(),
                        line,
                        waiting_for_trust: !trusted,
                    }),
            );
        }
        let added = grants.iter().filter_map(|grant| match &grant.gives {
            Gift::Need(rule) | Gift::Allow(rule) => Some(rule),
            _ => None,
        });
        let kind = |rule: &Rule| rule.capability().map(discriminant);
        let reach: std::collections::HashSet<_> =
            needs.iter().chain(added).filter_map(kind).collect();
        grants.retain(|grant| match &grant.gives {
            Gift::SharedAllow(rule) => kind(rule).is_some_and(|kind| reach.contains(&kind)),
            _ => true,
        });
        grants
    }

    /// The projects' settings files whose `reviewed_lists` wait for trust.
    pub fn lists_waiting_for_trust(&self) -> impl Iterator<Item = &Path> {
        self.sources
            .layers()
            .filter(|layer| !layer.trusted && !layer.settings.reviewed_lists.is_empty())
            .map(|layer| layer.settings.file())
    }
}

fn gifts(settings: &Settings, name: &ExtensionName) -> Vec<(Gift, usize)> {
    let prefix = name.public_name("");
    let allows = settings
        .stated()
        .filter(|stated| stated.decision == Decision::Allow);
    let allows = allows.filter_map(|stated| {
        let rule = stated.rule.clone();
        let gift = match (stated.extension, stated.rule.subject()) {
            (Some(owner), _) => (owner == name).then_some(Gift::Allow(rule)),
            (None, Subject::Capability(_)) => Some(Gift::SharedAllow(rule)),
            (None, Subject::Tool { name: tool, .. }) => tool
                .all_of()
                .map_or(tool.as_str().starts_with(&prefix), |all| all == prefix)
                .then_some(Gift::Allow(rule)),
        };
        Some((gift?, stated.line))
    });
    let mut gifts: Vec<_> = allows.collect();
    if let Some(block) = settings.extensions.get(name) {
        let own = &block.value;
        for need in &own.needs {
            gifts.push((Gift::Need(need.value.0.clone()), need.line));
        }
        for secret in &own.secrets {
            let (header, host) = (secret.header.clone(), secret.host.clone());
            gifts.push((Gift::Secret { header, host }, block.line));
        }
        for (tool, tag) in &own.tools {
            let (tool, risk) = (name.public_name(tool), tag.value.risk);
            gifts.push((Gift::Tag { tool, risk }, tag.line));
        }
        let limits = [
            own.limits.timeout.map(|_| "timeout"),
            own.limits.memory.map(|_| "memory"),
            own.limits.output.map(|_| "output"),
            own.limits.child_timeout.map(|_| "child_timeout"),
        ];
        let limits: Vec<_> = limits.into_iter().flatten().collect();
        if !limits.is_empty() {
            gifts.push((Gift::Limits(limits), block.line));
        }
    }
    // What is the extension's alone must not be lost among what all have.
    gifts.sort_by_key(|(gift, line)| (matches!(gift, Gift::SharedAllow(_)), *line));
    gifts
}
