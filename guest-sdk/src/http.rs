//! A blocking HTTP client over `wasi:http`.
//!
//! It follows no redirects, since each hop is an action of its own. The host judges each request,
//! adds any secrets, and bounds the time and the size.
//!
//! ```no_run
//! use portcullis_sdk::http::Request;
//!
//! let response = Request::get("https://example.com/").header("accept", "text/html").send()?;
//! if response.status() == 200 {
//!     let page = response.text()?;
//! }
//! # Ok::<(), portcullis_sdk::Error>(())
//! ```

use std::io::{self, Read};

use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, HeaderError, IncomingBody, IncomingResponse, Method, OutgoingBody,
    OutgoingRequest, Scheme, http_error_code,
};
use wasip2::io::streams::{InputStream, StreamError};

use crate::{Context, Error, Result};

/// A request to send.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Request {
    /// A request with any method, in any letter case. The URL must already be percent-encoded.
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        let method = method.to_ascii_uppercase();
        Self {
            method,
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
        }
    }

    /// A GET request.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    /// A POST request.
    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    /// Adds a header. `Content-Length` is always worked out from the body.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Sends the request, and waits for the response's headers. No status is an error here.
    pub fn send(&self) -> Result<Response> {
        let request = self.outgoing()?;
        let body = request
            .body()
            .map_err(|()| Error::failed("The request has no body."))?;
        let exchange = || {
            let pending = outgoing_handler::handle(request, None).map_err(http_error)?;
            // A refusal or an early answer closes the body, and the response then says why.
            if write_body(&body, &self.body).is_ok() {
                let _ = OutgoingBody::finish(body, None);
            } else {
                drop(body);
            }
            pending.subscribe().block();
            match pending.get() {
                Some(Ok(response)) => Response::new(response.map_err(http_error)?),
                _ => Err(Error::failed("no response came")),
            }
        };
        exchange().context(format_args!("{} {}", self.method, self.url))
    }

    fn outgoing(&self) -> Result<OutgoingRequest> {
        let bad_url = || Error::failed(format!("{:?} is not an http or https URL.", self.url));
        let (scheme, authority, path) = split_url(&self.url).ok_or_else(bad_url)?;
        let method = match self.method.as_str() {
            "GET" => Method::Get,
            "HEAD" => Method::Head,
            "POST" => Method::Post,
            "PUT" => Method::Put,
            "PATCH" => Method::Patch,
            "DELETE" => Method::Delete,
            "OPTIONS" => Method::Options,
            other => Method::Other(other.into()),
        };

        let fields = Fields::new();
        let add = |name: &str, value: &str| {
            fields
                .append(name, value.as_bytes())
                .map_err(|error| match error {
                    HeaderError::Forbidden => {
                        Error::failed(format!("The header {name:?} cannot be set."))
                    }
                    _ => {
                        Error::failed(format!("The header {name:?} has an invalid name or value."))
                    }
                })
        };
        for (name, value) in &self.headers {
            if !name.eq_ignore_ascii_case("content-length") {
                add(name, value)?;
            }
        }
        if !self.body.is_empty() || matches!(method, Method::Post | Method::Put | Method::Patch) {
            add("content-length", &self.body.len().to_string())?;
        }

        let request = OutgoingRequest::new(fields);
        let bad_method = |()| Error::failed(format!("{:?} is not an HTTP method.", self.method));
        request.set_method(&method).map_err(bad_method)?;
        request.set_scheme(Some(&scheme)).map_err(|()| bad_url())?;
        request
            .set_authority(Some(authority))
            .map_err(|()| bad_url())?;
        request
            .set_path_with_query(Some(&path))
            .map_err(|()| bad_url())?;
        Ok(request)
    }
}

