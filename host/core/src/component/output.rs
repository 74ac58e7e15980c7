//! Turns what a function returned into a tool's result.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wasmtime::component::Val;

use super::names::snake;
use super::shape::{Case, MAX_SAFE_INTEGER, Shape};

/// Only a value from some other function can cause this.
const MISMATCH: &str = "the tool returned a value that does not have its declared type";

/// The result of a call that succeeded.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Output {
    /// The blocks of a tool that returns a string or content.
    pub content: Vec<Content>,
    /// Any other result, as an object that fits the tool's output schema.
    pub structured: Option<Value>,
}

/// A block of a result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    /// Plain text.
    Text(String),
    /// A picture.
    Image {
        /// Such as `image/png`.
        mime_type: String,
        /// The file's bytes.
        data: Vec<u8>,
    },
    /// A sound.
    Audio {
        /// Such as `audio/wav`.
        mime_type: String,
        /// The file's bytes.
        data: Vec<u8>,
    },
    /// Something that the client may fetch for itself.
    Link {
        /// Where it is.
        uri: String,
        /// What to call it.
        name: String,
    },
    /// A named text that travels with the result.
    Document {
        /// What identifies it.
        uri: String,
        /// Such as `text/markdown`.
        mime_type: String,
        /// The text itself.
        text: String,
    },
}

