//! The `git` plugin: a small example of tools that run a program.

mod closed;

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
        let diff = git("diff").args(staged);
        let output = only(diff.clone(), path.as_slice()).output()?;
        if output.notes.is_empty() {
            return output.into_text();
        }
        // Git gives up on the whole diff at the first file that it may not read.
        let closed = closed::among(only(
            diff.clone().args(["--name-only", "-z"]),
            path.as_slice(),
        ))?;
        if closed.is_empty() {
            return output.into_text();
        }
        let mut paths = vec![path.unwrap_or(":/".into())];
        paths.extend(
            closed
                .iter()
                .map(|name| format!(":(top,literal,exclude){name}")),
        );
        let rest = run(only(diff, &paths))?;
        Ok(format!(
            "{rest}[Left out, because git may not read them to see if they changed: {closed:?}]\n"
        ))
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
