//! Feeds a tree to serde, so that every error has a line and is in the writer's words.

use std::fmt::Display;

use serde::de::value::MapAccessDeserializer;
use serde::de::{
    self, DeserializeSeed, Deserializer, Expected, IntoDeserializer, Unexpected, Visitor,
};

use super::shapes::LOCATED;
use super::{Fault, Node, Value};
use crate::Invalid;
use crate::message::shortened;

impl de::Error for Fault {
    fn custom<T: Display>(what: T) -> Self {
        Self::new(what)
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Unit => "nothing".into(),
            Unexpected::Seq => "a list".into(),
            Unexpected::Map => "`key: value`".into(),
            Unexpected::Str(text) => format!("`{}`", shortened(text)),
            other => other.to_string(),
        };
        Self::new(format!("expected {expected}, found {found}"))
    }

    fn unknown_field(key: &str, expected: &'static [&'static str]) -> Self {
        Self::new(Invalid::unknown("key", key, expected.iter().copied()))
    }

    fn unknown_variant(word: &str, expected: &'static [&'static str]) -> Self {
        Self::new(Invalid::unknown("value", word, expected.iter().copied()))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(format!("the key `{key}` is missing"))
    }
}

impl Node {
    fn is_not(&self, expected: &str) -> Fault {
        let found = match &*self.value {
            _ if self.is_null() => Unexpected::Unit,
            Value::Scalar { text, .. } => Unexpected::Str(text),
            Value::List(_) => Unexpected::Seq,
            Value::Map(_) => Unexpected::Map,
        };
        de::Error::invalid_type(found, &expected)
    }

    fn feed<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(self)
            .map_err(|fault| fault.or_at(self.line))
    }
}

fn visit_plain<'de, V: Visitor<'de>>(text: &str, visitor: V) -> Result<V::Value, Fault> {
    match text {
        "true" | "True" | "TRUE" => visitor.visit_bool(true),
        "false" | "False" | "FALSE" => visitor.visit_bool(false),
        _ if let Ok(number) = text.parse() => visitor.visit_u64(number),
        _ if let Ok(number) = text.parse() => visitor.visit_i64(number),
        _ if let Ok(number) = text.parse::<f64>()
            && number.is_finite() =>
        {
            visitor.visit_f64(number)
        }
        _ => visitor.visit_str(text),
    }
}

macro_rules! whole_numbers {
    ($($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            let number = self.text().and_then(|text| text.parse().ok());
            visitor.visit_u64(number.ok_or_else(|| self.is_not("a whole number"))?)
        }
    )+};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &*self.value {
            _ if self.is_null() => visitor.visit_unit(),
            Value::Scalar { text, plain: true } => visit_plain(text, visitor),
            Value::Scalar { text, .. } => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let text = self.text().filter(|_| !self.is_null());
        visitor.visit_str(text.ok_or_else(|| self.is_not("text"))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if !matches!(*self.value, Value::List(_)) && !self.is_null() {
            return Err(self.is_not("a list, as in `[a, b]`"));
        }
        let mut items = Items(self.items().iter());
        let value = visitor.visit_seq(&mut items)?;
        match items.0.next() {
            Some(extra) => Err(Fault::new("this list has too many items").or_at(extra.line)),
            None => Ok(value),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if !matches!(*self.value, Value::Map(_)) && !self.is_null() {
            return Err(self.is_not("`key: value`"));
        }
        visitor.visit_map(Entries {
            rest: self.entries().iter(),
            value: self,
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        if name == LOCATED {
            return visitor.visit_seq(LineThenValue {
                line: Some(self.line),
                node: self,
            });
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match (self.text(), self.entries()) {
            (Some(word), _) => visitor.visit_enum(word.into_deserializer()),
            (_, one @ [_]) => visitor.visit_enum(MapAccessDeserializer::new(Entries {
                rest: one.iter(),
                value: self,
            })),
            _ => Err(self.is_not("one word")),
        }
    }

    whole_numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct
        ignored_any
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        self.0.next().map(|item| item.feed(seed)).transpose()
    }
}

struct Entries<'a> {
    rest: std::slice::Iter<'a, (Node, Node)>,
    value: &'a Node,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        let Some((key, value)) = self.rest.next() else {
            return Ok(None);
        };
        self.value = value;
        key.feed(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        self.value.feed(seed)
    }
}

struct LineThenValue<'a> {
    line: Option<usize>,
    node: &'a Node,
}

impl<'de> de::SeqAccess<'de> for LineThenValue<'_> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        match self.line.take() {
            Some(line) => seed.deserialize(line.into_deserializer()).map(Some),
            None => self.node.feed(seed).map(Some),
        }
    }
}
