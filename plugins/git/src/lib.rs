//! The `git` plugin: a small example of tools that run a program.

use portcullis_sdk::process::{Command, Source};
use portcullis_sdk::{Result, policy};

struct Git;
portcullis_sdk::plugin!(Git);

impl exports::portcullis::git::tools::Guest for Git {
    fn status() -> Result<String> {
        run(git("status").args(["--short", "--branch"]))
    }

    fn diff(path: Option<String>, staged: Option<bool>) -> Result<String> {
        let staged = (staged == Some(true)).then_some("--staged");
        run(only(git("diff").args(staged), path.as_slice()))
    }

    fn log(path: Option<String>, count: Option<u32>) -> Result<String> {
        let count = format!("--max-count={}", count.unwrap_or(20));
        run(only(
            git("log").args(["--oneline", &count]),
            path.as_slice(),
        ))
    }

    fn commit(message: String, paths: Option<Vec<String>>) -> Result<String> {
        let paths = paths.unwrap_or_default();
        let commit = only(git("commit").arg("--file=-"), &paths);
        if !paths.is_empty() {
            let add = only(git("add"), &paths);
            // One question for both, and nothing is staged if the commit would be refused.
            policy::request(&[add.action(), commit.action()])?;
            run(add)?;
        }
        run(commit.stdin(Source::Bytes(message.into())))
    }
}

fn git(subcommand: &str) -> Command {
    Command::new("git").arg(subcommand)
}

/// Paths go after `--`, so that none can be taken for an option.
fn only(command: Command, paths: &[String]) -> Command {
    match paths {
        [] => command,
        paths => command.arg("--").args(paths),
    }
}

fn run(command: Command) -> Result<String> {
    command.output()?.into_text()
}
