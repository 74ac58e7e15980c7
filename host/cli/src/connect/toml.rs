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
        let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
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

    fn replace(&self, text: &str, keys: &[&str], value: &Value) -> Option<String> {
        let file = parse(text).ok()?;
        let old = [SERVERS, NAME]
            .iter()
            .chain(keys)
            .try_fold(file.as_item(), |item, key| item.get(key))?
            .span()?;
        Some([&text[..old.start], &write(value), &text[old.end..]].concat())
    }
}
