//! The manual's YAML loads, its commands run, and its links lead somewhere.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use portcullis::policy::{Manifest, read_yaml};

use crate::support::{Ran, World, can_isolate, counting, sha256, toolchain_homes};

/// Tests of their own follow these, since their commands build a plugin or need a package from npm.
const TUTORIALS: [&str; 2] = ["plugins.md", "addons.md"];

/// These get as far as the network, which the test has none of.
const NEEDS_THE_INTERNET: [&str; 3] = ["fetch_get", "stripe_get", "stripe_request"];

const SPEC: &str = "{openapi: 3.0.0, servers: [{url: 'https://api.stripe.com'}], \
    paths: {/v1/customers: {get: {summary: List customers}, post: {}}, /v1/account: {post: {}}}}";

fn pages() -> Vec<(PathBuf, String)> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let files = [top.join("docs"), top].map(|folder| fs::read_dir(folder).unwrap());
    let files = files.into_iter().flatten().map(|file| file.unwrap().path());
    let pages = files.filter(|file| file.extension().is_some_and(|extension| extension == "md"));
    Vec::from_iter(pages.map(|page| (page.clone(), fs::read_to_string(page).unwrap())))
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn every_yaml_example_loads() {
    let mut loaded = 0;
    for (path, page) in pages() {
        for yaml in blocks(&page, "yaml") {
            println!("{}:\n{yaml}", path.display());
            let world = World::new();
            let has = |key: &str| yaml.lines().any(|line| line.starts_with(key));
            if has("entries:") {
                // A digest is shown by its first six digits.
                let list = yaml.replace("...\"", &format!("{}\"", "0".repeat(58)));
                world.write("~/.portcullis/reviewed.yaml", list);
                world.run(&["install", "unlisted"]).fails(3, "unlisted");
            } else if has("command:") {
                world.write("addon.yaml", yaml).write("a.tar.gz", "");
                let add = [
                    "review",
                    "add",
                    "a.tar.gz",
                    "--addon",
                    "addon.yaml",
                    "--version",
                    "1.0.0",
                ];
                assert!(!world.run(&add).stderr.contains("addon.yaml"));
            } else if has("name:") {
                read_yaml::<Manifest>(&path, yaml.as_bytes()).unwrap();
            } else {
                world.settings(yaml).run(&["permissions", "list"]).ok();
            }
            loaded += 1;
        }
    }
    assert!(loaded >= 12, "{loaded}");
}

#[test]
fn every_command_runs() {
    if !can_isolate() {
        return;
    }
    let mut ran = 0;
    for (path, page) in pages() {
        let lines = blocks(&page, "sh")
            .chain(blocks(&page, "console"))
            .flat_map(str::lines);
        let lines = lines.map(|line| line.trim_start_matches("$ "));
        let lines = Vec::from_iter(lines.filter(|line| line.starts_with("portcullis ")));
        if lines.is_empty() || TUTORIALS.iter().any(|name| path.ends_with(name)) {
            continue;
        }
        let (world, hello) = (World::new(), counting(1, &["greet"]));
        world
            .write("hello.wasm", &hello)
            .write("old.txt", "")
            .write("openapi.yaml", SPEC)
            .write("Cargo.toml", "[package]\nname = 'a'\nedition = '2024'")
            .write("src/lib.rs", "")
            .write("~/.portcullis/token", "0123456789abcdef");
        for line in lines {
            println!("{}: {line}", path.display());
            run(&world, &line.replace("SHA256", &sha256(&hello)));
            ran += 1;
        }
    }
    assert!(ran >= 30, "{ran}");
}

/// Runs a line as its reader would, who says yes to each question.
fn run(world: &World, line: &str) {
    let words = Vec::from_iter(line.split('#').next().unwrap().split_whitespace().skip(1));
    if words[0] == "ui" || words.contains(&"--http") {
        return starts_listening(world, &words);
    }
    let mut line = line.to_owned();
    if words.contains(&"ID") {
        world.call("files_delete", serde_json::json!({"path": "old.txt"}));
        line = line.replace("ID", &world.question_id());
    }
    let once = || {
        Ran::from(
            world
                .isolated(&line)
                .envs(toolchain_homes())
                .output()
                .unwrap(),
        )
    };
    let mut ran = once();
    if ran.code == Some(5) {
        world
            .run(&["approvals", "approve", &world.question_id()])
            .ok();
        ran = once();
    }
    if words.iter().any(|word| NEEDS_THE_INTERNET.contains(word)) {
        assert_eq!(ran.code, Some(1), "{ran:#?}");
    } else {
        ran.ok();
    }
}

fn starts_listening(world: &World, words: &[&str]) {
    let words = words.iter().map(|word| match word.parse::<u16>() {
        // Any free port.
        Ok(_) => "0".to_owned(),
        Err(_) => word.replace('~', world.home.to_str().unwrap()),
    });
    let mut server = world
        .command(&[])
        .args(words)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let has_address = lines.any(|line| line.unwrap().contains("http://127.0.0.1:"));
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(has_address);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase();
        words.replace(' ', "-").replace(
            |letter: char| letter != '-' && !letter.is_alphanumeric(),
            "",
        )
    };
    for (path, page) in pages() {
        let links = page
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(
                target.exists() && (heading.is_empty() || has_heading()),
                "{link} in {}",
                path.display()
            );
        }
    }
}