/// How to read a function's result, worked out once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Returns {
    success: Success,
    /// Set when the function returns a `result`.
    failure: Option<Failure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Success {
    Nothing,
    Text,
    Block,
    Blocks,
    Structured(Shape),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Failure {
    Unexplained,
    HostError,
    Value(Shape),
}

impl Returns {
    pub fn new(result: Option<Shape>) -> Self {
        let (ok, failure) = match result {
            Some(Shape::Result(cases)) => {
                let [(_, ok), (_, err)] = *cases;
                let failure = match err {
                    None => Failure::Unexplained,
                    Some(shape) if shape == host_error() => Failure::HostError,
                    Some(shape) => Failure::Value(shape),
                };
                (ok, Some(failure))
            }
            plain => (plain, None),
        };
        let success = match ok {
            None => Success::Nothing,
            Some(Shape::String) => Success::Text,
            Some(shape) if shape == host_content() => Success::Block,
            Some(Shape::List(item)) if *item == host_content() => Success::Blocks,
            Some(shape) => Success::Structured(shape),
        };
        Self { success, failure }
    }

    pub fn has_result(&self) -> bool {
        self.failure.is_some() || self.success != Success::Nothing
    }

    pub fn structured(&self) -> Option<&Shape> {
        match &self.success {
            Success::Structured(shape) => Some(shape),
            _ => None,
        }
    }

    pub fn output(&self, result: Option<Val>) -> Result<Output, String> {
        let value = match (&self.failure, result) {
            (None, value) => value,
            (Some(_), Some(Val::Result(Ok(value)))) => value.map(|value| *value),
            (Some(failure), Some(Val::Result(Err(error)))) => {
                return Err(failure.text(error.map(|error| *error)));
            }
            _ => return Err(MISMATCH.into()),
        };
        self.success.output(value).ok_or_else(|| MISMATCH.into())
    }
}

impl Success {
    fn output(&self, value: Option<Val>) -> Option<Output> {
        let mut output = Output::default();
        match (self, value) {
            (Self::Nothing, None) => {}
            (Self::Text, Some(Val::String(text))) => output.content = vec![Content::Text(text)],
            (Self::Block, Some(value)) => output.content = vec![block(value)?],
            (Self::Blocks, Some(Val::List(values))) => {
                output.content = values.into_iter().map(block).collect::<Option<_>>()?;
            }
            (Self::Structured(shape @ Shape::Record(_)), Some(value)) => {
                output.structured = Some(json(shape, value)?);
            }
            (Self::Structured(shape), Some(value)) => {
                output.structured = Some(keyed("result", json(shape, value)?));
            }
            _ => return None,
        }
        Some(output)
    }
}

impl Failure {
    fn text(&self, error: Option<Val>) -> String {
        match (self, error) {
            (Self::HostError, Some(Val::Variant(_, Some(message)))) => {
                text(&Shape::String, *message)
            }
            (Self::Value(shape), Some(error)) => text(shape, error),
            _ => "the tool failed, and gave no reason".into(),
        }
    }
}

/// A value as words: bare if its JSON is a string, and otherwise its JSON.
pub(super) fn text(shape: &Shape, value: Val) -> String {
    match json(shape, value) {
        Some(Value::String(text)) => text,
        Some(other) => other.to_string(),
        None => MISMATCH.into(),
    }
}

fn json(shape: &Shape, value: Val) -> Option<Value> {
    Some(match (shape, value) {
        (_, Val::String(text)) => text.into(),
        (_, Val::Bool(value)) => value.into(),
        (_, Val::U8(number)) => number.into(),
        (_, Val::U16(number)) => number.into(),
        (_, Val::U32(number)) => number.into(),
        (_, Val::U64(number)) => wide(number.into()),
        (_, Val::S8(number)) => number.into(),
        (_, Val::S16(number)) => number.into(),
        (_, Val::S32(number)) => number.into(),
        (_, Val::S64(number)) => wide(number.into()),
        (_, Val::Float32(number)) => {
            // Plain widening would print 0.1 as 0.10000000149011612.
            let short = number.to_string().parse().ok();
            float(
                short
                    .filter(|short| *short as f32 == number)
                    .unwrap_or(f64::from(number)),
            )
        }
        (_, Val::Float64(number)) => float(number),
        (_, Val::Char(letter)) => letter.to_string().into(),
        (_, Val::Enum(name)) => snake(&name).into(),
        (_, Val::Flags(names)) => names.iter().map(|name| snake(name)).collect(),
        (Shape::Bytes, value) => BASE64_STANDARD.encode(bytes(value)?).into(),
        (Shape::List(item), Val::List(values)) => values
            .into_iter()
            .map(|value| json(item, value))
            .collect::<Option<_>>()?,
        (Shape::Tuple(shapes), Val::Tuple(values)) => {
            let items = shapes.iter().zip(values);
            items
                .map(|(shape, value)| json(shape, value))
                .collect::<Option<_>>()?
        }
        (Shape::Record(fields), Val::Record(values)) => {
            let fields = fields.iter().zip(values);
            fields
                .map(|((name, shape), (_, value))| Some((snake(name), json(shape, value)?)))
                .collect::<Option<_>>()?
        }
        (Shape::Variant(cases), Val::Variant(name, payload)) => case(cases, &name, payload)?,
        (Shape::Result(cases), Val::Result(Ok(payload))) => case(&**cases, "ok", payload)?,
        (Shape::Result(cases), Val::Result(Err(payload))) => case(&**cases, "err", payload)?,
        (_, Val::Option(None)) => Value::Null,
        (Shape::Option(inner), Val::Option(Some(value))) if inner.is_option() => {
            keyed("some", json(inner, *value)?)
        }
        (Shape::Option(inner), Val::Option(Some(value))) => json(inner, *value)?,
        _ => return None,
    })
}

fn case(cases: &[Case], name: &str, payload: Option<Box<Val>>) -> Option<Value> {
    let payload = match payload {
        Some(value) => json(
            cases.iter().find(|case| case.0 == name)?.1.as_ref()?,
            *value,
        )?,
        None => Value::Null,
    };
    Some(keyed(name, payload))
}

fn keyed(name: &str, value: Value) -> Value {
    Map::from_iter([(snake(name), value)]).into()
}

/// A JavaScript client would silently round a larger number.
fn wide(number: i128) -> Value {
    if number.abs() <= MAX_SAFE_INTEGER {
        (number as i64).into()
    } else {
        number.to_string().into()
    }
}

fn float(number: f64) -> Value {
    match number {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if number.is_nan() => "NaN".into(),
        _ => number.into(),
    }
}

fn bytes(value: Val) -> Option<Vec<u8>> {
    let Val::List(items) = value else { return None };
    items
        .iter()
        .map(|item| {
            if let Val::U8(byte) = item {
                Some(*byte)
            } else {
                None
            }
        })
        .collect()
}

fn string(value: Val) -> Option<String> {
    if let Val::String(text) = value {
        Some(text)
    } else {
        None
    }
}

fn block(value: Val) -> Option<Content> {
    let Val::Variant(kind, Some(payload)) = value else {
        return None;
    };
    let mut fields = match *payload {
        Val::Record(fields) => fields.into_iter().map(|(_, value)| value),
        text => return string(text).map(Content::Text),
    };
    let first = string(fields.next()?)?;
    let second = fields.next()?;
    Some(match kind.as_str() {
        "image" => Content::Image {
            mime_type: first,
            data: bytes(second)?,
        },
        "audio" => Content::Audio {
            mime_type: first,
            data: bytes(second)?,
        },
        "link" => Content::Link {
            uri: first,
            name: string(second)?,
        },
        _ => Content::Document {
            uri: first,
            mime_type: string(second)?,
            text: string(fields.next()?)?,
        },
    })
}

// Component types are structural, so the host's own are known by their shape.

fn host_error() -> Shape {
    let cases = ["denied", "declined", "failed"];
    Shape::Variant(cases.map(|name| (name.into(), Some(Shape::String))).into())
}

fn host_content() -> Shape {
    let text = |name: &str| (name.to_owned(), Shape::String);
    let media = Shape::Record(vec![text("mime-type"), ("data".into(), Shape::Bytes)]);
    let cases = [
        ("text", Shape::String),
        ("image", media.clone()),
        ("audio", media),
        ("link", Shape::Record(["uri", "name"].map(text).into())),
        (
            "document",
            Shape::Record(["uri", "mime-type", "text"].map(text).into()),
        ),
    ];
    Shape::Variant(cases.map(|(name, shape)| (name.into(), Some(shape))).into())
}
