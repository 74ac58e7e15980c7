//! How downloads and installs grow. Everything comes from a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Result, ensure};
use serde_json::json;

use super::growth;
use crate::Bench;
use crate::client::{Call, Client};
use crate::contender::{padded_echo, text};
use crate::site::Site;
use crate::table::Row;
use crate::timing::{Side, each, timed};

/// Gives one body to every request until the benchmark ends, and returns its host and port.
fn serve(content_type: &'static str, body: Vec<u8>) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?.to_string();
    let head = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    );
    let response = [head.into_bytes(), body].concat();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request = BufReader::new(&stream).lines().map_while(Result::ok);
            request.take_while(|line| !line.is_empty()).for_each(drop);
            // A client that did not get it all fails its own check.
            let _ = stream.write_all(&response);
        }
    });
    Ok(address)
}

pub fn download(bench: &Bench) -> Result<Vec<Row>> {
    const PAGE_BYTES: usize = 50_000;
    let fetching = |content_type, body: String, page: usize, expected: &'static str| {
        let (site, address) = (
            Site::new(&bench.program)?,
            serve(content_type, body.into_bytes())?,
        );
        site.settings(&format!("rules: {{allow: ['net({address})']}}"))?;
        let arguments = json!({"url": format!("http://{address}/"), "page": page});
        Client::serving(
            site,
            Call::new("fetch_get", arguments, move |got| got.contains(expected)),
        )
    };
    Ok(vec![
        growth(bench, "Download text", (1500, "kB"), |size| {
            let line = format!("{}\n", "x".repeat(99));
            fetching(
                "text/plain",
                line.repeat(size * 10) + "The end.",
                size * 1000 / PAGE_BYTES + 1,
                "The end.",
            )
        }),
        growth(bench, "Download HTML as Markdown", (300, "kB"), |size| {
            let part = format!(
                "<h2>Part</h2><p>{}<a href=\"/next\">Next</a></p>",
                text(460)
            );
            fetching(
                "text/html",
                part.repeat(size * 1000 / part.len()),
                1,
                "[Next](/next)",
            )
        }),
    ])
}

pub fn install(bench: &Bench) -> Result<Vec<Row>> {
    Ok(vec![
        growth(bench, "Install a large component", (10, "MiB"), |size| {
            installing(
                bench,
                padded_echo(text(size << 20).as_bytes()),
                &["call", "large_echo", "text=7"],
            )
        }),
        growth(bench, "Install and compile", (1000, "functions"), |count| {
            installing(bench, of_functions(count)?, &["call", "large_run"])
        }),
    ])
}

/// Each install is into a new home. After it, `check` must print 7.
fn installing<'a>(bench: &'a Bench, component: Vec<u8>, check: &'a [&str]) -> Result<Side<'a>> {
    let url = format!(
        "http://{}/large.wasm",
        serve("application/wasm", component.clone())?
    );
    Ok(each(move || {
        let site = Site::new(&bench.program)?;
        site.approve("large", &url, &component)?;
        let (time, _) = timed(|| site.run(&["install", "large"]))?;
        ensure!(
            site.run(check)?.contains('7'),
            "the installed tool gave a wrong result"
        );
        Ok(time)
    }))
}

fn of_functions(count: usize) -> Result<Vec<u8>> {
    let function = |number| {
        let step = format!(
            "local.get 0 i32.load offset={number} i32.xor i32.const {number} i32.mul local.tee 0 "
        );
        format!(
            r#"(func (export "f{number}") (param i32) (result i32) local.get 0 {})"#,
            step.repeat(10)
        )
    };
    let functions: String = (0..count).map(function).collect();
    Ok(wat::parse_str(format!(
        r#"(component
            (core module $m (memory 1) {functions} (func (export "run") (result i32) i32.const 7))
            (core instance $i (instantiate $m))
            (func (export "run") (result u32) (canon lift (core func $i "run"))))"#
    ))?)
}
