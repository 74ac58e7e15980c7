//! A project's lock file.

use crate::installs::{TEAM, count, with_hello};
use crate::support::{assert_lacks, sha256};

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
