//! What the settings already give a name. They outlast a removal, so other bytes could inherit them unseen.

use std::fmt;

use portcullis_policy::{ExtensionName, Gift, Grant, Rule, Settings};
use serde::Serialize;

use super::wording::{need_line, section};
use super::{Inspection, Installs};
use crate::Result;
use crate::trust::Trust;
use crate::watched::Watched;

/// What the settings give one name. It displays as indented lines for a person, each after a line break.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Grants(Vec<Grant>);

impl Grants {
    /// Whether the settings give it nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those in force for this name alone, in a form that is the same in every folder and however a file is laid out.
    pub(super) fn particular(&self) -> String {
        let lines: std::collections::BTreeSet<_> = self
            .0
            .iter()
            .filter(|grant| !grant.waiting_for_trust && !is_shared(grant))
            .map(|grant| format!("{:?} {:?}\n", grant.file, grant.gives))
            .collect();
        lines.into_iter().collect()
    }
}

fn is_shared(grant: &Grant) -> bool {
    matches!(grant.gives, Gift::SharedAllow(_))
}

impl fmt::Display for Grants {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut files = self
            .0
            .chunk_by(|a, b| a.file == b.file)
            .filter_map(|grants| Some((grants.first()?, grants)));
        files.try_for_each(|(first, grants)| {
            let when = if first.waiting_for_trust {
                ", once you trust it"
            } else {
                ""
            };
            let title = format!("in {}{when}", first.file.display());
            section(
                &portcullis_policy::printable(&title),
                grants.iter().map(line),
            )
            .lines()
            .try_for_each(|line| write!(f, "\n  {line}"))
        })
    }
}

fn line(grant: &Grant) -> String {
    let rule = |rule: &Rule| match rule.is_capability() {
        true => need_line(rule),
        false => rule.to_string(),
    };
    let what = match &grant.gives {
        Gift::Need(need) => format!("need: {}", rule(need)),
        Gift::Allow(allow) => format!("allow, with no question: {}", rule(allow)),
        Gift::SharedAllow(allow) => format!(
            "allow for every extension, within its needs: {}",
            rule(allow)
        ),
        Gift::Secret { header, host } => format!("secret: the {header} header for {host}"),
        Gift::Tag { tool, risk } => format!("your own tag: {tool} [{risk}]"),
        Gift::Limits(keys) => format!("your own limits: {}", keys.join(", ")),
    };
    format!("line {}, {what}", grant.line)
}

impl Installs<'_> {
    /// What the settings give this name and no other, whether or not it is installed.
    pub fn grants_to(&self, name: &ExtensionName) -> Result<Grants> {
        let mut grants = self.grants(name, &[])?;
        grants.0.retain(|grant| !is_shared(grant));
        Ok(grants)
    }

    pub(crate) fn with_grants(&self, inspection: Inspection) -> Result<Inspection> {
        Ok(Inspection {
            grants: self.grants(&inspection.name, &inspection.needs)?,
            ..inspection
        })
    }

    pub(super) fn grants(&self, name: &ExtensionName, needs: &[Rule]) -> Result<Grants> {
        let policy = &self.host().snapshot()?.policy;
        Ok(Grants(policy.grants(
            name,
            needs,
            &self.trusted_elsewhere()?,
        )))
    }

    /// An install serves every project, so the others' settings count too. One that cannot be read gives nothing.
    fn trusted_elsewhere(&self) -> Result<Vec<Settings>> {
        let here = self.admin.settings().overlays()?;
        let trust = Trust::load(self.admin.home, &mut Watched::default())?;
        let read = |file: &std::path::Path| {
            let bytes = Watched::default().read(file).ok()??;
            Settings::parse(file, &bytes)
                .ok()
                .filter(|_| trust.covers(file, &bytes))
        };
        let elsewhere = trust
            .files()
            .filter(|file| here.iter().all(|here| here.path != *file));
        Ok(elsewhere.filter_map(read).collect())
    }
}