/// The scheme, the authority, and the path with its query. The host validates the last two.
fn split_url(url: &str) -> Option<(Scheme, &str, String)> {
    let (scheme, rest) = url.split('#').next()?.split_once("://")?;
    let scheme = match scheme.to_ascii_lowercase().as_str() {
        "http" => Scheme::Http,
        "https" => Scheme::Https,
        _ => return None,
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    Some((
        scheme,
        authority,
        format!("/{}", path.strip_prefix('/').unwrap_or(path)),
    ))
}

fn write_body(body: &OutgoingBody, mut bytes: &[u8]) -> Result<(), StreamError> {
    if bytes.is_empty() {
        return Ok(());
    }
    let stream = body.write().map_err(|()| StreamError::Closed)?;
    let ready = stream.subscribe();
    while !bytes.is_empty() {
        ready.block();
        let (now, later) = bytes.split_at(stream.check_write()?.min(bytes.len() as u64) as usize);
        stream.write(now)?;
        bytes = later;
    }
    stream.blocking_flush()
}

fn http_error(code: ErrorCode) -> Error {
    Error::failed(match code {
        ErrorCode::HttpRequestDenied | ErrorCode::DestinationIpProhibited => {
            let refusal = crate::policy::last_refusal();
            return refusal
                .unwrap_or_else(|| Error::Denied("The host refused the request.".into()));
        }
        ErrorCode::DnsError(_) | ErrorCode::DnsTimeout => "the host's name could not be looked up",
        ErrorCode::ConnectionRefused => "the connection was refused",
        ErrorCode::ConnectionTerminated | ErrorCode::HttpResponseIncomplete => {
            "the connection closed before the response was complete"
        }
        ErrorCode::ConnectionTimeout
        | ErrorCode::ConnectionReadTimeout
        | ErrorCode::ConnectionWriteTimeout
        | ErrorCode::HttpResponseTimeout => "the server took too long",
        ErrorCode::TlsCertificateError => "the server's certificate is not trusted",
        ErrorCode::HttpRequestBodySize(_) => "the request is larger than the host allows",
        ErrorCode::HttpResponseBodySize(_) => "the response is larger than the host allows",
        ErrorCode::InternalError(Some(text)) => return Error::Failed(text),
        other => return Error::failed(format!("{other:?}").trim_start_matches("ErrorCode::")),
    })
}

/// A response. Its body is streamed through [`Read`].
#[derive(Debug)]
pub struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    // WASI needs the stream to be dropped before its body, so it is declared first.
    stream: InputStream,
    _body: IncomingBody,
}

impl Response {
    fn new(response: IncomingResponse) -> Result<Self> {
        let taken = |()| Error::failed("the response has no body");
        let headers = response.headers().entries().into_iter();
        let headers = headers.map(|(name, value)| (name, String::from_utf8_lossy(&value).into()));
        let body = response.consume().map_err(taken)?;
        let stream = body.stream().map_err(taken)?;
        Ok(Self {
            status: response.status(),
            headers: headers.collect(),
            stream,
            _body: body,
        })
    }

    /// The status code.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Every header, as a name and a value.
    pub fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    /// The first header with this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self
            .headers
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The rest of the body.
    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The rest of the body as UTF-8, with U+FFFD in place of anything else.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            match self.stream.blocking_read(buffer.len() as u64) {
                Ok(chunk) if chunk.is_empty() => {}
                Ok(chunk) => return chunk.as_slice().read(buffer),
                Err(StreamError::Closed) => break,
                Err(StreamError::LastOperationFailed(error)) => {
                    let known = http_error_code(&error).map(http_error);
                    let error = known.unwrap_or_else(|| Error::Failed(error.to_debug_string()));
                    return Err(io::Error::other(error));
                }
            }
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::split_url;

    #[test]
    fn a_url_is_split_without_its_fragment() {
        let parts = |url| split_url(url).map(|(_, host, path)| format!("{host} {path}"));
        assert_eq!(parts("https://a.test").as_deref(), Some("a.test /"));
        assert_eq!(
            parts("HTTP://a.test:81?q=/x#f").as_deref(),
            Some("a.test:81 /?q=/x")
        );
        assert_eq!(parts("http://[::1]//x").as_deref(), Some("[::1] //x"));
        assert_eq!(parts("file:///etc/hosts"), None);
        assert_eq!(parts("a.test/x"), None);
    }
}
