//! Settings that are valid, but do not do what their writer probably meant.

use std::collections::HashSet;

use crate::message::position;
use crate::policy::Layer;
use crate::resources::ResourceNames;
use crate::rule::{Capability, Subject, ToolName};
use crate::settings::Stated;
use crate::{Decision, Extension, ExtensionName, Policy, nearest, printable};

/// Something to tell the person about their settings. Both texts are safe to print.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Finding {
    /// What is wrong, starting with the file and line.
    pub problem: String,
    /// What to do about it.
    pub fix: String,
}

impl Policy {
    /// Checks the settings against the extensions that are installed.
    pub fn findings(&self, installed: &[&Extension]) -> Vec<Finding> {
        let names = |extension: &&Extension| {
            extension
                .public_names()
                .into_iter()
                .chain([extension.name.public_name("*")])
        };
        let tools: Vec<String> = installed.iter().flat_map(names).collect();
        let restricting = self.sources.layers().flat_map(|layer| {
            let stated = layer
                .settings
                .stated()
                .filter(|stated| stated.decision != Decision::Allow);
            stated.map(move |stated| {
                (
                    layer.bases().project,
                    stated.decision,
                    stated.extension,
                    stated.rule.as_str(),
                )
            })
        });
        let mut review = Review {
            installed,
            tool_set: tools.iter().map(String::as_str).collect(),
            tools: &tools,
            restricting: restricting.collect(),
            found: Vec::new(),
        };
        for error in installed
            .iter()
            .filter_map(|extension| self.scope(extension).err())
        {
            let fix = "Correct it: until then, every call of that extension is refused".into();
            review.found.push(Finding {
                problem: error.to_string(),
                fix,
            });
        }
        self.sources.layers().for_each(|layer| review.file(layer));
        review.found
    }
}

struct Review<'a> {
    installed: &'a [&'a Extension],
    tools: &'a [String],
    tool_set: HashSet<&'a str>,
    /// Each deny and ask, with what `./` means in it.
    restricting: HashSet<(
        Option<&'a std::path::Path>,
        Decision,
        Option<&'a ExtensionName>,
        &'a str,
    )>,
    found: Vec<Finding>,
}

impl Review<'_> {
    fn report(&mut self, layer: Layer, line: Option<usize>, problem: &str, fix: &str) {
        let problem = format!(
            "{}: {}",
            position(&layer.settings.file, line),
            printable(problem)
        );
        self.found.push(Finding {
            problem,
            fix: printable(fix).into_owned(),
        });
    }

    fn file(&mut self, layer: Layer) {
        let settings = layer.settings;
        if !layer.trusted && settings.needs_trust() {
            let problem =
                "these settings are not trusted, so only what tightens the policy applies";
            self.report(
                layer,
                None,
                problem,
                "Read them, then run `portcullis trust`",
            );
        }
        if let (Some(mode), Some(_)) = (&settings.mode, layer.folder) {
            let problem = "`mode` has no effect in a project's settings";
            self.report(
                layer,
                Some(mode.line),
                problem,
                "Remove it, and use `portcullis mode`",
            );
        }
        settings
            .stated()
            .for_each(|stated| self.rule(layer, stated));
        for name in settings
            .profiles
            .values()
            .flat_map(|profile| profile.tools.iter().flatten())
        {
            self.tool(layer, name.line, &name.value);
        }
        for (name, own) in &settings.extensions {
            match self
                .installed
                .iter()
                .find(|extension| extension.name == *name)
            {
                Some(extension) => self.resources(layer, extension),
                None if name.is_for_dev() => {}
                None => {
                    let near = nearest(
                        name.as_str(),
                        self.installed
                            .iter()
                            .map(|extension| extension.name.as_str()),
                    );
                    self.report(
                        layer,
                        Some(own.line),
                        &format!("the extension `{name}` is not installed"),
                        &install_or(near),
                    );
                }
            }
        }
    }

    fn tool(&mut self, layer: Layer, line: usize, name: &ToolName) {
        let at = position(&layer.settings.file, Some(line)) + ":";
        let reported = || {
            self.found.iter().take(self.installed.len()).any(|found| {
                found.problem.starts_with(&at) && found.problem.contains(name.as_str())
            })
        };
        if !self.tool_set.contains(name.as_str()) && !reported() {
            let near = nearest(name.as_str(), self.tools.iter().map(String::as_str));
            self.report(
                layer,
                Some(line),
                &format!("no installed extension has the tool `{name}`"),
                &install_or(near),
            );
        }
    }

    fn rule(&mut self, layer: Layer, stated: Stated) {
        let (rule, line) = (stated.rule, Some(stated.line));
        match rule.subject() {
            Subject::Tool { name, .. } => self.tool(layer, stated.line, name),
            Subject::Capability(Capability::Exec(Some(command)))
                if let Some(operator) = command.shell_operator() =>
            {
                let problem = format!(
                    "`{rule}` holds `{operator}`, but rules see one program's arguments, not a shell line"
                );
                self.report(layer, line, &problem, "Write one rule for each program");
            }
            Subject::Capability(_) => {}
        }
        let beats = |decision: &&Decision| {
            let has = |extension| {
                self.restricting.contains(&(
                    layer.bases().project,
                    **decision,
                    extension,
                    rule.as_str(),
                ))
            };
            **decision > stated.decision && (has(None) || has(stated.extension))
        };
        if let Some(stricter) = Decision::ALL.iter().rev().find(beats) {
            let problem = format!(
                "the {} `{rule}` never decides, because the same rule is under `{stricter}`",
                stated.decision
            );
            self.report(layer, line, &problem, "Remove one of them");
        }
    }

    fn resources(&mut self, layer: Layer, extension: &Extension) {
        let Some(block) = layer
            .own(&extension.name)
            .and_then(|own| own.permissions.as_ref())
        else {
            return;
        };
        let any_allow = block
            .value
            .rules()
            .any(|(decision, _)| decision == Decision::Allow);
        if !any_allow && layer.folder.is_none() {
            let problem = format!(
                "the permissions of {} have no allow, so they let nothing through",
                extension.name
            );
            self.report(
                layer,
                Some(block.line),
                &problem,
                "Add `allow: [{resources: ['*']}]` to allow the rest",
            );
        }
        let names = ResourceNames::new(extension);
        for (decision, rule) in block.value.rules() {
            if rule.value.resources.is_empty() {
                self.report(
                    layer,
                    Some(rule.line),
                    "`resources: []` matches nothing",
                    "Name some resources, or leave the key out to match all",
                );
            }
            // What is wrong with a deny is an error of the scope, except for an unknown route.
            let is_allow = decision == Decision::Allow;
            let resources = rule
                .value
                .unknown_resources(decision, &names)
                .into_iter()
                .filter(|_| is_allow || extension.routes.is_some());
            for why in resources.chain(
                rule.value
                    .check_methods(extension)
                    .err()
                    .filter(|_| is_allow),
            ) {
                self.report(
                    layer,
                    Some(rule.line),
                    &why.0,
                    "Correct it, as it matches nothing",
                );
            }
        }
    }
}

fn install_or(near: Option<&str>) -> String {
    near.map_or("Install it, or remove the entry".into(), |near| {
        format!("Did you mean `{near}`?")
    })
}
