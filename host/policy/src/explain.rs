//! Says why an action was decided as it was, and what would let it through.

use std::collections::BTreeSet;

use crate::action::{call_text, single_quoted};
use crate::address::Zone;
use crate::decide::Hits;
use crate::message::position;
use crate::pattern::escape;
use crate::request::known_method;
use crate::resources::Refusal;
use crate::rule_set::{Effect, Entry};
use crate::{Access, Action, By, Decision, Kind, Mode, Origin, Rule, Scope, Verdict, printable};

/// A verdict in words.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Explanation {
    /// Completes "The action is ...", and is safe to print.
    pub reason: String,
    /// The narrowest shell command that allows the action. There is none for what is already
    /// allowed, for what no rule can name exactly, and for what only an edit to the settings or
    /// nothing at all can change.
    pub remedy: Option<String>,
}

impl Scope {
    /// Explains the verdict that [`Scope::decide`] gave on this action.
    pub fn explain(&self, tool: Option<usize>, action: &Action, verdict: &Verdict) -> Explanation {
        let mut reason = self.reason(tool, action, verdict);
        let mut remedy = None;
        if verdict.decision != Decision::Allow && verdict.by != By::Floor {
            let trusted = self.once_trusted.get_or_init(|| {
                self.policy
                    .once_trusted()?
                    .scope(&self.extension)
                    .ok()
                    .map(Box::new)
            });
            let after_trust = trusted
                .as_ref()
                .map(|scope| scope.decide(tool, action).decision);
            if after_trust.is_some_and(|decision| decision < verdict.decision) {
                reason +=
                    "; this project's settings would change that, but they are not trusted yet";
                remedy = Some("portcullis trust".to_owned());
            }
            if after_trust != Some(Decision::Allow) {
                remedy = self.remedy(tool, action).or(remedy);
            }
        }
        Explanation {
            reason: printable(&reason).into_owned(),
            remedy,
        }
    }

    /// Whether the action starts a program whose bare name matches no allow, because the extension can write its folder.
    pub fn is_planted(&self, tool: Option<usize>, action: &Action) -> bool {
        self.facts(tool, action).planted
    }

    fn reason(&self, tool: Option<usize>, action: &Action, verdict: &Verdict) -> String {
        let (name, facts) = (&self.extension.name, self.facts(tool, action));
        let mut hits = Hits::default();
        self.visit(action, facts, &mut |entry| hits.add(entry));
        let what = |entry: Option<&Entry>| entry.map_or("guarded", |entry| entry.what);
        let tool_name = facts
            .tool
            .and_then(|tool| self.tools.all.get(tool))
            .map_or("this tool", |(name, _)| name);
        match (verdict.by, verdict.decision, verdict.rule.as_deref()) {
            (By::Floor, ..) => format!(
                "denied by the floor, which no setting lifts: it is {}",
                what(hits.floor)
            ),
            (By::Profile, ..) => format!(
                "denied by the profile {}, which leaves out {tool_name}",
                self.policy.profile().unwrap_or("")
            ),
            (By::Rule, Decision::Deny, Some(rule)) if self.disabled.is_some() => {
                format!("denied because {name} is turned off by {}", cite(rule))
            }
            (By::Rule, Decision::Deny, Some(rule)) => format!("denied by the rule {}", cite(rule)),
            (By::Rule, Decision::Ask, Some(rule)) => {
                format!("held for approval by the rule {}", cite(rule))
            }
            (By::Rule, _, Some(rule)) => format!("allowed by the rule {}", cite(rule)),
            (By::Resources, ..) => format!(
                "denied by permissions for {name}: {}",
                self.resource_reason(facts.tool, action)
            ),
            (By::Risk, ..) => {
                let tag = facts.tool.map(|tool| self.risk(tool)).unwrap_or_default();
                format!(
                    "above the risk of {tool_name}: it is tagged {tag}, and this needs {}",
                    action.risk()
                )
            }
            (By::Reach, ..) if facts.planted => format!(
                "outside the reach of {name}: the program is in a folder that {name} can write"
            ),
            (By::Reach, ..) => format!("outside the reach of {name}"),
            (By::Install, ..) => "held for approval, as every install is".into(),
            (By::Protected, _, Some(rule)) => {
                format!("held for approval by the protected path {}", cite(rule))
            }
            (By::Protected, ..) => {
                let renamed =
                    matches!(action, Action::Net(net) if net.zone == Zone::Loopback && !net.direct);
                let hint = if renamed {
                    ", which a rule can allow only as localhost or by its address"
                } else {
                    ""
                };
                format!(
                    "held for approval because it is protected: it is {}{hint}",
                    what(hits.protected)
                )
            }
            (By::Mode | By::Rule, decision, _) => {
                self.mode_reason(facts.tool, facts.planted, action, decision)
            }
        }
    }

    fn resource_reason(&self, tool: Option<usize>, action: &Action) -> String {
        let at = |block: &Origin| position(&block.file, block.line);
        match self.resource_refusal(tool, action) {
            Some(Refusal::Denied(rule)) => cite(&rule),
            Some(Refusal::Unlisted {
                block,
                resource,
                method,
            }) => format!("no allow matches {resource} [{method}] ({})", at(&block)),
            Some(Refusal::NoRoute { block }) => {
                format!(
                    "the request matches none of its routes ({}). A slash inside a parameter must be written as %2F",
                    at(&block)
                )
            }
            None => "no allow matches".into(),
        }
    }

