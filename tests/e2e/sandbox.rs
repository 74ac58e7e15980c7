//! A call's bounds. Whatever one guest does, the host goes on serving.

use std::time::Duration;

use portcullis::{ErrorKind, Host};
use serde_json::{Value, json};

use crate::support::{World, assert_has};

async fn stops(host: &Host, tool: &str, arguments: Value, kind: ErrorKind, words: &str) {
    let error = host.call(tool, arguments).await.unwrap_err();
    assert_has(&error.to_string(), words);
    assert_eq!(error.kind(), kind);
    assert_eq!(
        host.call("probe_echo", json!({"text": "alive"}))
            .await
            .unwrap()
            .to_string(),
        "alive"
    );
}

#[tokio::test]
async fn each_limit_ends_only_its_own_call() {
    let world = World::new();
    world.write("a", "a");
    let host = world.host();
    stops(
        &host,
        "probe_grow",
        json!({"mib": 300}),
        ErrorKind::Limit,
        "memory limit of 256 MiB",
    )
    .await;
    stops(
        &host,
        "probe_flood",
        json!({"mib": 17}),
        ErrorKind::Limit,
        "output limit of 16 MiB",
    )
    .await;
    stops(
        &host,
        "probe_flood",
        json!({"mib": 200}),
        ErrorKind::Limit,
        "output limit of 16 MiB",
    )
    .await;
    stops(
        &host,
        "probe_hold_open",
        json!({"path": "a", "count": 1000}),
        ErrorKind::Limit,
        "256 files open",
    )
    .await;
    stops(
        &host,
        "probe_trap",
        json!({}),
        ErrorKind::Failed,
        "probe_trap crashed: it aborted",
    )
    .await;
    stops(
        &host,
        "probe_connect",
        json!({"address": "127.0.0.1:9"}),
        ErrorKind::Denied,
        "raw sockets",
    )
    .await;
    assert!(host.call("probe_grow", json!({"mib": 100})).await.is_ok());
    assert!(
        host.call("probe_hold_open", json!({"path": "a", "count": 200}))
            .await
            .is_ok()
    );
}

#[tokio::test]
async fn the_time_limit_covers_computing_and_waiting() {
    let world = World::new();
    world.settings("extensions: {probe: {limits: {timeout: 1s}}}");
    let host = world.host();
    stops(
        &host,
        "probe_spin",
        json!({}),
        ErrorKind::Limit,
        "time limit of 1s",
    )
    .await;
    stops(
        &host,
        "probe_sleep",
        json!({"ms": 600_000}),
        ErrorKind::Limit,
        "time limit of 1s",
    )
    .await;
}

#[tokio::test]
async fn memory_is_summed_over_all_of_a_guests_memories() {
    let component = |pages: u32| {
        let wat = format!(
            r#"(component (core module $m (memory {pages}) (memory {pages}) (func (export "f"))) (core instance $i (instantiate $m))
               (func (export "f") (canon lift (core func $i "f"))))"#
        );
        wat::parse_str(wat).unwrap()
    };
    let host = Host::builder()
        .plugin("small", component(1600))
        .plugin("large", component(3200))
        .build()
        .unwrap();
    host.call("small_f", json!({})).await.unwrap();
    assert_has(
        &host
            .call("large_f", json!({}))
            .await
            .unwrap_err()
            .to_string(),
        "memory limit",
    );
}

#[tokio::test]
async fn a_spinning_guest_holds_up_no_other_and_can_be_cancelled() {
    let world = World::new();
    world.settings("extensions: {probe: {limits: {timeout: 1h}}}");
    let host = world.builder().concurrency(2).build().unwrap();
    let others = async {
        for _ in 0..20 {
            host.call("probe_echo", json!({"text": "x"})).await.unwrap();
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        biased;
        result = host.call("probe_spin", json!({})) => panic!("{result:?}"),
        () = others => {}
    }
    tokio::time::timeout(crate::support::PATIENCE, host.shut_down())
        .await
        .expect("the cancelled call is still running");
}

#[tokio::test]
async fn calls_past_the_concurrency_limit_wait_their_turn() {
    let world = World::new();
    let host = world.builder().concurrency(2).build().unwrap();
    let results =
        futures::future::join_all((0..12).map(|_| host.call("probe_sleep", json!({"ms": 10}))))
            .await;
    assert!(results.iter().all(Result::is_ok), "{results:?}");
}

#[tokio::test]
async fn every_call_gets_a_fresh_instance() {
    let world = World::new();
    let host = world.host();
    for _ in 0..3 {
        assert_eq!(
            host.call("probe_counter", json!({}))
                .await
                .unwrap()
                .structured,
            Some(json!({"result": 1}))
        );
    }
}

#[tokio::test]
async fn a_variable_reaches_a_guest_only_through_an_allow() {
    let world = World::new();
    let host = world.host();
    let variable = async || {
        host.call("probe_env", json!({"name": "CARGO_PKG_NAME"}))
            .await
            .unwrap()
            .to_string()
    };
    world.settings("mode: full-control");
    assert!(!variable().await.contains("portcullis"));
    world.settings("rules: {allow: ['env(CARGO_PKG_*)']}");
    assert_has(&variable().await, "portcullis-cli");
}

#[test]
fn compiled_code_is_cached_and_a_damaged_cache_is_rebuilt() {
    let world = World::cold("proj");
    world.write("a", "text");
    let compiled = || {
        let files = std::fs::read_dir(world.state.join("compiled"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        files
            .filter(|path| path.extension().unwrap() == "cwasm")
            .map(|path| (path.metadata().unwrap().modified().unwrap(), path))
            .collect::<Vec<_>>()
    };
    world.run(&["tools"]).ok();
    assert_eq!(compiled(), []);
    world.call("files_read", json!({"path": "a"})).ok();
    let first = compiled();
    world.call("files_read", json!({"path": "a"})).ok();
    assert_eq!((first.len(), &first), (1, &compiled()));
    std::fs::write(&first[0].1, "junk").unwrap();
    assert_eq!(world.call("files_read", json!({"path": "a"})).ok(), "text");
}

#[test]
fn the_host_starts_where_address_space_is_capped() {
    let world = World::new();
    world.write("a", "text");
    let mut capped = std::process::Command::new("sh");
    capped.args([
        "-c",
        "ulimit -v 2000000 && exec \"$0\" call files_read path=a",
        &crate::support::program(),
    ]);
    let ran: crate::support::Ran = capped
        .current_dir(&world.project)
        .env_clear()
        .env("HOME", &world.home)
        .output()
        .unwrap()
        .into();
    assert_eq!(ran.ok(), "text");
}
