//! Arguments, results and their schemas.

use serde_json::{Value, json};
use wasmtime::component::Val;

use super::guest::{fits, object, tool};
use crate::component::{Content, Output};

fn text(text: &str) -> Val {
    Val::String(text.into())
}

fn boxed(value: Val) -> Option<Box<Val>> {
    Some(Box::new(value))
}

const NESTED: &str = "enum sort-order { newest-first, oldest-first }
    record page { max-rows: u8, order: option<sort-order> }
    record query { text: string, pages: list<page> }
    find: func(the-query: query, note: option<string>);";

#[test]
fn nested_records_are_inlined_and_may_be_stringified() {
    let find = tool(NESTED);
    let query = json!({"text": "[1]", "pages": [{"max_rows": 3, "order": "newest_first"}]});
    let args = json!({"the_query": query, "note": "null"});
    assert!(fits(&find.input_schema().into(), &args));
    let values = find.arguments(object(args)).unwrap();
    assert_eq!(values[1], Val::Option(boxed(text("null"))));
    assert_eq!(
        find.argument_text("the_query", &values).unwrap(),
        query.to_string()
    );

    let kebab = json!({"text": "[1]", "pages": [{"max-rows": "3", "order": "newest-first"}]});
    let stringified = json!({"the-query": kebab.to_string(), "note": "null"});
    assert_eq!(find.arguments(object(stringified)).unwrap(), values);
    let twice = json!({"the_query": json!(query.to_string()).to_string()});
    assert!(find.arguments(object(twice)).is_err());
}

#[test]
fn errors_name_the_place_the_expectation_and_the_nearest_name() {
    let find = tool(NESTED);
    let page = |page| json!({"the_query": {"text": "", "pages": [page]}});
    let empty = json!({"text": "", "pages": []});
    for (args, message) in [
        (
            json!({}),
            "argument `the_query`: missing; expected an object with text, pages",
        ),
        (
            json!({"the_qeury": 1}),
            "unknown argument `the_qeury`; did you mean `the_query`?",
        ),
        (
            json!({"note": 7}),
            "argument `note`: expected a string, but got 7",
        ),
        (
            json!({"the_query": empty, "the-query": empty}),
            "argument `the_query`: given twice, in two spellings",
        ),
        (
            page(json!({"max_rows": 256})),
            "argument `the_query.pages[0].max_rows`: expected an integer from 0 to 255, but got 256",
        ),
        (
            page(json!({"max_rows": 1, "order": "newest_frist"})),
            "argument `the_query.pages[0].order`: unknown value `newest_frist`; did you mean `newest_first`?",
        ),
    ] {
        assert_eq!(
            find.arguments(object(args)).unwrap_err().to_string(),
            message
        );
    }
    let hostile = find
        .arguments(object(json!({"\u{1b}[2J".repeat(9999): 1})))
        .unwrap_err()
        .to_string();
    assert!(!hostile.contains('\u{1b}') && hostile.len() < 400);
}

#[test]
fn scalars_are_read_exactly_or_refused() {
    for (ty, given, expected) in [
        (
            "u64",
            json!("18446744073709551615"),
            Some(Val::U64(u64::MAX)),
        ),
        ("u64", json!(u64::MAX), Some(Val::U64(u64::MAX))),
        ("u64", json!("18446744073709551616"), None),
        ("s64", json!("-9223372036854775809"), None),
        ("u64", json!(1e17), None),
        ("u32", json!(3.0), Some(Val::U32(3))),
        ("u32", json!(3.5), None),
        ("u32", json!("-1"), None),
        ("bool", json!("true"), Some(Val::Bool(true))),
        ("bool", json!(1), None),
        ("f32", json!(1e39), None),
        (
            "f64",
            json!("-Infinity"),
            Some(Val::Float64(f64::NEG_INFINITY)),
        ),
        ("f64", json!("2.5"), Some(Val::Float64(2.5))),
        ("char", json!("7"), Some(Val::Char('7'))),
        ("char", json!("ab"), None),
        ("option<u8>", json!("null"), Some(Val::Option(None))),
        ("list<u8>", json!("AQ=="), Some(Val::List(vec![Val::U8(1)]))),
        ("list<u8>", json!("[1]"), Some(Val::List(vec![Val::U8(1)]))),
        ("list<u8>", json!("not base64"), None),
        ("tuple<u8, u8>", json!([1]), None),
        ("result", json!("ok"), Some(Val::Result(Ok(None)))),
        ("result", json!({"ok": null, "err": null}), None),
    ] {
        let read = tool(&format!("f: func(x: {ty});")).arguments(object(json!({"x": given})));
        assert_eq!(
            read.ok().map(|mut values| values.remove(0)),
            expected,
            "{ty} from {given}"
        );
    }
}

