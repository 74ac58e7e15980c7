//! Servers on loopback that record what reaches them: http, https under a private CA, and a proxy.
//!
//! The certificate in `certs/` is for `localhost`, `127.0.0.1`, `mock.test` and `*.mock.test`. Its key guards nothing.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

/// A request as it came over the wire.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// The path and query. A proxy gets a whole URL, or `host:port`.
    pub target: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(other, _)| other == name)
            .map(|(_, value)| value.as_str())
    }
}

/// What a mock answers.
pub struct Served {
    status: u16,
    headers: Vec<String>,
    body: Body,
}

enum Body {
    Whole(Vec<u8>),
    Chunks(Box<dyn Iterator<Item = Vec<u8>>>),
    Never,
    Tunnel(u16),
}

impl Served {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::with(Body::Whole(body.into()))
    }

    pub fn redirect(status: u16, to: &str) -> Self {
        Self::ok("").status(status).header("location", to)
    }

    /// Each part is sent as a chunk of its own.
    pub fn chunks(parts: impl IntoIterator<Item = Vec<u8>> + 'static) -> Self {
        Self::with(Body::Chunks(Box::new(parts.into_iter())))
    }

    /// Says nothing until the client hangs up.
    pub fn never() -> Self {
        Self::with(Body::Never)
    }

    /// Answers a CONNECT by relaying to this port on loopback, whatever host it named.
    pub fn tunnel(port: u16) -> Self {
        Self::with(Body::Tunnel(port))
    }

    fn with(body: Body) -> Self {
        Self {
            status: 200,
            headers: Vec::new(),
            body,
        }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push(format!("{name}: {value}\r\n"));
        self
    }
}

pub struct Mock {
    pub port: u16,
    scheme: &'static str,
    state: Arc<State>,
}

struct State {
    answer: Box<dyn Fn(&Seen) -> Served + Send + Sync>,
    seen: Mutex<Vec<Seen>>,
    accepted: AtomicUsize,
    closed: AtomicUsize,
    stopped: AtomicBool,
}

impl Mock {
    pub fn http(answer: impl Fn(&Seen) -> Served + Send + Sync + 'static) -> Self {
        Self::start(None, Box::new(answer))
    }

    #[allow(deprecated, reason = "the same provider as the host's")]
    pub fn https(answer: impl Fn(&Seen) -> Served + Send + Sync + 'static) -> Self {
        let chain =
            vec![CertificateDer::from_pem_slice(include_bytes!("certs/server.pem")).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(include_bytes!("certs/server.key")).unwrap();
        let tls =
            ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = tls
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key);
        Self::start(Some(tls.unwrap().into()), Box::new(answer))
    }

    /// The file that makes a client trust [`Mock::https`].
    pub fn ca() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../../tests/e2e/support/certs/ca.pem")
            .canonicalize()
            .unwrap()
    }

    fn start(
        tls: Option<Arc<ServerConfig>>,
        answer: Box<dyn Fn(&Seen) -> Served + Send + Sync>,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State {
            answer,
            seen: Mutex::default(),
            accepted: 0.into(),
            closed: 0.into(),
            stopped: false.into(),
        });
        let mock = Self {
            port: listener.local_addr().unwrap().port(),
            scheme: if tls.is_some() { "https" } else { "http" },
            state: state.clone(),
        };
        std::thread::spawn(move || {
            for socket in listener
                .incoming()
                .flatten()
                .take_while(|_| !state.stopped.load(SeqCst))
            {
                state.accepted.fetch_add(1, SeqCst);
                let (state, tls) = (state.clone(), tls.clone());
                std::thread::spawn(move || {
                    socket.set_nodelay(true).unwrap();
                    // A client may hang up at any point, and what it sent until then is on record.
                    let _ = match tls {
                        Some(tls) => state.serve(
                            StreamOwned::new(ServerConnection::new(tls).unwrap(), &socket),
                            &socket,
                        ),
                        None => state.serve(&socket, &socket),
                    };
                    state.closed.fetch_add(1, SeqCst);
                });
            }
        });
        mock
    }

    /// `127.0.0.1:PORT`, as a rule names it.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self, path: &str) -> String {
        self.url_at("127.0.0.1", path)
    }

    pub fn url_at(&self, host: &str, path: &str) -> String {
        format!("{}://{host}:{}{path}", self.scheme, self.port)
    }

    /// The requests that came in whole.
    pub fn seen(&self) -> Vec<Seen> {
        self.state.seen.lock().unwrap().clone()
    }

    /// Each as `GET /path`.
    pub fn requests(&self) -> Vec<String> {
        self.seen()
            .iter()
            .map(|seen| format!("{} {}", seen.method, seen.target))
            .collect()
    }

    /// How many connections it has ever accepted.
    pub fn connections(&self) -> usize {
        self.state.accepted.load(SeqCst)
    }

    pub fn open_connections(&self) -> usize {
        let closed = self.state.closed.load(SeqCst);
        self.connections() - closed
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(self.address());
    }
}

impl State {
    fn serve(&self, stream: impl Read + Write, socket: &TcpStream) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let seen = read_request(&mut stream)?;
            self.seen.lock().unwrap().push(seen.clone());
            let Served {
                status,
                headers,
                body,
            } = (self.answer)(&seen);
            let head = format!("HTTP/1.1 {status} Mock\r\n{}", headers.concat());
            let out = stream.get_mut();
            match body {
                Body::Whole(body) => {
                    let sent = if seen.method == "HEAD" {
                        &[][..]
                    } else {
                        &body
                    };
                    out.write_all(
                        &[
                            format!("{head}content-length: {}\r\n\r\n", body.len()).as_bytes(),
                            sent,
                        ]
                        .concat(),
                    )?;
                }
                Body::Chunks(parts) => {
                    write!(out, "{head}transfer-encoding: chunked\r\n\r\n")?;
                    for part in parts.chain([Vec::new()]) {
                        out.write_all(
                            &[format!("{:x}\r\n", part.len()).as_bytes(), &part, b"\r\n"].concat(),
                        )?;
                    }
                }
                Body::Never => return io::copy(&mut stream, &mut io::sink()).map(drop),
                Body::Tunnel(port) => {
                    write!(out, "{head}\r\n")?;
                    return relay(socket, &TcpStream::connect(("127.0.0.1", port))?);
                }
            }
            out.flush()?;
        }
    }
}

fn relay(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    let pass = |mut from: &TcpStream, mut to: &TcpStream| {
        io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write))
    };
    std::thread::scope(|threads| {
        threads.spawn(|| pass(server, client));
        pass(client, server)
    })
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Seen> {
    let start = read_line(stream)?;
    let [method, target, _] = start.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::Error::other("not HTTP"));
    };
    let mut seen = Seen {
        method: method.into(),
        target: target.into(),
        headers: Vec::new(),
        body: Vec::new(),
    };
    while let Some((name, value)) = read_line(stream)?.split_once(':') {
        seen.headers
            .push((name.to_lowercase(), value.trim().into()));
    }
    if seen.header("transfer-encoding").is_none() {
        seen.body = vec![
            0;
            seen.header("content-length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        return stream.read_exact(&mut seen.body).map(|()| seen);
    }
    loop {
        let mut chunk = vec![0; usize::from_str_radix(&read_line(stream)?, 16).unwrap()];
        stream.read_exact(&mut chunk)?;
        read_line(stream)?;
        if chunk.is_empty() {
            return Ok(seen);
        }
        seen.body.extend(chunk);
    }
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    let line = stream.lines().next();
    line.unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}
