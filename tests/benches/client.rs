//! The one MCP client that every server meets: blocking pipes, with requests built before the clock starts
//! and replies checked after it stops.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::site::{Running, Site};
use crate::table::bytes_in;
use crate::timing::Side;

/// A server that takes longer over one turn has lost a request, and is killed.
pub const PATIENCE: Duration = Duration::from_secs(120);
pub const HELLO: &str = concat!(
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","#,
    r#""capabilities":{},"clientInfo":{"name":"compare","version":"1"}}}"#,
    "\n"
);
pub const READY: &str = "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n";
const LIST: &str = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\",\"params\":{}}\n";

/// A tool call, and how to tell that the text of its result is right.
pub struct Call {
    params: String,
    is_right: Box<dyn Fn(&str) -> bool + Sync>,
}

impl Call {
    pub fn new(
        tool: &str,
        arguments: Value,
        is_right: impl Fn(&str) -> bool + Sync + 'static,
    ) -> Self {
        let params = json!({"name": tool, "arguments": arguments}).to_string();
        Self {
            params,
            is_right: Box::new(is_right),
        }
    }

    pub fn request(&self, id: usize) -> String {
        format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"tools/call\",\"params\":{}}}\n",
            self.params
        )
    }

    /// The id of a right reply.
    pub fn check(&self, line: &[u8]) -> Result<usize> {
        let reply: Value = serde_json::from_slice(line)?;
        let text = reply["result"]["content"][0]["text"]
            .as_str()
            .unwrap_or_default();
        ensure!(
            reply["result"].is_object()
                && reply["result"]["isError"] != true
                && (self.is_right)(text),
            "a wrong reply: {:.400}",
            String::from_utf8_lossy(line)
        );
        Ok(reply["id"]
            .as_u64()
            .context("a reply has no id")?
            .try_into()?)
    }
}

pub struct Client {
    server: Running,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    next_id: usize,
}

impl Client {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut server = Running(command.spawn()?);
        let mut input = server.0.stdin.take().context("no input")?;
        let mut output =
            BufReader::with_capacity(1 << 16, server.0.stdout.take().context("no output")?);
        input.write_all(HELLO.as_bytes())?;
        let greeting = read_reply(&mut output, 0)?;
        input.write_all(READY.as_bytes())?;
        ensure!(
            String::from_utf8_lossy(&greeting).contains("serverInfo"),
            "the server refused to initialize"
        );
        Ok(Self {
            server,
            input,
            output,
            next_id: 2,
        })
    }

    /// The reply to `tools/list`, unparsed.
    pub fn list(&mut self) -> Result<Vec<u8>> {
        self.input.write_all(LIST.as_bytes())?;
        read_reply(&mut self.output, 0)
    }

    pub fn peak_memory(&self) -> Result<f64> {
        bytes_in(
            &std::fs::read_to_string(format!("/proc/{}/status", self.server.0.id()))?,
            "VmHWM",
        )
    }

    /// Sends each request once the one before has its reply.
    pub fn one_by_one(&mut self, call: &Call, count: usize) -> Result<Vec<Duration>> {
        let ids = self.ids(count);
        let requests: Vec<_> = ids.iter().map(|id| call.request(*id)).collect();
        let (mut times, mut replies) = (Vec::with_capacity(count), Vec::with_capacity(count));
        with_patience(&self.server, || {
            for request in &requests {
                let room = replies.last().map_or(request.len(), Vec::len) + 64;
                let start = Instant::now();
                self.input.write_all(request.as_bytes())?;
                replies.push(read_reply(&mut self.output, room)?);
                times.push(start.elapsed());
            }
            Ok(())
        })?;
        ensure!(answered(call, &replies)? == ids, "a reply has the wrong id");
        Ok(times)
    }

    /// Sends every request without waiting, and gives the time for all of them divided by their number.
    pub fn pipelined(&mut self, call: &Call, count: usize) -> Result<Duration> {
        let ids = self.ids(count);
        let requests: String = ids.iter().map(|id| call.request(*id)).collect();
        let (time, replies) = with_patience(&self.server, || {
            thread::scope(|scope| {
                let start = Instant::now();
                // If writing fails, so does reading.
                scope.spawn(|| self.input.write_all(requests.as_bytes()));
                let replies = (0..count).map(|got| {
                    read_reply(&mut self.output, 0)
                        .with_context(|| format!("{} of {count} replies were lost", count - got))
                });
                let replies = replies.collect::<Result<Vec<_>>>()?;
                Ok((start.elapsed(), replies))
            })
        })?;
        let mut answered = answered(call, &replies)?;
        answered.sort_unstable();
        ensure!(answered == ids, "a request was not answered exactly once");
        Ok(time / count.try_into()?)
    }

    pub fn repeating<'a>(mut self, call: Call) -> Side<'a> {
        Box::new(move |count| self.one_by_one(&call, count))
    }

    /// Repeats a call on Portcullis's server in a site, which lasts as long as the side does.
    pub fn serving<'a>(site: Site, call: Call) -> Result<Side<'a>> {
        let mut client = Self::start(&mut site.server(&["serve"])?)?;
        Ok(Box::new(move |count| {
            let _in_use = &site;
            client.one_by_one(&call, count)
        }))
    }

    fn ids(&mut self, count: usize) -> Vec<usize> {
        self.next_id += count;
        (self.next_id - count..self.next_id).collect()
    }
}

fn answered(call: &Call, replies: &[Vec<u8>]) -> Result<Vec<usize>> {
    replies.iter().map(|reply| call.check(reply)).collect()
}

fn read_reply(output: &mut impl BufRead, room: usize) -> Result<Vec<u8>> {
    let mut line = Vec::with_capacity(room);
    while line.is_empty() || line.starts_with(br#"{"jsonrpc":"2.0","method":"notifications/"#) {
        line.clear();
        ensure!(
            output.read_until(b'\n', &mut line)? > 0,
            "the server ended, or hung and was killed"
        );
    }
    Ok(line)
}

/// A deadline that costs the reads nothing.
fn with_patience<T>(server: &Running, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let pid = Pid::from_child(&server.0);
    thread::scope(|scope| {
        let (_working, done) = channel::<()>();
        scope.spawn(move || {
            if done.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                let _ = kill_process(pid, Signal::KILL);
            }
        });
        work()
    })
}