    fn mode_reason(
        &self,
        tool: Option<usize>,
        planted: bool,
        action: &Action,
        decision: Decision,
    ) -> String {
        let mode = if self.policy.mode() == Mode::SafeEdit {
            "Safe Edit"
        } else {
            "Full Control"
        };
        let before = match action {
            _ if decision == Decision::Allow => return format!("allowed by {mode} mode"),
            Action::Env(_) => return "denied because no rule allows this variable".into(),
            Action::Call(_)
                if let Some(cost) = tool.and_then(|tool| self.tools.tags(tool)?.cost) =>
            {
                return format!("held for approval because it costs {cost} credits");
            }
            Action::Fs(fs) if fs.access == Access::Delete => "deleting or overwriting",
            Action::Fs(_) => "using a file outside the project",
            Action::Exec(_) if planted => {
                "starting a program from a folder that the extension can write, unless a rule names it by its path"
            }
            Action::Exec(_) => "starting a program",
            Action::Net(_) => "using the network",
            Action::Call(_) | Action::Install(_) => {
                "calling a native tool that can delete or execute"
            }
        };
        format!("held for approval by {mode} mode, which asks before {before}")
    }

    /// Revokes the rules in the way and adds an allow, then decides again to see that it works.
    fn remedy(&self, tool: Option<usize>, action: &Action) -> Option<String> {
        let facts = self.facts(tool, action);
        let mut entries = Vec::new();
        self.visit(action, facts, &mut |entry| entries.push(entry));
        let in_the_way = entries
            .iter()
            .filter(|entry| matches!(entry.effect, Effect::Deny | Effect::Ask));
        let revoked: BTreeSet<&str> = in_the_way
            .filter_map(|entry| Some(entry.origin.as_ref()?.text.as_str()))
            .collect();
        let mut commands: Vec<String> = revoked
            .iter()
            .map(|rule| format!("portcullis permissions revoke {}", single_quoted(rule)))
            .collect();

        let mut hits = Hits::default();
        let stays = |entry: &&Entry| {
            entry
                .origin
                .as_ref()
                .is_none_or(|origin| !revoked.contains(origin.text.as_str()))
        };
        entries
            .into_iter()
            .filter(stays)
            .for_each(|entry| hits.add(entry));
        if self.order(facts.tool, action, hits).decision != Decision::Allow {
            let rule: Rule = self
                .narrowest_allow(facts.tool, facts.planted, action)?
                .parse()
                .ok()?;
            let added = self.alone(&rule)?;
            let mut hits = hits;
            added.visit(action, facts, &mut |entry| hits.add(entry));
            if self.order(facts.tool, action, hits).decision != Decision::Allow {
                return None;
            }
            commands.push(format!(
                "portcullis permissions allow {} --extension {}",
                single_quoted(rule.as_str()),
                self.extension.name
            ));
        }
        // Only a wildcard could stand for such characters, and it would allow more than was asked.
        Some(commands.join(" && ")).filter(|command| {
            printable(command) == *command && !command.contains(char::REPLACEMENT_CHARACTER)
        })
    }

    fn narrowest_allow(
        &self,
        tool: Option<usize>,
        planted: bool,
        action: &Action,
    ) -> Option<String> {
        let places = self.policy.places();
        Some(match action {
            Action::Fs(fs) => {
                let path = escape(&places.show(&fs.path), "?[{");
                let path = path
                    .strip_suffix(' ')
                    .map_or(path.clone(), |rest| format!("{rest}\\ "));
                format!("fs({}:{path})", fs.access)
            }
            Action::Exec(exec) => {
                let program = if exec.on_path && !planted {
                    escape(&exec.name, " '\":")
                } else {
                    let found = if crate::places::climbs(&exec.program) {
                        &exec.real
                    } else {
                        &exec.program
                    };
                    escape(&places.show(found), " '\":?[{")
                };
                let word = |arg: &String| match escape(arg, "\"'") {
                    // A last `*` alone would stand for any further arguments.
                    word if word == "*" => "**".to_owned(),
                    word if word.is_empty() || word.contains(' ') => format!("\"{word}\""),
                    word => word,
                };
                let words: Vec<String> = [program]
                    .into_iter()
                    .chain(exec.args.iter().map(word))
                    .collect();
                format!("exec({})", words.join(" "))
            }
            Action::Net(net) => {
                let method = net
                    .method()
                    .and_then(known_method)
                    .map(|method| format!("{method}:"));
                let path = net
                    .path()
                    .filter(|_| net.http.as_ref().is_some_and(|http| !http.climbs));
                format!(
                    "net({}{}{})",
                    method.unwrap_or_default(),
                    net.origin(),
                    escape(path.unwrap_or(""), "")
                )
            }
            Action::Env(name) => format!("env({})", escape(name, "")),
            Action::Call(call) => {
                let tags = self.tools.tags(tool?)?;
                let argument = call
                    .argument
                    .as_deref()
                    .filter(|text| tags.kind() == Kind::Text && !text.is_empty());
                let argument = argument.map(|text| {
                    let pattern = escape(text, if text.trim() == text { ":" } else { ": " });
                    // A backslash keeps a lone word from being read as an operation.
                    let ambiguous = tags.operation.is_some()
                        && call.operation.is_none()
                        && !pattern.starts_with(['\\', '*']);
                    if ambiguous {
                        format!("\\{pattern}")
                    } else {
                        pattern
                    }
                });
                call_text(&call.tool, call.operation.as_deref(), argument.as_deref())
            }
            Action::Install(_) => return None,
        })
    }
}

/// `rule (file:line): reason`
fn cite(rule: &Origin) -> String {
    let reason = rule.reason.as_ref().map(|reason| format!(": {reason}"));
    format!(
        "{} ({}){}",
        rule.text,
        position(&rule.file, rule.line),
        reason.unwrap_or_default()
    )
}
