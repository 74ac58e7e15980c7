//! Joins a pipeline's standard streams to each other, to files and to the result.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;

use portcullis_policy::Access;
use rustix::fs::OFlags;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::approvals::Want;
use crate::call::Call;
use crate::fs::{FsError, Opening};
use crate::wit::exec::{Command, Sink, Source};
use crate::{Error, Result};

/// Kept of standard output, and of standard error.
const MAX_KEPT_BYTES: usize = 4 << 20;
/// How much of that is the end of a longer output, where a build says what went wrong.
const TAIL_BYTES: usize = 128 << 10;
const GAP: &[u8] = b"\n[Output was dropped here.]\n";
/// Dropped beyond that, before the pipe is closed on a program that prints without end.
const MAX_DROPPED_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Redirect {
    Read,
    Replace,
    Append,
}

fn file_of(sink: &Sink) -> Option<(&str, Redirect)> {
    match sink {
        Sink::File(path) => Some((path, Redirect::Replace)),
        Sink::Append(path) => Some((path, Redirect::Append)),
        Sink::Pipe | Sink::Discard | Sink::Other => None,
    }
}

/// The host's ends of a pipeline.
pub(super) struct Ends<'a> {
    inputs: Vec<(PipeWriter, &'a [u8])>,
    stdout: PipeReader,
    stderr: PipeReader,
}

/// What was printed on one stream.
#[derive(Default)]
pub(super) struct Printed {
    pub(super) bytes: Vec<u8>,
    pub(super) truncated: bool,
}

impl Call {
    /// The file actions of a command's redirects.
    pub(super) async fn wants_of_redirects(&self, command: &Command) -> Result<Vec<Want>> {
        let input = if let Source::File(path) = &command.stdin {
            Some((&**path, Redirect::Read))
        } else {
            None
        };
        let mut wants = Vec::new();
        for (path, redirect) in [input, file_of(&command.stdout), file_of(&command.stderr)]
            .into_iter()
            .flatten()
        {
            let access = match redirect {
                Redirect::Read => Access::Read,
                Redirect::Append => Access::Write,
                Redirect::Replace => Access::Delete,
            };
            let found = self
                .wants_for(&self.host.cwd.join(path), access, false, None)
                .await;
            let found = found.map_err(|error| error.about(path))?;
            wants.extend(found.into_iter().map(Want::in_place));
        }
        Ok(wants)
    }

    async fn open_redirect(&self, path: &str, redirect: Redirect) -> Result<OwnedFd> {
        let writes = redirect != Redirect::Read;
        let how = Opening {
            read: !writes,
            write: writes,
            create: writes,
            exclusive: false,
            truncate: redirect == Redirect::Replace,
        };
        let open = async {
            let file = self
                .open_file(&mut self.find(&self.host.cwd.join(path), true).await?, how)
                .await?;
            rustix::fs::fcntl_setfl(
                &file,
                if redirect == Redirect::Append {
                    OFlags::APPEND
                } else {
                    OFlags::empty()
                },
            )?;
            Ok::<_, FsError>(file.into())
        };
        open.await.map_err(|error| error.about(path))
    }

    /// Where a sink leads, unless that is to the command's other stream.
    async fn open_sink(&self, sink: &Sink, pipe: &PipeWriter) -> Result<Option<OwnedFd>> {
        match (file_of(sink), sink) {
            (Some((path, redirect)), _) => self.open_redirect(path, redirect).await.map(Some),
            (_, Sink::Pipe) => Ok(Some(pipe.try_clone().map_err(no_stream)?.into())),
            (_, Sink::Discard) => nothing().map(Some),
            _ => Ok(None),
        }
    }

    /// Each command's three streams, and the host's ends of them.
    pub(super) async fn join_streams<'a>(
        &self,
        pipeline: &'a [Command],
    ) -> Result<(Vec<[OwnedFd; 3]>, Ends<'a>)> {
        let pipe = || io::pipe().map_err(no_stream);
        let (stderr, errors) = pipe()?;
        // With no writer, the first command's input is empty.
        let (mut previous, _) = pipe()?;
        let (mut streams, mut inputs) = (Vec::new(), Vec::new());
        for command in pipeline {
            let (next, onward) = pipe()?;
            let piped = std::mem::replace(&mut previous, next);
            let stdin = match &command.stdin {
                Source::Pipe => piped.into(),
                Source::File(path) => self.open_redirect(path, Redirect::Read).await?,
                Source::Bytes(bytes) => {
                    let (reader, writer) = pipe()?;
                    inputs.push((writer, &bytes[..]));
                    reader.into()
                }
            };
            streams.push(
                match (
                    self.open_sink(&command.stdout, &onward).await?,
                    self.open_sink(&command.stderr, &errors).await?,
                ) {
                    (Some(stdout), Some(stderr)) => [stdin, stdout, stderr],
                    (Some(both), None) | (None, Some(both)) => {
                        [stdin, both.try_clone().map_err(no_stream)?, both]
                    }
                    (None, None) => {
                        return Err(Error::failed(
                            "standard output and standard error cannot each follow the other",
                        ));
                    }
                },
            );
        }
        Ok((
            streams,
            Ends {
                inputs,
                stdout: previous,
                stderr,
            },
        ))
    }
}

fn nothing() -> Result<OwnedFd> {
    Ok(File::options()
        .write(true)
        .open("/dev/null")
        .map_err(no_stream)?
        .into())
}

pub(super) fn no_stream(cause: io::Error) -> Error {
    Error::failed(format!(
        "cannot connect a program's input and output: {cause}"
    ))
}

impl Ends<'_> {
    /// Feeds the inputs and collects standard output and standard error, until the programs have closed them all.
    /// If this is dropped before then, `stdout` and `stderr` hold what had come.
    pub(super) async fn exchange(self, [stdout, stderr]: &mut [Printed; 2]) -> io::Result<()> {
        let feeding = self.inputs.into_iter().map(|(pipe, bytes)| async move {
            // A program need not read all of its input.
            let _ = Sender::from_owned_fd(pipe.into())?.write_all(bytes).await;
            Ok(())
        });
        let feeding = futures::future::try_join_all(feeding);
        tokio::try_join!(
            feeding,
            collect(self.stdout, stdout),
            collect(self.stderr, stderr)
        )
        .map(drop)
    }
}

async fn collect(pipe: PipeReader, printed: &mut Printed) -> io::Result<()> {
    let pipe = Receiver::from_owned_fd(pipe.into())?;
    let mut pipe = pipe.take((MAX_KEPT_BYTES + MAX_DROPPED_BYTES) as u64);
    let (kept, tail) = (&mut printed.bytes, MAX_KEPT_BYTES - TAIL_BYTES);
    while pipe.read_buf(kept).await? > 0 {
        if kept.len() > MAX_KEPT_BYTES {
            kept.drain(tail..kept.len() - TAIL_BYTES);
            kept[tail - GAP.len()..tail].copy_from_slice(GAP);
            printed.truncated = true;
        }
    }
    Ok(())
}
