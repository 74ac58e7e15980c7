//! The store, under damage, kills, failed writes and parallel runs.

use std::process::Stdio;

use serde_json::json;

use crate::installs::{count, with_hello};
use crate::support::{Mcp, World, assert_has, counting, sha256};

#[test]
fn a_file_swapped_in_the_store_never_runs_and_an_install_mends_it() {
    let (world, hello) = (World::cold("proj"), counting(1, &["count"]));
    world
        .write("hello.wasm", &hello)
        .install_file(&world.path("hello.wasm"), "hello");
    let (mut client, swapped) = (Mcp::start(&world), counting(2, &["count"]));
    // In one step, or the server could see the file while it is empty.
    let stored = world.state.join("store").join(sha256(&hello));
    portcullis::admin::replace_file(&stored, &swapped).unwrap();
    assert_has(
        &world
            .run(&["call", "hello_count"])
            .fails(6, &sha256(&hello)),
        &sha256(&swapped),
    );
    let mend = "`portcullis install hello@0.0.0`";
    assert_has(&world.run(&["verify"]).fails(6, &sha256(&swapped)), mend);
    assert_has(&world.run(&["doctor"]).stdout, &format!("fix: Run {mend}"));
    // The server has the tool listed already, and finds out when it compiles.
    std::fs::remove_dir_all(world.state.join("compiled")).unwrap();
    assert_has(&client.call("hello_count", json!({})), &sha256(&swapped));
    world.run(&["install", "hello"]).blocked(5, "Install hello");
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello"])
        .ok();
    assert_eq!(count(&world), 1);
}

#[test]
fn records_open_without_their_caches_and_a_damaged_one_spoils_no_other() {
    let (world, hello) = with_hello();
    world.write(&format!("~/.portcullis/store/{}", sha256(&hello)), &hello);
    let record = json!({"version": "1.0.0", "kind": "component", "sha256": sha256(&hello), "source": "x", "list": "y", "installed": "2027-01-02T00:00:00Z"});
    world.write(
        "~/.portcullis/installed.json",
        json!({"version": 1, "extensions": {"hello": record, "torn": {"sha256": 7}}}).to_string(),
    );
    assert_eq!(count(&world), 1);
    world.write(
        &format!("~/.portcullis/store/{}.1.json", sha256(&hello)),
        "{\"another\": \"shape\"}",
    );
    assert_eq!(count(&world), 1);
    world
        .run(&["call", "torn_tool"])
        .fails(1, "the record of torn");
    world.run(&["remove", "torn"]).ok();
    assert_eq!(count(&world), 1);
    world
        .write("~/.portcullis/installed.json", r#"{"version": 2}"#)
        .run(&["list"])
        .fails(2, "upgrade Portcullis");
}

/// Two megabytes in a custom section, so that storing it takes a while.
fn padded(number: u32) -> Vec<u8> {
    [
        counting(number, &["count"]),
        vec![0, 0x80, 0x80, 0x80, 0x01],
        vec![0; 1 << 21],
    ]
    .concat()
}

#[test]
fn a_killed_install_leaves_the_old_version_or_the_new() {
    let world = World::cold("proj");
    world
        .write("hello.wasm", padded(0))
        .install_file(&world.path("hello.wasm"), "hello");
    let stored = || {
        std::fs::read_dir(world.state.join("store"))
            .unwrap()
            .map(|file| file.unwrap().path())
            .collect::<Vec<_>>()
    };
    let mut working = json!(0);
    for number in 1..=8 {
        world
            .write("hello.wasm", padded(number))
            .run(&["review", "add", "hello.wasm", "--name", "hello"])
            .ok();
        let before = stored();
        let mut update = world
            .approve(&sha256(&padded(number)))
            .command(&["update"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        // Each is killed a little later after it first touches the store.
        while stored() == before && update.try_wait().unwrap().is_none() {}
        std::thread::sleep(std::time::Duration::from_millis(
            u64::from(number - 1).pow(2),
        ));
        update.kill().and_then(|()| update.wait()).unwrap();
        let now = count(&world);
        assert!(now == working || now == number, "{now}");
        working = now;
        world.run(&["verify"]).ok();
    }
    world.run(&["remove", "hello"]).ok();
    world.assert_nothing_installed();
}

#[test]
fn a_write_that_fails_part_way_leaves_the_old_version_and_no_debris() {
    let (world, hello) = with_hello();
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello"])
        .ok();
    world
        .write("big.wasm", padded(2))
        .run(&["review", "add", "big.wasm", "--name", "hello"])
        .ok();
    world.approve(&sha256(&padded(2)));
    let mut limited = std::process::Command::new("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 1024; exec \"$0\" update",
        &crate::support::program(),
    ]);
    crate::support::Ran::from(
        limited
            .current_dir(&world.project)
            .env_clear()
            .env("HOME", &world.home)
            .output()
            .unwrap(),
    )
    .fails(1, "cannot write");
    assert_eq!(count(&world), 1);
    assert!(
        std::fs::read_dir(world.state.join("store"))
            .unwrap()
            .all(|file| file
                .unwrap()
                .file_name()
                .to_string_lossy()
                .starts_with(&sha256(&hello)))
    );
}

#[test]
fn parallel_installs_all_land() {
    let world = World::cold("proj");
    let names: Vec<_> = (0..8).map(|number| format!("p{number}")).collect();
    let all = |arguments: &(dyn Fn(u32, &str) -> Vec<String> + Sync)| {
        std::thread::scope(|scope| {
            for (number, name) in (0..).zip(&names) {
                let world = &world;
                scope.spawn(move || {
                    world
                        .run(
                            &arguments(number, name)
                                .iter()
                                .map(String::as_str)
                                .collect::<Vec<_>>(),
                        )
                        .ok()
                });
            }
        });
    };
    for number in 0..8 {
        world.write(&format!("p{number}.wasm"), counting(number, &["count"]));
    }
    all(&|_, name| vec!["review".into(), "add".into(), format!("{name}.wasm")]);
    all(&|number, _| {
        vec![
            "approvals".into(),
            "approve".into(),
            "--install".into(),
            sha256(&counting(number, &["count"])),
        ]
    });
    all(&|_, name| vec!["install".into(), name.into()]);
    assert_eq!(world.run(&["verify"]).ok().matches(": ok").count(), 8);
    assert_has(&world.run(&["call", "p7_count"]).ok(), "7");
}
