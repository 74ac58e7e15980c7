//! Edits to a settings file that keep every other byte: comments, layout, line ends and encoding.
//!
//! Each edit reads its own result back, and fails unless the meaning changed by exactly that edit.

mod splice;

use std::path::Path;

use serde_json::{Value, json};

use crate::yaml::{Document, Node};
use crate::{Decision, ExtensionName, FileError, Mode, Rule, Settings};
use splice::{Leaf, Splices, quoted};

/// Adds a rule to the top-level list, or to an extension's own. One that is there is left alone.
pub fn add_rule(
    file: &Path,
    bytes: &[u8],
    decision: Decision,
    rule: &Rule,
    extension: Option<&ExtensionName>,
    reason: Option<&str>,
) -> Result<Vec<u8>, FileError> {
    let (document, keys) = (open(file, bytes)?, rule_list(extension, decision));
    let says_it = |item: &Node| {
        is_rule(item, rule.as_str())
            && (reason.is_none() || item.get("reason").and_then(Node::text) == reason)
    };
    if items(&document, &keys).iter().any(says_it) {
        return Ok(bytes.to_vec());
    }
    let (text, value) = match reason {
        Some(reason) => (
            format!(
                "{{rule: {}, reason: {}}}",
                quoted(rule.as_str()),
                quoted(reason)
            ),
            json!({"rule": rule, "reason": reason}),
        ),
        None => (quoted(rule.as_str()), json!(rule)),
    };
    append(&document, &keys, &text, value)
}

/// Removes a rule from the allows, asks and denies at the top level, or from an extension's own.
/// Gives `None` if it is not there.
pub fn remove_rule(
    file: &Path,
    bytes: &[u8],
    rule_text: &str,
    extension: Option<&ExtensionName>,
) -> Result<Option<Vec<u8>>, FileError> {
    let document = open(file, bytes)?;
    let (mut splices, mut meaning) = (Splices::new(&document.text), document.read()?);
    for decision in Decision::ALL {
        let keys = rule_list(extension, *decision);
        let Some(list) = find(&document, &keys) else {
            continue;
        };
        let doomed: Vec<bool> = list
            .items()
            .iter()
            .map(|item| is_rule(item, rule_text.trim()))
            .collect();
        if let Some(values) = slot(&mut meaning, &keys).as_array_mut() {
            let mut doomed = doomed.iter();
            values.retain(|_| doomed.next() != Some(&true));
        }
        splices.remove(list, &doomed);
    }
    (!splices.is_empty())
        .then(|| finish(&document, splices, meaning))
        .transpose()
}

/// Sets `mode`.
pub fn set_mode(file: &Path, bytes: &[u8], mode: Mode) -> Result<Vec<u8>, FileError> {
    let document = open(file, bytes)?;
    let (mut splices, mut meaning) = (Splices::new(&document.text), document.read()?);
    *slot(&mut meaning, &["mode"]) = json!(mode);
    splices.put(&document.root, &["mode"], Leaf::Scalar(mode.as_str()));
    finish(&document, splices, meaning)
}

/// Adds a resource rule that allows these methods, or any if none is given, on every resource.
pub fn add_resource_allow(
    file: &Path,
    bytes: &[u8],
    extension: &ExtensionName,
    methods: &[&str],
) -> Result<Vec<u8>, FileError> {
    let document = open(file, bytes)?;
    let keys = ["extensions", extension.as_str(), "permissions", "allow"];
    let (text, value) = if methods.is_empty() {
        (
            r#"{resources: ["*"]}"#.to_owned(),
            json!({"resources": ["*"]}),
        )
    } else {
        let listed: Vec<String> = methods.iter().map(|method| quoted(method)).collect();
        (
            format!("{{methods: [{}]}}", listed.join(", ")),
            json!({"methods": methods}),
        )
    };
    if slot(&mut document.read()?, &keys)
        .as_array()
        .is_some_and(|rules| rules.contains(&value))
    {
        return Ok(bytes.to_vec());
    }
    append(&document, &keys, &text, value)
}

/// A broken file is never edited, as what it was meant to say is not known.
fn open<'a>(file: &'a Path, bytes: &[u8]) -> Result<Document<'a>, FileError> {
    let document = Document::parse(file, bytes)?;
    Settings::read(&document)?;
    Ok(document)
}

fn rule_list(extension: Option<&ExtensionName>, decision: Decision) -> Vec<&str> {
    let own = extension
        .into_iter()
        .flat_map(|name| ["extensions", name.as_str()]);
    own.chain(["rules", decision.as_str()]).collect()
}

fn is_rule(item: &Node, text: &str) -> bool {
    item.get("rule").unwrap_or(item).text().map(str::trim) == Some(text)
}

fn find<'a>(document: &'a Document, keys: &[&str]) -> Option<&'a Node> {
    keys.iter()
        .try_fold(&document.root, |node, key| node.get(key))
}

fn items<'a>(document: &'a Document, keys: &[&str]) -> &'a [Node] {
    find(document, keys).map_or(&[], Node::items)
}

/// The value at `keys`, made if it is missing. In valid settings all on the way are maps or null.
fn slot<'a>(meaning: &'a mut Value, keys: &[&str]) -> &'a mut Value {
    keys.iter().fold(meaning, |value, key| &mut value[*key])
}

fn append(
    document: &Document,
    keys: &[&str],
    text: &str,
    value: Value,
) -> Result<Vec<u8>, FileError> {
    let (mut splices, mut meaning) = (Splices::new(&document.text), document.read()?);
    match slot(&mut meaning, keys) {
        Value::Array(values) => values.push(value),
        missing => *missing = json!([value]),
    }
    splices.put(&document.root, keys, Leaf::Item(text));
    finish(document, splices, meaning)
}

fn finish(before: &Document, splices: Splices, meaning: Value) -> Result<Vec<u8>, FileError> {
    if before.text.replace("\r\n", "").contains('\r') {
        let why = "this file cannot be edited, because it has lines that end in CR alone. Save it with LF or CRLF";
        return Err(FileError::new(before.file, None, why));
    }
    let bytes = before.encoding.encode(&splices.apply());
    let after = Document::parse(before.file, &bytes).ok();
    match after.filter(|after| after.read().is_ok_and(|read| same(&read, &meaning))) {
        Some(after) => Settings::read(&after).map(|_| bytes),
        None => Err(FileError::new(
            before.file,
            None,
            "this edit cannot be made without changing something else, perhaps because the file uses YAML anchors. Edit it by hand",
        )),
    }
}

/// Equal, except that a block list that loses its last item is left as `key:` alone.
fn same(read: &Value, meant: &Value) -> bool {
    match (read, meant) {
        (Value::Null, Value::Array(items)) => items.is_empty(),
        (Value::Object(read), Value::Object(meant)) => {
            read.len() == meant.len()
                && read
                    .iter()
                    .all(|(key, value)| meant.get(key).is_some_and(|other| same(value, other)))
        }
        _ => read == meant,
    }
}
