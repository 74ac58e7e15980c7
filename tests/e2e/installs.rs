//! Installing, updating and removing, from start to end.

use serde_json::{Value, json};

use crate::support::{World, assert_has, assert_lacks, counting, entry, guest, list, sha256};

/// A world whose team list has `hello` 1.0.0, which returns 1.
pub fn with_hello() -> (World, Vec<u8>) {
    let (world, hello) = (World::new(), counting(1, &["count"]));
    world.write("~/team/hello.wasm", &hello).write(
        "~/team/list.yaml",
        list(1, &[entry("hello", "1.0.0", "./hello.wasm", &hello)], &[]),
    );
    world.settings(TEAM);
    (world, hello)
}

pub const TEAM: &str = "reviewed_lists: [{source: ~/team/list.yaml}]\n";

pub fn count(world: &World) -> Value {
    serde_json::from_str::<Value>(&world.run(&["call", "hello_count"]).ok()).unwrap()["result"]
        .take()
}

/// Packs a component whose `tools` each have a risk, and puts it on the person's own list.
fn review_version(world: &World, major: u32, needs: &str, tools: &[(&str, &str)]) -> String {
    let tags: Vec<_> = tools
        .iter()
        .map(|(name, risk)| format!("{name}: {{risk: {risk}}}"))
        .collect();
    let functions: String = tools
        .iter()
        .map(|(name, _)| format!("export {name}: func() -> u32;"))
        .collect();
    world.write(
        "plugin.yaml",
        format!(
            "{{name: hello, version: {major}.0.0, needs: [{needs}], tools: {{{}}}}}",
            tags.join(", ")
        ),
    );
    world.write(
        "wit/world.wit",
        format!("package test:hello; world hello {{ {functions} }}"),
    );
    world.write(
        "raw.wasm",
        counting(
            major,
            &tools.iter().map(|(name, _)| *name).collect::<Vec<_>>(),
        ),
    );
    world
        .run(&["pack", "--wasm", "raw.wasm", "--out", "hello.wasm"])
        .ok();
    world.run(&["review", "add", "hello.wasm"]).ok();
    sha256(&std::fs::read(world.path("hello.wasm")).unwrap())
}

#[test]
fn a_script_reviews_approves_and_installs() {
    let world = World::new();
    let (file, digest) = (
        guest("probe"),
        sha256(&std::fs::read(guest("probe")).unwrap()),
    );
    let reviewed = world
        .run(&["review", "add", file.to_str().unwrap(), "--sha256", &digest])
        .ok();
    world
        .run(&["call", "probe_echo", "text=hi"])
        .fails(3, "no tool");
    let question = world
        .run(&["approvals", "approve", "--install", &digest])
        .ok();
    for part in [
        "Name: probe",
        "Version: 0.1.0",
        "probe.wasm",
        &digest,
        "reviewed.yaml",
        "start any program",
        "probe_run [execute]",
        "5 credits",
    ] {
        assert_has(&reviewed, part);
        assert_has(&question, part);
    }
    world.assert_nothing_installed();
    assert_has(
        &world.run(&["install", "probe"]).ok(),
        "Installed probe 0.1.0",
    );
    assert_eq!(world.run(&["call", "probe_echo", "text=hi"]).ok(), "hi");
    assert_has(&world.run(&["install", "probe"]).ok(), "already installed");
    assert_has(&world.run(&["list"]).ok(), &digest[..12]);
    assert_has(&world.run(&["inspect", "probe"]).ok(), &digest);
    assert_eq!(world.run(&["verify"]).ok(), "probe: ok\n");
    let audit: Vec<_> = world
        .audit()
        .into_iter()
        .filter(|record| record["tool"] == "install")
        .map(|record| json!([record["decision"], record["by"]]))
        .collect();
    assert_eq!(
        audit,
        [json!(["ask", "install"]), json!(["allow", "answer"])]
    );
}

#[test]
fn git_installs_from_the_shipped_list_and_built_in_names_are_taken() {
    let world = World::new();
    world.install_listed("git");
    assert_has(&world.run(&["tools"]).ok(), "git_status(");
    assert_has(&world.run(&["inspect", "git"]).ok(), "run git");
    assert_has(&world.run(&["install", "files"]).ok(), "already installed");
    world.run(&["remove", "files"]).fails(2, "built in");
    world
        .run(&[
            "review",
            "add",
            guest("echo").to_str().unwrap(),
            "--name",
            "files",
        ])
        .fails(2, "built in");
}

#[test]
fn an_update_shows_what_changed_and_the_old_version_works_until_the_yes() {
    let world = World::new();
    let first = review_version(
        &world,
        1,
        "'fs(read:./**)'",
        &[("count", "read"), ("old", "read")],
    );
    world.approve(&first).run(&["install", "hello"]).ok();
    assert_has(&world.run(&["update"]).ok(), "anything newer");
    let second = review_version(&world, 2, "exec", &[("count", "execute"), ("new", "write")]);
    let asked = world
        .run(&["update"])
        .blocked(5, "Update hello from 1.0.0 to 2.0.0?");
    for change in [
        "+ need: start any program",
        "- need: read files in the project",
        "~ tool: hello_count [execute], was hello_count [read]",
        "+ tool: hello_new",
        "- tool: hello_old",
    ] {
        assert_has(&asked, change);
    }
    assert_eq!(count(&world), 1);
    world.approve(&second).run(&["update"]).ok();
    assert_eq!(count(&world), 2);

    // The first version's source now holds the second, so its bytes come from the store.
    world
        .run(&["install", "hello@1.0.0"])
        .blocked(5, "Replace hello 2.0.0 with 1.0.0?");
    world.approve(&first).run(&["install", "hello@1.0.0"]).ok();
    assert_eq!(count(&world), 1);
    world.run(&["remove", "hello"]).ok();
    world.assert_nothing_installed();
    world.run(&["remove", "hello"]).fails(3, "not installed");
}

#[test]
fn a_later_extension_of_the_same_name_does_not_get_a_removed_ones_state() {
    let world = World::cold("proj");
    world
        .install("probe")
        .run(&["call", "probe_state_set", "key=k", "value=SECRET"])
        .ok();
    assert_has(
        &world.run(&["call", "probe_state_get", "key=k"]).ok(),
        "SECRET",
    );
    world.run(&["remove", "probe"]).ok();
    assert_lacks(
        &world
            .install("probe")
            .run(&["call", "probe_state_get", "key=k"])
            .ok(),
        "SECRET",
    );
}
