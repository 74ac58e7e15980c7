//! Reads JSON arguments as WIT values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use portcullis_policy::printable;
use serde_json::{Map, Value};
use wasmtime::component::Val;

use super::names::{snake, spells, suggestion};
use super::shape::{Case, Field, Integer, MAX_SAFE_INTEGER, Shape};

/// Each byte and each omitted field becomes a whole `Val`, so small JSON can need much memory.
const MAX_VALUES: usize = 1 << 24;
/// How much of a wrong value an error repeats.
const SHOWN: usize = 60;

/// Why a tool's arguments were refused: where, what was expected, and the nearest valid name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{problem}", place(.path))]
pub struct ArgumentError {
    /// Built while the error unwinds, so that good arguments pay nothing for it.
    path: String,
    problem: String,
}

fn place(path: &str) -> String {
    path.strip_prefix('.')
        .map_or_else(String::new, |path| format!("argument `{path}`: "))
}

impl ArgumentError {
    pub(super) fn new(problem: String) -> Self {
        Self {
            path: String::new(),
            problem,
        }
    }

    fn expected(what: &str, given: &Value) -> Self {
        let given = match given {
            Value::String(text) => format!("\"{}\"", printable(start(text))),
            Value::Array(items) => format!("an array of {}", items.len()),
            Value::Object(_) => "an object".into(),
            scalar => scalar.to_string(),
        };
        Self::new(format!("expected {what}, but got {given}"))
    }

    fn in_field(mut self, wit: &str) -> Self {
        self.path.insert_str(0, &format!(".{}", snake(wit)));
        self
    }

    fn in_item(mut self, index: usize) -> Self {
        self.path.insert_str(0, &format!("[{index}]"));
        self
    }
}

fn start(text: &str) -> &str {
    &text[..text.floor_char_boundary(SHOWN)]
}

type Read<T> = Result<T, ArgumentError>;

pub(super) fn read(params: &[Field], args: Map<String, Value>) -> Read<Vec<Val>> {
    Reader { values: 0 }.fields(params, args, "argument")
}

struct Reader {
    values: usize,
}

impl Reader {
    fn count(&mut self, more: usize) -> Read<()> {
        self.values += more;
        if self.values > MAX_VALUES {
            let problem = format!("the arguments hold more than {MAX_VALUES} values or bytes");
            return Err(ArgumentError::new(problem));
        }
        Ok(())
    }

    fn fields(
        &mut self,
        fields: &[Field],
        given: Map<String, Value>,
        noun: &str,
    ) -> Read<Vec<Val>> {
        self.count(fields.len())?;
        let mut slots: Vec<Option<Val>> = vec![None; fields.len()];
        for (key, value) in given {
            let index = position(&key, fields.iter().map(|(name, _)| name), noun)?;
            let (name, shape) = &fields[index];
            let value = self
                .value(shape, value)
                .map_err(|error| error.in_field(name))?;
            if slots[index].replace(value).is_some() {
                return Err(
                    ArgumentError::new("given twice, in two spellings".into()).in_field(name)
                );
            }
        }
        // Collecting reuses the allocation of `slots`.
        let filled = slots
            .into_iter()
            .zip(fields)
            .map(|(slot, (name, shape))| match slot {
                Some(value) => Ok(value),
                None if shape.is_option() => Ok(Val::Option(None)),
                None => {
                    let problem = format!("missing; expected {}", expectation(shape));
                    Err(ArgumentError::new(problem).in_field(name))
                }
            });
        filled.collect()
    }

    /// Command lines and some clients send every value as a string.
    fn value(&mut self, shape: &Shape, given: Value) -> Read<Val> {
        match given {
            Value::String(text) if !is_literal(shape, &text) => match serde_json::from_str(&text) {
                Ok(parsed) => self.exact(shape, parsed),
                Err(error) => {
                    let is_json = text.trim_start().starts_with(['[', '{']);
                    let mut refusal = ArgumentError::expected(&expectation(shape), &text.into());
                    if is_json {
                        refusal.problem += &format!(", which is not valid JSON: {error}");
                    }
                    Err(refusal)
                }
            },
            given => self.exact(shape, given),
        }
    }

