//! A network action, normalised so that each destination has one spelling.

use std::fmt;
use std::net::IpAddr;

use percent_encoding::{percent_decode, percent_decode_str};
use url::{Host, Url};

use crate::address::{Zone, embedded_v4};
use crate::message::shortened;
use crate::{Invalid, Risk};

/// The methods that a rule can name.
pub(crate) const METHODS: [&str; 17] = [
    "GET",
    "HEAD",
    "OPTIONS",
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "TRACE",
    "QUERY",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "REPORT",
];

pub(crate) fn known_method(word: &str) -> Option<&'static str> {
    METHODS
        .into_iter()
        .find(|method| method.eq_ignore_ascii_case(word))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scheme {
    Http,
    Https,
}

impl Scheme {
    pub fn parse(word: &str) -> Result<Self, Invalid> {
        match word.to_ascii_lowercase().as_str() {
            "http" => Ok(Self::Http),
            "https" => Ok(Self::Https),
            _ => Err(Invalid::unknown("scheme", word, ["https", "http"])),
        }
    }

    pub fn port(self) -> u16 {
        if self == Self::Http { 80 } else { 443 }
    }

    fn as_str(self) -> &'static str {
        if self == Self::Http { "http" } else { "https" }
    }
}

/// A host in its one spelling, and its address if it is one.
pub(crate) fn normal_host(written: &str) -> Result<(String, Option<IpAddr>), Invalid> {
    let bad = || {
        Invalid(format!(
            "`{}` is not a host name or address",
            shortened(written)
        ))
    };
    let address: IpAddr = match Host::parse(written).map_err(|_| bad())? {
        Host::Ipv4(address) => address.into(),
        Host::Ipv6(address) => address.to_canonical(),
        Host::Domain(name) => {
            let name = name.trim_end_matches('.');
            let fits = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
            let valid = name
                .split('.')
                .all(|label| !label.is_empty() && label.bytes().all(fits));
            return if valid {
                Ok((name.to_owned(), None))
            } else {
                Err(bad())
            };
        }
    };
    Ok((as_host(address), Some(address)))
}

fn as_host(address: IpAddr) -> String {
    if address.is_ipv6() {
        format!("[{address}]")
    } else {
        address.to_string()
    }
}

/// An HTTP request or a tunnel. It holds no query and no credentials, so it is safe to record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NetAction {
    host: String,
    port: u16,
    pub(crate) port_text: String,
    /// Absent for a tunnel, which hides it.
    pub(crate) http: Option<Http>,
    /// The addresses behind the host, spelt as hosts.
    pub(crate) addresses: Vec<String>,
    pub(crate) zone: Zone,
    /// The host is `localhost` or an address, so no name server chose where it leads.
    pub(crate) direct: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Http {
    pub method: String,
    pub scheme: Scheme,
    path: String,
    /// The path's segments, each decoded.
    pub segments: Vec<Vec<u8>>,
    /// The segments as a lenient server would read them, where that differs.
    pub lenient: Option<Vec<Vec<u8>>>,
    /// A lenient server would find a `..`, so the path says nothing sure about where it leads.
    pub climbs: bool,
}

impl Http {
    fn new(method: &str, scheme: Scheme, path: &str) -> Self {
        let segments = decoded_segments(path);
        let (mut lenient, mut climbs) = (Vec::new(), false);
        let decoded: Vec<u8> =
            percent_decode(&percent_decode_str(path).collect::<Vec<_>>()).collect();
        for segment in decoded.split(|byte| matches!(byte, b'/' | b'\\')) {
            match segment
                .split(|byte| matches!(byte, b';' | 0))
                .next()
                .unwrap_or(segment)
            {
                b"" | b"." => {}
                b".." => {
                    climbs = true;
                    lenient.pop();
                }
                name => lenient.push(name.to_vec()),
            }
        }
        let lenient = (lenient != segments).then_some(lenient);
        Self {
            method: method.to_ascii_uppercase(),
            scheme,
            path: path.to_owned(),
            segments,
            lenient,
            climbs,
        }
    }
}

pub(crate) fn decoded_segments(path: &str) -> Vec<Vec<u8>> {
    path.split('/')
        .filter(|name| !name.is_empty())
        .map(|name| percent_decode_str(name).collect())
        .collect()
}

