//! Putting back what a call changed.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::json;

use crate::support::{World, assert_has, eventually};

fn edit(world: &World, old: &str, new: &str) {
    world
        .call("files_edit", json!({"path": "a", "old": old, "new": new}))
        .ok();
}

#[test]
fn undo_steps_back_one_changing_call_at_a_time() {
    let world = World::new();
    world
        .call("files_create", json!({"path": "a", "content": "one"}))
        .ok();
    edit(&world, "one", "two");
    edit(&world, "two", "three");
    world.call("files_read", json!({"path": "a"})).ok();
    world
        .call(
            "files_edit",
            json!({"path": "a", "old": "absent", "new": "x"}),
        )
        .fails(1, "a");
    for earlier in ["two", "one"] {
        assert_has(&world.run(&["undo"]).ok(), "restored a");
        assert_eq!(world.read("a"), earlier);
    }
    world.run(&["undo"]).ok();
    assert!(!world.exists("a"));
    world.run(&["undo"]).fails(3, "nothing to undo");
}

#[tokio::test]
async fn a_folder_that_the_call_replaced_with_a_link_comes_back() {
    let world = World::new();
    world
        .write("old/a", "one")
        .write("other/a", "two")
        .settings("rules: {allow: ['fs(./**)']}");
    let ops = ["rename old/a moved", "rmdir old", "symlink other old"];
    assert_eq!(World::script(&world.host(), "any", &ops).await, ["ok"; 3]);
    world.run(&["undo"]).ok();
    assert_eq!([world.read("old/a"), world.read("other/a")], ["one", "two"]);
}

#[test]
fn undo_refuses_to_overwrite_a_later_edit() {
    let world = World::new();
    world.write("a", "one");
    edit(&world, "one", "two");
    world.write("a", "own");
    world.run(&["undo"]).fails(1, "a has changed since");
    assert_eq!(world.read("a"), "own");
}

#[test]
fn a_named_call_is_undone_and_other_projects_are_left_alone() {
    let world = World::new();
    world.write("a", "one").write("~/other/.git/HEAD", "");
    edit(&world, "one", "two");
    let call = world.audit()[0]["call"].as_str().unwrap().to_owned();
    world
        .call("files_create", json!({"path": "b", "content": "b"}))
        .ok();
    world
        .run(&["-C", "../other", "undo"])
        .fails(3, "nothing to undo");
    world.run(&["undo", &call]).ok();
    assert_eq!(
        (world.read("a"), world.read("b")),
        ("one".into(), "b".into())
    );
    world.run(&["undo", &call]).fails(3, "undone already");
}

#[test]
fn a_deleted_folder_comes_back_with_its_modes_and_links() {
    let world = World::new();
    world
        .write("d/sub/run.sh", "run")
        .write("d/a", "a")
        .link("d/link", "a");
    fs::create_dir(world.path("d/empty")).unwrap();
    fs::set_permissions(
        world.path("d/sub/run.sh"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    fs::set_permissions(world.path("d/sub"), fs::Permissions::from_mode(0o700)).unwrap();
    world
        .run(&["--auto-approve", "call", "files_delete", "path=d"])
        .ok();
    assert!(!world.exists("d"));
    world.run(&["undo"]).ok();
    let mode = |path| world.path(path).metadata().unwrap().mode() & 0o777;
    assert_eq!(
        (
            world.read("d/sub/run.sh"),
            mode("d/sub/run.sh"),
            mode("d/sub")
        ),
        ("run".into(), 0o755, 0o700)
    );
    assert_eq!(
        fs::read_link(world.path("d/link")).unwrap(),
        std::path::Path::new("a")
    );
    assert!(world.path("d/empty").is_dir());
}

#[tokio::test]
async fn renames_and_edits_in_one_call_are_undone_in_order() {
    let world = World::new();
    world
        .settings("mode: full-control")
        .write("d/a", "a")
        .write("b", "b")
        .write("full/x", "x");
    let ops = [
        "write d/a 1",
        "rename d e",
        "write e/a 2",
        "rename b e/a",
        "mkdir d",
        "write d/a 3",
        "rename d full",
    ];
    assert_eq!(
        World::script(&world.host(), "any", &ops).await,
        ["ok", "ok", "ok", "ok", "ok", "ok", "error: not-empty"]
    );
    world.run(&["undo"]).ok();
    assert_eq!(
        [world.read("d/a"), world.read("b"), world.read("full/x")],
        ["a", "b", "x"]
    );
    assert!(!world.exists("e"));
}

#[test]
fn undo_does_not_write_through_a_folder_that_became_a_link() {
    let world = World::new();
    world.write("d/a", "a").write("~/private/keep", "");
    world
        .run(&["--auto-approve", "call", "files_delete", "path=d/a"])
        .ok();
    fs::remove_dir(world.path("d")).unwrap();
    world.link("d", "../private");
    world.run(&["undo"]).fails(1, "link");
    assert!(!world.exists("~/private/a"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_is_not_undone_while_it_runs_and_can_be_once_cancelled() {
    let world = World::new();
    world.write("a", "old");
    let host = world.host();
    let running = host.clone();
    let call = tokio::spawn(async move {
        World::script(&running, "write", &["write a new", "sleep 600000"]).await
    });
    eventually("the write", || (world.read("a") == "new").then_some(()));
    world.run(&["undo"]).fails(1, "still running");
    call.abort();
    host.shut_down().await;
    world.run(&["undo"]).ok();
    assert_eq!(world.read("a"), "old");
}