    fn exact(&mut self, shape: &Shape, given: Value) -> Read<Val> {
        let wrong = |given: &Value| ArgumentError::expected(&expectation(shape), given);
        Ok(match (shape, given) {
            (Shape::String, Value::String(text)) => Val::String(text),
            (Shape::Bool, Value::Bool(value)) => Val::Bool(value),
            (Shape::Integer(kind), given) => integer(*kind, &given).ok_or_else(|| wrong(&given))?,
            (Shape::F64, given) => Val::Float64(float(&given).ok_or_else(|| wrong(&given))?),
            (Shape::F32, given) => {
                let fits = |wide: &f64| (*wide as f32).is_finite() == wide.is_finite();
                Val::Float32(float(&given).filter(fits).ok_or_else(|| wrong(&given))? as f32)
            }
            (Shape::Char, given) => {
                let only = given.as_str().and_then(|text| text.parse().ok());
                Val::Char(only.ok_or_else(|| wrong(&given))?)
            }
            (Shape::Bytes, Value::String(text)) => {
                let bytes = BASE64_STANDARD
                    .decode(&text)
                    .map_err(|_| wrong(&text.into()))?;
                self.count(bytes.len())?;
                Val::List(bytes.into_iter().map(Val::U8).collect())
            }
            (Shape::Bytes, Value::Array(items)) => {
                Val::List(self.items(std::iter::repeat(&Shape::Integer(Integer::U8)), items)?)
            }
            (Shape::List(item), Value::Array(items)) => {
                Val::List(self.items(std::iter::repeat(&**item), items)?)
            }
            (Shape::Tuple(shapes), Value::Array(items)) if shapes.len() == items.len() => {
                Val::Tuple(self.items(shapes.iter(), items)?)
            }
            (Shape::Record(fields), Value::Object(given)) => {
                let values = self.fields(fields, given, "field")?;
                Val::Record(
                    fields
                        .iter()
                        .map(|(name, _)| name.clone())
                        .zip(values)
                        .collect(),
                )
            }
            (Shape::Enum(names), Value::String(name)) => {
                Val::Enum(names[position(&name, names.iter(), "value")?].clone())
            }
            (Shape::Flags(names), Value::Array(items)) => {
                let mut set = vec![false; names.len()];
                for (index, item) in items.iter().enumerate() {
                    let not_a_name =
                        || ArgumentError::expected("a flag's name", item).in_item(index);
                    set[position(item.as_str().ok_or_else(not_a_name)?, names.iter(), "flag")?] =
                        true;
                }
                let chosen = names.iter().zip(set).filter(|(_, set)| *set);
                Val::Flags(chosen.map(|(name, _)| name.clone()).collect())
            }
            (Shape::Variant(cases), given) => {
                let (name, payload) = self.case(shape, cases, given)?;
                Val::Variant(name.into(), payload)
            }
            (Shape::Result(cases), given) => match self.case(shape, &**cases, given)? {
                ("ok", payload) => Val::Result(Ok(payload)),
                (_, payload) => Val::Result(Err(payload)),
            },
            (Shape::Option(_), Value::Null) => Val::Option(None),
            (Shape::Option(inner), mut given) if inner.is_option() => {
                let only = given.as_object_mut().filter(|keys| keys.len() == 1);
                let some = only
                    .and_then(|keys| keys.remove("some"))
                    .ok_or_else(|| wrong(&given))?;
                let value = self
                    .value(inner, some)
                    .map_err(|error| error.in_field("some"))?;
                Val::Option(Some(Box::new(value)))
            }
            (Shape::Option(inner), given) => Val::Option(Some(Box::new(self.exact(inner, given)?))),
            (_, given) => return Err(wrong(&given)),
        })
    }

    fn items<'s>(
        &mut self,
        shapes: impl Iterator<Item = &'s Shape>,
        items: Vec<Value>,
    ) -> Read<Vec<Val>> {
        self.count(items.len())?;
        let numbered = shapes.zip(items).enumerate();
        numbered
            .map(|(index, (shape, item))| {
                self.value(shape, item)
                    .map_err(|error| error.in_item(index))
            })
            .collect()
    }

    fn case<'s>(
        &mut self,
        shape: &Shape,
        cases: &'s [Case],
        given: Value,
    ) -> Read<(&'s str, Option<Box<Val>>)> {
        let (key, payload) = match given {
            Value::String(key) => (key, Value::Null),
            Value::Object(keys) if keys.len() == 1 => keys.into_iter().next().unwrap_or_default(),
            other => return Err(ArgumentError::expected(&expectation(shape), &other)),
        };
        let (name, shape) = &cases[position(&key, cases.iter().map(|(name, _)| name), "case")?];
        let payload = match (shape, payload) {
            (Some(shape), payload) => self
                .value(shape, payload)
                .map(|value| Some(Box::new(value))),
            (None, Value::Null) => Ok(None),
            (None, other) => Err(ArgumentError::expected("null", &other)),
        };
        Ok((name, payload.map_err(|error| error.in_field(name))?))
    }
}

