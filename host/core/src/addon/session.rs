//! The MCP session with one running add-on. It has a thread of its own, so nothing that the program prints can hold
//! up another extension's call.

use std::io::{self, PipeReader, PipeWriter};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use portcullis_policy::{ExtensionName, Limits, printable};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientConfig, ClientJsonRpcMessage,
    Implementation, ProtocolVersion, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead, FramedWrite, LinesCodec};
use tokio_util::sync::CancellationToken;

use super::ToolList;
use crate::confine::Child;
use crate::{Error, ErrorKind, Result};

/// Requests, answers and changes of its tools in one call. Each costs the host a task.
const MAX_MESSAGES: u64 = 1000;
/// How much of what a program last printed is shown when it ends.
const LAST_WORDS: usize = 2000;
const SHOWN_JUNK: usize = 200;
/// How long a program that has closed its output has to exit, so that its status can be told.
const EXIT_TIME: Duration = Duration::from_secs(1);
const MEMORY_CHECKS: Duration = Duration::from_millis(250);

/// The host's ends of the program's standard streams.
pub(super) struct Pipes {
    pub(super) stdin: PipeWriter,
    pub(super) stdout: PipeReader,
    pub(super) stderr: PipeReader,
}

/// Dropping it kills the program, and waits until that is gone.
pub(super) struct Session {
    watch: Arc<Watch>,
    thread: Option<JoinHandle<()>>,
}

struct Watch {
    name: ExtensionName,
    limits: Limits,
    peer: OnceLock<Peer<RoleClient>>,
    ready: CancellationToken,
    /// Why the session is over. The first cause stands.
    ending: OnceLock<Error>,
    over: CancellationToken,
    /// On both streams, since the last call began.
    bytes: AtomicU64,
    messages: AtomicU64,
    tools_changed: AtomicBool,
    last_words: Mutex<Vec<u8>>,
}

