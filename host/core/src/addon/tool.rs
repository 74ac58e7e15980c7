//! One tool as an add-on defines it, and the arguments that it is sent.

use portcullis_policy::{Kind, Main, ToolTags, nearest};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A schema may refer to itself, so looking for a parameter's types stops after this many parts.
const MAX_PARTS: usize = 64;

/// All that an agent is told of a tool in the add-on's words. Titles, icons and hints are dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub(crate) description: String,
    pub(crate) input_schema: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output_schema: Option<Map<String, Value>>,
}

impl Definition {
    fn parameters(&self) -> impl Iterator<Item = (&String, &Value)> {
        let properties = self.input_schema.get("properties");
        properties.and_then(Value::as_object).into_iter().flatten()
    }

    fn parameter(&self, name: &str) -> Option<&Value> {
        self.input_schema.get("properties")?.get(name)
    }

    fn unknown(&self, name: &str) -> String {
        let names = || self.parameters().map(|(name, _)| name.as_str());
        match nearest(name, names()) {
            Some(near) => format!("no parameter `{name}`; did you mean `{near}`?"),
            None => format!(
                "no parameter `{name}`; it has [{}]",
                Vec::from_iter(names().take(20)).join(", ")
            ),
        }
    }

    /// The tags with their default. A rule about a parameter that is not there would never match, so that is refused.
    pub(super) fn fit(&self, tags: &ToolTags) -> Result<ToolTags, String> {
        // A client that meets any other root refuses the whole list, with every other extension's tools.
        let mut schemas = [&self.input_schema].into_iter().chain(&self.output_schema);
        if schemas.any(|schema| schema.get("type").is_none_or(|root| root != "object")) {
            return Err("has a schema whose `type` is not `object`".into());
        }
        if let Some(name) = judged(tags).find(|name| self.parameter(name).is_none()) {
            return Err(format!("has {}", self.unknown(name)));
        }
        let first = self.parameters().next().map(|(name, _)| Main {
            name: name.clone(),
            kind: Kind::Text,
        });
        Ok(ToolTags {
            main: tags.main.clone().or(first),
            ..tags.clone()
        })
    }

    /// The arguments to send. What rules judge must have one reading, however lenient the program is.
    pub(crate) fn arguments(
        &self,
        tags: &ToolTags,
        mut given: Map<String, Value>,
    ) -> Result<Map<String, Value>, String> {
        let more = self.input_schema.get("additionalProperties");
        let is_open = more.map_or(self.parameters().next().is_none(), |more| more != false);
        for (name, value) in &mut given {
            let passes_for_judged =
                || judged(tags).any(|own| own.to_uppercase() == name.to_uppercase());
            match self.parameter(name) {
                Some(schema) => self
                    .conform(schema, value)
                    .map_err(|why| format!("argument `{name}`: {why}"))?,
                None if is_open && !passes_for_judged() => {}
                None => return Err(format!("it has {}", self.unknown(name))),
            }
        }
        let required = self.input_schema.get("required").and_then(Value::as_array);
        let mut required = required.into_iter().flatten().filter_map(Value::as_str);
        if let Some(name) = required.find(|name| !given.contains_key(*name)) {
            return Err(format!("argument `{name}`: missing"));
        }
        if let Some(operation) = &tags.operation
            && let Some(value) = given.get(&operation.name).filter(|value| !value.is_null())
            && !operation
                .values
                .iter()
                .any(|known| *known == text_of(value))
        {
            return Err(format!(
                "argument `{}`: expected one of {}",
                operation.name,
                operation.values.join(", ")
            ));
        }
        Ok(given)
    }

    /// Checks a value's own type, and leaves what is inside it to the program. Command lines send only strings.
    fn conform(&self, schema: &Value, value: &mut Value) -> Result<(), String> {
        let Some(types) = self.types(schema) else {
            return Ok(());
        };
        if let Value::String(text) = value
            && !types.contains(&"string")
            && let Ok(parsed) = serde_json::from_str(text)
        {
            *value = parsed;
        }
        let is_one_of: &[&str] = match value {
            Value::Null => &["null"],
            Value::Bool(_) => &["boolean"],
            Value::Number(_) => &["number", "integer"],
            Value::String(_) => &["string"],
            Value::Array(_) => &["array"],
            Value::Object(_) => &["object"],
        };
        match is_one_of.iter().any(|name| types.contains(name)) {
            true => Ok(()),
            false => Err(format!(
                "expected {}, but got {}",
                types.join(" or "),
                is_one_of[0]
            )),
        }
    }

    /// The JSON types that a schema admits, if it says.
    fn types<'a>(&'a self, schema: &'a Value) -> Option<Vec<&'a str>> {
        let (mut open, mut types) = (vec![schema], Vec::new());
        for _ in 0..MAX_PARTS {
            let Some(schema) = open.pop() else {
                return Some(types).filter(|types| !types.is_empty());
            };
            let choices = schema.get("anyOf").or(schema.get("oneOf"));
            match (schema.get("type"), choices) {
                (Some(Value::String(name)), _) => types.push(name.as_str()),
                (Some(names), _) => {
                    types.extend(names.as_array()?.iter().filter_map(Value::as_str))
                }
                (None, Some(choices)) => open.extend(choices.as_array()?),
                (None, None) => {
                    let target = schema.get("$ref")?.as_str()?.strip_prefix("#/")?;
                    let (top, rest) = target.split_at(target.find('/')?);
                    open.push(self.input_schema.get(top)?.pointer(rest)?);
                }
            }
        }
        None
    }

    /// One of the arguments in the JSON that is sent, as rules see it.
    pub(crate) fn argument_text(arguments: &str, name: &str) -> Option<String> {
        let arguments: Value = serde_json::from_str(arguments).ok()?;
        let value = arguments.get(name).filter(|value| !value.is_null());
        value.map(text_of)
    }
}

/// The parameters that rules are about.
fn judged(tags: &ToolTags) -> impl Iterator<Item = &str> {
    let main = tags.main.iter().map(|main| main.name.as_str());
    main.chain(tags.operation.iter().map(|operation| &*operation.name))
}

fn text_of(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
