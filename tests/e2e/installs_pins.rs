//! A project's lock file.

use crate::installs::{TEAM, count, with_hello};
use crate::support::{assert_has, assert_lacks, counting, sha256};

#[test]
fn a_project_pins_reviewed_entries_and_each_still_asks() {
    let (world, hello) = with_hello();
    world.run(&["install"]).fails(3, "lock.yaml");
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello", "--project"])
        .ok();
    let lock = world.read(".portcullis/lock.yaml");
    assert_lacks(&lock, world.home.to_str().unwrap());
    world.run(&["remove", "hello"]).ok();

    world
        .write(
            ".portcullis/lock.yaml",
            lock.replace(&sha256(&hello), &"a".repeat(64)),
        )
        .run(&["install"])
        .fails(6, &sha256(&hello));
    world
        .write(
            ".portcullis/lock.yaml",
            format!("{lock}  source: https://example.com/x.wasm\n"),
        )
        .run(&["install"])
        .fails(6, "expected source");
    world
        .write(
            ".portcullis/lock.yaml",
            lock.replace("name: hello", "name: stranger"),
        )
        .run(&["install"])
        .fails(3, "no reviewed list");
    world
        .write(".portcullis/lock.yaml", &lock)
        .run(&["install"])
        .blocked(5, "Install hello");
    world.assert_nothing_installed();
    world.approve(&sha256(&hello)).run(&["install"]).ok();
    assert_eq!(count(&world), 1);
}

#[test]
fn a_clone_cannot_vouch_for_code_or_aim_its_lock_file_elsewhere() {
    let (world, hello) = with_hello();
    world
        .settings("{}")
        .write(".portcullis/settings.yaml", TEAM)
        .run(&["install", "hello"])
        .fails(3, "no reviewed list");
    world
        .settings(TEAM)
        .write("~/private", "SECRET")
        .link(".portcullis/lock.yaml", world.path("~/private"));
    assert_lacks(&world.run(&["install"]).fails(2, "is a link"), "SECRET");
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello", "--project"])
        .fails(2, "is a link");
    assert_eq!(world.read("~/private"), "SECRET");
}

#[test]
fn a_broken_lock_file_stops_a_pinning_install_before_it_starts() {
    let (world, hello) = with_hello();
    let conflict = "version: 1\n<<<<<<< HEAD\nextensions: []\n=======\n>>>>>>> theirs\n";
    world
        .write(".portcullis/lock.yaml", conflict)
        .approve(&sha256(&hello))
        .run(&["install", "hello", "--project"])
        .fails(2, "lock.yaml");
    world.assert_nothing_installed();
    assert_eq!(world.read(".portcullis/lock.yaml"), conflict);
    world
        .run(&["install", "hello"])
        .fails(0, "cannot tell whether the project pins hello");
}

#[test]
fn every_command_that_leaves_a_pin_behind_says_so() {
    let (world, old) = with_hello();
    let (new, stale) = (counting(2, &["count"]), "lock.yaml still pins hello 1.0.0");
    let quietly = |args: &[&str]| {
        let ran = world.run(args);
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    };
    world.approve(&sha256(&old));
    quietly(&["install", "hello", "--project"]);
    world
        .write("new.wasm", &new)
        .run(&[
            "review",
            "add",
            "new.wasm",
            "--name",
            "hello",
            "--version",
            "2.0.0",
        ])
        .ok();
    for command in ["update", "install"] {
        let warning = world
            .approve(&sha256(&new))
            .run(&[command, "hello"])
            .fails(0, stale);
        assert_has(&warning, "portcullis install hello@2.0.0 --project");
        world.approve(&sha256(&old));
        quietly(&["install"]);
    }
    assert_has(&world.run(&["remove", "hello"]).fails(0, stale), "To unpin");

    world.write(".portcullis/lock.yaml", "version: 1\nextensions:\n");
    quietly(&["install"]);
    world.assert_nothing_installed();
}

#[test]
fn a_clone_whose_list_waits_for_trust_is_told_to_trust_it() {
    let (world, hello) = with_hello();
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello", "--project"])
        .ok();
    world.run(&["remove", "hello"]).ok();
    world
        .settings("{}")
        .write(".portcullis/settings.yaml", TEAM);
    for command in [&["install"][..], &["install", "hello"]] {
        assert_lacks(
            &world.run(command).fails(3, "`portcullis trust`"),
            "review add",
        );
    }
}