impl Session {
    pub(super) fn start(
        name: &ExtensionName,
        limits: Limits,
        child: Child,
        pipes: Pipes,
    ) -> io::Result<Self> {
        let watch = Arc::new(Watch {
            name: name.clone(),
            limits,
            peer: OnceLock::new(),
            ready: CancellationToken::new(),
            ending: OnceLock::new(),
            over: CancellationToken::new(),
            bytes: AtomicU64::new(0),
            messages: AtomicU64::new(0),
            tools_changed: AtomicBool::new(true),
            last_words: Mutex::default(),
        });
        let watched = watch.clone();
        let attend = move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let attended = builder
                .enable_all()
                .build()
                .and_then(|runtime| runtime.block_on(watched.attend(child, pipes)));
            if let Err(cause) = attended {
                watched.fail(&format!("cannot be reached: {cause}"));
            }
        };
        let thread = std::thread::Builder::new().name("portcullis-addon".into());
        Ok(Self {
            thread: Some(thread.spawn(attend)?),
            watch,
        })
    }

    pub(super) fn is_over(&self) -> bool {
        self.watch.over.is_cancelled()
    }

    /// Gives the program a whole allowance of output again.
    pub(super) fn begin_call(&self) {
        self.watch.bytes.store(0, Relaxed);
        self.watch.messages.store(0, Relaxed);
    }

    /// Whether its tools have not been listed since it started, or since it said that they changed.
    pub(super) fn tools_may_differ(&self) -> bool {
        self.watch.tools_changed.load(Relaxed)
    }

    pub(super) async fn tools(&self) -> Result<ToolList> {
        self.watch.tools_changed.store(false, Relaxed);
        let tools = self.request(|peer| peer.list_all_tools()).await?;
        ToolList::of(&self.watch.name, tools?)
    }

    /// The outer error is a program that cannot be used again. The inner one is its own.
    pub(super) async fn call(&self, call: CallToolRequestParams) -> Result<Result<CallToolResult>> {
        Ok(
            match self.request(|peer| peer.call_tool_once(call)).await? {
                Ok(CallToolResponse::Complete(result)) => Ok(result),
                Ok(_) => Err(Error::failed(format!(
                    "{} wants an answer from the person, or to go on in the background, and an add-on gets neither",
                    self.watch.name
                ))),
                Err(error) => Err(error),
            },
        )
    }

    async fn request<'a, T, Sent: Future<Output = Result<T, ServiceError>>>(
        &'a self,
        send: impl FnOnce(&'a Peer<RoleClient>) -> Sent,
    ) -> Result<Result<T>> {
        let watch = &*self.watch;
        let answer = async {
            watch.ready.cancelled().await;
            match watch.peer.get() {
                Some(peer) => send(peer).await,
                None => Err(ServiceError::TransportClosed),
            }
        };
        match watch.over.run_until_cancelled(answer).await {
            Some(Ok(answer)) => return Ok(Ok(answer)),
            Some(Err(ServiceError::McpError(error))) => {
                let said = printable(start_of(&error.message, LAST_WORDS));
                return Ok(Err(Error::failed(format!(
                    "{} answered: {said}",
                    watch.name
                ))));
            }
            None | Some(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {}
            Some(Err(cause)) => watch.fail(&format!("gave an answer that is not MCP: {cause}")),
        }
        watch.over.cancelled().await;
        let ending = watch.ending.get().cloned();
        let ending = ending.unwrap_or_else(|| Error::failed("the add-on was stopped"));
        Err(ending.saying(format!("{ending}{}", self.last_words())))
    }

    /// The end of its standard error, as lines that are marked as the program's.
    pub(super) fn last_words(&self) -> String {
        let words = self.watch.last_words.lock();
        let lines = String::from_utf8_lossy(&words);
        let lines = lines.lines().filter(|line| !line.trim().is_empty());
        lines
            .map(|line| format!("\n  it printed: {}", printable(line)))
            .collect()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.watch.over.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Watch {
    async fn attend(self: &Arc<Self>, child: Child, pipes: Pipes) -> io::Result<()> {
        let stderr = Receiver::from_owned_fd(pipes.stderr.into())?;
        let listening = tokio::spawn(self.clone().keep_last_words(stderr));
        let stdin = Sender::from_owned_fd(pipes.stdin.into())?;
        let stdout = Receiver::from_owned_fd(pipes.stdout.into())?;
        let conversation = async {
            let refused = tokio::select! {
                refused = self.converse(stdin, stdout) => refused,
                () = self.outgrows_memory(&child) => return self.stop_at("memory", self.limits.memory),
            };
            let status = timeout(EXIT_TIME, child.wait()).await;
            let _ = timeout(EXIT_TIME, listening).await;
            self.fail(&match (status, refused) {
                (Ok(Err(cause)), _) => format!("could not start: {cause}"),
                (Ok(Ok(0)) | Err(_), Some(cause)) => {
                    format!("did not start an MCP session: {cause}")
                }
                (Ok(Ok(status)), _) => format!("exited with status {status}"),
                (Err(_), None) => "closed its output".to_owned(),
            });
        };
        self.over.run_until_cancelled(conversation).await;
        Ok(())
    }

    /// Returns when the program's output ends, with the reason if it never began a session.
    async fn converse(self: &Arc<Self>, stdin: Sender, stdout: Receiver) -> Option<String> {
        let sink =
            FramedWrite::new(stdin, LinesCodec::new()).with(|message: ClientJsonRpcMessage| {
                let line = serde_json::to_string(&message).map_err(io::Error::from);
                std::future::ready(line.map_err(tokio_util::codec::LinesCodecError::from))
            });
        let longest = usize::try_from(self.allowance()).unwrap_or(usize::MAX);
        let lines = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), longest);
        let watch = self.clone();
        let stream = FramedRead::new(stdout, lines).filter_map(move |line| {
            let watch = watch.clone();
            Box::pin(async move {
                let message = line.map_or_else(|_| watch.flooded(), |line| watch.admit(&line));
                if watch.over.is_cancelled() {
                    std::future::pending::<()>().await;
                }
                message
            })
        });
        // With no capabilities, the library itself refuses elicitation and sampling, and gives no roots.
        let us = Implementation::new("portcullis", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(Default::default(), us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        match rmcp::serve_client(client, (sink, stream)).await {
            Ok(service) => {
                let _ = self.peer.set(service.peer().clone());
                self.ready.cancel();
                let _ = service.waiting().await;
                None
            }
            Err(cause) => Some(cause.to_string()),
        }
    }

    /// The message on a line, unless it is one to drop. Logs and progress could pass for the host's own notices.
    fn admit(&self, line: &[u8]) -> Option<ServerJsonRpcMessage> {
        if self.overspends(line.len() + 1) {
            return self.flooded();
        }
        let line = encoding_rs::UTF_8.decode_with_bom_removal(line).0;
        let message = match serde_json::from_str(&line) {
            Ok(message) => message,
            Err(_) if line.trim().is_empty() => return None,
            Err(_) => {
                let junk = start_of(&line, SHOWN_JUNK);
                self.fail(&format!(
                    "printed something that is not MCP on its standard output: \"{junk}\""
                ));
                return None;
            }
        };
        if let ServerJsonRpcMessage::Notification(notice) = &message {
            let ServerNotification::ToolListChangedNotification(_) = notice.notification else {
                return None;
            };
            self.tools_changed.store(true, Relaxed);
        }
        if self.messages.fetch_add(1, Relaxed) < MAX_MESSAGES {
            return Some(message);
        }
        let message = format!(
            "{} was stopped at its limit of {MAX_MESSAGES} requests and answers in one call",
            self.name
        );
        self.end(Error::new(ErrorKind::Limit, message));
        None
    }

    async fn keep_last_words(self: Arc<Self>, mut stderr: Receiver) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
            if self.overspends(length) {
                self.flooded();
                return;
            }
            let mut words = self.last_words.lock();
            words.extend(&buffer[length.saturating_sub(LAST_WORDS)..length]);
            let extra = words.len().saturating_sub(LAST_WORDS);
            words.drain(..extra);
        }
    }

    async fn outgrows_memory(&self, child: &Child) {
        let mut times_over = 0;
        // A process that is starting another is counted twice for a moment.
        while times_over < 2 {
            tokio::time::sleep(MEMORY_CHECKS).await;
            let is_over = child.memory() > self.limits.memory;
            times_over = if is_over { times_over + 1 } else { 0 };
        }
    }

    /// A result is often sent twice, as text and as structure, and a tool list may come before it.
    fn allowance(&self) -> u64 {
        2 * (self.limits.output + ToolList::MAX_BYTES as u64)
    }

    fn overspends(&self, bytes: usize) -> bool {
        self.bytes.fetch_add(bytes as u64, Relaxed) + bytes as u64 > self.allowance()
    }

    fn flooded(&self) -> Option<ServerJsonRpcMessage> {
        self.stop_at("output", self.limits.output);
        None
    }

    fn stop_at(&self, key: &str, bytes: u64) {
        self.end(Error::over_size(self.name.as_str(), &self.name, key, bytes));
    }

    fn fail(&self, what: &str) {
        let what = printable(start_of(what, LAST_WORDS));
        self.end(Error::failed(format!("the add-on {} {what}", self.name)));
    }

    fn end(&self, why: Error) {
        let _ = self.ending.set(why);
        self.over.cancel();
    }
}

fn start_of(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
