//! WIT value types, written out in full so that they can be cached and need no `$ref`.

use serde::{Deserialize, Serialize};
use wasmparser::PrimitiveValType;
use wasmparser::component_types::{ComponentDefinedType, ComponentValType};
use wasmparser::types::Types;

/// Keeps recursion shallow, and schemas within the 128 levels that JSON parsers commonly allow.
const MAX_DEPTH: usize = 24;
/// A few types that each use the last one twice expand exponentially when written out.
const MAX_PARTS: usize = 10_000;
/// A name is copied wherever its type is used.
const MAX_LABEL: usize = 128;

/// The largest integer that a JavaScript number holds along with all those below it.
pub(super) const MAX_SAFE_INTEGER: i128 = (1 << 53) - 1;

/// Names keep their WIT spelling.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Shape {
    Bool,
    Integer(Integer),
    F32,
    F64,
    Char,
    String,
    Bytes,
    List(Box<Shape>),
    Tuple(Vec<Shape>),
    Record(Vec<Field>),
    Variant(Vec<Case>),
    Enum(Vec<String>),
    Flags(Vec<String>),
    Option(Box<Shape>),
    /// The cases `ok` and `err`.
    Result(Box<[Case; 2]>),
}

pub(super) type Field = (String, Shape);
pub(super) type Case = (String, Option<Shape>);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Integer {
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
}

impl Integer {
    pub fn bounds(self) -> (i64, u64) {
        match self {
            Self::U8 => (0, u8::MAX.into()),
            Self::U16 => (0, u16::MAX.into()),
            Self::U32 => (0, u32::MAX.into()),
            Self::U64 => (0, u64::MAX),
            Self::S8 => (i8::MIN.into(), i8::MAX as u64),
            Self::S16 => (i16::MIN.into(), i16::MAX as u64),
            Self::S32 => (i32::MIN.into(), i32::MAX as u64),
            Self::S64 => (i64::MIN, i64::MAX as u64),
        }
    }
}

impl Shape {
    pub fn result(ok: Option<Shape>, err: Option<Shape>) -> Self {
        Self::Result(Box::new([("ok".into(), ok), ("err".into(), err)]))
    }

    pub fn is_option(&self) -> bool {
        matches!(self, Self::Option(_))
    }
}

/// Expands the types of one function. An error is the reason to leave the function out.
pub(super) struct Expander<'a> {
    types: &'a Types,
    /// The types and names written out so far.
    pub parts: usize,
}

impl<'a> Expander<'a> {
    pub fn new(types: &'a Types) -> Self {
        Self { types, parts: 0 }
    }

    pub fn shape(&mut self, ty: &ComponentValType, depth: usize) -> Result<Shape, String> {
        self.count()?;
        if depth >= MAX_DEPTH {
            return Err(format!("its types nest more than {MAX_DEPTH} deep"));
        }
        let depth = depth + 1;
        let types = self.types;
        let defined = match ty {
            ComponentValType::Primitive(ty) => return primitive(*ty),
            ComponentValType::Type(id) => &types[*id],
        };
        use ComponentDefinedType as Wit;
        Ok(match defined {
            Wit::Primitive(ty) => primitive(*ty)?,
            Wit::List { element, .. } => match self.shape(element, depth)? {
                Shape::Integer(Integer::U8) => Shape::Bytes,
                element => Shape::List(Box::new(element)),
            },
            Wit::Tuple(tuple) => {
                let items = tuple.types.iter().map(|ty| self.shape(ty, depth));
                Shape::Tuple(items.collect::<Result<_, _>>()?)
            }
            Wit::Record(record) => {
                let fields = record.fields.iter();
                Shape::Record(self.fields(fields.map(|(name, ty)| (name.as_str(), ty)), depth)?)
            }
            Wit::Variant(variant) => {
                let cases = variant.cases.iter().map(|(name, case)| {
                    Ok((self.label(name.as_str())?, self.payload(&case.ty, depth)?))
                });
                Shape::Variant(cases.collect::<Result<_, String>>()?)
            }
            Wit::Enum(names) => Shape::Enum(self.labels(names.iter().map(|name| name.as_str()))?),
            Wit::Flags(names) => Shape::Flags(self.labels(names.iter().map(|name| name.as_str()))?),
            Wit::Option { ty, .. } => Shape::Option(Box::new(self.shape(ty, depth)?)),
            Wit::Result { ok, err, .. } => {
                Shape::result(self.payload(ok, depth)?, self.payload(err, depth)?)
            }
            Wit::Own(_) | Wit::Borrow(_) => {
                return Err("it uses a resource, which cannot be written as JSON".into());
            }
            Wit::Future { .. } => return Err(too_new("a future")),
            Wit::Stream { .. } => return Err(too_new("a stream")),
            Wit::Map { .. } => return Err(too_new("a map")),
            Wit::FixedLengthList { .. } => return Err(too_new("a fixed-length list")),
        })
    }

    pub fn fields<'f>(
        &mut self,
        fields: impl Iterator<Item = (&'f str, &'f ComponentValType)>,
        depth: usize,
    ) -> Result<Vec<Field>, String> {
        fields
            .map(|(name, ty)| Ok((self.label(name)?, self.shape(ty, depth)?)))
            .collect()
    }

    pub fn payload(
        &mut self,
        ty: &Option<ComponentValType>,
        depth: usize,
    ) -> Result<Option<Shape>, String> {
        ty.as_ref().map(|ty| self.shape(ty, depth)).transpose()
    }

    fn labels<'n>(&mut self, names: impl Iterator<Item = &'n str>) -> Result<Vec<String>, String> {
        names.map(|name| self.label(name)).collect()
    }

    fn label(&mut self, name: &str) -> Result<String, String> {
        self.count()?;
        if name.len() > MAX_LABEL {
            return Err(format!(
                "it uses a name of more than {MAX_LABEL} characters"
            ));
        }
        Ok(name.to_owned())
    }

    fn count(&mut self) -> Result<(), String> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            return Err(format!(
                "its types have more than {MAX_PARTS} parts when written out"
            ));
        }
        Ok(())
    }
}

fn primitive(ty: PrimitiveValType) -> Result<Shape, String> {
    use PrimitiveValType as Wit;
    Ok(match ty {
        Wit::Bool => Shape::Bool,
        Wit::U8 => Shape::Integer(Integer::U8),
        Wit::U16 => Shape::Integer(Integer::U16),
        Wit::U32 => Shape::Integer(Integer::U32),
        Wit::U64 => Shape::Integer(Integer::U64),
        Wit::S8 => Shape::Integer(Integer::S8),
        Wit::S16 => Shape::Integer(Integer::S16),
        Wit::S32 => Shape::Integer(Integer::S32),
        Wit::S64 => Shape::Integer(Integer::S64),
        Wit::F32 => Shape::F32,
        Wit::F64 => Shape::F64,
        Wit::Char => Shape::Char,
        Wit::String => Shape::String,
        Wit::ErrorContext => return Err(too_new("an error context")),
    })
}

fn too_new(what: &str) -> String {
    format!("it uses {what}, which is not part of WASI 0.2")
}
