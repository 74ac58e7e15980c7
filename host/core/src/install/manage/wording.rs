//! What a person reads before they say yes. Every line is escaped, since lists and manifests are others' text.

use std::fmt;

use portcullis_policy::{ExtensionName, Rule, printable};

use super::candidate::Candidate;
use super::inventory::InspectedTool;
use super::{Grants, Inspection, Installs};
use crate::confine::Kernel;
use crate::install::Store;
use crate::install::record::Record;
use crate::install::reviewed_list::Review;

/// Longer free text could push what matters off the screen.
const MAX_QUOTED: usize = 300;

impl Candidate {
    pub(super) fn inspection(&self) -> Inspection {
        let mut list = self.entry.list.to_string();
        if let Some(Review { by, date, note }) = &self.entry.reviewed {
            list.extend(by.iter().map(|by| format!(", reviewed by {}", quoted(by))));
            list.extend(date.iter().map(|date| format!(", on {}", shortened(date))));
            list.extend(note.iter().map(|note| format!(": {}", quoted(note))));
        }
        Inspection {
            grants: self.grants.clone(),
            command: self.entry.addon.as_ref().map(|setup| setup.command.clone()),
            ..Inspection::of(
                &self.plugin,
                Some(self.entry.version.to_string()),
                self.source.to_string(),
                Some(list),
            )
        }
    }
}

impl Installs<'_> {
    /// The question's sentence, and its detail.
    pub(super) fn wording(&self, candidate: &Candidate) -> (String, String) {
        let (new, name, version) = (
            candidate.inspection(),
            &candidate.entry.name,
            &candidate.entry.version,
        );
        let api = candidate
            .entry
            .api
            .as_ref()
            .map(|setup| setup.wording())
            .unwrap_or_default();
        let addon = candidate.entry.addon.as_ref();
        let native = addon.map_or("", |_| " It is native code.");
        let differs = |record: &&Record| {
            record.sha256 != new.sha256
                || record.api != candidate.plugin.api
                || record.addon.as_ref().map(|old| &old.setup) != addon
        };
        let Some(record) = candidate.replaces.as_ref().filter(differs) else {
            return (
                format!("Install {name} {version}?{native}"),
                format!("{new}{api}"),
            );
        };
        let changes = match Store(self.admin.home).plugin(name, record) {
            Ok(old) => changes(&Inspection::of(&old, None, String::new(), None), &new),
            Err(_) => vec!["unknown, because the installed file cannot be read".to_owned()],
        };
        let sentence = match *version > record.version {
            true => format!("Update {name} from {} to {version}?", record.version),
            false if record.version == *version && addon.is_some() => {
                format!("Replace the command, needs and tools of {name}?")
            }
            false if record.sha256 == new.sha256 && addon.is_none() => {
                format!("Replace the routes of {name}?")
            }
            false => format!("Replace {name} {} with {version}?", record.version),
        };
        (
            sentence + native,
            format!(
                "{new}{api}\n{}",
                section(&format!("Changes from {}", record.version), changes)
            ),
        )
    }
}

