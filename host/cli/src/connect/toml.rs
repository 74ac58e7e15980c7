//! Our entry in Codex's TOML. Edits are spliced into the text, since printing a parsed file changes its line ends.

use serde_json::Value;
use toml_edit::{Document, Item};

use super::{Format, NAME};

const SERVERS: &str = "mcp_servers";

pub struct Servers;

fn parse(text: &str) -> Result<Document<&str>, String> {
    Document::parse(text).map_err(|cause| cause.to_string().trim_end().to_owned())
}

/// Tables, lists of strings and strings, which are all that we compare.
fn read(item: &Item) -> Value {
    match (item.as_table_like(), item.as_array()) {
        (Some(table), _) => table.iter().map(|(key, item)| (key, read(item))).collect(),
        (_, Some(items)) => items.iter().map(toml_edit::Value::as_str).collect(),
        _ => item.as_str().into(),
    }
}

/// JSON writes strings and numbers as TOML does.
fn write(value: &Value) -> String {
    match value {
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(write).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(_) => format!("{{ {} }}", fields(value).join(", ")),
        _ => value.to_string(),
    }
}

fn fields(table: &Value) -> Vec<String> {
    table
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| format!("{key} = {}", write(value)))
        .collect()
}

impl Format for Servers {
    fn entry(&self, text: &str) -> Result<Option<Value>, String> {
        Ok(parse(text)?
            .get(SERVERS)
            .and_then(|servers| servers.get(NAME))
            .map(read))
    }

    fn add(&self, text: &str, entry: &Value) -> Result<String, String> {
        if let Some(inline) = parse(text)?.get(SERVERS).and_then(Item::as_inline_table) {
            let (before, after) = text.split_at(inline.span().map_or(0, |span| span.start + 1));
            return Ok(format!(
                "{before} {NAME} = {}{}{after}",
                write(entry),
                if inline.is_empty() { " " } else { "," }
            ));
        }
        let end = line_end(text);
        let gap = end.repeat(if text.is_empty() {
            0
        } else {
            2 - usize::from(text.ends_with('\n'))
        });
        Ok(format!(
            "{text}{gap}[{SERVERS}.{NAME}]{end}{}{end}",
            fields(entry).join(end)
        ))
    }

    fn set(&self, text: &str, mut keys: &[&str], value: &Value) -> Option<String> {
        let file = parse(text).ok()?;
        let mut item = file.get(SERVERS)?.get(NAME)?;
        while let Some(inner) = keys.first().and_then(|key| item.get(key)) {
            (item, keys) = (inner, &keys[1..]);
        }
        if keys.is_empty() {
            let old = item.span()?;
            return Some([&text[..old.start], &write(value), &text[old.end..]].concat());
        }
        // A new key goes before one that the table has, unless that one is the end of a dotted name.
        let table = item.as_table_like().filter(|table| !table.is_dotted())?;
        let (first, _) = table.iter().find(|(_, item)| !item.is_table_like())?;
        let (before, after) = text.split_at(table.key(first)?.span()?.start);
        let gap = if item.is_inline_table() {
            ", "
        } else {
            line_end(text)
        };
        Some(format!(
            "{before}{} = {}{gap}{after}",
            keys.join("."),
            write(value)
        ))
    }
}

fn line_end(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}
