//! Which exports become tools, and under what names.

use serde_json::json;
use wasmtime::component::Val;

use super::guest::{cached, component, described, module, object};
use crate::component::{ComponentError, Description, adapt, describe};

fn names(description: &Description) -> Vec<&str> {
    description
        .tools
        .iter()
        .map(|tool| tool.name.as_str())
        .collect()
}

fn preview_1(export: &str) -> Vec<u8> {
    let mut body = wasm_encoder::Function::new([]);
    body.instructions().end();
    module(vec![(export.into(), vec![], vec![], body)])
}

#[test]
fn the_interface_is_named_only_to_settle_a_clash() {
    let found = described(
        "interface one { get: func(); read-URL: func(); } interface two { get: func(); }
         world w { export get: func(); export one; export two; }",
    );
    assert_eq!(names(&found), ["get", "one_get", "read_url", "two_get"]);
    assert_eq!(
        found.tools[3].interface.as_deref(),
        Some("test:pkg/two@1.0.0")
    );
    assert_eq!(found.tools[2].function, "read-URL");
}

#[test]
fn names_do_not_depend_on_export_order_or_version() {
    let by_package = |first: &str, second: &str, version: &str| {
        let mut tools = described(&format!(
            "package a:x@{version} {{ interface api {{ get: func(); }} }}
             package b:x@{version} {{ interface api {{ get: func(); }} }}
             world w {{ export {first}:x/api@{version}; export {second}:x/api@{version}; }}"
        ))
        .tools;
        tools.sort_by_key(|tool| tool.interface.clone());
        tools.into_iter().map(|tool| tool.name).collect::<Vec<_>>()
    };
    let names = by_package("a", "b", "1.0.0");
    assert_ne!(names[0], names[1]);
    assert_eq!(names, by_package("b", "a", "2.0.0"));
}

#[test]
fn long_names_that_differ_at_the_end_stay_short_and_distinct() {
    let stem = "fetch-the-quarterly-revenue-report-for";
    let found = described(&format!(
        "world w {{ export {stem}-east: func(); export {stem}-west: func(); }}"
    ));
    assert_eq!(
        names(&found),
        [
            "fetch_the_quarterly_re_e8d666cd",
            "fetch_the_quarterly_re_982a21b5"
        ]
    );
}

#[test]
fn what_cannot_be_mapped_is_left_out_with_a_reason() {
    let found = described(
        "interface api {
            resource file { open: static func(); }
            variant shape { dot, circle(f64) }
            draw: func(shape: shape);
            close: func(files: list<file>);
            watch: func() -> stream<u8>;
            later: func() -> future<u8>;
            wait: async func();
         }
         package wasi:http@0.2.0 { interface incoming-handler { handle: func(); } }
         world w {
            export api;
            export wasi:http/incoming-handler@0.2.0;
            export exports: interface { init: func(); }
         }",
    );
    assert_eq!(names(&found), ["draw"]);
    assert_eq!(found.tools[0].input_schema()["type"], "object");
    let expected = [
        ("open", "resource"),
        ("close", "resource"),
        ("watch", "stream"),
        ("later", "future"),
        ("wait", "async"),
        ("handle", "HTTP"),
    ];
    assert_eq!(found.left_out.len(), expected.len());
    for (export, cause) in expected {
        let matches =
            |(id, reason): &(String, String)| id.ends_with(export) && reason.contains(cause);
        assert!(
            found.left_out.iter().any(matches),
            "{export}: {:?}",
            found.left_out
        );
    }
}

#[test]
fn huge_and_deep_types_are_left_out() {
    let chain = |count: usize, link: fn(usize) -> String| {
        let links: String = (0..count).map(link).collect();
        described(&format!(
            "world w {{ type t0 = u32; {links} export f: func(x: t{count}) -> t{count}; }}"
        ))
    };
    let doubled = chain(14, |n| format!("type t{} = tuple<t{n}, t{n}>;", n + 1));
    assert!(doubled.tools.is_empty() && doubled.left_out[0].1.contains("10000 parts"));
    let nest = |n| format!("variant t{} {{ x(t{n}) }}", n + 1);
    assert!(chain(24, nest).left_out[0].1.contains("24 deep"));
    let deepest = serde_json::to_string(&chain(23, nest).tools[0].output_schema()).unwrap();
    assert!(serde_json::from_str::<serde_json::Value>(&deepest).is_ok());
}

#[test]
fn a_command_stands_beside_typed_exports() {
    let found = described(
        "package wasi:cli@0.2.3 { interface run { run: func() -> result; } }
         world w { export run: func(); export wasi:cli/run@0.2.3; }",
    );
    assert_eq!(names(&found), ["run", "cli_run"]);
    let command = &found.tools[1];
    assert!(command.command && !found.tools[0].command);
    assert!(command.output_schema().is_none() && !command.input_schema().contains_key("required"));
    let args = Val::List(vec![Val::String("-v".into())]);
    assert_eq!(
        command.arguments(object(json!({"args": ["-v"]}))).unwrap(),
        [Val::Option(Some(Box::new(args))), Val::Option(None)]
    );
}

#[test]
fn a_preview_1_command_is_adapted_to_one_tool() {
    let module = preview_1("_start");
    assert!(matches!(describe(&module), Err(ComponentError::CoreModule)));
    let adapted = adapt(&module).unwrap();
    let found = cached(&adapted);
    assert_eq!(names(&found), ["run"]);
    assert!(found.tools[0].command);
    assert!(matches!(
        adapt(&adapted).unwrap(),
        std::borrow::Cow::Borrowed(_)
    ));
    assert!(
        cached(&adapt(&preview_1("_initialize")).unwrap())
            .tools
            .is_empty()
    );
}

#[test]
fn imports_are_listed_with_their_versions() {
    let found = described(
        "world w { use portcullis:host/types@0.1.0.{error}; export f: func() -> result<_, error>; }",
    );
    assert_eq!(found.imports, ["portcullis:host/types@0.1.0"]);
}

#[test]
fn wasi_0_3_is_refused_by_name() {
    let wasm = component(
        "package wasi:cli@0.3.0 { interface run { run: func() -> result; } }
         world w { export wasi:cli/run@0.3.0; }",
    );
    let message = describe(&wasm).unwrap_err().to_string();
    assert!(
        message.contains("wasi:cli/run@0.3.0") && message.contains("WASI 0.2"),
        "{message}"
    );
}

#[test]
fn damaged_files_are_refused_with_the_cause() {
    for junk in [&b""[..], b"<html>", b"(component)"] {
        assert!(matches!(describe(junk), Err(ComponentError::NotWasm)));
        assert!(matches!(adapt(junk), Err(ComponentError::NotWasm)));
    }
    let wasm = component("world w { export f: func(text: string) -> string; }");
    for length in 4..wasm.len() {
        // A cut between two sections leaves a smaller component that is still valid.
        match describe(&wasm[..length]) {
            Ok(_) => assert!(wasmparser::validate(&wasm[..length]).is_ok()),
            Err(error) => assert!(
                matches!(error, ComponentError::Truncated),
                "{length}: {error}"
            ),
        }
    }
}
