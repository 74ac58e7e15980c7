//! Our entry in a JSON file, which may have comments and trailing commas.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;

use super::{Format, NAME};

/// The key under which the client lists its servers.
pub struct Servers(pub &'static str);

fn parse(text: &str) -> Result<CstRootNode, String> {
    // The parser forgives more than any client does, and a file that they cannot read is worth hearing about.
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).map_err(|cause| format!("it is not valid JSON: {cause}"))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields
                .iter()
                .map(|(key, value)| (key.clone(), input(value)))
                .collect(),
        ),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Null => CstInputValue::Null,
    }
}

impl Format for Servers {
    fn entry(&self, text: &str) -> Result<Option<Value>, String> {
        Ok(parse(text)?
            .to_serde_value()
            .and_then(|file| file[self.0].get(NAME).cloned()))
    }

    fn add(&self, text: &str, entry: &Value) -> Result<String, String> {
        let file = parse(text)?;
        let top = file
            .object_value_or_create()
            .ok_or("it does not hold a JSON object")?;
        top.object_value_or_create(self.0)
            .ok_or_else(|| format!("its `{}` is not an object", self.0))?
            .append(NAME, input(entry));
        Ok(file.to_string())
    }

    fn set(&self, text: &str, keys: &[&str], value: &Value) -> Option<String> {
        let (file, (last, above)) = (parse(text).ok()?, keys.split_last()?);
        let parent = [self.0, NAME]
            .iter()
            .chain(above)
            .try_fold(file.object_value()?, |object, key| {
                object.object_value_or_create(key)
            })?;
        match parent.get(last) {
            Some(field) => field.set_value(input(value)),
            None => drop(parent.append(last, input(value))),
        }
        Some(file.to_string())
    }
}
