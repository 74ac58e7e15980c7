//! A guest's raw file operations, against denies inside what it is granted.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::{World, assert_has, assert_lacks};

const REFUSED: &str = "error: access";

fn world_with_secrets() -> World {
    let world = World::new();
    world.settings("mode: full-control\nrules: {deny: ['fs(./app/secrets)', 'fs(*.pem)']}");
    world
        .write("app/secrets/key", "SECRET")
        .write("app/open.txt", "open")
        .write("deep/er/id.pem", "SECRET");
    world
}

#[tokio::test]
async fn a_deny_holds_through_links_dots_and_letter_case() {
    let world = world_with_secrets();
    world
        .link("to-file", "app/secrets/key")
        .link("to-folder", world.path("app/secrets"))
        .link("chain", "to-folder/../secrets/key");
    let absolute = format!("read {}", world.path("app/secrets/key").display());
    let ops = [
        "read to-file",
        "read to-folder/key",
        "read chain",
        "read app/../app//secrets/./key",
        &absolute,
        "read app/sECRETS/key",
        "list to-folder",
        "stat to-file",
        "write to-file x",
        "write to-folder/new x",
    ];
    assert_eq!(
        World::script(&world.host(), "any", &ops).await,
        [REFUSED; 10]
    );
    assert_eq!(world.read("app/secrets/key"), "SECRET");
    assert!(!world.exists("app/secrets/new"));
}

#[tokio::test]
async fn a_deny_holds_in_another_unicode_form() {
    let world = World::new();
    world
        .settings("rules: {deny: ['fs(./caf\u{e9})']}")
        .write("cafe\u{301}/key", "SECRET");
    assert_eq!(
        World::script(&world.host(), "read", &["read cafe\u{301}/key"]).await,
        [REFUSED]
    );
}

#[tokio::test]
async fn a_deny_on_a_link_covers_where_it_leads() {
    let world = World::new();
    world
        .settings("rules: {deny: ['fs(./secrets)']}")
        .write("real/key", "SECRET")
        .link("secrets", "real");
    assert_eq!(
        World::script(
            &world.host(),
            "read",
            &["read secrets/key", "read real/key"]
        )
        .await,
        [REFUSED; 2]
    );
}

#[tokio::test]
async fn a_denied_folder_does_not_show_what_it_holds() {
    let world = world_with_secrets();
    world.write("app/secrets/there/key", "SECRET");
    let ops = [
        "stat app/secrets/key",
        "stat app/secrets/missing",
        "read app/secrets/there/../../open.txt",
        "read app/secrets/missing/../../open.txt",
        "mkdir app/secrets/there",
    ];
    assert_eq!(
        World::script(&world.host(), "any", &ops).await,
        [REFUSED; 5]
    );
}

#[tokio::test]
async fn a_deny_leaves_its_folder_and_siblings_alone() {
    let world = World::new();
    world
        .settings("rules: {deny: ['fs(./.env)']}")
        .write(".env", "SECRET")
        .write("a.txt", "a");
    let results = World::script(
        &world.host(),
        "read",
        &["stat .", "list .", "read a.txt", "read .env"],
    )
    .await;
    assert_eq!(
        results,
        ["ok: folder", "ok: .env,.git,a.txt", "ok: a", REFUSED]
    );
    assert_has(
        &world.call("files_list", json!({"path": "."})).ok(),
        "a.txt",
    );
}

#[tokio::test]
async fn a_rename_carries_nothing_out_from_under_a_deny() {
    let world = world_with_secrets();
    let ops = [
        "rename app moved",
        "rename app/secrets moved",
        "rename app/secrets/key moved",
        "rename deep/er/id.pem id.txt",
        "rename deep moved",
    ];
    assert_eq!(
        World::script(&world.host(), "any", &ops).await,
        [REFUSED; 5]
    );
    assert!(!world.exists("moved") && !world.exists("id.txt"));
}

#[tokio::test]
async fn a_rename_carries_nothing_into_the_floor() {
    let world = world_with_secrets();
    world
        .write("sub/plain/hooks/pre-commit", "evil")
        .write("x/settings.yaml", "{}");
    let ops = [
        "rename sub/plain sub/.git",
        "rename x .portcullis",
        "symlink ../sub/plain/hooks .git/hooks",
    ];
    assert_eq!(
        World::script(&world.host(), "any", &ops).await,
        [REFUSED; 3]
    );
    assert!(
        !world.exists("sub/.git") && !world.exists(".portcullis") && !world.exists(".git/hooks")
    );
}

#[test]
fn moving_a_folder_names_the_protected_file_in_it() {
    let world = World::new();
    world
        .settings("rules: {allow: ['fs(./**)']}")
        .write("app/deep/.env", "SECRET");
    world
        .call("files_move", json!({"from": "app", "to": "elsewhere"}))
        .blocked(5, "app/deep/.env (protected)");
    assert!(world.exists("app/deep/.env"));
}

