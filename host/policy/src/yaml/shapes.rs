//! Shapes of YAML value that serde's derive cannot express with good errors.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The type name that makes our deserializer give a value's line before the value.
pub(super) const LOCATED: &str = "$located";

/// A value and the line that it starts on.
#[derive(Clone, Debug)]
pub(crate) struct Located<T> {
    pub line: usize,
    pub value: T,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Pair<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Pair<T> {
            type Value = Located<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value read by `Settings::parse`")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<Located<T>, A::Error> {
                match (pair.next_element()?, pair.next_element()?) {
                    (Some(line), Some(value)) => Ok(Located { line, value }),
                    _ => Err(Error::invalid_length(0, &self)),
                }
            }
        }

        from.deserialize_newtype_struct(LOCATED, Pair(PhantomData))
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// A value with a short form and a long one.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum TextOrMap<T, M> {
    Text(T),
    Map(M),
}

// An untagged enum would replace the cause of an error with "did not match any variant".
impl<'de, T: Deserialize<'de>, M: Deserialize<'de>> Deserialize<'de> for TextOrMap<T, M> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Either<T, M>(PhantomData<(T, M)>);

        impl<'de, T: Deserialize<'de>, M: Deserialize<'de>> Visitor<'de> for Either<T, M> {
            type Value = TextOrMap<T, M>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("text or `key: value`")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
                T::deserialize(text.into_deserializer()).map(TextOrMap::Text)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                M::deserialize(MapAccessDeserializer::new(map)).map(TextOrMap::Map)
            }
        }

        from.deserialize_any(Either(PhantomData))
    }
}

/// Reads a key whose presence matters, so that `key:` alone is empty and not absent.
pub(crate) fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}
