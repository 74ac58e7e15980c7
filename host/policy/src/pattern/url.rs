//! The patterns of `net` rules: `[scheme://]host[:port][/path]`.

use percent_encoding::percent_decode;

use super::path::{covers_beneath, parse_segments};
use super::{Part, Piece};
use crate::Invalid;
use crate::request::{Scheme, normal_host};

#[derive(Clone, Copy, Debug)]
enum Port {
    Unsaid,
    Any,
    Number(u16),
}

#[derive(Clone, Debug)]
pub(crate) struct UrlPattern {
    scheme: Option<Scheme>,
    host: Part,
    port: Port,
    path: Option<Vec<Part>>,
}

impl UrlPattern {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        if text.contains(['?', '#']) {
            return Err(Invalid::new(
                "rules do not see a query or fragment. End the pattern with the path",
            ));
        }
        let (scheme, text) = match text.split_once("://") {
            Some((scheme, rest)) if !scheme.contains('/') => (Some(Scheme::parse(scheme)?), rest),
            _ => (None, text),
        };
        let (authority, path) = text
            .split_once('/')
            .map_or((text, None), |(host, path)| (host, Some(path)));
        let (host, port) = split_port(authority)?;
        let host = match host.strip_prefix("*.") {
            _ if host == "*" => Part::any(),
            _ if host.trim_start_matches("*.").contains('*') => {
                return Err(Invalid::new(
                    "a host's wildcard comes first, as in `*.example.com`",
                ));
            }
            Some(domain) => Part::Wild(vec![
                Piece::Star,
                Piece::Text(format!(".{}", normal_host(domain)?.0).into()),
            ]),
            None => {
                let (host, address) = normal_host(host)?;
                let bits = path.and_then(|path| path.parse::<u8>().ok());
                if address.is_some()
                    && bits.is_some()
                    && scheme.is_none()
                    && matches!(port, Port::Unsaid)
                {
                    return Err(Invalid::new(
                        "address ranges are not supported. Name each address",
                    ));
                }
                Part::Literal(host.into())
            }
        };
        let decode = |part: Part| part.map_text(|text| percent_decode(text).collect());
        let path = path.map(parse_segments).transpose()?;
        let path = path.map(|(_, parts)| parts.into_iter().map(decode).collect());
        Ok(Self {
            scheme,
            host,
            port,
            path,
        })
    }

    pub fn names_host(&self) -> bool {
        self.host.literal().is_some()
    }

    pub fn has_path(&self) -> bool {
        self.path.is_some()
    }

    /// The scheme that a request must have, if it matters.
    pub fn scheme(&self, generous: bool) -> Option<Scheme> {
        self.scheme
            .or((!generous && matches!(self.port, Port::Unsaid)).then_some(Scheme::Https))
    }

    /// The host, the port and the path's segments.
    pub fn parts(&self, generous: bool) -> Vec<Part> {
        let number = |port: u16| Part::Literal(port.to_string().into());
        let port = match self.port {
            Port::Number(port) => number(port),
            Port::Unsaid if !generous => number(self.scheme.unwrap_or(Scheme::Https).port()),
            Port::Unsaid | Port::Any => Part::any(),
        };
        let mut parts = vec![self.host.clone(), port];
        parts.extend(self.path.iter().flatten().cloned());
        if self
            .path
            .as_ref()
            .is_none_or(|path| generous && covers_beneath(path))
        {
            parts.push(Part::Many);
        }
        parts
    }
}

fn split_port(authority: &str) -> Result<(&str, Port), Invalid> {
    match authority
        .rsplit_once(':')
        .filter(|_| !authority.ends_with(']'))
    {
        None => Ok((authority, Port::Unsaid)),
        Some((host, _)) if host.contains(':') && !host.starts_with('[') => Err(Invalid::new(
            "it has too many `:`. An IPv6 address goes in brackets, as in `[::1]:8080`",
        )),
        Some((host, "*")) => Ok((host, Port::Any)),
        Some((host, port)) => match port.parse() {
            Ok(port) => Ok((host, Port::Number(port))),
            Err(_) => Err(Invalid(format!("`{port}` is not a port number"))),
        },
    }
}
