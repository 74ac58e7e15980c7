//! `portcullis doctor`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::support::{Ran, Terminal, World, assert_has, assert_lacks, guest};

fn private_world() -> World {
    let world = World::new();
    set_mode(&world, 0o700);
    world
}

fn set_mode(world: &World, mode: u32) {
    fs::set_permissions(&world.state, PermissionsExt::from_mode(mode)).unwrap();
}

/// Each warning and fault as one line. Those about the kernel depend on the machine.
#[track_caller]
fn troubles(world: &World, code: i32) -> Vec<String> {
    let ran = world.run(&["doctor", "--json"]);
    assert_eq!(ran.code, Some(code), "{ran:#?}");
    let checks: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    let line = |check: &Value| {
        let part = |key| check[key].as_str().unwrap();
        format!(
            "{} {}: {} FIX {}",
            part("health"),
            part("topic"),
            part("found"),
            part("fix")
        )
    };
    let is_trouble = |check: &&Value| check["health"] != "ok" && check["topic"] != "kernel";
    checks.iter().filter(is_trouble).map(line).collect()
}

fn run_the_fix(trouble: &str, program: &str) {
    let fix = &trouble[trouble.rfind(program).unwrap()..];
    assert!(
        Command::new("sh")
            .args(["-c", fix])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_first_run_is_healthy() {
    let world = World::cold("proj");
    fs::remove_dir(&world.state).unwrap();
    assert_eq!(troubles(&world, 0), [""; 0]);
    let report = world.run(&["doctor"]).ok();
    for topic in ["settings", "rules", "home", "database", "store", "kernel"] {
        assert_has(&report, &format!(" {topic} "));
    }
}

#[test]
fn every_broken_settings_file_is_named_and_the_rest_is_still_checked() {
    let world = private_world();
    world.settings("rules:\n  deney: []\n");
    world.write(".portcullis/settings.yaml", "mode: [");
    world.write("~/.portcullis/state.db", "x".repeat(4096));
    let found = troubles(&world, 2);
    assert_has(&found[0], "settings.yaml:2");
    assert_has(&found[0], "`deny`");
    assert_has(&found[1], "proj/.portcullis/settings.yaml");
    assert_has(&found[2], "warning rules: they were not checked");
    assert_has(&found[3], "fault database");
    assert_eq!(found.len(), 4, "{found:#?}");
}

#[test]
fn rules_that_never_match_are_warnings() {
    let world = private_world();
    world.settings(
        "rules:
  allow:
    - fs(~/.ssh/**)
    - exec(aws s3 *)
    - exec(sudo)
    - fs(./secrets/public/**)
    - exec(git *)
    - fs(/etc/**)
    - fs(./logs/**)
  deny: ['exec(aws)', 'exec(git push)', 'fs(./secrets)', 'fs(./log*)', 'exec(ls | wc)']
extensions: {filez: {enabled: false}, dev-mine: {limits: {timeout: 1m}}}
",
    );
    let found = troubles(&world, 0);
    let all = found.join("\n");
    for line in 3..=6 {
        assert_has(&all, &format!("settings.yaml:{line}: the allow"));
    }
    assert_has(&all, "not a shell line");
    assert_has(&all, "Did you mean `files`?");
    assert_eq!(found.len(), 6, "{found:#?}");
}

#[test]
fn a_missing_secret_warns_and_a_present_one_is_never_shown() {
    let world = private_world();
    world
        .settings("extensions: {files: {secrets: [{host: a.test, header: X-Key, from_env: KEY}]}}");
    assert_has(&troubles(&world, 0)[0], "KEY is not set");
    let ran = world.command(&["doctor"]).env("KEY", "SECRET").output();
    let report = Ran::from(ran.unwrap()).ok();
    assert_lacks(&report, "KEY");
    assert_lacks(&report, "SECRET");
}

#[test]
fn a_home_that_others_can_write_is_a_fault_that_its_fix_mends() {
    let world = private_world();
    set_mode(&world, 0o755);
    assert_has(&troubles(&world, 0)[0], "warning home");
    set_mode(&world, 0o777);
    run_the_fix(&troubles(&world, 1)[0], "chmod ");
    assert_eq!(troubles(&world, 0), [""; 0]);
}

#[test]
fn a_corrupt_database_is_left_alone_until_its_fix_is_run() {
    let world = private_world();
    let junk = "x".repeat(4096);
    world.write("~/.portcullis/state.db", &junk);
    let found = troubles(&world, 1);
    assert_eq!(world.read("~/.portcullis/state.db"), junk);
    run_the_fix(&found[0], "mv ");
    assert_eq!(troubles(&world, 0), [""; 0]);
}

#[test]
fn a_changed_file_in_the_store_is_found_even_with_broken_settings() {
    let world = private_world();
    world
        .run(&["review", "add", guest("echo").to_str().unwrap()])
        .ok();
    let mut install = Terminal::start(world.command(&["install", "echo"]));
    install.expect("[y/n]").enter("y").exits(0);
    assert_eq!(troubles(&world, 0), [""; 0]);

    let digest = portcullis::policy::Digest::of(&fs::read(guest("echo")).unwrap());
    world.write(&format!("~/.portcullis/store/{digest}"), "changed");
    let found = troubles(&world, 6);
    assert_has(&found[0], "FIX Run `portcullis install echo@");
    assert_eq!(found.len(), 1, "{found:#?}");
    world.settings("rules: [");
    assert_has(&troubles(&world, 2).join("\n"), "fault store");
}

#[test]
fn a_kernel_that_cannot_confine_is_a_warning_with_a_fix() {
    let world = private_world();
    let mut doctor = world.command(&["doctor"]);
    let ran = doctor.env("PORTCULLIS_KERNEL", "landlock=0").output();
    let report = Ran::from(ran.unwrap()).ok();
    assert_has(&report, "warning  kernel    programs: unconfined");
    assert_has(&report, "fix: ");
}
