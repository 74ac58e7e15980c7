//! Reading and writing open files, directly on the call's thread.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::handle::Open;
use crate::Error;
use crate::call::Call;
use crate::task::{on_callers_thread, step_aside};

/// The most that one read or write moves, so that a guest cannot have the host allocate at will.
const CHUNK: usize = 1 << 20;

impl Open {
    pub(super) fn read_at(&self, size: usize, offset: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(size.min(CHUNK));
        rustix::io::pread(
            &self.file,
            rustix::buffer::spare_capacity(&mut bytes),
            offset,
        )?;
        bytes.truncate(size);
        Ok(bytes)
    }

    /// Whether a read reached the end, which spares the guest a second one to find out.
    pub(super) fn ends_after(&self, offset: u64, got: usize, wanted: usize) -> bool {
        got < wanted.min(CHUNK) && (got == 0 || offset.saturating_add(got as u64) == self.size)
    }

    /// Reads without holding up other calls: from the page cache, or else on the call's own thread.
    pub(super) async fn read_politely(&self, size: usize, offset: u64) -> io::Result<Vec<u8>> {
        if let Some(bytes) = on_callers_thread()
            .then(|| self.read_cached(size, offset))
            .flatten()
        {
            return Ok(bytes);
        }
        step_aside().await;
        self.read_at(size, offset)
    }

    #[cfg(target_os = "linux")]
    fn read_cached(&self, size: usize, offset: u64) -> Option<Vec<u8>> {
        use rustix::io::{ReadWriteFlags, preadv2};
        let mut bytes = vec![
            0;
            size.min(self.size.saturating_sub(offset) as usize + 1)
                .min(CHUNK)
        ];
        // The largest offset means "the current position" to this call.
        let offset = i64::try_from(offset).ok()? as u64;
        let read = preadv2(
            &self.file,
            &mut [io::IoSliceMut::new(&mut bytes)],
            offset,
            ReadWriteFlags::NOWAIT,
        )
        .ok()?;
        bytes.truncate(read);
        // Some kernels give no bytes, instead of an error, for what is not cached.
        (read > 0 || offset >= self.size).then_some(bytes)
    }

    #[cfg(not(target_os = "linux"))]
    fn read_cached(&self, _: usize, _: u64) -> Option<Vec<u8>> {
        None
    }
}

fn failed(error: io::Error) -> StreamError {
    StreamError::LastOperationFailed(error.into())
}

pub(super) struct Reader {
    pub(super) open: Arc<Open>,
    pub(super) offset: u64,
}

impl Reader {
    fn advance(&mut self, size: usize, bytes: io::Result<Vec<u8>>) -> StreamResult<Bytes> {
        let bytes = bytes.map_err(failed)?;
        self.offset += bytes.len() as u64;
        if bytes.is_empty() && size > 0 {
            Err(StreamError::Closed)
        } else {
            Ok(bytes.into())
        }
    }
}

#[async_trait::async_trait]
impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        self.advance(size, self.open.read_at(size, self.offset))
    }

    async fn blocking_read(&mut self, size: usize) -> StreamResult<Bytes> {
        let bytes = self.open.read_politely(size, self.offset).await;
        self.advance(size, bytes)
    }
}

#[async_trait::async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {}
}

/// A file is opened for writing only on the call's own thread, so these writes may block.
pub(super) struct Writer {
    pub(super) call: Arc<Call>,
    pub(super) open: Arc<Open>,
    /// `None` appends.
    pub(super) offset: Option<u64>,
}

impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let file = &self.open.file;
        match &mut self.offset {
            Some(offset) => file
                .write_all_at(&bytes, *offset)
                .map(|()| *offset += bytes.len() as u64),
            None => append(file, &bytes),
        }
        .map_err(|cause| {
            // wasi-libc turns every failed write into "I/O error", which hides a full disk.
            let why = format!("A file could not be written: {cause}");
            self.call.refuse(Error::failed(why));
            failed(cause)
        })
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(CHUNK)
    }
}

/// By the system's own append, so that lines from other writers are not written over.
fn append(mut file: &std::fs::File, bytes: &[u8]) -> io::Result<()> {
    use rustix::fs::{OFlags, fcntl_setfl};
    fcntl_setfl(file, OFlags::APPEND)?;
    let written = io::Write::write_all(&mut file, bytes);
    fcntl_setfl(file, OFlags::empty())?;
    written
}

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {}
}
