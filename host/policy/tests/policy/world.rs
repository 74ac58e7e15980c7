//! A made-up machine: the home folder is /home/me, and the project is ~/proj.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use portcullis_policy::*;

pub const GLOBAL: &str = "/home/me/.portcullis/settings.yaml";
pub const OVERLAY: &str = "/home/me/proj/.portcullis/settings.yaml";

const MANIFESTS: &str = "
- name: files
  version: 1
  needs: [fs]
  tools:
    read: {risk: read, main: &path {name: path, kind: path}}
    search: {risk: read, main: pattern}
    edit: {risk: write, main: *path}
    overwrite: {risk: destructive, main: *path}
    move: {risk: destructive, main: *path}
    delete: {risk: destructive, main: *path}
- {name: shell, version: 1, needs: [fs, exec, net], tools: {run: {main: {name: command, kind: command}}}}
- name: fetch
  version: 1
  needs: [net]
  tools:
    get: {risk: read, main: &url {name: url, kind: url}}
    request: {risk: destructive, main: *url, operation: {name: method, values: [GET, POST]}}
- {name: plain, version: 1, tools: {run: {}}}
- {name: docs, version: 1, tools: {search-docs: {risk: read}, resolve-library: {risk: read}, draw: {cost: 5}}}
- name: remote
  version: 1
  tools:
    connect: {main: target, operation: {name: action, values: [exec, upload]}}
    show: {risk: read, main: *path}
- {name: stripe, version: 1, needs: [net(api.stripe.com)], tools: {request: {risk: destructive}}}
";

pub fn extension(name: &str) -> Extension {
    let manifests: Vec<Manifest> = read_yaml(Path::new("manifests"), MANIFESTS.as_bytes()).unwrap();
    let manifest = manifests
        .into_iter()
        .find(|manifest| manifest.name.as_str() == name)
        .unwrap();
    let routes = [
        "account",
        "charges",
        "customers",
        "customers/search",
        "customers/{customer}",
        "customers/{customer}/balance_transactions",
    ];
    let routes = Routes::new(
        &"https://api.stripe.com".parse().unwrap(),
        routes.map(|route| format!("/v1/{route}")),
    );
    Extension {
        name: manifest.name,
        native: name == "remote",
        needs: manifest.needs,
        tools: manifest.tools.into_iter().collect(),
        routes: (name == "stripe").then(|| Arc::new(routes)),
    }
}

pub fn places() -> Places {
    Places {
        home: Some("/home/me".into()),
        host_home: Some("/home/me/.portcullis".into()),
        project: Some("/home/me/proj".into()),
        cwd: "/home/me/proj".into(),
        program: Some("/opt/portcullis".into()),
        secret_files: Vec::new(),
    }
}

pub fn settings(file: &str, text: &str) -> Arc<Settings> {
    Arc::new(
        Settings::parse(Path::new(file), text.as_bytes()).unwrap_or_else(|error| panic!("{error}")),
    )
}

pub fn sources(global: &str) -> Sources {
    Sources {
        places: places(),
        global: settings(GLOBAL, global),
        ..Sources::default()
    }
}

pub fn with_overlay(global: &str, overlay: &str, trusted: bool) -> Sources {
    let overlay = Overlay {
        settings: settings(OVERLAY, overlay),
        folder: "/home/me/proj".into(),
        trusted,
    };
    Sources {
        overlays: vec![overlay],
        ..sources(global)
    }
}

pub fn policy(sources: Sources) -> Policy {
    Policy::new(sources, &|_| None).unwrap()
}

pub fn scope(global: &str, name: &str) -> Scope {
    policy(sources(global)).scope(&extension(name)).unwrap()
}

pub fn path(written: &str) -> PathBuf {
    let mut path = places().cwd;
    for component in Path::new(&written.replacen("~/", "/home/me/", 1)).components() {
        match component {
            Component::ParentDir => drop(path.pop()),
            Component::CurDir => {}
            other => path.push(other),
        }
    }
    path
}

pub fn command(words: Vec<String>) -> Action {
    let (name, on_path) = (words[0].clone(), !words[0].contains('/'));
    let program = if on_path {
        Path::new("/usr/bin").join(&name)
    } else {
        path(&name)
    };
    Action::Exec(ExecAction {
        name,
        real: program.clone(),
        program,
        on_path,
        args: words[1..].to_vec(),
    })
}

pub fn action(extension: &Extension, text: &str) -> Action {
    match Written::parse(text, extension).unwrap() {
        Written::Fs {
            access,
            path: written,
        } => Action::Fs(FsAction {
            access,
            path: path(&written),
            aliases: vec![],
        }),
        Written::Exec { words } => command(words),
        Written::Other(action) => action,
    }
}

pub fn outcome(verdict: Verdict) -> String {
    format!("{} {}", verdict.decision, verdict.by)
}

/// Checks lines such as `files.read fs(read:./a) => allow mode`, and reports all that fail.
#[track_caller]
pub fn check(policy: &Policy, lines: &str) {
    let failures = lines
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .filter_map(|line| {
            let (who, rest) = line.split_once(' ').unwrap();
            let (text, expected) = rest.rsplit_once(" => ").unwrap();
            let (name, tool) = who
                .split_once('.')
                .map_or((who, None), |(name, tool)| (name, Some(tool)));
            let extension = extension(name);
            let tool = tool.map(|tool| {
                extension
                    .tools
                    .iter()
                    .position(|(name, _)| name == tool)
                    .unwrap()
            });
            let found = outcome(
                policy
                    .scope(&extension)
                    .unwrap()
                    .decide(tool, &action(&extension, text)),
            );
            (found != expected).then(|| format!("{line}, but it is {found}"))
        });
    assert_eq!(failures.collect::<Vec<_>>(), [""; 0]);
}

#[track_caller]
pub fn check_under(global: &str, lines: &str) {
    check(&policy(sources(global)), lines);
}
