//! The embedded manifest and doc comments.

use portcullis_policy::Risk;
use wasm_encoder::Section;

use super::guest::{cached, component};
use crate::component::pack::SECTION;
use crate::component::{ComponentError, describe, pack};

const WIT: &str = "interface tools {
    /// Reads a file.
    ///
    /// - `file-path`: Where it is,
    ///   in the project.
    /// - `max_lines`: How many.
    read-file: func(max-lines: option<u32>, file-path: string) -> string;
    ping: func(host-name: string);
}
world w { export tools; }";

const TOOLS: &str =
    "  read-file: {risk: read, main: {name: file-path, kind: path}}\n  ping: {risk: write}\n";

fn packed_with(
    wasm: &[u8],
    tools: &str,
    save: fn(String) -> String,
) -> Result<Vec<u8>, ComponentError> {
    let folder = tempfile::tempdir().unwrap();
    let write =
        |file: &str, text: String| std::fs::write(folder.path().join(file), save(text)).unwrap();
    std::fs::create_dir(folder.path().join("wit")).unwrap();
    write("wit/world.wit", format!("package test:pkg@1.0.0;\n{WIT}"));
    write(
        "plugin.yaml",
        format!("name: demo\nversion: 1.0.0\nneeds: [fs]\ntools:\n{tools}"),
    );
    pack(wasm, folder.path())
}

fn packed(wasm: &[u8], tools: &str) -> Result<Vec<u8>, ComponentError> {
    packed_with(wasm, tools, |text| text)
}

fn with_section(mut wasm: Vec<u8>, data: &[u8]) -> Vec<u8> {
    wasm_encoder::CustomSection {
        name: SECTION.into(),
        data: data.into(),
    }
    .append_to(&mut wasm);
    wasm
}

#[test]
fn tags_and_doc_comments_travel_with_the_component() {
    let found = cached(&packed(&component(WIT), TOOLS).unwrap());
    assert_eq!(found.manifest.unwrap().needs.len(), 1);
    let (read, ping) = (&found.tools[0], &found.tools[1]);
    assert_eq!(read.description, "Reads a file.");
    let properties = &read.input_schema()["properties"];
    assert_eq!(
        properties["file_path"]["description"],
        "Where it is, in the project."
    );
    assert_eq!(properties["max_lines"]["description"], "How many.");
    assert_eq!(read.tags.risk, Risk::Read);
    assert_eq!(read.tags.main.as_ref().unwrap().name, "file_path");
    assert_eq!(ping.tags.main.as_ref().unwrap().name, "host_name");
}

#[test]
fn packing_again_replaces_the_manifest_and_gives_the_same_bytes() {
    let wasm = component(WIT);
    let first = packed(&wasm, TOOLS).unwrap();
    let other = packed(&first, &TOOLS.replace("write", "read")).unwrap();
    assert_ne!(first, other);
    assert_eq!(first, packed(&other, TOOLS).unwrap());
    assert_eq!(
        first,
        packed_with(&wasm, TOOLS, |text| text.replace('\n', "\r\n")).unwrap()
    );
}

#[test]
fn a_byte_order_mark_in_wit_changes_nothing_or_is_named() {
    let wasm = component(WIT);
    match packed_with(&wasm, TOOLS, |text| {
        text.replace("package", "\u{feff}package")
    }) {
        Ok(bytes) => assert_eq!(bytes, packed(&wasm, TOOLS).unwrap()),
        Err(error) => {
            let message = error.to_string();
            assert!(
                message.contains("world.wit") && message.contains("u{feff}"),
                "{message}"
            );
        }
    }
}

#[test]
fn a_manifest_that_disagrees_is_refused_with_the_nearest_name() {
    let wasm = component(WIT);
    for (from, to, expected) in [
        (
            "read-file",
            "read-fiel",
            "no tool `read-fiel` is exported; did you mean `read_file`?",
        ),
        (
            "file-path",
            "file-pth",
            "no parameter `file-pth` to be its `main`; did you mean `file_path`?",
        ),
        (
            "risk: write",
            "risk: write, operation: {name: hostname, values: [a]}",
            "did you mean `host_name`?",
        ),
        (
            "  ping: {risk: write}\n",
            "",
            "`ping` is exported but not listed",
        ),
        ("ping", "read_file", "twice"),
    ] {
        let message = packed(&wasm, &TOOLS.replace(from, to))
            .unwrap_err()
            .to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_transplanted_doubled_damaged_or_newer_manifest_is_refused() {
    let bare = component(WIT);
    let good = packed(&bare, TOOLS).unwrap();
    let section = &good[bare.len()..];
    let other = component("world w { export f: func(); }");
    assert!(matches!(
        describe(&[&other, section].concat()),
        Err(ComponentError::Disagrees(_))
    ));
    assert!(matches!(
        describe(&[&good, section].concat()),
        Err(ComponentError::Embedded(_))
    ));
    assert!(matches!(
        describe(&with_section(bare.clone(), b"{")),
        Err(ComponentError::Embedded(_))
    ));
    let newer = with_section(bare, br#"{"version": 2}"#);
    assert!(matches!(
        describe(&newer),
        Err(ComponentError::NewerFormat(2))
    ));
}
