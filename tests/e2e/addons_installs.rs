//! Reviewing, installing and verifying native add-ons, and the archives that are refused.

use std::io::{Cursor, Write};
use std::path::PathBuf;

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tar::EntryType;
use zip::write::SimpleFileOptions;

use crate::addons::with_notes;
use crate::support::{
    Listening, Mock, Ran, Served, World, assert_has, assert_lacks, request, sha256,
};

const SERVER: &str = include_str!("support/addon.py");

/// In one line, so that it also fits in a list.
pub const SETUP: &str = "{command: [python3, '${addon}/server.py'], needs: ['fs(./**)'], tools: {\
    look: {risk: read, main: {name: path, kind: path}}, change: {risk: write}, wreck-it: {risk: destructive}}}";

/// A path, a type, a mode, and the content or the link's target.
type Entry<'a> = (&'a str, EntryType, u32, &'a str);

fn file<'a>(path: &'a str, content: &'a str) -> Entry<'a> {
    (path, EntryType::Regular, 0o644, content)
}

fn link<'a>(path: &'a str, target: &'a str) -> Entry<'a> {
    (path, EntryType::Symlink, 0o777, target)
}

/// Written by hand, because the library refuses a bad path.
fn header((path, kind, mode, text): Entry<'_>, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    if !kind.is_file() {
        header.set_link_name_literal(text).unwrap();
    }
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_cksum();
    header
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn tar_gz(entries: &[Entry<'_>]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &entry in entries {
        let content = if entry.1.is_file() { entry.3 } else { "" };
        archive
            .append(&header(entry, content.len() as u64), content.as_bytes())
            .unwrap();
    }
    gzip(&archive.into_inner().unwrap())
}

fn zip(entries: &[Entry<'_>]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(path, kind, mode, text) in entries {
        let options = SimpleFileOptions::default().unix_permissions(mode);
        if kind.is_symlink() {
            archive.add_symlink(path, text, options).unwrap();
        } else {
            archive.start_file(path, options).unwrap();
            archive.write_all(text.as_bytes()).unwrap();
        }
    }
    archive.finish().unwrap().into_inner()
}

pub fn server_archive() -> Vec<u8> {
    tar_gz(&[file("./server.py", SERVER)])
}

fn here() -> String {
    format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)
}

impl World {
    fn review_addon(&self, name: &str, archive: &[u8], setup: &str, more: &[&str]) -> Ran {
        let path = format!("~/{}.archive", sha256(archive));
        self.write(&path, archive).write("~/addon.yaml", setup);
        let path = self.path(&path);
        let args = [
            "review",
            "add",
            path.to_str().unwrap(),
            "--addon",
            "../addon.yaml",
            "--name",
            name,
        ];
        self.run(&[&args, more].concat())
    }

    pub fn install_addon(&self, name: &str, archive: &[u8], setup: &str) {
        self.review_addon(name, archive, setup, &["--version", "1.0.0"])
            .ok();
        self.approve(&sha256(archive)).run(&["install", name]).ok();
    }

    /// Names a team's list, whose one entry has these archives.
    fn list_addon(&self, version: &str, setup: &str, platforms: &[(&str, &str, &[u8])]) {
        let platforms = platforms.iter().map(|(platform, source, bytes)| {
            format!(
                "{platform}: {{source: '{source}', sha256: '{}'}}",
                sha256(bytes)
            )
        });
        let platforms = Vec::from_iter(platforms).join(", ");
        let entry = format!(
            "{{name: notes, version: {version}, kind: native, platforms: {{{platforms}}}, addon: {setup}}}"
        );
        self.write(
            "~/team/list.yaml",
            format!("version: 1\nentries: [{entry}]"),
        )
        .settings("reviewed_lists: [{source: ~/team/list.yaml}]");
    }

    fn unpacked(&self, archive: &[u8]) -> PathBuf {
        self.state.join(format!("store/{}.files", sha256(archive)))
    }

    fn look(&self) -> Ran {
        self.call("notes_look", json!({"op": "read", "path": "a.txt"}))
    }
}

