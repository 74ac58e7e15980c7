//! The order in which the parts of the model decide.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::address::Zone;
use crate::matching::{Facts, visit_path};
use crate::resources::Refusal;
use crate::rule_set::{Effect, Entry};
use crate::{
    Access, Action, By, CallAction, Decision, ExecAction, FsAction, Kind, Mode, NetAction, Risk,
    Scope, ToolTags,
};

/// A rule, and where it is written.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Origin {
    /// The rule as written.
    pub text: String,
    /// Its settings file.
    pub file: PathBuf,
    /// Its line, counted from 1.
    pub line: Option<usize>,
    /// The reason written beside it.
    pub reason: Option<String>,
}

/// A decision and its cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// What happens.
    pub decision: Decision,
    /// The part of the model that decided.
    pub by: By,
    /// The entry in the settings that decided, if one did.
    pub rule: Option<Arc<Origin>>,
}

/// One matching entry of each effect.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hits<'a> {
    pub floor: Option<&'a Entry>,
    pub deny: Option<&'a Entry>,
    pub ask: Option<&'a Entry>,
    pub protected: Option<&'a Entry>,
    pub allow: Option<&'a Entry>,
    pub in_reach: bool,
}

impl<'a> Hits<'a> {
    pub fn add(&mut self, entry: &'a Entry) {
        let slot = match entry.effect {
            Effect::Floor => &mut self.floor,
            Effect::Deny => &mut self.deny,
            Effect::Ask => &mut self.ask,
            Effect::Protected => &mut self.protected,
            Effect::Allow => &mut self.allow,
            Effect::Reach => return self.in_reach = true,
        };
        // An exact one comes first, as only it lifts a protected name; then the earliest line.
        let rank = |entry: &'a Entry| {
            (
                !entry.exact,
                entry
                    .origin
                    .as_ref()
                    .map(|origin| (origin.line, &origin.file)),
            )
        };
        if slot.is_none_or(|kept| rank(entry) < rank(kept)) {
            *slot = Some(entry);
        }
    }

    /// Whether an allow names the protected path or host itself.
    fn lifts_protection(&self, action: &Action) -> bool {
        // Anyone who runs a name server can point a name at loopback.
        let by_other_name =
            matches!(action, Action::Net(net) if net.zone == Zone::Loopback && !net.direct);
        self.allow.is_some_and(|allow| allow.exact) && !by_other_name
    }
}

impl Scope {
    /// Decides an action of `tool`. With no tool, no tag or rule about a tool applies. A call
    /// names its own tool.
    pub fn decide(&self, tool: Option<usize>, action: &Action) -> Verdict {
        let facts = self.facts(tool, action);
        let mut hits = Hits::default();
        self.visit(action, facts, &mut |entry| hits.add(entry));
        self.order(facts.tool, action, hits)
    }

    /// The first row that applies decides.
    pub(crate) fn order(&self, tool: Option<usize>, action: &Action, hits: Hits) -> Verdict {
        use Decision::{Allow, Ask, Deny};
        let safe_edit = self.policy.mode() == Mode::SafeEdit;
        let in_reach = match action {
            Action::Call(_) => tool.is_some(),
            Action::Install(_) => true,
            _ => hits.in_reach,
        };
        let (decision, by, rule) = if hits.floor.is_some() {
            (Deny, By::Floor, None)
        } else if tool.is_some_and(|tool| self.in_profile.get(tool) != Some(&true)) {
            (Deny, By::Profile, None)
        } else if let Some(deny) = self.disabled.as_ref().or(hits.deny) {
            (Deny, By::Rule, deny.origin.clone())
        } else if let Some(refusal) = self.resource_refusal(tool, action) {
            (
                Deny,
                By::Resources,
                if let Refusal::Denied(rule) = refusal {
                    Some(rule)
                } else {
                    None
                },
            )
        } else if tool.is_some_and(|tool| action.risk() > self.risk(tool)) {
            (Deny, By::Risk, None)
        } else if !in_reach {
            (Deny, By::Reach, None)
        } else if matches!(action, Action::Install(_)) {
            (Ask, By::Install, None)
        } else if let Some(ask) = hits.ask {
            (Ask, By::Rule, ask.origin.clone())
        } else if let Some(name) = hits.protected
            && safe_edit
            && !hits.lifts_protection(action)
        {
            (Ask, By::Protected, name.origin.clone())
        } else if let Some(allow) = hits.allow {
            (Allow, By::Rule, allow.origin.clone())
        } else {
            (self.by_mode(tool, action), By::Mode, None)
        };
        Verdict { decision, by, rule }
    }

    fn by_mode(&self, tool: Option<usize>, action: &Action) -> Decision {
        let tags = tool.and_then(|tool| self.tools.tags(tool));
        let safe = match action {
            Action::Env(_) => return Decision::Deny,
            Action::Call(_) if tags.is_some_and(|tags| tags.cost.is_some()) => {
                return Decision::Ask;
            }
            Action::Call(_) => {
                !self.extension.native || tags.is_some_and(|tags| tags.risk <= Risk::Write)
            }
            Action::Fs(fs) => {
                fs.access < Access::Delete && self.policy.places().in_project(&fs.path)
            }
            Action::Exec(_) | Action::Net(_) | Action::Install(_) => false,
        };
        if safe || self.policy.mode() == Mode::FullControl {
            Decision::Allow
        } else {
            Decision::Ask
        }
    }

