//! Everything that the policy holds, for `permissions list`.

use std::path::PathBuf;

use serde::Serialize;

use crate::rule_set::Effect;
use crate::{Access, Decision, ExtensionName, Policy, floor};

/// An allow, ask or deny.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListedRule {
    /// The list that it is in.
    pub decision: Decision,
    /// The rule as written.
    pub rule: String,
    /// The extension that it is limited to.
    pub extension: Option<ExtensionName>,
    /// The reason written beside it.
    pub reason: Option<String>,
    /// Its settings file.
    pub file: PathBuf,
    /// Its line.
    pub line: Option<usize>,
    /// It is in an overlay, and has no effect until that is trusted.
    pub waiting_for_trust: bool,
}

/// An entry of an extension's `permissions` block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListedResourceRule {
    /// Allow or deny.
    pub decision: Decision,
    /// The extension that it narrows.
    pub extension: ExtensionName,
    /// The entry in a line, such as `deny account [any method]`.
    pub text: String,
    /// The resources that it names.
    pub resources: Vec<String>,
    /// The methods that it names, or `None` for any.
    pub methods: Option<Vec<String>>,
    /// Its settings file.
    pub file: PathBuf,
    /// Its line.
    pub line: Option<usize>,
    /// It is an allow in an overlay, and can only narrow until that is trusted.
    pub waiting_for_trust: bool,
}

/// An entry of the floor, or a protected name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListedGuard {
    /// What it covers, written like a rule where a rule can say it.
    pub rule: String,
    /// What it guards.
    pub reason: String,
    /// The settings file that adds it, unless it is built in.
    pub file: Option<PathBuf>,
    /// Its line in that file.
    pub line: Option<usize>,
}

fn built_in(rule: impl Into<String>, reason: &str) -> ListedGuard {
    ListedGuard {
        rule: rule.into(),
        reason: reason.to_owned(),
        file: None,
        line: None,
    }
}

fn fs_rule(from: Access, path: &str) -> String {
    if from == Access::Read {
        format!("fs({path})")
    } else {
        format!("fs({from}:{path})")
    }
}

fn built_in_paths(effect: Effect) -> impl Iterator<Item = ListedGuard> {
    floor::GUARDS
        .iter()
        .filter(move |guard| guard.effect == effect)
        .flat_map(|guard| {
            guard.paths.iter().map(|path| {
                let spared = (*path == floor::ENV_VARIANTS)
                    .then(|| format!(", unless it ends in {}", floor::ENV_EXAMPLES.join(", ")));
                built_in(
                    fs_rule(guard.from, path),
                    &format!("{}{}", guard.what, spared.unwrap_or_default()),
                )
            })
        })
}

impl Policy {
    /// Every allow, ask and deny, file by file.
    pub fn rules(&self) -> Vec<ListedRule> {
        let listed = self.sources.layers().flat_map(|layer| {
            layer.settings.stated().map(move |stated| ListedRule {
                decision: stated.decision,
                rule: stated.rule.to_string(),
                extension: stated.extension.cloned(),
                reason: stated.reason.map(str::to_owned),
                file: layer.settings.file.clone(),
                line: Some(stated.line),
                waiting_for_trust: !layer.trusted && stated.decision == Decision::Allow,
            })
        });
        listed.collect()
    }

    /// Every resource rule, file by file.
    pub fn resource_rules(&self) -> Vec<ListedResourceRule> {
        let mut listed = Vec::new();
        for layer in self.sources.layers() {
            for (name, own) in &layer.settings.extensions {
                let rules = own
                    .value
                    .permissions
                    .iter()
                    .flat_map(|block| block.value.rules());
                listed.extend(rules.map(|(decision, rule)| {
                    ListedResourceRule {
                        decision,
                        extension: name.clone(),
                        text: rule.value.text(decision, &rule.value.resources),
                        resources: rule.value.resources.clone(),
                        methods: rule
                            .value
                            .methods
                            .as_ref()
                            .map(|methods| methods.0.to_vec()),
                        file: layer.settings.file.clone(),
                        line: Some(rule.line),
                        waiting_for_trust: !layer.trusted && decision == Decision::Allow,
                    }
                }));
            }
        }
        listed
    }

    /// What is denied whatever the settings say.
    pub fn floor(&self) -> Vec<ListedGuard> {
        let places = self.places();
        let secrets = self.sources.trusted_layers().flat_map(|layer| {
            let secrets = layer
                .settings
                .extensions
                .values()
                .flat_map(|own| &own.value.secrets);
            secrets.filter_map(move |secret| {
                Some((
                    layer.locate(secret.from_file.as_ref()?),
                    &floor::SECRET_FILE,
                ))
            })
        });
        let home = places
            .host_home
            .clone()
            .map(|path| (path, &floor::HOST_HOME));
        let program = places
            .program
            .clone()
            .map(|path| (path, &floor::HOST_PROGRAM));
        let lists = self
            .sources
            .local_lists()
            .map(|path| (path, &floor::REVIEWED_LIST));
        let own = home.into_iter().chain(program).chain(secrets).chain(lists);
        let mut listed: Vec<_> = own
            .map(|(path, guard)| built_in(fs_rule(guard.from, &places.show(&path)), guard.what))
            .collect();
        let others: Vec<_> = built_in_paths(Effect::Floor)
            .filter(|guard| !listed.contains(guard))
            .collect();
        listed.extend(others);
        listed.extend(
            floor::PROGRAMS.map(|name| built_in(format!("exec({name})"), floor::PROGRAM.what)),
        );
        listed.push(built_in(
            "net(link-local and metadata addresses)",
            floor::METADATA.what,
        ));
        listed.push(built_in("net(the host's own ports)", floor::OWN_PORT.what));
        listed
    }

    /// What Safe Edit asks about unless an allow names it exactly.
    pub fn protected(&self) -> Vec<ListedGuard> {
        let added = self.sources.layers().flat_map(|layer| {
            layer.settings.protected.iter().map(|listed| {
                let path = crate::rule::leading_word(&listed.value.text)
                    .map_or(&*listed.value.text, |(_, path)| path);
                ListedGuard {
                    file: Some(layer.settings.file.clone()),
                    line: Some(listed.line),
                    ..built_in(fs_rule(listed.value.from, path), "listed under `protected`")
                }
            })
        });
        let addresses = [
            built_in("net(loopback addresses)", floor::LOOPBACK.what),
            built_in("net(private addresses)", floor::PRIVATE.what),
        ];
        built_in_paths(Effect::Protected)
            .chain(addresses)
            .chain(added)
            .collect()
    }
}
