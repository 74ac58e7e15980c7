//! A spec as a tree, from JSON or YAML, and the `$ref`s within it.

use std::cell::Cell;
use std::fmt;

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// More than this many `$ref`s in a row can only be a circle.
const MAX_HOPS: usize = 32;
/// How many times its own size YAML's aliases may make a spec.
const MAX_GROWTH: usize = 16;

/// Every scalar is kept as text. Real specs hold numbers that fit no JSON value, and we compute with none.
#[derive(Clone, Debug)]
pub(super) enum Node {
    Nothing,
    Text(String),
    List(Vec<Node>),
    Map(Box<IndexMap<String, Node>>),
}

impl Node {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed || text.contains('\0') {
            return Err(format!(
                "it is not valid {} text. Save it as UTF-8",
                encoding.name()
            ));
        }
        let room = Cell::new(MAX_GROWTH * text.len() + (1 << 20));
        if text
            .trim_start()
            .strip_prefix('{')
            .is_some_and(|rest| rest.trim_start().starts_with('"'))
        {
            let mut json = serde_json::Deserializer::from_str(&text);
            AnyNode(&room)
                .deserialize(&mut json)
                .and_then(|node| json.end().map(|()| node))
                .map_err(|cause| format!("it is not valid JSON: {cause}"))
        } else {
            AnyNode(&room)
                .deserialize(serde_yaml::Deserializer::from_str(&text))
                .map_err(|cause| format!("it is not valid YAML: {cause}"))
        }
    }

    /// A missing key, or a node of another shape, gives [`Node::Nothing`].
    pub(super) fn get(&self, key: &str) -> &Self {
        let found = match self {
            Self::Map(map) => map.get(key),
            Self::List(list) => key.parse().ok().and_then(|index: usize| list.get(index)),
            _ => None,
        };
        found.unwrap_or(&Self::Nothing)
    }

    pub(super) fn exists(&self) -> bool {
        !matches!(self, Self::Nothing)
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Self::List(list) = self {
            list
        } else {
            &[]
        }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let map = if let Self::Map(map) = self {
            Some(map.iter())
        } else {
            None
        };
        map.into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str(), value))
    }

    /// What `node` stands for in this document: itself, unless it is a `$ref`.
    pub(super) fn follow<'a>(&'a self, mut node: &'a Self) -> Result<&'a Self, String> {
        let first = node.get("$ref").text().unwrap_or_default();
        for _ in 0..MAX_HOPS {
            let Some(reference) = node.get("$ref").text() else {
                return Ok(node);
            };
            let Some(pointer) = reference.strip_prefix('#') else {
                return Err(format!(
                    "the $ref {reference:?} is remote: it points outside the spec, and is not fetched. Bundle the spec into one file"
                ));
            };
            let pointer = percent_decode_str(pointer).decode_utf8_lossy();
            node = pointer.split('/').skip(1).fold(self, |node, key| {
                node.get(&key.replace("~1", "/").replace("~0", "~"))
            });
            if !node.exists() || !(pointer.is_empty() || pointer.starts_with('/')) {
                return Err(format!(
                    "the $ref {reference:?} is broken: the spec has nothing there"
                ));
            }
        }
        Err(format!(
            "the $ref {first:?} is broken: it leads round in a circle"
        ))
    }

    /// Checks every `$ref` at or below `node`, and says where a bad one is.
    pub(super) fn check_references<'a>(
        &'a self,
        node: &'a Self,
        place: &mut Vec<&'a str>,
    ) -> Result<(), String> {
        self.follow(node)
            .map_err(|problem| format!("at {}, {problem}", place.join(" > ")))?;
        node.items()
            .iter()
            .try_for_each(|item| self.check_references(item, place))?;
        let names_are_free = matches!(
            place.last(),
            Some(&("properties" | "schemas" | "responses" | "headers" | "parameters"))
        );
        // Samples and vendors' extensions can hold anything, including what looks like a `$ref`.
        let is_data = |key: &str| {
            matches!(key, "example" | "examples" | "default" | "const" | "enum")
                || key.starts_with("x-")
        };
        for (key, child) in node
            .entries()
            .filter(|(key, _)| names_are_free || !is_data(key))
        {
            place.push(key);
            self.check_references(child, place)?;
            place.pop();
        }
        Ok(())
    }
}

/// Reads a node, and counts down how many more bytes of them there is room for.
#[derive(Clone, Copy)]
struct AnyNode<'a>(&'a Cell<usize>);

impl AnyNode<'_> {
    fn take<E: Error>(self, bytes: usize) -> Result<(), E> {
        let left = self.0.get().checked_sub(bytes);
        left.map(|left| self.0.set(left)).ok_or_else(|| {
            E::custom(format!(
                "its aliases make it over {MAX_GROWTH} times as large"
            ))
        })
    }
}

impl<'de> DeserializeSeed<'de> for AnyNode<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        let node = deserializer.deserialize_any(self)?;
        self.take(1 + node.text().map_or(0, str::len))
            .map(|()| node)
    }
}

macro_rules! as_text {
    ($($visit:ident: $scalar:ty),*) => {$(
        fn $visit<E>(self, value: $scalar) -> Result<Node, E> {
            Ok(Node::Text(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for AnyNode<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value with no YAML tag")
    }

    as_text!(visit_str: &str, visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    /// `openapi: 3.0` is a number to YAML, and must keep its `.0`.
    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Text(format!("{value:?}")))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Nothing)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Nothing)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose())
            .collect::<Result<_, _>>()
            .map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut map = IndexMap::new();
        while let Some(key) = entries.next_key::<String>()? {
            self.take(key.len())?;
            let value = entries.next_value_seed(self)?;
            if key != "<<" {
                map.insert(key, value);
                continue;
            }
            // YAML's merge key takes one map or a list of them.
            for (key, value) in value.items().iter().chain([&value]).flat_map(Node::entries) {
                map.entry(key.to_owned()).or_insert_with(|| value.clone());
            }
        }
        Ok(Node::Map(map.into()))
    }
}
