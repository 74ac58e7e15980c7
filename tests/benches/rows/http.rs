//! MCP over HTTP: beside standard input, and as messages and clients grow.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::growth;
use crate::Bench;
use crate::client::{Call, HELLO, READY};
use crate::contender::{Contender, Language};
use crate::table::{Goal, Row};
use crate::timing::{Side, each, interleave, timed};
use crate::web::{Connection, Listening};

const TOKEN: &str = "a-token-for-the-benchmark";

/// One client, on one connection that it keeps.
struct Session {
    connection: Connection,
    last_id: usize,
}

impl Session {
    fn open(server: &Listening) -> Result<Self> {
        let mut connection = server.connect(TOKEN)?;
        connection.header("content-type", "application/json");
        connection.header("accept", "application/json, text/event-stream");
        let (headers, _) = connection.exchange(&connection.request("POST", "/mcp", HELLO))?;
        connection.header(
            "mcp-session-id",
            headers
                .get("mcp-session-id")
                .context("no session was opened")?,
        );
        connection.header("mcp-protocol-version", "2025-11-25");
        connection.exchange(&connection.request("POST", "/mcp", READY))?;
        Ok(Self {
            connection,
            last_id: 0,
        })
    }

    fn call(&mut self, call: &Call) -> Result<Duration> {
        self.last_id += 1;
        let request = self
            .connection
            .request("POST", "/mcp", &call.request(self.last_id));
        let (time, (_, body)) = timed(|| self.connection.exchange(&request))?;
        // The reply is the whole body, or the last event of a stream.
        let mut lines = body.rsplit(|byte| *byte == b'\n');
        let reply = lines
            .find_map(|line| line.strip_prefix(b"data: "))
            .unwrap_or(&body);
        ensure!(
            call.check(reply)? == self.last_id,
            "a reply has the wrong id"
        );
        Ok(time)
    }
}

pub fn http(bench: &Bench) -> Result<Vec<Row>> {
    const CALLS_EACH: usize = 100;
    let ours = Contender::ours(bench, Language::Rust)?;
    let server = Listening::start(
        ours.site
            .server(&["serve", "--http", "0"])?
            .env("PORTCULLIS_TOKEN", TOKEN),
    )?;
    let echoing = |bytes| -> Result<Side<'_>> {
        let (mut session, call) = (Session::open(&server)?, ours.echo(bytes));
        Ok(each(move || session.call(&call)))
    };
    let together = |clients| -> Result<Side<'_>> {
        let mut sessions = (0..clients)
            .map(|_| Session::open(&server))
            .collect::<Result<Vec<_>>>()?;
        let call = ours.echo(64);
        Ok(each(move || {
            let work = |session: &mut Session| {
                (0..CALLS_EACH).try_for_each(|_| session.call(&call).map(drop))
            };
            let all = || {
                thread::scope(|scope| {
                    let threads: Vec<_> = sessions
                        .iter_mut()
                        .map(|session| scope.spawn(|| work(session)))
                        .collect();
                    threads
                        .into_iter()
                        .try_for_each(|thread| thread.join().expect("a client panicked"))
                })
            };
            Ok(timed(all)?.0)
        }))
    };

    let small = interleave(
        bench.rounds(10, 100),
        [echoing(64), Ok(ours.client()?.repeating(ours.echo(64)))],
    );
    Ok(vec![
        Row::new(
            "HTTP echo of 64 B",
            "standard input",
            small.map(|times| times.median()),
            Goal::None,
        ),
        growth(bench, "HTTP echo", (1000, "KiB"), |size| {
            echoing(size << 10)
        }),
        growth(
            bench,
            format!("{CALLS_EACH} HTTP echoes each, at once"),
            (10, "clients"),
            together,
        ),
    ])
}
