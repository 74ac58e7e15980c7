//! What the settings already give a name is shown wherever code is about to get it.

use serde_json::{Value, json};

use crate::addons_installs::{SETUP, server_archive};
use crate::installs::{TEAM, with_hello};
use crate::support::{Terminal, World, assert_has, assert_lacks, counting, sha256};

const ALLOW: &str = "extensions: {hello: {rules: {allow: ['fs(~/**)']}}}";

fn give(world: &World, name: &str, tool: &str) {
    world.settings(format!(
        "{TEAM}rules: {{allow: ['{name}_*', 'stranger_*', 'net(shared.test)', 'env(UNREACHED)']}}
extensions:
  {name}:
    needs: ['net(more.test)']
    rules: {{allow: ['fs(~/**)'], deny: ['exec(rm)']}}
    secrets: [{{host: more.test, header: X-Key, from_file: ~/key}}]
    tools: {{{tool}: {{risk: destructive}}}}
    limits: {{timeout: 1h}}
  stranger: {{rules: {{allow: ['exec(stranger)']}}}}"
    ));
    world.write("~/key", "SECRET");
}

#[track_caller]
fn assert_shows_grants(text: &str, name: &str, tool: &str) {
    for part in [
        ".portcullis/settings.yaml:",
        &format!("line 2, allow, with no question: {name}_*"),
        "line 5, need: send requests to more.test",
        "line 6, allow, with no question: read, change and delete the files at ~/**",
        "secret: the X-Key header for more.test",
        &format!("your own tag: {name}_{tool} [destructive]"),
        "your own limits: timeout",
    ] {
        assert_has(text, part);
    }
    for part in [
        "only compute",
        "stranger",
        "UNREACHED",
        "exec(rm)",
        "SECRET",
    ] {
        assert_lacks(text, part);
    }
}

#[test]
fn every_description_of_a_component_and_its_removal_show_its_grants() {
    let (world, hello) = with_hello();
    give(&world, "hello", "count");
    let shows = |text: String| assert_shows_grants(&text, "hello", "count");
    shows(world.run(&["inspect", "hello"]).ok());
    shows(world.run(&["inspect", "../team/hello.wasm"]).ok());
    let asked = world
        .run(&["install", "hello"])
        .blocked(5, "net(shared.test)");
    shows(asked);
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello"])
        .ok();
    shows(world.run(&["inspect", "hello"]).ok());
    let inspected: Value =
        serde_json::from_str(&world.run(&["inspect", "hello", "--json"]).ok()).unwrap();
    assert_eq!(inspected["grants"][0]["allow"], json!("hello_*"));

    world.write("other.wasm", counting(2, &["count"]));
    shows(
        world
            .run(&["review", "add", "other.wasm", "--name", "hello"])
            .ok(),
    );
    shows(world.run(&["update"]).blocked(5, "Update hello"));
    let removed = world.run(&["remove", "hello"]).ok();
    assert_has(&removed, "stay in your settings");
    assert_lacks(&removed, "shared.test");
    shows(removed);
}

#[test]
fn an_addons_question_and_an_apis_show_their_grants() {
    let (world, _) = with_hello();
    give(&world, "notes", "look");
    world
        .write("notes.tgz", server_archive())
        .write("notes.yaml", SETUP)
        .run(&["review", "add", "notes.tgz", "--addon", "notes.yaml"])
        .ok();
    let asked = world.run(&["install", "notes"]).blocked(5, "native code");
    assert_shows_grants(&asked, "notes", "look");

    give(&world, "shop", "request");
    let plugin: Value =
        serde_json::from_str(&world.run(&["inspect", "api", "--json"]).ok()).unwrap();
    let digest = plugin["sha256"].as_str().unwrap();
    let add = ["api", "add", "shop", "--spec", "spec.yaml"];
    world.write(
        "spec.yaml",
        "{openapi: 3.0.3, info: {title: Shop, version: 1}, servers: [{url: 'https://more.test'}], paths: {/a: {get: {}}}}",
    );
    // The plugin's own question could not show them, so a yes to it is not enough.
    let asked = world.approve(digest).run(&add).blocked(5, "Install shop");
    assert_shows_grants(&asked, "shop", "request");
    world.approve(digest).run(&add).ok();
}

#[test]
fn a_yes_does_not_cover_a_grant_that_its_question_did_not_show() {
    let (world, hello) = with_hello();
    let pick = [
        "approvals",
        "auto",
        "start",
        "--for",
        "1h",
        "--count",
        "2",
        "--install",
        "hello",
    ];
    world.approve(&sha256(&hello)).run(&pick).ok();
    world
        .settings(format!("{TEAM}{ALLOW}"))
        .run(&["install", "hello"])
        .blocked(5, "fs(~/**)");
    world.assert_nothing_installed();
    assert_has(&world.run(&pick).ok(), "fs(~/**)");
    world.run(&["install", "hello"]).ok();
}

#[test]
fn a_projects_grants_are_shown_here_and_once_trusted_everywhere() {
    let (world, _) = with_hello();
    world
        .write(".portcullis/settings.yaml", ALLOW)
        .write("~/other/.git/HEAD", "");
    let elsewhere = || world.run(&["-C", "../other", "inspect", "hello"]).ok();
    assert_has(&world.run(&["inspect", "hello"]).ok(), "once you trust it");
    assert_has(&elsewhere(), "only compute");
    Terminal::start(world.command(&["trust"]))
        .expect("[y/")
        .enter("y")
        .exits(0);
    for shown in [elsewhere(), world.run(&["inspect", "hello"]).ok()] {
        assert_has(&shown, "proj/.portcullis/settings.yaml:");
        assert_eq!(shown.matches("fs(~/**)").count(), 1, "{shown}");
    }
    world.write(".portcullis/settings.yaml", format!("{ALLOW}\n# changed"));
    assert_has(&elsewhere(), "only compute");
}

#[test]
fn a_removal_works_while_the_settings_are_broken() {
    let (world, hello) = with_hello();
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello"])
        .ok();
    world
        .settings("rules: [")
        .run(&["remove", "hello"])
        .fails(0, "cannot be shown");
    world.settings(TEAM).assert_nothing_installed();
}

#[test]
fn the_question_about_an_addons_changed_tools_shows_its_grants() {
    let world = crate::addons::with_notes();
    world
        .write("wording.txt", "Other words.")
        .write("~/team/list.yaml", "version: 1");
    world
        .call("notes_change", json!({"op": "run", "path": ""}))
        .blocked(6, "has changed");
    give(&world, "notes", "look");
    let asked = world
        .run(&["update"])
        .blocked(5, "Approve the changed tools");
    assert_shows_grants(&asked, "notes", "look");
}