    pub(crate) fn resource_refusal(&self, tool: Option<usize>, action: &Action) -> Option<Refusal> {
        let removed = || self.removed.get(tool?)?.clone();
        match action {
            Action::Call(call) => self
                .resources
                .refuses_call(self.extension.tools.get(tool?)?, call.operation.as_deref()),
            Action::Net(request) => self.resources.refuses_request(request).or_else(removed),
            _ => removed(),
        }
    }

    pub(crate) fn facts(&self, tool: Option<usize>, action: &Action) -> Facts {
        match action {
            Action::Call(call) => Facts {
                tool: self.tools.position(&call.tool),
                planted: false,
            },
            Action::Exec(exec) if exec.on_path => {
                let linked = exec.real != exec.program;
                Facts {
                    tool,
                    planted: self.could_write(&exec.program)
                        || (linked && self.could_write(&exec.real)),
                }
            }
            _ => Facts {
                tool,
                planted: false,
            },
        }
    }

    /// Whether any of the extension's tools could have put a program at `path` unasked. Denies and
    /// asks are left out, or a cloned project could vouch for its own program by denying writes to it.
    fn could_write(&self, path: &Path) -> bool {
        let mut hits = Hits::default();
        visit_path(&self.rules.reach.fs, path, Access::Write, &mut |entry| {
            hits.add(entry)
        });
        if !hits.in_reach || !path.is_absolute() {
            return false;
        }
        if self.policy.places().in_project(path) {
            return true;
        }
        visit_path(&self.rules.allows.fs, path, Access::Write, &mut |entry| {
            hits.add(entry)
        });
        let whole_tool = || {
            self.rules
                .whole_tool
                .iter()
                .flatten()
                .any(|entry| entry.effect == Effect::Allow)
        };
        (hits.allow.is_some() || self.policy.mode() == Mode::FullControl || whole_tool()) && {
            visit_path(&self.rules.guards.fs, path, Access::Write, &mut |entry| {
                hits.add(entry)
            });
            hits.floor.is_none()
        }
    }

    /// Visits every entry that applies to an action.
    pub(crate) fn visit<'a>(
        &'a self,
        action: &Action,
        facts: Facts,
        visit: &mut impl FnMut(&'a Entry),
    ) {
        self.rules.visit(action, facts, visit);
        let (Action::Call(call), Some(tags)) =
            (action, facts.tool.and_then(|tool| self.tools.tags(tool)))
        else {
            return;
        };
        for implied in self.implied_by(call, tags) {
            self.rules.visit(&implied, facts, &mut |entry| {
                if matches!(entry.effect, Effect::Deny | Effect::Ask)
                    && !entry
                        .origin
                        .as_ref()
                        .is_some_and(|rule| is_about_capability(&rule.text))
                {
                    visit(entry);
                }
            });
        }
    }

    /// What else a tool's denies and asks are tried against: every operation if the call names
    /// none, and the argument of a native tool, whose effects the host does not see one by one.
    fn implied_by(&self, call: &CallAction, tags: &ToolTags) -> Vec<Action> {
        let unsaid = tags.operations().filter(|_| call.operation.is_none());
        let with = |operation: &str| {
            Action::Call(CallAction {
                operation: Some(operation.to_owned()),
                ..call.clone()
            })
        };
        let argument = call.argument.as_deref().filter(|_| self.extension.native);
        let effect = argument.and_then(|argument| match tags.kind() {
            Kind::Path => {
                let places = self.policy.places();
                let access = match tags.risk {
                    Risk::Read => Access::Read,
                    Risk::Write => Access::Write,
                    Risk::Destructive | Risk::Execute => Access::Delete,
                };
                let path = places.locate(&places.cwd, Path::new(argument));
                Some(Action::Fs(FsAction {
                    access,
                    path,
                    aliases: Vec::new(),
                }))
            }
            Kind::Command => {
                let args = vec!["-c".to_owned(), argument.to_owned()];
                Some(Action::Exec(ExecAction {
                    name: "sh".into(),
                    program: "sh".into(),
                    real: "sh".into(),
                    on_path: false,
                    args,
                }))
            }
            Kind::Url => {
                let method = call
                    .operation
                    .as_deref()
                    .and_then(crate::request::known_method);
                NetAction::request(method.unwrap_or("GET"), argument)
                    .ok()
                    .map(Action::Net)
            }
            Kind::Text => None,
        });
        unsaid.map(with).chain(effect).collect()
    }
}

fn is_about_capability(rule: &str) -> bool {
    crate::rule::CAPABILITIES.contains(&rule.split('(').next().unwrap_or(rule).trim_end())
}
