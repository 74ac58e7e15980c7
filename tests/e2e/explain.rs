//! `permissions explain` agrees with the call, and a relative path is never left in doubt.

use serde_json::{Value, json};

use crate::support::{Ran, World, assert_has, assert_lacks};

fn explain(world: &World, extension: &str, action: &str) -> Value {
    let args = ["permissions", "explain", extension, action, "--json"];
    serde_json::from_str(&world.run(&args).ok()).unwrap()
}

fn in_src(world: &World, args: &[&str]) -> Ran {
    world.run(&[&["-C", "src", "permissions"], args].concat())
}

#[test]
fn a_file_is_explained_by_all_the_names_that_the_gate_sees() {
    let world = World::new();
    world
        .settings("rules: {deny: ['fs(./secrets)']}")
        .write("secrets/sub/k", "SECRET")
        .write("open", "");
    std::fs::hard_link(world.path("secrets/sub/k"), world.path("hard")).unwrap();
    for path in ["hard", "secrets/sub/k", "secrets/sub/../../open"] {
        world
            .call("files_read", json!({"path": path}))
            .blocked(4, "fs(./secrets)");
        for action in [format!("fs(read:./{path})"), format!("files_read({path})")] {
            let said = explain(&world, "files", &action);
            assert_eq!(
                [&said["decision"], &said["rule"]],
                ["deny", "fs(./secrets)"],
                "{action}"
            );
        }
    }
}

#[test]
fn deleting_a_folder_is_explained_by_what_is_in_it() {
    let world = World::new();
    world
        .settings("rules: {deny: ['fs(*.pem)']}")
        .write("d/z/key.pem", "SECRET")
        .link("link", "d");
    let said = explain(&world, "files", "files_delete(d)");
    assert_eq!(
        [&said["decision"], &said["action"]],
        ["deny", "fs(delete:./d/z/key.pem)"]
    );
    let said = explain(&world, "files", "files_delete(link)");
    assert_eq!(said["decision"], "ask");

    world
        .settings("rules: {allow: ['fs(delete:./d)']}")
        .write("d/.envrc", "");
    let said = explain(&world, "files", "files_delete(d)");
    assert_eq!(
        [&said["decision"], &said["action"]],
        ["ask", "fs(delete:./d/.envrc)"]
    );
}

#[test]
fn a_change_that_undo_has_no_room_for_is_explained_as_a_delete() {
    let world = World::new();
    let file = std::fs::File::create(world.path("large")).unwrap();
    for (size, decision, action) in [
        (128 << 20, "allow", "fs(write:./large)"),
        (129 << 20, "ask", "fs(delete:./large)"),
    ] {
        file.set_len(size).unwrap();
        let said = explain(&world, "files", "fs(write:./large)");
        assert_eq!([&said["decision"], &said["action"]], [decision, action]);
    }
}

#[test]
fn a_call_is_explained_with_the_effect_that_its_argument_names() {
    let world = World::new();
    world
        .settings("rules: {allow: ['exec(git *)'], deny: ['exec(aws)', 'net(POST:example.com)']}")
        .write("a", "");
    for (extension, call, decision, action) in [
        ("files", "files_read(a)", "allow", "files_read(a)"),
        ("files", "files_delete(a)", "ask", "fs(delete:./a)"),
        ("files", "files_create(.envrc)", "ask", "fs(write:./.envrc)"),
        ("shell", "shell_run(git log;aws s3)", "deny", "exec(aws s3)"),
        ("shell", "shell_run(ls 'a;aws')", "ask", "exec(ls a;aws)"),
        (
            "fetch",
            "fetch_get(https://example.com/x)",
            "ask",
            "net(GET:https://example.com/x)",
        ),
        (
            "fetch",
            "fetch_request(POST:https://example.com/x)",
            "deny",
            "net(POST:https://example.com/x)",
        ),
    ] {
        let said = explain(&world, extension, call);
        assert_eq!([&said["decision"], &said["action"]], [decision, action]);
    }
    let said = world.run(&["permissions", "explain", "files", "files_read(a)"]);
    insta::assert_snapshot!(said.ok(), @r"
    allow by mode: files_read(a)
      allowed by Safe Edit mode
    allow by mode: fs(read:./a)
      allowed by Safe Edit mode
    Anything else that the call does is judged when it happens.
    ");
    world
        .run(&["permissions", "explain", "shell", "shell_run(git log > a)"])
        .fails(2, "redirect");
}

#[test]
fn in_a_subfolder_a_relative_path_is_spelt_out_and_a_likely_slip_is_named() {
    let world = World::new();
    world.write("src/eval.rs", "").write("secrets/k", "");
    let place = |path: &str| format!("That is {},", world.path(path).display());
    for args in [
        &["deny", "fs(./eval.rs)"][..],
        &["ask", "files_edit(./eval.rs)", "--project"],
        &["allow", "fs(delete:eval.rs)"],
        &["allow", "exec(./eval.rs *)"],
        &["explain", "files", "fs(read:./eval.rs)"],
    ] {
        let ran = in_src(&world, args);
        assert_has(&ran.stderr, "If you meant it, write ./src/eval.rs");
        assert_has(&ran.ok(), &place("eval.rs"));
    }
    let ran = in_src(&world, &["explain", "files", "fs(read:../secrets/k)"]);
    assert_has(&ran.stderr, "write ./secrets/k");
    assert_has(&ran.ok(), &place("~/secrets/k"));

    for (args, means) in [
        (
            &["explain", "files", "files_read(eval.rs)"][..],
            "src/eval.rs",
        ),
        (&["deny", "fs(./secrets/*)"], "secrets/*"),
        (&["deny", "fs(eval.rs)"], "**/eval.rs"),
    ] {
        let ran = in_src(&world, args);
        assert_eq!(ran.stderr, "");
        assert_has(&ran.ok(), &place(means));
    }
    assert_lacks(&in_src(&world, &["deny", "fs(~/a)"]).ok(), "That is");
    let at_the_top = world.run(&["permissions", "deny", "fs(./b)"]);
    assert_lacks(&at_the_top.ok(), "That is");
}
