//! A running `portcullis` that listens for HTTP, and requests to it.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use tokio::runtime::Runtime;

use super::PATIENCE;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    #[expect(
        deprecated,
        reason = "the client needs a provider, but only speaks plain HTTP"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(PATIENCE)
        .build()
        .unwrap()
});

/// A process that prints where it listens. It is killed when this is dropped.
pub struct Listening {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    /// The first line that it printed.
    pub url: String,
}

impl Listening {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut listening = Self {
            child,
            output,
            url: String::new(),
        };
        listening.url = listening.line();
        listening
    }

    pub fn line(&mut self) -> String {
        self.output
            .next()
            .expect("it ended without listening")
            .unwrap()
    }

    pub fn port(&self) -> u16 {
        reqwest::Url::parse(&self.url).unwrap().port().unwrap()
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A response whose body may still be coming. Dropping it hangs up.
pub struct Response {
    pub status: u16,
    response: reqwest::Response,
    unread: Vec<u8>,
}

/// Of two headers with one name, the later is sent.
pub fn request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: impl Into<String>,
) -> Response {
    let mut request = CLIENT
        .request(method.parse().unwrap(), url)
        .body(body.into())
        .build()
        .unwrap();
    for (name, value) in headers {
        request.headers_mut().insert(
            name.parse::<reqwest::header::HeaderName>().unwrap(),
            value.parse().unwrap(),
        );
    }
    let response = RUNTIME
        .block_on(async { CLIENT.execute(request).await })
        .unwrap();
    Response {
        status: response.status().as_u16(),
        response,
        unread: Vec::new(),
    }
}

impl Response {
    pub fn header(&self, name: &str) -> &str {
        self.response
            .headers()
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    pub fn text(self) -> String {
        RUNTIME.block_on(self.response.text()).unwrap()
    }

    /// The next line that holds `part`.
    #[track_caller]
    pub fn line_with(&mut self, part: &str) -> String {
        let mut passed = String::new();
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line = String::from_utf8(self.unread.drain(..=end).collect()).unwrap();
                if line.contains(part) {
                    return line;
                }
                passed += &line;
            }
            match RUNTIME.block_on(self.response.chunk()) {
                Ok(Some(chunk)) => self.unread.extend(chunk),
                end => panic!(
                    "no {part:?} in a {} response ({end:?}):\n{passed}{}",
                    self.status,
                    String::from_utf8_lossy(&self.unread)
                ),
            }
        }
    }
}