#[test]
fn a_string_moves_through_without_a_copy() {
    let echo = tool("echo: func(text: string) -> string;");
    let sent = "x".repeat(1000);
    let address = sent.as_ptr();
    let args = [("text".to_owned(), Value::String(sent))]
        .into_iter()
        .collect();
    let output = echo.returned(echo.arguments(args).unwrap().pop()).unwrap();
    assert!(matches!(&output.content[..], [Content::Text(text)] if text.as_ptr() == address));
    assert!(output.structured.is_none() && echo.output_schema().is_none());
}

#[test]
fn structured_results_are_objects_that_fit_their_schema() {
    let point = Val::Record(vec![("at-x".into(), Val::Float32(0.1))]);
    for (ty, value, expected) in [
        ("point", point.clone(), json!({"at_x": 0.1})),
        (
            "result<point, string>",
            Val::Result(Ok(boxed(point))),
            json!({"at_x": 0.1}),
        ),
        ("option<string>", Val::Option(None), json!({"result": null})),
        (
            "option<option<u8>>",
            Val::Option(boxed(Val::Option(None))),
            json!({"result": {"some": null}}),
        ),
        (
            "tuple<u8, string>",
            Val::Tuple(vec![Val::U8(1), text("a")]),
            json!({"result": [1, "a"]}),
        ),
        (
            "u64",
            Val::U64((1 << 53) - 1),
            json!({"result": 9007199254740991_u64}),
        ),
        (
            "s64",
            Val::S64(-(1 << 53)),
            json!({"result": "-9007199254740992"}),
        ),
        ("f64", Val::Float64(f64::NAN), json!({"result": "NaN"})),
        (
            "list<u8>",
            Val::List(vec![Val::U8(1)]),
            json!({"result": "AQ=="}),
        ),
    ] {
        let tool = tool(&format!("record point {{ at-x: f32 }} f: func() -> {ty};"));
        let schema = Value::from(tool.output_schema().unwrap());
        assert!(
            schema["type"] == "object" && fits(&schema, &expected),
            "{ty}"
        );
        assert_eq!(
            tool.returned(Some(value)),
            Ok(Output {
                content: vec![],
                structured: Some(expected)
            })
        );
    }
    let nothing = tool("f: func();");
    assert!(!nothing.has_result() && nothing.output_schema().is_none());
    assert_eq!(nothing.returned(None), Ok(Output::default()));
}

#[test]
fn the_error_case_is_a_tool_error() {
    for (ty, error, expected) in [
        ("result<u8, string>", boxed(text("no luck")), "no luck"),
        (
            "result<_, error>",
            boxed(Val::Variant("denied".into(), boxed(text("no")))),
            "no",
        ),
        (
            "result<_, tuple<u8>>",
            boxed(Val::Tuple(vec![Val::U8(7)])),
            "[7]",
        ),
        ("result", None, "the tool failed, and gave no reason"),
    ] {
        let tool = tool(&format!(
            "use portcullis:host/types@0.1.0.{{error}}; f: func() -> {ty};"
        ));
        assert!(tool.has_result());
        assert_eq!(
            tool.returned(Some(Val::Result(Err(error)))),
            Err(expected.into())
        );
    }
}

#[test]
fn the_hosts_content_type_becomes_blocks() {
    let returning = |ty| {
        tool(&format!(
            "use portcullis:host/types@0.1.0.{{content}}; f: func(x: {ty}) -> {ty};"
        ))
    };
    let blocks = json!([
        {"text": "a"},
        {"image": {"mime_type": "image/png", "data": [1]}},
        {"audio": {"mime_type": "audio/wav", "data": [2]}},
        {"link": {"uri": "u", "name": "n"}},
        {"document": {"uri": "u", "mime_type": "m", "text": "t"}},
    ]);
    let expected = [
        Content::Text("a".into()),
        Content::Image {
            mime_type: "image/png".into(),
            data: vec![1],
        },
        Content::Audio {
            mime_type: "audio/wav".into(),
            data: vec![2],
        },
        Content::Link {
            uri: "u".into(),
            name: "n".into(),
        },
        Content::Document {
            uri: "u".into(),
            mime_type: "m".into(),
            text: "t".into(),
        },
    ];
    for (ty, given, expected) in [
        ("content", &blocks[1], &expected[1..2]),
        ("list<content>", &blocks, &expected),
    ] {
        let tool = returning(ty);
        let value = tool.arguments(object(json!({"x": given}))).unwrap().pop();
        assert_eq!(tool.returned(value).unwrap().content, expected);
        assert!(tool.output_schema().is_none());
    }
}
