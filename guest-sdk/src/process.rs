//! Starts programs. No shell is involved, and the host builds the environment.
//!
//! ```no_run
//! use portcullis_sdk::process::{Command, pipeline};
//!
//! let changes = Command::new("git").args(["status", "--short"]).output()?.into_text()?;
//! let count = pipeline([Command::new("git").arg("ls-files"), Command::new("wc").arg("-l")])?;
//! # Ok::<(), portcullis_sdk::Error>(())
//! ```

use crate::host::{exec, policy};
use crate::{Error, Result, policy::Action};

/// Where a program's standard input comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The previous command's output, or nothing for the first command. The default.
    Pipe,
    /// These bytes.
    Bytes(Vec<u8>),
    /// This file.
    File(String),
}

/// Where one of a program's output streams goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sink {
    /// Into the [`Output`], or for standard output to the next command if there is one. The default.
    Pipe,
    /// Nowhere.
    Discard,
    /// Wherever the other output stream goes, as in `2>&1`.
    Other,
    /// Into this file, replacing its content.
    File(String),
    /// Onto the end of this file.
    Append(String),
}

impl From<Sink> for exec::Sink {
    fn from(sink: Sink) -> Self {
        match sink {
            Sink::Pipe => Self::Pipe,
            Sink::Discard => Self::Discard,
            Sink::Other => Self::Other,
            Sink::File(path) => Self::File(path),
            Sink::Append(path) => Self::Append(path),
        }
    }
}

/// A program to start, built like [`std::process::Command`] but passed by value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Command(exec::Command);

impl Command {
    /// A program by its name on the host's `PATH`, or by its path.
    pub fn new(program: impl Into<String>) -> Self {
        Self(exec::Command {
            program: policy::Program {
                name: program.into(),
                args: Vec::new(),
                cwd: None,
            },
            env: Vec::new(),
            stdin: exec::Source::Pipe,
            stdout: exec::Sink::Pipe,
            stderr: exec::Sink::Pipe,
        })
    }

    /// Adds one argument, which reaches the program exactly as given.
    pub fn arg(self, arg: impl Into<String>) -> Self {
        self.args([arg])
    }

    /// Adds several arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.program.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds a variable. The host refuses `PATH`, and those that make a program load other code.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.env.push((name.into(), value.into()));
        self
    }

    /// Sets the folder to run in. The default is the caller's.
    pub fn current_dir(mut self, folder: impl Into<String>) -> Self {
        self.0.program.cwd = Some(folder.into());
        self
    }

    /// Sets where standard input comes from.
    pub fn stdin(mut self, source: Source) -> Self {
        self.0.stdin = match source {
            Source::Pipe => exec::Source::Pipe,
            Source::Bytes(bytes) => exec::Source::Bytes(bytes),
            Source::File(path) => exec::Source::File(path),
        };
        self
    }

    /// Sets where standard output goes.
    pub fn stdout(mut self, sink: Sink) -> Self {
        self.0.stdout = sink.into();
        self
    }

    /// Sets where standard error goes.
    pub fn stderr(mut self, sink: Sink) -> Self {
        self.0.stderr = sink.into();
        self
    }

    /// The start of this program, for [`policy::request`](crate::policy::request).
    pub fn action(&self) -> Action {
        Action(policy::Action::Exec(self.0.program.clone()))
    }

    /// That action, and one for each file that the command's streams use.
    pub fn actions(&self) -> Vec<Action> {
        let mut actions = vec![self.action()];
        if let exec::Source::File(path) = &self.0.stdin {
            actions.push(Action::read(path));
        }
        for sink in [&self.0.stdout, &self.0.stderr] {
            match sink {
                exec::Sink::File(path) => actions.push(Action::overwrite(path)),
                exec::Sink::Append(path) => actions.push(Action::write(path)),
                exec::Sink::Pipe | exec::Sink::Discard | exec::Sink::Other => {}
            }
        }
        actions
    }

    /// Runs the program and waits for it. A status other than 0 is not an error here.
    pub fn output(self) -> Result<Output> {
        pipeline([self])
    }
}

/// Runs the commands at once, each reading the output of the one before, and waits for them all.
pub fn pipeline(commands: impl IntoIterator<Item = Command>) -> Result<Output> {
    let commands: Vec<_> = commands.into_iter().map(|command| command.0).collect();
    let exec::Output {
        status,
        stdout,
        stderr,
        truncated,
        notes,
    } = exec::run(&commands)?;
    Ok(Output {
        status,
        stdout,
        stderr,
        truncated,
        notes,
    })
}

/// What a finished program or pipeline left.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// The last command's exit code, or 128 plus the signal that ended it.
    pub status: i32,
    /// The last command's standard output.
    pub stdout: Vec<u8>,
    /// The standard error of every command.
    pub stderr: Vec<u8>,
    /// Whether output past the host's cap was dropped.
    pub truncated: bool,
    /// The host's words on a failure that confinement probably caused.
    pub notes: Vec<String>,
}

impl Output {
    /// Whether the status is 0.
    pub fn success(&self) -> bool {
        self.status == 0
    }

    /// The output as a tool's result: standard output, standard error, then the host's notes.
    /// A status other than 0 makes it an [`Error::Failed`] that also gives the status.
    pub fn into_text(self) -> Result<String> {
        let mut text = String::from_utf8_lossy(&self.stdout).into_owned();
        let mut add = |part: &str| {
            if !part.is_empty() && !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text.push_str(part);
        };
        add(&String::from_utf8_lossy(&self.stderr));
        if self.truncated {
            add("[Some output was dropped, because there was more than the host keeps.]");
        }
        if !self.success() {
            add(&format!("[Exit status {}]", self.status));
        }
        for note in &self.notes {
            add(&format!("[{note}]"));
        }
        if self.success() {
            Ok(text)
        } else {
            Err(Error::Failed(text))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_holds_the_output_the_status_and_the_notes() {
        let output = Output {
            status: 2,
            stdout: b"out".into(),
            stderr: b"err\n".into(),
            truncated: false,
            notes: vec!["No network".into()],
        };
        let expected = "out\nerr\n[Exit status 2]\n[No network]";
        assert_eq!(output.into_text(), Err(Error::failed(expected)));
    }

    #[test]
    fn a_success_is_its_output_unchanged() {
        let output = Output {
            stdout: b"out".into(),
            ..Output::default()
        };
        assert_eq!(output.into_text().as_deref(), Ok("out"));
    }
}
