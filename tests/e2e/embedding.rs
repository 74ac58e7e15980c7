//! The library with no home.

use portcullis::{ErrorKind, Host};
use serde_json::json;

use crate::support::{World, assert_has, guest};

#[tokio::test]
async fn with_no_home_an_edit_is_a_write_only_if_the_application_can_undo_it() {
    let world = World::new();
    world.write("a", "old");
    let host = || {
        Host::builder()
            .project(&world.project)
            .plugin("probe", std::fs::read(guest("probe")).unwrap())
    };
    assert_eq!(
        World::script(
            &host().build().unwrap(),
            "write",
            &["write a new", "write b b"]
        )
        .await,
        ["error: access", "ok"]
    );
    assert_eq!(world.read("a"), "old");
    assert_eq!(
        World::script(
            &host().own_undo().build().unwrap(),
            "write",
            &["write a new"]
        )
        .await,
        ["ok"]
    );
    assert_eq!(world.read("a"), "new");
}

#[tokio::test]
async fn with_no_approver_an_ask_is_refused() {
    let world = World::new();
    world.write("a", "");
    let host = Host::builder()
        .project(&world.project)
        .plugin("probe", std::fs::read(guest("probe")).unwrap())
        .build()
        .unwrap();
    let refusal = host
        .call("probe_fs_any", json!({"ops": ["unlink a"]}))
        .await
        .unwrap_err();
    assert_has(&refusal.to_string(), "could not ask");
    assert_eq!(
        (refusal.kind(), world.exists("a")),
        (ErrorKind::Unanswered, true)
    );
}

#[test]
fn bad_settings_and_bad_bytes_fail_when_the_host_is_built() {
    let error = |host: portcullis::Builder| host.build().err().unwrap().to_string();
    assert_has(
        &error(Host::builder().settings("rules:\n  deney: []")),
        "settings:2",
    );
    assert_has(
        &error(Host::builder().plugin("junk", &b"not wasm"[..])),
        "junk",
    );
}
