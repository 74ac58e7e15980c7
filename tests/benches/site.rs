//! A temporary home with a project in it, where one program runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use portcullis::policy::Digest;
use tempfile::TempDir;

pub struct Site {
    _top: TempDir,
    program: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
}

impl Site {
    pub fn new(program: &Path) -> Result<Self> {
        let top = TempDir::with_prefix("compare")?;
        let home = top.path().canonicalize()?.join("home");
        let project = home.join("project");
        fs::create_dir_all(project.join(".git"))?;
        Ok(Self {
            _top: top,
            program: program.into(),
            home,
            project,
        })
    }

    /// Any program, in the project, with nothing of the real environment.
    pub fn other(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.project)
            .stdin(Stdio::null())
            .env_clear();
        command
            .env("HOME", &self.home)
            .env("PORTCULLIS_HOME", self.state());
        command.env("PATH", "/usr/bin:/bin");
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.other(&self.program);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        output(&mut self.command(args))
    }

    /// A server whose standard error goes to a file, since that is where ACT writes its audit.
    pub fn server(&self, args: &[&str]) -> Result<Command> {
        let mut command = self.command(args);
        let log = fs::File::options()
            .create(true)
            .append(true)
            .open(self.home.join("stderr"))?;
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log);
        Ok(command)
    }

    /// A relative path is in the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        fs::write(&path, content)?;
        Ok(path)
    }

    /// `$PORTCULLIS_HOME`.
    pub fn state(&self) -> PathBuf {
        self.home.join(".portcullis")
    }

    pub fn settings(&self, yaml: &str) -> Result<()> {
        self.write(self.state().join("settings.yaml"), yaml)
            .map(drop)
    }

    /// All that comes before `install`.
    pub fn approve(&self, name: &str, source: &str, component: &[u8]) -> Result<()> {
        self.run(&["review", "add", source, "--name", name])?;
        self.run(&[
            "approvals",
            "approve",
            "--install",
            &Digest::of(component).to_string(),
        ])
        .map(drop)
    }

    pub fn install(&self, name: &str, component: &[u8]) -> Result<()> {
        let file = self.write(self.home.join(format!("{name}.wasm")), component)?;
        self.approve(name, &file.to_string_lossy(), component)?;
        self.run(&["install", name]).map(drop)
    }
}

/// The standard output of a command that must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program())
        .file_name()
        .unwrap_or_default()
        .display()
        .to_string();
    let ran = command
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&ran.stderr);
    let end = &complaint[complaint.ceil_char_boundary(complaint.len().saturating_sub(400))..];
    ensure!(
        ran.status.success(),
        "{program} ended with {}: {end}",
        ran.status
    );
    Ok(String::from_utf8(ran.stdout)?)
}

/// A process that is killed when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
