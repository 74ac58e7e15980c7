//! What a plugin keeps between calls: its key-value store, and a reused instance.

use std::fs;

use portcullis::{ErrorKind, Home, Host};
use serde_json::{Value, json};

use crate::support::{World, assert_has, guest};

/// `probe` with other bytes, and `instance: reuse`.
fn reused_probe(world: &World) -> Vec<u8> {
    let source = guest("probe").parent().unwrap().join("../probe");
    world.write(
        "~/probe/plugin.yaml",
        fs::read_to_string(source.join("plugin.yaml")).unwrap() + "instance: reuse\n",
    );
    world.link("~/probe/wit", source.join("wit"));
    portcullis::admin::pack(&fs::read(guest("probe")).unwrap(), &world.path("~/probe")).unwrap()
}

async fn result(host: &Host, tool: &str, arguments: Value) -> Value {
    host.call(tool, arguments)
        .await
        .unwrap()
        .structured
        .unwrap_or_default()["result"]
        .take()
}

#[tokio::test]
async fn state_survives_an_update_and_belongs_to_one_extension_and_project() {
    let world = World::new();
    for key in ["a/1", "a/2", "a%", "b"] {
        result(
            &world.host(),
            "probe_state_set",
            json!({"key": key, "value": key}),
        )
        .await;
    }
    let wasm = reused_probe(&world);
    let host_in = |project| {
        let host = Host::builder()
            .home(Home::at(&world.state).unwrap())
            .project(project);
        host.plugin("probe", wasm.clone())
            .plugin("other", wasm.clone())
            .build()
            .unwrap()
    };
    let updated = host_in(&world.project);
    result(&updated, "probe_state_delete", json!({"key": "a/2"})).await;
    assert_eq!(
        result(&updated, "probe_state_keys", json!({"prefix": "a/"})).await,
        json!(["a/1"])
    );
    assert_eq!(
        result(&updated, "probe_state_get", json!({"key": "b"})).await,
        "b"
    );
    assert_eq!(
        result(&updated, "other_state_keys", json!({})).await,
        json!([])
    );
    assert_eq!(
        result(&host_in(&world.home), "probe_state_keys", json!({})).await,
        json!([])
    );
    assert!(world.questions().is_empty());
}

#[tokio::test]
async fn a_write_past_the_quota_is_refused_and_loses_nothing() {
    let world = World::new();
    let host = world.host();
    let set = async |key: &str, mib: usize| {
        host.call(
            "probe_state_set",
            json!({"key": key, "value": "x".repeat(mib << 20)}),
        )
        .await
    };
    set("large", 12).await.unwrap();
    set("small", 1).await.unwrap();
    let refusal = set("small", 5).await.unwrap_err();
    assert_has(&refusal.to_string(), "quota of 16 MiB");
    assert_eq!(refusal.kind(), ErrorKind::Limit);
    assert_eq!(
        result(&host, "probe_state_get", json!({"key": "small"}))
            .await
            .as_str()
            .unwrap()
            .len(),
        1 << 20
    );
    set("large", 1).await.unwrap();
    set("small", 5).await.unwrap();
}

#[tokio::test]
async fn a_reused_instance_is_judged_per_call_and_dropped_after_a_trap_or_a_policy_change() {
    let world = World::new();
    world.write("a", "a");
    let host = world
        .builder()
        .plugin("kept", reused_probe(&world))
        .build()
        .unwrap();
    let count = async || result(&host, "kept_counter", json!({})).await;
    assert_eq!([count().await, count().await], [1, 2]);
    assert_eq!(
        result(
            &host,
            "kept_fs_write",
            json!({"ops": ["write b b", "read a"]})
        )
        .await,
        json!(["ok", "ok: a"])
    );
    assert_eq!(
        result(&host, "kept_fs_read", json!({"ops": ["write b x"]})).await,
        json!(["error: access"])
    );
    assert_eq!(count().await, 3);
    host.call("kept_trap", json!({})).await.unwrap_err();
    assert_eq!([count().await, count().await], [1, 2]);
    world.settings("rules: {deny: ['fs(./a)']}");
    assert_eq!(count().await, 1);
}

#[tokio::test]
async fn a_handle_does_not_outlive_its_call() {
    let world = World::new();
    let host = world
        .builder()
        .plugin("kept", reused_probe(&world))
        .build()
        .unwrap();
    assert_eq!(result(&host, "kept_counter", json!({})).await, 1);
    let ops = json!({"ops": ["open h a write create", "leak h"]});
    assert_eq!(
        result(&host, "kept_fs_write", ops).await,
        json!(["ok", "ok"])
    );
    assert_eq!(result(&host, "kept_counter", json!({})).await, 1);
}
