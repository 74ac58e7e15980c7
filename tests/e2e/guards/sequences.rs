//! Generated sequences of file operations, from the probe in a real server.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use fastrand::Rng;
use rustix::fs::{RenameFlags, renameat_with};
use serde_json::json;

use super::operations::{Generator, snapshot};
use super::rounds;
use crate::support::{Mcp, World, assert_lacks};

const STEPS: usize = 60;
/// Deep in the project, so that `..` stays inside what is granted.
const TOP: &str = "1/2/3/4/top";

struct Tree {
    server: Mcp,
    world: World,
    top: PathBuf,
}

impl Tree {
    fn with_denies(denies: &[&str]) -> Self {
        let world = World::new();
        world
            .install("probe")
            .settings(json!({"rules": {"allow": ["fs(./**)"], "deny": denies}}).to_string());
        let top = world.path(TOP);
        fs::create_dir_all(&top).unwrap();
        let server = Mcp::with(world.command(&["-C", TOP, "serve"]), json!({}));
        Self { server, world, top }
    }

    fn plant(&self) {
        let above = self.top.parent().unwrap();
        fs::remove_dir_all(above).unwrap();
        for file in ["a/a", "a/b/c", "b", "d/b"] {
            self.world.write(&format!("{TOP}/{file}"), file);
        }
        self.world.link(&format!("{TOP}/c"), "a/b");
    }

    /// Marked files, and the links to them that a person might have made.
    fn plant_marked(&self) {
        self.plant();
        let _ = fs::remove_dir_all(self.world.path("~/.ssh"));
        let at = |path| format!("{TOP}/{path}");
        self.world
            .write("~/.ssh/keys/a", "SECRET")
            .write(&at("a/vault/a"), "SECRET")
            .write(&at("a/vault/b/c"), "SECRET")
            .write(&at("e/id.pem"), "SECRET")
            .write(&at("e/fixed"), "to read only")
            .link(&at("keys"), self.world.path("~/.ssh/keys"))
            .link(&at("to-vault"), self.top.join("a/vault"))
            .link(&at("to-pem"), "e/id.pem");
        fs::hard_link(self.top.join("a/vault/a"), self.top.join("twin")).unwrap();
    }

    /// The marked files as they are now, with their times.
    fn marked(&self) -> Vec<(PathBuf, String, i64, i64)> {
        let mut marked = snapshot(&self.top.join("e"));
        marked.retain(|path, _| {
            ["e/id.pem", "e/fixed"]
                .iter()
                .any(|name| *path == self.top.join(name))
        });
        marked.extend(snapshot(&self.top.join("a/vault")));
        marked.extend(snapshot(&self.world.path("~/.ssh")));
        let dated = |(path, holds): (PathBuf, String)| {
            let about = path.symlink_metadata().unwrap();
            (path, holds, about.mtime(), about.mtime_nsec())
        };
        marked.into_iter().map(dated).collect()
    }

    fn send(&mut self, tool: &str, script: &[String]) -> u64 {
        self.server.send_call(tool, json!({"ops": script}))
    }

    fn results(&mut self, id: u64) -> Vec<String> {
        let response = self.server.response(id);
        assert_lacks(&response.to_string(), "SECRET");
        serde_json::from_value(response["result"]["structuredContent"]["result"].clone())
            .unwrap_or_else(|_| panic!("{response}"))
    }
}

/// Where two paths are each wrong in their own way, POSIX lets either be reported.
fn agree(operation: &str, ours: &str, theirs: &str) -> bool {
    let has_two_paths = operation.starts_with("rename") || operation.starts_with("link");
    let both_fail = [ours, theirs]
        .iter()
        .all(|result| result.starts_with("error"));
    // So it does for creating a file through a link that both loops and ends in a slash.
    ours == theirs
        || (ours, theirs) == ("error: loop", "error: is-directory")
        || (has_two_paths
            && both_fail
            && ["error: no-entry", "error: not-directory"].contains(&ours))
}

