//! Works out where a command's three streams end up, taking its redirects from left to right.

use brush_parser::ast::{IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect};
use portcullis_sdk::Result;
use portcullis_sdk::process::{Sink, Source};

use crate::unsupported;
use crate::word::Word;

/// The paths are as typed, and still relative to whatever folder the command runs in.
#[derive(Debug, PartialEq)]
pub struct Streams {
    pub stdin: Source,
    pub stdout: Sink,
    pub stderr: Sink,
}

#[derive(Clone, PartialEq)]
enum Place {
    /// Where standard output would go with no redirect.
    Output,
    /// Where standard error would.
    Errors,
    Sink(Sink),
}

impl Streams {
    /// `last` says that the command ends its pipeline, so that both its streams go to the result.
    pub fn new(redirects: &[&IoRedirect], last: bool) -> Result<Self> {
        let mut stdin = Source::Pipe;
        // Sharing one pipe keeps the two streams in the order that a terminal would show.
        let errors = if last { Place::Output } else { Place::Errors };
        let mut places = [Place::Output, errors];
        let mut files = Vec::new();

        for redirect in redirects {
            let mut open = |source: &str, append: bool| -> Result<Place> {
                Ok(match Word::file(source)? {
                    path if path == "/dev/null" => Place::Sink(Sink::Discard),
                    path => {
                        let place = Place::Sink(if append {
                            Sink::Append(path)
                        } else {
                            Sink::File(path)
                        });
                        files.push(place.clone());
                        place
                    }
                })
            };
            let index = |fd: &Option<i32>| usize::from(*fd == Some(2));
            match redirect {
                IoRedirect::File(None | Some(0), Kind::Read, Target::Filename(word)) => {
                    stdin = match Word::file(&word.value)? {
                        path if path == "/dev/null" => Source::Bytes(Vec::new()),
                        path => Source::File(path),
                    };
                }
                IoRedirect::HereDocument(None | Some(0), here) => {
                    let text = &here.doc.value;
                    let text = if here.requires_expansion {
                        Word::here_document(text)?
                    } else {
                        text.clone()
                    };
                    stdin = Source::Bytes(text.into());
                }
                IoRedirect::HereString(None | Some(0), word) => {
                    stdin = Source::Bytes((Word::value(&word.value, false)? + "\n").into());
                }
                IoRedirect::File(
                    fd @ (None | Some(1 | 2)),
                    kind @ (Kind::Write | Kind::Clobber | Kind::Append),
                    Target::Filename(word),
                ) => {
                    places[index(fd)] = open(&word.value, matches!(kind, Kind::Append))?;
                }
                IoRedirect::OutputAndError(word, append) => {
                    places.fill(open(&word.value, *append)?)
                }
                IoRedirect::File(
                    fd @ (None | Some(1 | 2)),
                    Kind::DuplicateOutput,
                    Target::Duplicate(word),
                ) if matches!(word.value.as_str(), "1" | "2") => {
                    places[index(fd)] = places[usize::from(word.value == "2")].clone();
                }
                // This is how the parser spells `|&`.
                IoRedirect::File(Some(2), Kind::DuplicateOutput, Target::Fd(1)) => {
                    places[1] = places[0].clone()
                }
                IoRedirect::File(_, _, Target::ProcessSubstitution(..)) => {
                    return unsupported("process substitution (`<(...)`)");
                }
                other => return unsupported(&format!("the redirect `{other}`")),
            }
        }
        if files.iter().any(|file| !places.contains(file)) {
            return unsupported("redirecting one stream to a file and then somewhere else");
        }

        let (stdout, stderr) = match places {
            [Place::Errors, Place::Errors] => (Sink::Other, Sink::Pipe),
            [Place::Output, Place::Output] => (Sink::Pipe, Sink::Other),
            [Place::Output, Place::Errors] => (Sink::Pipe, Sink::Pipe),
            [Place::Output, Place::Sink(stderr)] => (Sink::Pipe, stderr),
            [Place::Sink(stdout), Place::Sink(stderr)] if stdout == stderr => (stdout, Sink::Other),
            [Place::Sink(stdout), Place::Sink(stderr)] => (stdout, stderr),
            [Place::Sink(stdout), stderr] if last || stderr == Place::Errors => {
                (stdout, Sink::Pipe)
            }
            _ => {
                return unsupported(
                    "swapping standard output and standard error inside a pipeline",
                );
            }
        };
        Ok(Self {
            stdin,
            stdout,
            stderr,
        })
    }
}
