//! A lean HTTP/1.1 client, for a `portcullis` that listens on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::client::PATIENCE;
use crate::site::Running;

pub struct Listening {
    _server: Running,
    address: SocketAddr,
    /// What follows the address in the link that it printed.
    pub path: String,
}

impl Listening {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut server = Running(command.spawn()?);
        let link = line(&mut BufReader::new(
            server.0.stdout.as_mut().context("no output")?,
        ))?;
        let (address, path) = link
            .trim_start_matches("http://")
            .split_once('/')
            .context("it printed no link")?;
        Ok(Self {
            _server: server,
            address: address.parse()?,
            path: format!("/{path}"),
        })
    }

    pub fn connect(&self, token: &str) -> Result<Connection> {
        let stream = TcpStream::connect(self.address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Connection {
            stream: BufReader::with_capacity(1 << 16, stream),
            headers: format!(
                "host: {}\r\nauthorization: Bearer {token}\r\n",
                self.address
            ),
        })
    }
}

pub struct Connection {
    stream: BufReader<TcpStream>,
    headers: String,
}

/// A response's headers, by their names in lower case.
pub type Headers = HashMap<String, String>;

impl Connection {
    /// Adds a header to every later request.
    pub fn header(&mut self, name: &str, value: &str) {
        self.headers += &format!("{name}: {value}\r\n");
    }

    pub fn request(&self, method: &str, path: &str, body: &str) -> String {
        format!(
            "{method} {path} HTTP/1.1\r\n{}content-length: {}\r\n\r\n{body}",
            self.headers,
            body.len()
        )
    }

    /// Reads up to the body of a response, which must be a success.
    pub fn send(&mut self, request: &str) -> Result<Headers> {
        self.stream.get_mut().write_all(request.as_bytes())?;
        let status = line(&mut self.stream)?;
        ensure!(status.starts_with("HTTP/1.1 2"), "{status}");
        let mut headers = Headers::new();
        while let Some((name, value)) = line(&mut self.stream)?.split_once(": ") {
            headers.insert(name.to_ascii_lowercase(), value.to_owned());
        }
        Ok(headers)
    }

    /// Adds the next chunk to `body`, and says whether there may be more.
    pub fn chunk(&mut self, body: &mut Vec<u8>) -> Result<bool> {
        let length = u64::from_str_radix(&line(&mut self.stream)?, 16)?;
        (&mut self.stream).take(length).read_to_end(body)?;
        line(&mut self.stream)?;
        Ok(length > 0)
    }

    pub fn exchange(&mut self, request: &str) -> Result<(Headers, Vec<u8>)> {
        let (headers, mut body) = (self.send(request)?, Vec::new());
        match headers.get("content-length") {
            Some(length) => {
                _ = (&mut self.stream)
                    .take(length.parse()?)
                    .read_to_end(&mut body)?
            }
            None => while self.chunk(&mut body)? {},
        }
        Ok((headers, body))
    }
}

fn line(input: &mut impl BufRead) -> Result<String> {
    Ok(input.lines().next().context("the server ended")??)
}
