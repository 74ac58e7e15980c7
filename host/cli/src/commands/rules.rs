//! `portcullis permissions list`.

use std::path::Path;

use indexmap::IndexMap;
use portcullis::Result;
use portcullis::admin::Admin;
use portcullis::policy::{ExtensionName, ListedGuard};
use serde_json::json;

use crate::print;

const LINE_WIDTH: usize = 100;

pub fn list(admin: Admin<'_>, json: bool) -> Result<()> {
    let current = admin.current()?;
    let (policy, findings) = (current.policy(), current.findings());
    let remembered = admin.approvals.remembered(Some(&admin.project()))?;
    if json {
        return print::json(&json!({
            "mode": policy.mode(), "rules": policy.rules(), "resource_rules": policy.resource_rules(), "remembered": remembered,
            "protected": policy.protected(), "floor": policy.floor(), "findings": findings,
        }));
    }
    let place = |file: &Path, line, waits: bool| {
        format!(
            "{}{}",
            print::file_line(policy.places().show(file).as_ref(), line),
            if waits { ", once trusted" } else { "" }
        )
    };
    print::line(format!("Mode: {}", policy.mode()))?;
    let rules = policy.rules().into_iter().map(|rule| {
        let place = place(&rule.file, rule.line, rule.waiting_for_trust);
        [
            rule.decision.to_string(),
            rule.rule,
            for_whom(rule.extension.as_ref()).trim().to_owned(),
            place,
            rule.reason.unwrap_or_default(),
        ]
    });
    section("Rules", rules.collect())?;
    let resource_rules = policy.resource_rules().into_iter().map(|rule| {
        [
            rule.extension.to_string(),
            rule.text,
            place(&rule.file, rule.line, rule.waiting_for_trust),
        ]
    });
    section("Resource rules", resource_rules.collect())?;
    section(
        "Remembered answers in this project",
        remembered
            .into_iter()
            .map(|answer| [answer.text, print::local_time(answer.created)])
            .collect(),
    )?;
    guards("Protected, which asks in Safe Edit", policy.protected())?;
    guards("The floor, which nothing can allow", policy.floor())?;
    section(
        "Needs a look",
        findings
            .into_iter()
            .map(|finding| [finding.problem, finding.fix])
            .collect(),
    )
}

pub fn for_whom(extension: Option<&ExtensionName>) -> String {
    extension
        .map(|name| format!(" for {name}"))
        .unwrap_or_default()
}

fn section<const N: usize>(heading: &str, rows: Vec<[String; N]>) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    print::line(format!("\n{heading}:"))?;
    print::table("  ", rows)
}

/// There are many, so those with one reason share lines.
fn guards(heading: &str, guards: Vec<ListedGuard>) -> Result<()> {
    let mut by_reason = IndexMap::<String, Vec<String>>::new();
    for guard in guards {
        let lines = by_reason.entry(guard.reason).or_default();
        match lines
            .last_mut()
            .filter(|line| line.len() + guard.rule.len() < LINE_WIDTH)
        {
            Some(line) => *line += &format!("  {}", guard.rule),
            None => lines.push(format!("    {}", guard.rule)),
        }
    }
    print::line(format!("\n{heading}:"))?;
    by_reason
        .iter()
        .try_for_each(|(reason, lines)| print::line(format!("  {reason}\n{}", lines.join("\n"))))
}
