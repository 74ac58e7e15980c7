//! The first line picks a WIT type, and the rest is JSON. A value that is accepted is written
//! as JSON that reads back as the same value.
#![no_main]

extern crate self as wasmtime;

#[path = "../../host/core/src/component/arguments.rs"]
mod arguments;
#[path = "../../host/core/src/component/error.rs"]
mod error;
#[path = "../../host/core/src/component/names.rs"]
mod names;
#[path = "../../host/core/src/component/output.rs"]
mod output;
#[path = "../../host/core/src/component/shape.rs"]
mod shape;

use component::Val;
use error::ComponentError;
use portcullis_policy::printable;
use serde_json::{Map, Value};
use shape::{Integer, Shape};

// What those modules name in the host and in wasmtime. Both are plain data, and these copies
// save building an instrumented runtime.
struct Export {
    name: String,
    interface: Option<String>,
    function: String,
    command: bool,
}
mod component {
    #[derive(Clone, Debug)]
    pub enum Val {
        Bool(bool),
        U8(u8),
        U16(u16),
        U32(u32),
        U64(u64),
        S8(i8),
        S16(i16),
        S32(i32),
        S64(i64),
        Float32(f32),
        Float64(f64),
        Char(char),
        String(String),
        List(Vec<Val>),
        Record(Vec<(String, Val)>),
        Tuple(Vec<Val>),
        Variant(String, Option<Box<Val>>),
        Enum(String),
        Option(Option<Box<Val>>),
        Result(Result<Option<Box<Val>>, Option<Box<Val>>>),
        Flags(Vec<String>),
    }
}

/// Each letter is a type, followed by the types in it.
fn shape(letters: &mut impl Iterator<Item = u8>) -> Shape {
    use Integer::*;
    let names = || vec!["null".to_owned(), "the-ONE".to_owned()];
    match letters.next().unwrap_or(b's') {
        b'b' => Shape::Bool,
        b'c' => Shape::Char,
        b'd' => Shape::F64,
        b'e' => Shape::Enum(names()),
        b'f' => Shape::F32,
        b'g' => Shape::Flags(names()),
        b'l' => Shape::List(shape(letters).into()),
        b'o' => Shape::Option(shape(letters).into()),
        b'r' => Shape::Record(
            ["some", "the-ONE"]
                .map(|name| (name.into(), shape(letters)))
                .into(),
        ),
        b's' => Shape::String,
        b't' => Shape::Tuple(vec![shape(letters), shape(letters)]),
        b'v' => Shape::Variant(
            names()
                .into_iter()
                .zip([None, Some(shape(letters))])
                .collect(),
        ),
        b'x' => Shape::result(Some(shape(letters)), None),
        b'y' => Shape::Bytes,
        other => Shape::Integer([U8, U16, U32, U64, S8, S16, S32, S64][usize::from(other % 8)]),
    }
}

fn read(params: &[shape::Field], given: Value) -> Option<Val> {
    let read = arguments::read(params, Map::from_iter([("result".into(), given)]));
    let shown =
        |why: &arguments::ArgumentError| assert_eq!(printable(&why.to_string()), why.to_string());
    read.inspect_err(shown).ok()?.pop()
}

fn check(text: &str) -> Option<()> {
    let (letters, json) = text.split_once('\n')?;
    let params = [("result".to_owned(), shape(&mut letters.bytes().take(20)))];
    let value = read(
        &params,
        serde_json::from_str(json).unwrap_or_else(|_| json.into()),
    )?;
    let returns = output::Returns::new(Some(Shape::Record(params.to_vec())));
    let returned = Val::Record(vec![("result".into(), value.clone())]);
    let written = returns.output(Some(returned)).unwrap().structured.unwrap();
    let again = read(&params, written["result"].to_string().parse().unwrap());
    assert_eq!(
        format!("{again:?}"),
        format!("{:?}", Some(value)),
        "{written}"
    );
    Some(())
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    check(text);
});
