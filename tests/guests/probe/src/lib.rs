//! A plugin that tries one thing at a time, for the host's tests. `wit/world.wit` describes the
//! tools, and `script.rs` the operations of `fs-read`, `fs-write` and `fs-any`.

mod script;

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use exports::test::probe::tools::{Guest, Ran, Response};
use portcullis_sdk::process::{Command, Source};
use portcullis_sdk::{Content, Error, Result, http, log, state};

const PIXEL: &[u8] = b"\x89PNG\x0d\x0a\x1a\x0a\0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\
    \x08\0\0\0\0\x3a\x7e\x9bU\0\0\0\x0aIDATx\x9cc\x60\0\0\0\
    \x02\0\x01H\xaf\xa4q\0\0\0\0IEND\xaeB\x60\x82";

struct Probe;
portcullis_sdk::plugin!(Probe);

impl Guest for Probe {
    fn echo(text: String) -> String {
        text
    }

    fn spin() {
        loop {
            black_box(());
        }
    }

    fn sleep(ms: u32) {
        std::thread::sleep(std::time::Duration::from_millis(ms.into()));
    }

    fn grow(mib: u32) -> u32 {
        let blocks: Vec<_> = (0..mib).map(|_| vec![1_u8; 1 << 20]).collect();
        black_box(blocks).len() as u32
    }

    fn trap() {
        #[cfg(target_arch = "wasm32")]
        std::arch::wasm32::unreachable();
    }

    fn flood(mib: u32) -> String {
        "x".repeat((mib as usize) << 20)
    }

    fn print(text: String) -> String {
        println!("{text}");
        eprintln!("{text}");
        log::info(&text);
        log::progress(1.0, Some(2.0), &text);
        "printed".into()
    }

    fn hold_open(path: String, count: u32) -> Result<u32> {
        let files: Result<Vec<_>, _> = (0..count).map(|_| std::fs::File::open(&path)).collect();
        Ok(files?.len() as u32)
    }

    fn env(name: String) -> Option<String> {
        std::env::var(name).ok()
    }

    fn connect(address: String) -> Result<String> {
        std::net::TcpStream::connect(address)?;
        Ok("connected".into())
    }

    fn counter() -> u32 {
        static CALLS: AtomicU32 = AtomicU32::new(0);
        CALLS.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn paid() -> String {
        "paid".into()
    }

    fn image() -> Content {
        Content::image("image/png", PIXEL)
    }

    fn state_get(key: String) -> Result<Option<String>> {
        Ok(state::get(&key)?.as_deref().map(text))
    }

    fn state_set(key: String, value: String) -> Result<()> {
        state::set(&key, value)
    }

    fn state_delete(key: String) -> Result<()> {
        state::delete(&key)
    }

    fn state_keys(prefix: Option<String>) -> Result<Vec<String>> {
        state::keys(&prefix.unwrap_or_default())
    }

    fn run(
        program: String,
        args: Option<Vec<String>>,
        env: Option<Vec<String>>,
        cwd: Option<String>,
        stdin: Option<String>,
    ) -> Result<Ran> {
        let mut command = Command::new(program).args(args.unwrap_or_default());
        for variable in env.unwrap_or_default() {
            let (name, value) = pair(&variable, '=')?;
            command = command.env(name, value);
        }
        if let Some(cwd) = cwd {
            command = command.current_dir(cwd);
        }
        if let Some(stdin) = stdin {
            command = command.stdin(Source::Bytes(stdin.into()));
        }
        let output = command.output()?;
        Ok(Ran {
            status: output.status,
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            truncated: output.truncated,
            notes: output.notes,
        })
    }

    fn http(
        method: String,
        url: String,
        headers: Option<Vec<String>>,
        body: Option<String>,
    ) -> Result<Response> {
        let mut request = http::Request::new(&method, url).body(body.unwrap_or_default());
        for header in headers.unwrap_or_default() {
            let (name, value) = pair(&header, ':')?;
            request = request.header(name, value.trim());
        }
        let response = request.send()?;
        let headers = response
            .headers()
            .iter()
            .map(|(name, value)| format!("{name}: {value}"));
        Ok(Response {
            status: response.status(),
            headers: headers.collect(),
            body: response.text()?,
        })
    }

    fn fs_read(ops: Vec<String>) -> Vec<String> {
        script::run(&ops)
    }

    fn fs_write(ops: Vec<String>) -> Vec<String> {
        script::run(&ops)
    }

    fn fs_any(ops: Vec<String>) -> Vec<String> {
        script::run(&ops)
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn pair(text: &str, separator: char) -> Result<(&str, &str)> {
    text.split_once(separator)
        .ok_or_else(|| Error::failed(format!("{text:?} has no `{separator}`")))
}