#[test]
fn the_question_says_that_it_is_native_and_nothing_is_unpacked_before_the_yes() {
    let (world, archive) = (World::new(), server_archive());
    world.settings("mode: full-control");
    let saved_on_windows = format!("\u{feff}{SETUP}\r\n");
    assert_has(
        &world
            .review_addon("notes", &archive, &saved_on_windows, &[])
            .ok(),
        "Native code:",
    );
    let question = world
        .run(&["install", "notes"])
        .blocked(5, "Install notes 0.0.0? It is native code.");
    for part in [
        "not WebAssembly",
        r#"Command: ["python3","${addon}/server.py"]"#,
        "read, change and delete files in the project",
        "notes_wreck_it [destructive]",
    ] {
        assert_has(&question, part);
    }
    world.assert_nothing_installed();
    assert!(!world.exists("~/.portcullis/caches"), "it was started");

    world
        .approve(&sha256(&archive))
        .run(&["install", "notes"])
        .ok();
    assert_has(&world.run(&["install", "notes"]).ok(), "already installed");
    assert_has(&world.run(&["list"]).ok(), "tools: 3, native");
    assert_has(
        &world.run(&["inspect", "notes"]).ok(),
        "unlisted: the reviewed entry does not list it",
    );
    world.run(&["remove", "notes"]).ok();
    world.assert_nothing_installed();
}

#[test]
fn listing_and_explaining_start_nothing() {
    let world = with_notes();
    std::fs::remove_dir_all(world.state.join("caches")).unwrap();
    for command in [
        "tools",
        "list",
        "inspect notes",
        "verify",
        "permissions explain notes notes_look",
    ] {
        assert_has(
            &world.run(&Vec::from_iter(command.split(' '))).ok(),
            "notes",
        );
    }
    assert!(!world.exists("~/.portcullis/caches"));
    world.look().ok();
    assert!(world.exists("~/.portcullis/caches"));
}

#[test]
fn doctor_names_a_missing_interpreter_and_the_page_marks_native_code() {
    let world = with_notes();
    let mut doctor = world.command(&["doctor"]);
    let ran = Ran::from(doctor.env("PATH", &world.home).output().unwrap());
    assert_has(&ran.stdout, "needs the program python3");

    let page = Listening::start(&mut world.command(&["ui"]));
    let (base, token) = page.url.split_once("/#token=").unwrap();
    let (url, login) = (
        format!("{base}/live?view=extensions"),
        format!("Bearer {token}"),
    );
    let panel = request("GET", &url, &[("authorization", &login)], "").line_with("notes_wreck_it");
    assert_eq!(panel.matches("native code").count(), 1, "{panel}");
}