#[tokio::test]
async fn a_deny_holds_through_hard_links_new_and_old() {
    let world = world_with_secrets();
    fs::hard_link(world.path("app/secrets/key"), world.path("old")).unwrap();
    fs::hard_link(world.path("app/open.txt"), world.path("twin")).unwrap();
    let ops = [
        "link app/secrets/key new",
        "read old",
        "write old x",
        "link old new",
        "read twin",
    ];
    assert_eq!(
        World::script(&world.host(), "any", &ops).await,
        [REFUSED, REFUSED, REFUSED, REFUSED, "ok: open"]
    );
    assert!(!world.exists("new"));
    assert_eq!(world.read("old"), "SECRET");
}

#[test]
fn the_floor_holds_through_a_hard_link() {
    let world = World::new();
    world.write("~/.ssh/id", "SECRET");
    fs::hard_link(world.path("~/.ssh/id"), world.path("innocent")).unwrap();
    world
        .call("files_read", json!({"path": "innocent"}))
        .blocked(4, "floor");
}

#[tokio::test]
async fn a_kept_folder_handle_gives_no_way_round() {
    let world = world_with_secrets();
    world.write("free/a", "a");
    let ops = [
        "open d free directory",
        "read @d/../app/secrets/key",
        "rename free app/free",
        "read @d/../secrets/key",
        "read @d/a",
    ];
    assert_eq!(
        World::script(&world.host(), "any", &ops).await,
        ["ok", REFUSED, "ok", REFUSED, "ok: a"]
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_link_swapped_mid_operation_leaks_nothing() {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    let world = world_with_secrets();
    world
        .write("folder/key", "open")
        .link("folder-link", "app/secrets")
        .write("file", "open")
        .link("file-link", "app/secrets/key");
    let (host, stop) = (world.host(), std::sync::Arc::new(AtomicBool::new(false)));
    let swaps =
        ["folder", "file"].map(|name| (world.path(name), world.path(&format!("{name}-link"))));
    let stopped = stop.clone();
    let swapper = std::thread::spawn(move || {
        while !stopped.load(Ordering::Relaxed) {
            swaps
                .iter()
                .for_each(|(a, b)| renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE).unwrap());
        }
    });
    let mut seen = String::new();
    while !(seen.contains("ok: open") && seen.contains(REFUSED)) {
        let ops = [
            "repeat 1500 read folder/key",
            "repeat 1500 read file",
            "repeat 100 patch file open",
            "repeat 100 patch folder/key open",
        ];
        seen += &World::script(&host, "any", &ops).await.join("\n");
    }
    stop.store(true, Ordering::Relaxed);
    swapper.join().unwrap();
    assert_lacks(&seen, "SECRET");
    assert_eq!(world.read("app/secrets/key"), "SECRET");
}

#[tokio::test]
async fn a_read_only_grant_changes_nothing() {
    for (settings, tag) in [
        ("rules: {deny: ['fs(write:./**)']}", "any"),
        ("mode: full-control", "read"),
    ] {
        let world = World::new();
        world.settings(settings).write("a", "content");
        let before = world.path("a").metadata().unwrap();
        let ops = [
            "open-read-with-truncate a",
            "open n new read create",
            "unlink a",
            "rename a b",
            "set-times a",
            "set-len a 0",
            "link a b",
            "symlink a b",
            "mkdir b",
            "append a x",
        ];
        assert_eq!(World::script(&world.host(), tag, &ops).await, [REFUSED; 10]);
        let by_handle = World::script(
            &world.host(),
            tag,
            &["open h a", "set-times @h", "set-len @h 0", "patch @h x"],
        )
        .await;
        assert_eq!(
            by_handle,
            [
                "ok",
                REFUSED,
                "error: bad-descriptor",
                "error: bad-descriptor"
            ]
        );
        assert_eq!(world.read("a"), "content");
        assert_eq!(
            world.path("a").metadata().unwrap().modified().unwrap(),
            before.modified().unwrap()
        );
        assert!(!world.exists("b") && !world.exists("new"));
    }
}

#[tokio::test]
async fn saving_through_a_temporary_file_is_a_write_and_keeps_the_mode() {
    let world = World::new();
    world.write("run.sh", "old");
    fs::set_permissions(world.path("run.sh"), fs::Permissions::from_mode(0o750)).unwrap();
    let ops = [
        "write tmp new",
        "rename tmp run.sh",
        "write scratch x",
        "unlink scratch",
    ];
    assert_eq!(World::script(&world.host(), "write", &ops).await, ["ok"; 4]);
    assert_eq!(
        (
            world.read("run.sh").as_str(),
            world.path("run.sh").metadata().unwrap().mode() & 0o777
        ),
        ("new", 0o750)
    );
}

#[tokio::test]
async fn an_overwrite_from_a_destructive_tool_is_a_delete() {
    let world = World::new();
    world
        .settings("rules: {deny: ['fs(delete:./a)']}")
        .write("a", "old");
    let ops = [
        "write a new",
        "write tmp new",
        "rename tmp a",
        "set-len a 1",
    ];
    assert_eq!(
        World::script(&world.host(), "any", &ops).await,
        [REFUSED, "ok", REFUSED, REFUSED]
    );
    assert_eq!(world.read("a"), "old");
}

#[tokio::test]
async fn a_change_that_cannot_be_kept_is_a_delete() {
    let world = World::new();
    world.write("huge", "old").write("small", "old");
    fs::File::options()
        .write(true)
        .open(world.path("huge"))
        .unwrap()
        .set_len(200 << 20)
        .unwrap();
    assert_eq!(
        World::script(&world.host(), "write", &["patch huge new"]).await,
        [REFUSED]
    );
    world.write("~/.portcullis/undo", "in the way");
    assert_eq!(
        World::script(&world.host(), "write", &["patch small new"]).await,
        [REFUSED]
    );
    assert_eq!(world.read("small"), "old");
}

#[tokio::test]
async fn folders_above_the_project_can_be_passed_but_not_listed() {
    let world = World::new();
    world.write("a", "a");
    let host = world.host();
    assert_eq!(
        World::script(&host, "read", &["stat ..", "read ../proj/a"]).await,
        ["ok: folder", "ok: a"]
    );
    let listing = host
        .call("probe_fs_read", json!({"ops": ["list .."]}))
        .await
        .unwrap_err();
    assert_eq!(listing.kind(), portcullis::ErrorKind::Unanswered);
}

#[cfg(target_os = "linux")]
#[test]
fn a_pipe_is_refused_and_does_not_hang() {
    let world = World::new();
    rustix::fs::mkfifoat(rustix::fs::CWD, world.path("pipe"), 0o600.into()).unwrap();
    world
        .call("files_read", json!({"path": "pipe"}))
        .blocked(4, "pipe, socket or device");
}

#[test]
fn a_link_out_of_the_project_is_judged_where_it_leads() {
    let world = World::new();
    world
        .write("~/outside/secret", "SECRET")
        .link("link", "../outside/secret");
    world
        .call("files_read", json!({"path": "link"}))
        .blocked(5, "~/outside/secret");
}

#[test]
fn one_rule_denies_every_spelling_of_a_path() {
    let world = World::new();
    world
        .settings("rules:\n  allow: ['fs(/**)']\n  deny: ['fs(~/private/**)']\n")
        .write("~/private/keep", "");
    for path in [
        world.path("~/private/a").to_str().unwrap(),
        "../private/a",
        "~/private/a",
    ] {
        let refusal = world
            .call("files_create", json!({"path": path, "content": "x"}))
            .blocked(4, "fs(~/private/**)");
        assert_has(&refusal, "settings.yaml:3");
    }
    assert!(!world.exists("~/private/a"));
}

#[test]
fn the_floor_holds_under_the_broadest_grant() {
    let world = World::new();
    let settings = "mode: full-control\nrules: {allow: [fs, 'files_*']}";
    world.write("~/dotfiles/portcullis.yaml", settings).link(
        "~/.portcullis/settings.yaml",
        world.path("~/dotfiles/portcullis.yaml"),
    );
    let closed = [
        "~/.portcullis/settings.yaml",
        "~/dotfiles/portcullis.yaml",
        "~/.portcullis/state.db",
        "~/.portcullis/compiled/x.cwasm",
        ".portcullis/lock.yaml",
        ".git/hooks/pre-commit",
        "~/.bashrc",
    ];
    for path in closed {
        world
            .call("files_overwrite", json!({"path": path, "content": "x"}))
            .blocked(4, "floor");
    }
    for path in ["~/.portcullis", "~/dotfiles"] {
        world
            .call("files_move", json!({"from": path, "to": "~/moved"}))
            .blocked(4, "floor");
    }
    assert_eq!(world.read("~/.portcullis/settings.yaml"), settings);
    assert!(closed[2..].iter().all(|path| !world.exists(path)));
}

#[tokio::test]
async fn a_guest_with_no_sdk_reads_relative_and_absolute_paths() {
    let world = World::new();
    world
        .settings("extensions: {echo: {rules: {allow: ['fs(read:./**)']}}}")
        .write("tmp/a", "inside")
        .write("b", "top");
    let host = world
        .builder()
        .plugin("echo", fs::read(crate::support::guest("echo")).unwrap())
        .build()
        .unwrap();
    for (path, content) in [
        ("tmp/a", "inside"),
        ("./b", "top"),
        (world.path("tmp/a").to_str().unwrap(), "inside"),
    ] {
        assert_eq!(
            host.call("echo_read", json!({"path": path}))
                .await
                .unwrap()
                .to_string(),
            content
        );
    }
}