fn changes(old: &Inspection, new: &Inspection) -> Vec<String> {
    let mut lines = Vec::new();
    for (sign, these, those) in [("+", new, old), ("-", old, new)] {
        let command = these
            .command
            .as_ref()
            .filter(|_| old.command != new.command);
        lines.extend(command.map(|command| format!("{sign} command: {}", command_line(command))));
        lines.extend(
            these
                .needs
                .iter()
                .filter(|need| !those.needs.contains(need))
                .map(|need| format!("{sign} need: {}", need_line(need))),
        );
    }
    for tool in &new.tools {
        match old.tools.iter().find(|other| other.name == tool.name) {
            None => lines.push(format!("+ tool: {tool}")),
            Some(before) if before != tool => lines.push(format!("~ tool: {tool}, was {before}")),
            Some(_) => {}
        }
    }
    lines.extend(
        old.tools
            .iter()
            .filter(|tool| !new.tools.iter().any(|other| other.name == tool.name))
            .map(|tool| format!("- tool: {tool}")),
    );
    if lines.is_empty() {
        let what = match (old.sha256 == new.sha256, &new.command) {
            (true, None) => "routes",
            (true, Some(_)) => "wording or parameters for rules",
            (false, _) => "code",
        };
        lines.push(format!("new {what}, with the same needs and tools"));
    }
    lines
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = [
            ("Name", Some(self.name.to_string())),
            ("Version", self.version.clone()),
            ("Its author says", self.description.as_deref().map(quoted)),
            ("Source", Some(self.source.clone())),
            ("SHA-256", Some(self.sha256.to_string())),
            ("Vouched for by", self.list.clone()),
            (
                "Native code",
                self.command.as_ref().map(|_| native_caution().to_owned()),
            ),
            ("Command", self.command.as_deref().map(command_line)),
        ];
        for (label, value) in facts {
            value
                .iter()
                .try_for_each(|value| writeln!(f, "{label}: {}", printable(value)))?;
        }
        match self.needs.as_slice() {
            [] if crate::api::is_wanted_by(&self.imports) => {
                writeln!(f, "Needs: the one server that `portcullis api add` names.")?
            }
            [] if !self.grants.is_empty() => writeln!(f, "Needs: nothing of its own.")?,
            [] => writeln!(
                f,
                "Needs: nothing. It can only compute, until your settings grant it more."
            )?,
            needs => writeln!(
                f,
                "{}",
                section(
                    "Needs, as far as your mode and rules allow",
                    needs.iter().map(need_line)
                )
            )?,
        }
        f.write_str(&already_given(&self.name, &self.grants))?;
        f.write_str(&section(
            "Tools",
            self.tools.iter().map(InspectedTool::to_string),
        ))?;
        if !self.left_out.is_empty() {
            write!(
                f,
                "\n{}",
                section(
                    "Left out",
                    self.left_out
                        .iter()
                        .map(|(export, why)| format!("{export}: {why}"))
                )
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for InspectedTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} [{}{}]",
            self.name,
            self.risk,
            self.cost
                .map(|cost| format!(", {cost} credits a call"))
                .unwrap_or_default()
        )
    }
}

/// Whole lines, or nothing.
pub(super) fn already_given(name: &ExtensionName, grants: &Grants) -> String {
    match grants.is_empty() {
        true => String::new(),
        false => format!("Your settings already give {name}:{grants}\n"),
    }
}

fn native_caution() -> &'static str {
    if Kernel::detect().confines() {
        "a program for this machine, not WebAssembly. The kernel confines it, which is a weaker wall. It cannot ask about a file, and what it changes cannot be undone. Installing starts it once, to list its tools."
    } else {
        "a program for this machine, not WebAssembly, and this system cannot confine it. It runs unconfined, and can do anything that you can, whatever its needs say. Installing starts it once, and then every call asks."
    }
}

/// As JSON, so that it is plain where each word ends.
fn command_line(words: &[String]) -> String {
    serde_json::Value::from(words).to_string()
}

pub(super) fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().fold(format!("{title}:"), |text, line| {
        text + "\n  " + &printable(&line)
    })
}

fn shortened(text: &str) -> String {
    if text.len() <= MAX_QUOTED {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(MAX_QUOTED)])
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", shortened(text.trim()))
}

pub(super) fn need_line(need: &Rule) -> String {
    format!("{}  ({need})", need_in_words(need))
}

/// What a need lets an extension do, such as "start any program". It is not escaped.
pub fn need_in_words(need: &Rule) -> String {
    let text = need.as_str();
    let (capability, inside) = text
        .strip_suffix(')')
        .and_then(|text| text.split_once('('))
        .unwrap_or((text, ""));
    let (word, rest) = inside.split_once(':').unwrap_or((inside, ""));
    let operation = |among: &[&'static str]| {
        among
            .iter()
            .copied()
            .find(|known| known.eq_ignore_ascii_case(word.trim()))
    };
    let pattern = |operation: Option<&str>| {
        if operation.is_some() {
            rest.trim()
        } else {
            inside.trim()
        }
    };
    match (capability.trim(), inside.trim()) {
        ("fs", _) => {
            let access = operation(&["read", "write", "delete"]);
            let verbs = match access {
                Some("read") => "read",
                Some("write") => "read and change",
                _ => "read, change and delete",
            };
            match pattern(access) {
                "" | "/**" => format!("{verbs} files anywhere"),
                "./**" => format!("{verbs} files in the project"),
                files => format!("{verbs} the files at {files}"),
            }
        }
        ("exec", "" | "*" | "**") => "start any program".to_owned(),
        ("exec", command) => format!("run {command}"),
        ("net", _) => {
            let method = operation(&["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]);
            let host = Some(pattern(method))
                .filter(|host| !matches!(*host, "" | "*"))
                .unwrap_or("any server");
            format!(
                "send {} to {host}",
                method.map_or("requests".to_owned(), |method| format!("{method} requests"))
            )
        }
        (_, "" | "*") => "read any environment variable".to_owned(),
        (_, name) => format!("read the environment variable {name}"),
    }
}
