//! The `files` plugin, as a coding agent uses it.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::json;

use crate::support::{World, assert_has, assert_lacks};

#[test]
fn a_range_is_read_from_a_file_larger_than_the_guests_memory() {
    let world = World::new();
    world.settings("extensions: {files: {limits: {memory: 16MiB}}}");
    world.write(
        "big",
        (1..=2_000_000)
            .map(|line| format!("line number {line}\n"))
            .collect::<String>(),
    );
    let read = world
        .run(&[
            "call",
            "files_read",
            "path=big",
            "start_line=1999999",
            "end_line=2000000",
        ])
        .ok();
    assert!(
        read.starts_with("line number 1999999\nline number 2000000\n"),
        "{read}"
    );
    assert_has(
        &world.call("files_read", json!({"path": "big"})).ok(),
        "start_line",
    );
}

#[test]
fn a_binary_file_gets_a_clear_word() {
    let world = World::new();
    let ran = world
        .write("a.bin", b"\x7fELF\0\0\x01")
        .call("files_read", json!({"path": "a.bin"}));
    assert_has(&format!("{}{}", ran.stdout, ran.stderr), "binary");
}

#[test]
fn search_and_glob_honour_gitignore_and_count_what_the_policy_hides() {
    let world = World::new();
    world
        .settings("rules: {deny: ['fs(*.pem)']}")
        .write(".gitignore", "target/\r\n")
        .write("src/.gitignore", "*.log");
    for path in ["src/a.rs", "target/a.rs", "src/a.log", ".git/config"] {
        world.write(path, "one\nneedle\n");
    }
    world
        .write(".env", "needle SECRET")
        .write("key.pem", "needle SECRET");
    let found = world
        .call("files_search", json!({"pattern": "ne+dle"}))
        .ok();
    assert_eq!(
        found
            .lines()
            .filter(|line| line.contains("needle"))
            .collect::<Vec<_>>(),
        ["src/a.rs:2:needle"]
    );
    assert_has(&found, "2 files");
    let globbed = world.call("files_glob", json!({"pattern": "**/*.rs"})).ok();
    assert_has(&globbed, "src/a.rs");
    assert_lacks(&globbed, "target");
    assert!(world.questions().is_empty());
}

#[test]
fn an_edit_keeps_line_ends_and_mode() {
    let world = World::new();
    world.write("a", "\u{feff}one\r\ntwo\r\nthree\r\n");
    fs::set_permissions(world.path("a"), fs::Permissions::from_mode(0o755)).unwrap();
    world
        .call(
            "files_edit",
            json!({"path": "a", "old": "one\ntwo", "new": "1\n2"}),
        )
        .ok();
    assert_eq!(world.read("a"), "\u{feff}1\r\n2\r\nthree\r\n");
    assert_eq!(world.path("a").metadata().unwrap().mode() & 0o777, 0o755);
}

#[test]
fn an_ambiguous_edit_and_a_create_over_a_file_are_refused() {
    let world = World::new();
    world.write("a", "x\nx\n");
    world
        .call("files_edit", json!({"path": "a", "old": "x", "new": "y"}))
        .fails(1, "2");
    world
        .call("files_create", json!({"path": "a", "content": "y"}))
        .fails(1, "exists");
    assert_eq!(world.read("a"), "x\nx\n");
}

#[test]
fn a_folder_with_a_denied_file_is_not_half_deleted() {
    let world = World::new();
    world
        .settings("mode: full-control\nrules: {deny: ['fs(*.pem)']}")
        .write("d/a", "a")
        .write("d/z/key.pem", "SECRET");
    world
        .call("files_delete", json!({"path": "d"}))
        .blocked(4, "key.pem");
    assert!(world.exists("d/a"));
}

#[test]
fn create_makes_parents_and_delete_removes_a_link_only() {
    let world = World::new();
    world
        .call(
            "files_create",
            json!({"path": "new/deep/a", "content": "a"}),
        )
        .ok();
    world
        .link("link", "new")
        .run(&["--auto-approve", "call", "files_delete", "path=link"])
        .ok();
    assert!(!world.exists("link") && world.read("new/deep/a") == "a");
}

#[test]
fn a_bad_pattern_is_shown_as_it_was_typed() {
    let world = World::new();
    for pattern in ["(", "a)(b", r"\p{Nothing}"] {
        world
            .call("files_search", json!({"pattern": pattern}))
            .fails(1, &format!("\n    {pattern}\n"));
    }
}