/// Whether a string stands for itself here, and so must not be parsed as JSON.
fn is_literal(shape: &Shape, text: &str) -> bool {
    match shape {
        Shape::String | Shape::Char | Shape::Enum(_) => true,
        Shape::Integer(_) => text.parse::<i128>().is_ok(),
        Shape::F32 | Shape::F64 => non_finite(text).is_some(),
        // Neither bracket can start base64 or a case's name.
        Shape::Bytes => !text.trim_start().starts_with('['),
        Shape::Variant(_) | Shape::Result(_) => !text.trim_start().starts_with('{'),
        Shape::Option(inner) => !inner.is_option() && is_literal(inner, text),
        Shape::Bool | Shape::List(_) | Shape::Tuple(_) | Shape::Record(_) | Shape::Flags(_) => {
            false
        }
    }
}

fn position<'a>(
    given: &str,
    names: impl Iterator<Item = &'a String> + Clone,
    noun: &str,
) -> Read<usize> {
    names
        .clone()
        .position(|wit| spells(given, wit))
        .ok_or_else(|| {
            let given = start(given);
            let help = suggestion(given, names.map(String::as_str));
            ArgumentError::new(format!("unknown {noun} `{}`; {help}", printable(given)))
        })
}

fn integer(kind: Integer, given: &Value) -> Option<Val> {
    let number: i128 = match given {
        Value::String(text) => text.parse().ok()?,
        // `3.0` is an integer to JSON Schema. A larger float may already have been rounded.
        Value::Number(number) => number.as_i128().or_else(|| {
            let exact =
                |float: &f64| float.fract() == 0.0 && float.abs() <= MAX_SAFE_INTEGER as f64;
            number.as_f64().filter(exact).map(|float| float as i128)
        })?,
        _ => return None,
    };
    match kind {
        Integer::U8 => number.try_into().map(Val::U8),
        Integer::U16 => number.try_into().map(Val::U16),
        Integer::U32 => number.try_into().map(Val::U32),
        Integer::U64 => number.try_into().map(Val::U64),
        Integer::S8 => number.try_into().map(Val::S8),
        Integer::S16 => number.try_into().map(Val::S16),
        Integer::S32 => number.try_into().map(Val::S32),
        Integer::S64 => number.try_into().map(Val::S64),
    }
    .ok()
}

fn float(given: &Value) -> Option<f64> {
    given.as_f64().or_else(|| non_finite(given.as_str()?))
}

fn non_finite(text: &str) -> Option<f64> {
    match text {
        "NaN" => Some(f64::NAN),
        "Infinity" => Some(f64::INFINITY),
        "-Infinity" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

fn expectation(shape: &Shape) -> String {
    fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
        names.map(|name| snake(name)).collect::<Vec<_>>().join(", ")
    }
    match shape {
        Shape::Bool => "true or false".into(),
        Shape::Integer(kind) => {
            let (least, most) = kind.bounds();
            format!("an integer from {least} to {most}")
        }
        Shape::F32 => "a number that fits a 32-bit float".into(),
        Shape::F64 => "a number".into(),
        Shape::Char => "a string of one character".into(),
        Shape::String => "a string".into(),
        Shape::Bytes => "bytes, in base64 or as an array of numbers".into(),
        Shape::List(_) => "an array".into(),
        Shape::Tuple(items) => format!("an array of {}", items.len()),
        Shape::Record(fields) => format!(
            "an object with {}",
            listed(fields.iter().map(|field| &field.0))
        ),
        Shape::Variant(cases) => {
            format!(
                "an object with exactly one of {}",
                listed(cases.iter().map(|case| &case.0))
            )
        }
        Shape::Result(_) => "an object with exactly one of ok, err".into(),
        Shape::Enum(names) => format!("one of {}", listed(names.iter())),
        Shape::Flags(names) => format!("an array with any of {}", listed(names.iter())),
        Shape::Option(inner) if inner.is_option() => "null or {\"some\": ...}".into(),
        Shape::Option(inner) => expectation(inner),
    }
}