impl NetAction {
    /// An HTTP request. Send the URL as [`Url`] parses it, since that is what is judged.
    pub fn request(method: &str, url: &str) -> Result<Self, Invalid> {
        if method.is_empty()
            || !method
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        {
            return Err(Invalid(format!(
                "`{}` is not an HTTP method",
                shortened(method)
            )));
        }
        // The message leaves the URL out, as it may hold a token.
        let url = Url::parse(url).map_err(|why| Invalid(format!("the URL is not valid: {why}")))?;
        let scheme = Scheme::parse(url.scheme())?;
        let mut action = Self::tunnel(
            url.host_str().unwrap_or(""),
            url.port().unwrap_or(scheme.port()),
        )?;
        // CONNECT asks the server for a tunnel, through which anything can be sent.
        if !method.eq_ignore_ascii_case("CONNECT") {
            action.http = Some(Http::new(method, scheme, url.path()));
        }
        Ok(action)
    }

    /// A connection whose requests cannot be seen.
    pub fn tunnel(host: &str, port: u16) -> Result<Self, Invalid> {
        let (host, address) = normal_host(&host.parse().map_or_else(|_| host.to_owned(), as_host))?;
        let (zone, direct) = (
            Zone::of_name(&host),
            address.is_some() || host == "localhost",
        );
        let action = Self {
            host,
            port,
            port_text: port.to_string(),
            http: None,
            addresses: Vec::new(),
            zone,
            direct,
        };
        Ok(address.into_iter().fold(action, Self::at))
    }

    /// The same action, with an address that its host resolved to.
    #[must_use]
    pub fn at(mut self, address: IpAddr) -> Self {
        self.zone = self.zone.max(Zone::of(address));
        let embedded = match address {
            IpAddr::V6(address) => embedded_v4(address).map(IpAddr::V4),
            IpAddr::V4(_) => None,
        };
        // The unspecified address is another way to reach loopback.
        let this_machine = match embedded.unwrap_or(address) {
            IpAddr::V4(any) if any.is_unspecified() => Some(std::net::Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(any) if any.is_unspecified() => Some(std::net::Ipv6Addr::LOCALHOST.into()),
            _ => None,
        };
        for spelling in [Some(address.to_canonical()), embedded, this_machine]
            .into_iter()
            .flatten()
            .map(as_host)
        {
            if spelling != self.host && !self.addresses.contains(&spelling) {
                self.addresses.push(spelling);
            }
        }
        self
    }

    /// Marks it as leading to a port that the host itself listens on, which the floor denies.
    #[must_use]
    pub fn own_port(mut self) -> Self {
        self.zone = Zone::OwnPort;
        self
    }

    /// The method in upper case, or `None` for a tunnel.
    pub fn method(&self) -> Option<&str> {
        self.http.as_ref().map(|http| http.method.as_str())
    }

    /// The host in lower case. An IPv6 address is in brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The addresses that its host was found to lead to.
    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    /// The port, whether or not it was written.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// `http` or `https`, or `None` for a tunnel.
    pub fn scheme(&self) -> Option<&'static str> {
        self.http.as_ref().map(|http| http.scheme.as_str())
    }

    /// The path, still percent-encoded, or `None` for a tunnel.
    pub fn path(&self) -> Option<&str> {
        self.http.as_ref().map(|http| http.path.as_str())
    }

    pub(crate) fn risk(&self) -> Risk {
        match self.method() {
            Some("GET" | "HEAD" | "OPTIONS") => Risk::Read,
            Some("DELETE") | None => Risk::Destructive,
            Some(_) => Risk::Write,
        }
    }

    /// `scheme://host[:port]`, or `host:port` for a tunnel.
    pub fn origin(&self) -> String {
        match &self.http {
            Some(http) if http.scheme.port() == self.port => {
                format!("{}://{}", http.scheme.as_str(), self.host)
            }
            Some(http) => format!("{}://{}:{}", http.scheme.as_str(), self.host, self.port),
            None => format!("{}:{}", self.host, self.port),
        }
    }
}

impl fmt::Display for NetAction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.http {
            Some(http) => write!(f, "{}:{}{}", http.method, self.origin(), http.path),
            None => f.write_str(&self.origin()),
        }
    }
}
