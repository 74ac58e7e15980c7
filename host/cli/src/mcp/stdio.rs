//! MCP on standard input and output, one message a line.
//!
//! rmcp's own transport hands socket pairs, which Node gives its children, to other threads, flushes after each
//! reply, and finds a message's type by trying each in turn. Each of those costs more than a tool call does.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use parking_lot::Mutex;
use portcullis::{Host, Result};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::{RoleServer, ServiceExt};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::server::Server;
use super::{MAX_MESSAGE_BYTES, decode};
use crate::failed;

const READ_BYTES: usize = 256 << 10;
/// Buffers up to this size are used again, which spares a large message the page faults of a new one.
const KEPT_BYTES: usize = 4 << 20;
/// Past this, a client that does not read its replies is not read from either.
const MAX_UNSENT_BYTES: usize = 64 << 20;

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Serves until the input closes.
pub async fn serve_stdio(host: Host) -> Result<()> {
    let (input, output) = open();
    let outbox = Arc::new(Outbox {
        unsent: Mutex::default(),
        writer: (output, Vec::new()).into(),
    });
    let lines = Lines {
        input: BufReader::with_capacity(READ_BYTES, input),
        line: Vec::new(),
        is_skipping: false,
        outbox,
    };
    // Boxed, or rmcp would copy each request's 8 KB future ten times over to spawn it.
    match Server(host).into_dyn().serve(lines).await {
        Ok(service) => service.waiting().await.map(drop).map_err(failed),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(failed(error)),
    }
}

fn open() -> (Input, Output) {
    if let Some((input, output)) = socket(io::stdin().as_fd()).zip(socket(io::stdout().as_fd()))
        && let (Ok(input), Ok(output)) = (unblocked(input), unblocked(output))
    {
        return (Box::new(input), Box::new(output));
    }
    // The usual 64 KiB makes a large message take turns with its reader sixteen times a megabyte.
    #[cfg(target_os = "linux")]
    for pipe in [io::stdin().as_fd(), io::stdout().as_fd()] {
        let _ = rustix::pipe::fcntl_setpipe_size(pipe, READ_BYTES);
    }
    let (input, output) = rmcp::transport::io::stdio_pipes();
    (Box::new(input), Box::new(output))
}

fn socket(fd: BorrowedFd<'_>) -> Option<std::os::unix::net::UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(fd.try_clone_to_owned().ok()?);
    socket.local_addr().ok().map(|_| socket)
}

fn unblocked(socket: std::os::unix::net::UnixStream) -> io::Result<UnixStream> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

struct Outbox {
    unsent: Mutex<Vec<u8>>,
    /// The output, and the bytes that are being written to it.
    writer: tokio::sync::Mutex<(Output, Vec<u8>)>,
}

impl Outbox {
    fn add(&self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        let mut unsent = self.unsent.lock();
        let start = unsent.len();
        serde_json::to_writer(&mut *unsent, message).inspect_err(|_| unsent.truncate(start))?;
        unsent.push(b'\n');
        Ok(())
    }

    /// Writes all that has been added, so replies that are ready together go out together.
    /// It may be dropped half way, and the next flush then goes on from there.
    async fn flush(&self) -> io::Result<()> {
        let (output, sending) = &mut *self.writer.lock().await;
        loop {
            if sending.is_empty() {
                sending.shrink_to(KEPT_BYTES);
                std::mem::swap(sending, &mut *self.unsent.lock());
            }
            if sending.is_empty() {
                return output.flush().await;
            }
            let mut rest = Unwritten {
                bytes: sending,
                written: 0,
            };
            while rest.written < rest.bytes.len() {
                match output.write(&rest.bytes[rest.written..]).await? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    written => rest.written += written,
                }
            }
        }
    }
}

/// Takes what was written off the front of a buffer, however the writing ends.
struct Unwritten<'a> {
    bytes: &'a mut Vec<u8>,
    written: usize,
}

impl Drop for Unwritten<'_> {
    fn drop(&mut self) {
        self.bytes.drain(..self.written);
    }
}

struct Lines {
    input: BufReader<Input>,
    /// Kept here, because rmcp drops a `receive` whenever anything else happens.
    line: Vec<u8>,
    /// The rest of an oversized line is being passed over.
    is_skipping: bool,
    outbox: Arc<Outbox>,
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (added, outbox) = (self.outbox.add(&message), self.outbox.clone());
        async move { added.and(outbox.flush().await) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if self.outbox.unsent.lock().len() > MAX_UNSENT_BYTES {
                self.outbox.flush().await.ok()?;
            }
            let room = (MAX_MESSAGE_BYTES + 1 - self.line.len()) as u64;
            let read = (&mut self.input)
                .take(room)
                .read_until(b'\n', &mut self.line)
                .await
                .ok()?;
            if read == 0 && self.line.is_empty() {
                return None;
            }
            let is_cut = self.line.len() > MAX_MESSAGE_BYTES && !self.line.ends_with(b"\n");
            let message = match std::mem::replace(&mut self.is_skipping, is_cut) {
                true => Ok(None),
                false if is_cut => {
                    let why = format!(
                        "the message is over the limit of {} MiB",
                        MAX_MESSAGE_BYTES >> 20
                    );
                    Err(ErrorData::invalid_request(why, None))
                }
                false => decode::message(&self.line),
            };
            let message = message
                .map_err(|error| ServerJsonRpcMessage::error(error, decode::id_of(&self.line)));
            self.line.clear();
            self.line.shrink_to(KEPT_BYTES);
            match message {
                Ok(Some(message)) => return Some(message),
                Ok(None) => {}
                Err(refusal) => drop(tokio::spawn(self.send(refusal))),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.outbox.flush().await
    }
}
