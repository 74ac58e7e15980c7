//! A temporary home folder with a project in it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use portcullis::{Builder, Home, Host};
use serde_json::{Value, json};

use super::{assert_has, assert_lacks, eventually, is_at_hand};

const ISOLATED: [&str; 3] = ["--map-root-user", "--mount", "--net"];

pub struct World {
    _top: tempfile::TempDir,
    pub home: PathBuf,
    pub project: PathBuf,
    /// `$PORTCULLIS_HOME`.
    pub state: PathBuf,
}

pub fn guest(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/guests/built/{name}.wasm"))
}

/// The program under test: this build, or the one that `PORTCULLIS_BIN` names.
pub fn program() -> String {
    std::env::var("PORTCULLIS_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_portcullis").to_owned())
}

/// Version managers look in the home folder, which here is not the real one.
pub fn toolchain_homes() -> [(&'static str, std::ffi::OsString); 2] {
    [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")].map(|(name, usual)| {
        (
            name,
            std::env::var_os(name)
                .unwrap_or_else(|| std::env::home_dir().unwrap().join(usual).into()),
        )
    })
}

/// Whether this machine lets a test have mounts and a network of its own.
pub fn can_isolate() -> bool {
    let tried = Command::new("unshare").args(ISOLATED).arg("true").status();
    is_at_hand(
        "user namespaces",
        tried.is_ok_and(|status| status.success()),
    )
}

impl World {
    pub fn new() -> Self {
        Self::with_project("proj")
    }

    /// Every such world shares one cache of compiled code.
    pub fn with_project(name: &str) -> Self {
        let world = Self::cold(name);
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        fs::create_dir_all(&cache).unwrap();
        symlink(cache, world.state.join("compiled")).unwrap();
        world
    }

    pub fn cold(project: &str) -> Self {
        let top = tempfile::Builder::new()
            .prefix("portcullis")
            .tempdir()
            .unwrap();
        let home = top.path().canonicalize().unwrap().join("home");
        let (project, state) = (home.join(project), home.join(".portcullis"));
        fs::create_dir_all(project.join(".git")).unwrap();
        fs::create_dir_all(&state).unwrap();
        Self {
            _top: top,
            home,
            project,
            state,
        }
    }

    /// `~/` is the home, and any other relative path is in the project.
    pub fn path(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/")
            .map_or_else(|| self.project.join(path), |rest| self.home.join(rest))
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn link(&self, path: &str, to: impl AsRef<Path>) -> &Self {
        symlink(to, self.path(path)).unwrap();
        self
    }

    pub fn settings(&self, yaml: impl AsRef<[u8]>) -> &Self {
        self.write("~/.portcullis/settings.yaml", yaml)
    }

    /// The program, in the project, with nothing of the real environment but `PATH`.
    pub fn command(&self, args: &[&str]) -> Command {
        self.other(&program(), args)
    }

    /// A shell line in which `portcullis` is the program, with private mounts and no network.
    pub fn isolated(&self, line: &str) -> Command {
        let script = format!("portcullis() {{ \"$0\" \"$@\"; }}; {line}");
        self.other(
            "unshare",
            &[&ISOLATED[..], &["sh", "-c", &script, &program()]].concat(),
        )
    }

    pub fn other(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(&self.project)
            .env_clear()
            .env("HOME", &self.home)
            .stdin(Stdio::null());
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Ran {
        self.run(&["call", tool, "--args", &arguments.to_string()])
    }

    pub fn audit(&self) -> Vec<Value> {
        self.run(&["permissions", "audit", "--json"])
            .ok()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn questions(&self) -> Vec<Value> {
        serde_json::from_str(&self.run(&["approvals", "list", "--json"]).ok()).unwrap()
    }

    /// The id of the one question that waits, once there is one.
    pub fn question_id(&self) -> String {
        let questions = eventually("a question", || {
            Some(self.questions()).filter(|questions| !questions.is_empty())
        });
        assert_eq!(questions.len(), 1, "{questions:#?}");
        questions[0]["id"].as_str().unwrap().to_owned()
    }

    /// A host in this process, with the built-in plugins and `probe`. Its `~` is not this world's.
    pub fn builder(&self) -> Builder {
        let host = Host::builder()
            .home(Home::at(&self.state).unwrap())
            .project(&self.project);
        host.built_in_plugins()
            .plugin("probe", fs::read(guest("probe")).unwrap())
    }

    pub fn host(&self) -> Host {
        self.builder().build().unwrap()
    }

    /// Runs raw file operations in `probe_fs_read`, `probe_fs_write` or `probe_fs_any`.
    pub async fn script(host: &Host, tag: &str, ops: &[&str]) -> Vec<String> {
        let reply = host
            .call(&format!("probe_fs_{tag}"), json!({"ops": ops}))
            .await
            .unwrap();
        serde_json::from_value(reply.structured.unwrap()["result"].take()).unwrap()
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    /// Its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Its standard error, which must hold `part`.
    #[track_caller]
    pub fn fails(self, code: i32, part: &str) -> String {
        assert_eq!(self.code, Some(code), "{self:#?}");
        assert_has(&self.stderr, part);
        self.stderr
    }

    /// A refusal that gave away nothing marked `SECRET`.
    #[track_caller]
    pub fn blocked(self, code: i32, part: &str) -> String {
        assert!(self.stderr.starts_with("Blocked:"), "{self:#?}");
        assert_lacks(&format!("{}{}", self.stdout, self.stderr), "SECRET");
        self.fails(code, part)
    }
}