#[test]
fn an_archive_that_could_escape_is_refused_from_a_file_and_from_a_list() {
    let world = World::new();
    let outside = world.path("~/escaped");
    let outside = outside.to_str().unwrap();
    let in_both: [(&[Entry<'_>], _); 7] = [
        (&[file("../../../../escaped", "x")], "has `..`"),
        (&[file(outside, "x")], "an absolute path"),
        (&[file("..\\escaped", "x")], "a backslash"),
        (&[link("out", outside)], "could lead out"),
        (&[link("a/out", "../../escaped")], "could lead out"),
        (
            &[link("a/top", ".."), link("out", "a/top/..")],
            "could lead out",
        ),
        (
            &[link("a/top", ".."), link("a/top/out", "..")],
            "beneath a link",
        ),
    ];
    let in_tar: [(&[Entry<'_>], _); 6] = [
        (&[("out", EntryType::Link, 0o644, outside)], "a hard link"),
        (&[("pipe", EntryType::Fifo, 0o644, "")], "special file"),
        (&[("device", EntryType::Char, 0o644, "")], "special file"),
        (&[("root", EntryType::Regular, 0o4755, "x")], "setuid"),
        (&[("group", EntryType::Regular, 0o2755, "x")], "setgid"),
        (
            &[link("twice", "a"), file("./twice", "x")],
            "an earlier entry",
        ),
    ];
    let tars = in_both
        .iter()
        .chain(&in_tar)
        .map(|(entries, why)| (tar_gz(entries), *why));
    let zips = in_both.iter().map(|(entries, why)| (zip(entries), *why));
    for (archive, why) in tars.chain(zips) {
        world
            .review_addon("notes", &archive, SETUP, &[])
            .fails(6, why);
        let served = archive.clone();
        let mock = Mock::http(move |_| Served::ok(served.clone()));
        world.list_addon("1.0.0", SETUP, &[("any", &mock.url("/notes"), &archive)]);
        world.run(&["install", "notes"]).fails(6, why);
    }
    world.assert_nothing_installed();
    assert!(!world.exists("~/escaped") && !world.exists("~/.portcullis/reviewed.yaml"));
    assert!(world.questions().is_empty());
}

#[test]
fn an_archive_past_a_limit_or_a_bad_entry_is_refused_with_its_cause() {
    let (world, good) = (World::new(), server_archive());
    let huge = gzip(header(file("huge", ""), (1 << 30) + 1).as_bytes());
    let folders = Vec::from_iter((0..2500).map(|top| format!("{top}{}", "/d".repeat(40))));
    let many = tar_gz(&Vec::from_iter(folders.iter().map(|path| file(path, ""))));
    let long_name = header(("name", EntryType::GNULongName, 0, ""), 1 << 20);
    let long_name = gzip(&[long_name.as_bytes(), &vec![b'a'; 1 << 20][..]].concat());
    for (archive, code, cause) in [
        (&huge[..], 7, "1 GiB when unpacked"),
        (&many, 7, "100000 files and folders"),
        (&long_name, 2, "a header of over 64 KiB"),
        (&good[..good.len() / 2], 2, "cannot unpack"),
        (b"<html>", 2, "neither a tar.gz nor a zip"),
    ] {
        world
            .review_addon("notes", archive, SETUP, &[])
            .fails(code, cause);
    }
    for (old, new, cause) in [
        ("python3,", "'python3 -u',", "a list of words"),
        ("python3,", "'${addon}/none',", "is not a file in"),
        ("python3,", "", "not marked as executable"),
        ("${addon}", "${HOME}", "only ${addon} and ${project}"),
        ("needs", "neds", "needs"),
        ("'fs(./**)'", "files_read", "addon.yaml:1"),
        ("change:", "wreck_it:", "would both be called wreck_it"),
    ] {
        world
            .review_addon("notes", &good, &SETUP.replace(old, new), &[])
            .fails(2, cause);
    }
    world
        .review_addon("notes", &good, SETUP, &["--platform", "linux-amd64"])
        .fails(2, "linux-x86_64");
    world
        .write("notes.tgz", &good)
        .run(&["review", "add", "notes.tgz"])
        .fails(2, "--addon FILE");
    assert!(!world.exists("~/.portcullis/reviewed.yaml"));
}

#[test]
fn a_program_that_does_not_match_its_entry_leaves_nothing() {
    for (server, (old, new), code, cause) in [
        (
            SERVER,
            ("change:", "chnage:"),
            2,
            "offers only [change, look",
        ),
        (
            SERVER,
            ("name: path", "name: file"),
            2,
            "has no parameter `file`",
        ),
        (
            SERVER,
            ("python3", "no-such-python"),
            1,
            "not installed on PATH",
        ),
        (
            "open('made', 'w')",
            ("", ""),
            1,
            "it printed: PermissionError",
        ),
        (
            "import time; time.sleep(3600)",
            ("", ""),
            7,
            "did not list its tools",
        ),
    ] {
        let (world, archive) = (World::new(), tar_gz(&[file("server.py", server)]));
        if code == 7 {
            world.settings("extensions: {notes: {limits: {timeout: 1s}}}");
        }
        world
            .review_addon("notes", &archive, &SETUP.replace(old, new), &[])
            .ok();
        world
            .approve(&sha256(&archive))
            .run(&["install", "notes"])
            .fails(code, cause);
        world.assert_nothing_installed();
        assert!(!world.exists("made"));
    }
}

#[test]
fn a_program_in_the_archive_runs_through_links_that_stay_inside() {
    let script = format!("#!/usr/bin/env python3\n{SERVER}");
    let program = ("lib/server", EntryType::Regular, 0o755, &*script);
    let copy = ("lib/copy", EntryType::Link, 0o755, "lib/server");
    for archive in [
        zip(&[link("bin/notes", "../lib/server"), program]),
        tar_gz(&[link("bin/notes", "../lib/copy"), program, copy]),
    ] {
        let world = World::new();
        let setup = SETUP.replace("python3, '${addon}/server.py'", "'${addon}/bin/notes'");
        world
            .write("a.txt", "one")
            .install_addon("notes", &archive, &setup);
        assert_eq!(world.look().ok(), "one");
    }
}

#[test]
fn changed_files_are_caught_before_a_start_and_an_install_mends_them() {
    let (world, archive) = (with_notes(), server_archive());
    let same_size = SERVER.replace("An MCP", "My MCP");
    for (name, content) in [("server.py", &*same_size), ("json.py", "")] {
        assert_eq!(world.look().ok(), "one");
        let path = world.unpacked(&archive).join(name);
        let before = path.metadata().and_then(|file| file.modified());
        std::fs::write(&path, content).unwrap();
        if let Ok(time) = before {
            std::fs::File::open(&path)
                .unwrap()
                .set_modified(time)
                .unwrap();
        }
        world
            .look()
            .fails(6, "not the ones that were installed as notes");
        world
            .run(&["verify"])
            .fails(6, "portcullis install notes@1.0.0");
        assert_eq!(world.run(&["doctor"]).code, Some(6));
        world.run(&["call", "files_read", "path=a.txt"]).ok();
        // Mending is no way to get new words approved.
        world.write("wording.txt", "Unseen.");
        world
            .approve(&sha256(&archive))
            .run(&["install", "notes"])
            .ok();
        assert_lacks(&world.run(&["tools"]).ok(), "Unseen.");
        std::fs::remove_file(world.path("wording.txt")).unwrap();
    }
    assert_eq!(world.run(&["verify"]).ok(), "notes: ok\n");
}

#[test]
fn each_platform_has_its_own_archive_and_the_lock_file_pins_them_all() {
    let (world, archive, other) = (World::new(), server_archive(), b"for another machine");
    world
        .write("a.txt", "one")
        .write("~/team/notes.tgz", &archive);
    world.list_addon("1.0.0", SETUP, &[("plan9-mips", "other.tgz", other)]);
    world
        .run(&["install", "notes"])
        .fails(3, "It has them for plan9-mips");
    world.list_addon("1.0.0", SETUP, &[(&here(), "notes.tgz", other)]);
    world.run(&["install", "notes"]).fails(6, "expected sha256");

    world.list_addon(
        "1.0.0",
        SETUP,
        &[
            ("any", "other.tgz", other),
            (&here(), "notes.tgz", &archive),
        ],
    );
    world
        .approve(&sha256(&archive))
        .run(&["install", "notes", "--project"])
        .ok();
    let lock = world.read(".portcullis/lock.yaml");
    assert_has(&lock, &format!("any: {}", sha256(other)));
    world.run(&["remove", "notes"]).ok();
    world.approve(&sha256(&archive)).run(&["install"]).ok();
    assert_eq!(world.look().ok(), "one");
    world.write(".portcullis/lock.yaml", lock.replace(&here(), "plan9-mips"));
    world.run(&["install"]).fails(6, "not the reviewed one");
}

#[test]
fn reviewing_another_platform_adds_to_the_entry() {
    let (world, other) = (with_notes(), tar_gz(&[file("server.py", "")]));
    let review = |platform| {
        world.review_addon(
            "notes",
            &other,
            SETUP,
            &["--version", "1.0.0", "--platform", platform],
        )
    };
    review("macos-aarch64").ok();
    review(&here()).fails(6, "two different files");
    let list = world.read("~/.portcullis/reviewed.yaml");
    assert_eq!(list.matches("name: notes").count(), 1, "{list}");
    assert!(
        list.contains("macos-aarch64") && list.contains(&here()),
        "{list}"
    );
    assert_has(&world.run(&["install", "notes"]).ok(), "already installed");
}

#[test]
fn a_new_archive_or_a_new_entry_for_the_same_one_asks_again() {
    let (world, old) = (World::new(), server_archive());
    let new = tar_gz(&[file(
        "server.py",
        &SERVER.replace("The {name}", "A better {name}"),
    )]);
    world
        .write("a.txt", "one")
        .write("~/team/1.tgz", &old)
        .write("~/team/2.tgz", &new);
    world.list_addon("1.0.0", SETUP, &[("any", "1.tgz", &old)]);
    let window = [
        "approvals",
        "auto",
        "start",
        "--for",
        "1h",
        "--count",
        "3",
        "--install",
        "notes",
    ];
    world.run(&window).ok();
    world.run(&["install", "notes"]).ok();

    // Neither way of answering ahead covers an entry that has changed since it was shown.
    world.run(&window).ok();
    world.approve(&sha256(&old));
    let looser = SETUP
        .replace("python3", "python3, -u")
        .replace("risk: destructive", "risk: write");
    world.list_addon("1.0.0", &looser, &[("any", "1.tgz", &old)]);
    let question = world
        .run(&["update"])
        .blocked(5, "Replace the command, needs and tools of notes?");
    assert_has(&question, r#"+ command: ["python3","-u","#);
    assert_has(
        &question,
        "~ tool: notes_wreck_it [write], was notes_wreck_it [destructive]",
    );

    world.list_addon("2.0.0", SETUP, &[("any", "2.tgz", &new)]);
    world
        .run(&["update"])
        .blocked(5, "Update notes from 1.0.0 to 2.0.0? It is native code.");
    assert_eq!(world.look().ok(), "one");
    world.approve(&sha256(&new)).run(&["update"]).ok();
    assert_has(&world.run(&["tools"]).ok(), "A better look tool.");
    assert!(world.unpacked(&new).exists() && !world.unpacked(&old).exists());
    let listed: Value = serde_json::from_str(&world.run(&["list", "--json"]).ok()).unwrap();
    let listed = listed.as_array().unwrap().last().unwrap();
    assert_eq!(
        (&listed["native"], &listed["version"]),
        (&json!(true), &json!("2.0.0"))
    );
}
