//! A guest's standard output and error. They are kept apart from the host's own, which may be a protocol stream.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::stopped::OverLimit;
use crate::{Call, Notice};

const NAMES: [&str; 2] = ["stdout", "stderr"];

#[derive(Clone)]
pub(super) struct Printed(Arc<Mutex<Buffers>>);

struct Buffers {
    call: Arc<Call>,
    bytes: [Vec<u8>; 2],
}

impl Printed {
    pub(super) fn new(call: Arc<Call>) -> Self {
        Self(Arc::new(Mutex::new(Buffers {
            call,
            bytes: Default::default(),
        })))
    }

    pub(super) fn start_over(&self, call: Arc<Call>) {
        *self.0.lock() = Buffers {
            call,
            bytes: Default::default(),
        };
    }

    /// 0 is standard output, and 1 standard error.
    pub(super) fn stream(&self, which: usize) -> Stream {
        Stream {
            printed: self.clone(),
            which,
        }
    }

    pub(super) fn texts(&self) -> [String; 2] {
        self.0
            .lock()
            .bytes
            .each_ref()
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }
}

#[derive(Clone)]
pub(super) struct Stream {
    printed: Printed,
    which: usize,
}

impl OutputStream for Stream {
    fn write(&mut self, text: Bytes) -> StreamResult<()> {
        let Buffers { call, bytes } = &mut *self.printed.0.lock();
        if (bytes[0].len() + bytes[1].len() + text.len()) as u64 > call.limits.output {
            return Err(StreamError::Trap(OverLimit::Output.into()));
        }
        bytes[self.which].extend_from_slice(&text);
        // A command's output is its result, and not a log as well.
        if !text.is_empty() && !call.export().command {
            call.desk.tell(Notice::Log {
                level: NAMES[self.which],
                message: &String::from_utf8_lossy(&text),
            });
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(1 << 20)
    }
}

#[async_trait::async_trait]
impl Pollable for Stream {
    async fn ready(&mut self) {}
}

impl IsTerminal for Stream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Stream {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 uses this, and that is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}
