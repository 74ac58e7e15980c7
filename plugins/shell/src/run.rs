//! Gets permission for all the steps in one question, and then runs them.

use std::path::{Component, Path, PathBuf};

use portcullis_sdk::policy::{self, Action};
use portcullis_sdk::process::{self, Command, Output, Sink, Source};
use portcullis_sdk::{Context, Error, Result};

use crate::script::{Program, Step, When, Work};
use crate::word::Word;

/// How much is kept of each end of a long output. Failures tend to be reported last.
const KEPT_BYTES: usize = 128 * 1024;
/// What `sh` gives for a program that it cannot find.
const NOT_STARTED: i32 = 127;

pub fn run(steps: &[Step], start: &str) -> Result<String> {
    policy::request(&actions(steps, start)?)?;

    let mut cwd = start.to_owned();
    let mut transcript = Transcript::default();
    for step in steps {
        match (step.when, transcript.output.success()) {
            (When::AfterSuccess, false) | (When::AfterFailure, true) => continue,
            _ => {}
        }
        let (result, status_on_error) = match &step.work {
            Work::Cd(folder) => (cd(&mut cwd, folder), 1),
            Work::Pipeline(programs) => (
                commands(programs, &cwd).and_then(process::pipeline),
                NOT_STARTED,
            ),
        };
        match result {
            Ok(output) => transcript.add(output),
            Err(Error::Failed(text)) => {
                let stderr = (text + "\n").into();
                transcript.add(Output {
                    status: status_on_error,
                    stderr,
                    ..Output::default()
                });
            }
            // A refusal or the time limit ends the line, so that `a || b` cannot mistake it for `a` failing.
            Err(mut refusal) => {
                let (heading, gap) = match transcript.output.stdout.last() {
                    None => ("", ""),
                    Some(last) => (
                        "[The output until then:]\n",
                        if *last == b'\n' { "" } else { "\n" },
                    ),
                };
                // At the time limit, the host's text starts with what the stopped programs printed.
                transcript.add(Output {
                    stdout: format!("{gap}{refusal}").into(),
                    ..Output::default()
                });
                *refusal.message_mut() = format!("{heading}{}", transcript.finish()?);
                return Err(refusal);
            }
        }
    }
    transcript.finish()
}

/// What the steps will do if each `cd` that is not a fallback works, and no step changes what a
/// glob matches. Where that turns out wrong, the host judges the real action when it comes.
fn actions(steps: &[Step], start: &str) -> Result<Vec<Action>> {
    let mut cwd = start.to_owned();
    let mut actions = Vec::new();
    for step in steps {
        match &step.work {
            Work::Cd(word) => {
                let folder = destination(&cwd, word)?;
                actions.push(Action::read(&folder));
                if step.when != When::AfterFailure {
                    cwd = folder;
                }
            }
            Work::Pipeline(programs) => {
                actions.extend(commands(programs, &cwd)?.iter().flat_map(Command::actions))
            }
        }
    }
    Ok(actions)
}

fn cd(cwd: &mut String, word: &Word) -> Result<Output> {
    let folder = destination(cwd, word)?;
    if !std::fs::metadata(&folder)
        .context(format_args!("cd: {}", word.text))?
        .is_dir()
    {
        return Err(Error::failed(format!("cd: {}: Not a directory", word.text)));
    }
    *cwd = folder;
    Ok(Output::default())
}

/// As in `sh`, `..` in a `cd` undoes the last name, even if that was a link.
fn destination(cwd: &str, word: &Word) -> Result<String> {
    let [folder] = &word.expand(cwd)?[..] else {
        return Err(Error::failed(format!(
            "cd: {} matches more than one path",
            word.text
        )));
    };
    let mut path = PathBuf::from(cwd);
    for part in Path::new(folder).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
    }
    Ok(path.to_string_lossy().into_owned())
}

fn commands(programs: &[Program], cwd: &str) -> Result<Vec<Command>> {
    programs
        .iter()
        .map(|program| command(program, cwd))
        .collect()
}

