//! JSON Schemas for WIT types, in the subset that clients agree on.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::names::snake;
use super::shape::{Case, Field, Integer, Shape};

/// Arguments may be more than their schema says, which keeps it plain. Results are all of theirs.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Input,
    Output,
}

pub(super) fn input(params: &[Field], docs: &BTreeMap<String, String>) -> Map<String, Value> {
    let mut root = record(params, Side::Input);
    for (name, text) in docs {
        if let Some(schema) = root.get_mut("properties").and_then(|all| all.get_mut(name)) {
            schema["description"] = match schema["description"].as_str() {
                Some(hint) => format!("{text}\n{hint}").into(),
                None => text.as_str().into(),
            };
        }
    }
    root
}

pub(super) fn output(shape: &Shape) -> Map<String, Value> {
    match shape {
        Shape::Record(fields) => record(fields, Side::Output),
        other => record(&[("result".into(), other.clone())], Side::Output),
    }
}

fn schema(shape: &Shape, side: Side) -> Value {
    match shape {
        Shape::Bool => json!({"type": "boolean"}),
        Shape::Integer(Integer::U64) => wide(json!({"type": "integer", "minimum": 0}), "^[0-9]+$"),
        Shape::Integer(Integer::S64) => wide(json!({"type": "integer"}), "^-?[0-9]+$"),
        Shape::Integer(integer) => {
            let (minimum, maximum) = integer.bounds();
            json!({"type": "integer", "minimum": minimum, "maximum": maximum})
        }
        Shape::F32 | Shape::F64 if side == Side::Input => json!({"type": "number"}),
        Shape::F32 | Shape::F64 => json!({"anyOf": [
            {"type": "number"},
            {"type": "string", "enum": ["NaN", "Infinity", "-Infinity"]},
        ]}),
        Shape::Char => json!({"type": "string", "minLength": 1, "maxLength": 1}),
        Shape::String => json!({"type": "string"}),
        Shape::Bytes => {
            json!({"type": "string", "contentEncoding": "base64", "description": "Bytes, in base64."})
        }
        Shape::List(item) => json!({"type": "array", "items": schema(item, side)}),
        // Some clients refuse an array with no `items`, and older validators apply it to every item.
        Shape::Tuple(items) => json!({
            "type": "array",
            "prefixItems": items.iter().map(|item| schema(item, side)).collect::<Value>(),
            "items": {},
            "minItems": items.len(),
            "maxItems": items.len(),
        }),
        Shape::Record(fields) => record(fields, side).into(),
        Shape::Variant(cases) => one_case(cases, side),
        Shape::Result(cases) => one_case(&**cases, side),
        Shape::Enum(names) => one_name(names),
        Shape::Flags(names) => {
            json!({"type": "array", "items": one_name(names), "uniqueItems": true})
        }
        Shape::Option(inner) => json!({"anyOf": [some(inner, side), {"type": "null"}]}),
    }
}

fn wide(number: Value, pattern: &str) -> Value {
    json!({
        "anyOf": [number, {"type": "string", "pattern": pattern}],
        "description": "Past 2^53, a decimal string.",
    })
}

/// An option that is present. An inner option is wrapped, to tell its `null` from the outer one's.
fn some(inner: &Shape, side: Side) -> Value {
    let schema = schema(inner, side);
    if !inner.is_option() {
        return schema;
    }
    object(
        Map::from_iter([("some".into(), schema)]),
        vec!["some".into()],
    )
    .into()
}

fn record(fields: &[Field], side: Side) -> Map<String, Value> {
    let mut required = Vec::new();
    let properties = fields.iter().map(|(name, shape)| match shape {
        Shape::Option(inner) if side == Side::Input => (snake(name), some(inner, side)),
        _ => {
            required.push(snake(name));
            (snake(name), schema(shape, side))
        }
    });
    object(properties.collect(), required)
}

fn one_case(cases: &[Case], side: Side) -> Value {
    let properties = cases.iter().map(|(name, payload)| match payload {
        Some(shape) => (snake(name), schema(shape, side)),
        None => (snake(name), json!({"type": "null"})),
    });
    let mut schema = Value::from(object(properties.collect(), Vec::new()));
    schema["minProperties"] = 1.into();
    schema["maxProperties"] = 1.into();
    schema["description"] = "Exactly one of the properties.".into();
    schema
}

fn one_name(names: &[String]) -> Value {
    json!({"type": "string", "enum": names.iter().map(|name| snake(name)).collect::<Value>()})
}

fn object(properties: Map<String, Value>, required: Vec<String>) -> Map<String, Value> {
    let mut schema = Map::new();
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema.insert("additionalProperties".into(), false.into());
    schema
}