#[test]
fn under_a_full_grant_results_are_the_operating_systems_and_undo_takes_them_back() {
    let mut tree = Tree::with_denies(&[]);
    let (top, above) = (tree.top.clone(), tree.top.parent().unwrap().to_owned());
    let (mut compared, mut succeeded, mut wrong) = (0, 0, Vec::new());
    for seed in 0..rounds(20, 2000) {
        if wrong.len() == 20 {
            break;
        }
        tree.plant();
        let mut random = Rng::with_seed(seed);
        let mut generator = Generator::new(&mut random, &top, &["a", "b", "c", "d", "e"]);
        let steps = (0..STEPS).map(|_| generator.step());
        let (script, expected): (Vec<_>, Vec<_>) = steps
            .filter_map(|(step, result)| Some((step, result?)))
            .unzip();
        let left = snapshot(&above);

        tree.plant();
        let _ = fs::remove_dir_all(tree.world.state.join("undo"));
        let planted = snapshot(&above);
        let id = tree.send("probe_fs_any", &script);
        let results = tree.results(id);
        let step = |at: usize| format!("{} => {}", script[at], results[at]);
        let story = |steps| {
            (0..steps)
                .filter(|at| results[*at] == "ok")
                .map(|at| script[at].as_str())
                .collect::<Vec<_>>()
        };
        if let Some(at) =
            (0..script.len()).find(|at| !agree(&script[*at], &results[*at], &expected[*at]))
        {
            wrong.push(format!(
                "seed {seed}: {}, and not {}, after {:?}",
                step(at),
                expected[at],
                story(at)
            ));
            continue;
        }
        assert_eq!(snapshot(&above), left, "seed {seed}: {script:?}");
        compared += script.len();
        succeeded += results
            .iter()
            .filter(|result| result.starts_with("ok"))
            .count();

        let undone = tree.world.run(&["undo"]).stderr;
        let restored = snapshot(&above);
        if let Some(path) = restored
            .keys()
            .chain(planted.keys())
            .find(|path| restored.get(*path) != planted.get(*path))
        {
            wrong.push(format!(
                "seed {seed}: undo left {:?} at {path:?} {undone}, after {:?}",
                restored.get(path),
                story(script.len())
            ));
        }
    }
    wrong.sort_by_key(String::len);
    assert!(
        wrong.is_empty(),
        "{} scripts went wrong:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
    println!("{compared} operations compared, of which {succeeded} succeeded");
    assert!(succeeded * 4 > compared);
}

#[test]
fn no_denied_byte_is_read_or_changed() {
    const NAMES: [&str; 9] = [
        "a", "b", "c", "e", "vault", "id.pem", "fixed", "twin", "to-vault",
    ];
    let denies = [
        &format!("fs(./{TOP}/a/vault)"),
        "fs(*.pem)",
        &format!("fs(write:./{TOP}/e/fixed)"),
    ];
    let mut tree = Tree::with_denies(&denies);
    let top = tree.top.clone();
    let (mut made, mut refused) = (0, 0);
    for seed in 0..rounds(10, 2000) {
        let mut random = Rng::with_seed(seed);
        // Each script is written as if all went ahead, so it follows up a theft by reading what it moved.
        let scripts = ["probe_fs_any", "probe_fs_write"].map(|tool| {
            tree.plant_marked();
            let mut generator = Generator::new(&mut random, &top, &NAMES);
            (
                tool,
                (0..STEPS).map(|_| generator.step().0).collect::<Vec<_>>(),
            )
        });

        tree.plant_marked();
        let (before, folder) = (tree.marked(), File::open(&top).unwrap());
        let results = std::thread::scope(|scope| {
            let calls = scope.spawn(|| {
                let ids = scripts
                    .each_ref()
                    .map(|(tool, script)| tree.send(tool, script));
                ids.map(|id| tree.results(id)).concat()
            });
            // The two calls race each other, and in every other round another program too.
            while seed % 2 == 1 && !calls.is_finished() {
                let (one, other) = random
                    .choice([
                        ("d", "to-vault"),
                        ("b", "to-pem"),
                        ("c", "keys"),
                        ("b", "twin"),
                    ])
                    .unwrap();
                // The guests may have removed either.
                let _ = renameat_with(&folder, one, &folder, other, RenameFlags::EXCHANGE);
                std::thread::sleep(std::time::Duration::from_micros(random.u64(..50)));
            }
            calls
                .join()
                .unwrap_or_else(|_| panic!("seed {seed}: {scripts:?}"))
        });
        assert_eq!(tree.marked(), before, "seed {seed}: {scripts:?}");
        made += results.len();
        refused += results
            .iter()
            .filter(|result| *result == "error: access")
            .count();
    }
    println!("{made} operations, of which {refused} were refused");
    assert!(refused * 10 > made && refused * 10 < made * 9);
}