fn command(program: &Program, cwd: &str) -> Result<Command> {
    let full = |path: &str| Path::new(cwd).join(path).to_string_lossy().into_owned();
    let sink = |sink: &Sink| match sink {
        Sink::File(path) => Sink::File(full(path)),
        Sink::Append(path) => Sink::Append(full(path)),
        other => other.clone(),
    };
    let stdin = match &program.streams.stdin {
        Source::File(path) => Source::File(full(path)),
        other => other.clone(),
    };
    let words = program
        .words
        .iter()
        .map(|word| word.expand(cwd))
        .collect::<Result<Vec<_>>>()?;
    let mut words = words.into_iter().flatten();
    let command = Command::new(words.next().unwrap_or_default())
        .args(words)
        .current_dir(cwd)
        .stdin(stdin)
        .stdout(sink(&program.streams.stdout))
        .stderr(sink(&program.streams.stderr));
    Ok(program
        .env
        .iter()
        .fold(command, |command, (name, value)| command.env(name, value)))
}

/// The output of every step so far, and the status of the latest.
#[derive(Default)]
struct Transcript {
    output: Output,
    dropped: usize,
}

impl Transcript {
    fn add(&mut self, step: Output) {
        let all = &mut self.output;
        all.status = step.status;
        all.truncated |= step.truncated;
        all.stdout.extend(step.stderr);
        all.stdout.extend(step.stdout);
        if all.stdout.len() > 2 * KEPT_BYTES {
            self.dropped += all
                .stdout
                .drain(KEPT_BYTES..all.stdout.len() - KEPT_BYTES)
                .len();
        }
        for note in step.notes {
            if !all.notes.contains(&note) {
                all.notes.push(note);
            }
        }
    }

    fn finish(mut self) -> Result<String> {
        if self.dropped > 0 {
            // The host does not say how much it dropped before that.
            let over = if self.output.truncated {
                "More than "
            } else {
                ""
            };
            let note = format!(
                "\n[{over}{} bytes were left out here. Redirect to a file to keep them.]\n",
                self.dropped
            );
            self.output
                .stdout
                .splice(KEPT_BYTES..KEPT_BYTES, note.into_bytes());
        }
        self.output.into_text()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::parse;

    #[test]
    fn every_program_and_redirect_is_requested_in_the_folder_it_will_run_in() {
        let steps = parse("cd a/../b && x 1 <in | y >>log || ./z").unwrap();
        let program = |name| Command::new(name).current_dir("/p/b");
        let expected = [
            Action::read("/p/b"),
            program("x").arg("1").action(),
            Action::read("/p/b/in"),
            program("y").action(),
            Action::write("/p/b/log"),
            program("./z").action(),
        ];
        assert_eq!(actions(&steps, "/p").unwrap(), expected);
    }

    #[test]
    fn the_count_of_bytes_left_out_allows_for_those_that_the_host_dropped() {
        let mut transcript = Transcript::default();
        transcript.add(Output {
            stdout: vec![b'x'; 2 * KEPT_BYTES + 9],
            truncated: true,
            ..Output::default()
        });
        assert!(
            transcript
                .finish()
                .unwrap()
                .contains("[More than 9 bytes were left out")
        );
    }

    #[test]
    fn a_long_output_keeps_both_ends_and_the_last_status() {
        let mut transcript = Transcript::default();
        for (status, text) in [
            (1, "first".into()),
            (0, "x".repeat(2 * KEPT_BYTES)),
            (3, "last".into()),
        ] {
            transcript.add(Output {
                status,
                stdout: String::into_bytes(text),
                ..Output::default()
            });
        }
        let error = transcript.finish().unwrap_err();
        assert!(
            error.message().starts_with("firstx")
                && error.message().ends_with("xlast\n[Exit status 3]")
        );
        assert!(error.message().contains("[9 bytes were left out here."));
    }
}
