//! One request, and the request that a redirect turns it into.

use portcullis_sdk::http::{Request, Response};
use portcullis_sdk::{Error, Result};
use url::Url;

const MAX_REDIRECTS: usize = 10;
const USER_AGENT: &str = concat!("portcullis-fetch/", env!("CARGO_PKG_VERSION"));

/// Any other header may be a credential, whatever its name, so only these go to another origin.
const HARMLESS_HEADERS: [&str; 5] = [
    "accept",
    "accept-language",
    "content-type",
    "range",
    "user-agent",
];

#[derive(Debug)]
pub struct Hop {
    method: String,
    url: Url,
    /// Names are in lower case.
    headers: Vec<(String, String)>,
    body: String,
}

impl Hop {
    pub fn new(
        method: &str,
        url: &str,
        headers: Option<Vec<String>>,
        body: Option<String>,
    ) -> Result<Self> {
        let header = |line: &String| match line.split_once(':') {
            Some((name, value)) => Ok((name.trim().to_ascii_lowercase(), value.trim().to_owned())),
            None => Err(Error::failed(
                "Each header must be written as `Name: value`.",
            )),
        };
        let mut headers = headers
            .iter()
            .flatten()
            .map(header)
            .collect::<Result<Vec<_>>>()?;
        if !headers.iter().any(|(name, _)| name == "user-agent") {
            headers.push(("user-agent".into(), USER_AGENT.into()));
        }
        let (method, body) = (method.to_ascii_uppercase(), body.unwrap_or_default());
        Ok(Self {
            method,
            url: web_url(None, url)?,
            headers,
            body,
        })
    }

    /// Sends each hop as a request of its own, for the host to judge. Returns the last response,
    /// and a line that says where it came from if that is somewhere else.
    pub fn follow(mut self) -> Result<(Response, String)> {
        let mut note = String::new();
        for _ in 0..=MAX_REDIRECTS {
            let noted = |mut error: Error| {
                if !note.is_empty() {
                    error.message_mut().extend(["\n", note.trim_end()]);
                }
                error
            };
            let response = self.request().send().map_err(noted)?;
            match (response.status(), response.header("location")) {
                (status @ (301..=303 | 307 | 308), Some(location)) => {
                    self.redirect(status, location)?
                }
                _ => return Ok((response, note)),
            }
            note = format!("[Redirected to {}]\n", self.url);
        }
        let last = self.url;
        Err(Error::failed(format!(
            "Stopped after {MAX_REDIRECTS} redirects. The next was to {last}"
        )))
    }

    fn request(&self) -> Request {
        let request = Request::new(&self.method, self.url.as_str()).body(self.body.as_str());
        self.headers.iter().fold(request, |request, (name, value)| {
            request.header(name, value)
        })
    }

    fn redirect(&mut self, status: u16, location: &str) -> Result<()> {
        let next = web_url(Some(&self.url), location)
            .map_err(|error| Error::failed(format!("{} sent a bad redirect. {error}", self.url)))?;
        let becomes_get = match status {
            301 | 302 => self.method == "POST",
            303 => self.method != "HEAD",
            _ => false,
        };
        if becomes_get {
            self.method = "GET".into();
            self.body.clear();
            self.headers
                .retain(|(name, _)| !name.starts_with("content-"));
        }
        if next.origin() != self.url.origin() {
            self.headers
                .retain(|(name, _)| HARMLESS_HEADERS.contains(&name.as_str()));
        }
        self.url = next;
        Ok(())
    }
}

fn web_url(base: Option<&Url>, text: &str) -> Result<Url> {
    let url = Url::options().base_url(base).parse(text);
    let problem = match url {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            return Err(Error::failed(
                "The URL holds a user name or password. Use an Authorization header.",
            ));
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            "it must start with http:// or https://".into()
        }
        Err(error) => error.to_string(),
    };
    Err(Error::failed(format!(
        "The URL {text:?} cannot be fetched: {problem}."
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(method: &str, status: u16, location: &str) -> Result<Hop> {
        let headers = [
            "Authorization: a",
            "X-Api-Key: b",
            "Accept: c",
            "Content-Type: d",
        ];
        let headers = Some(headers.map(String::from).into());
        let mut hop = Hop::new(method, "https://a.test/x/y", headers, Some("data".into()))?;
        hop.redirect(status, location)?;
        Ok(hop)
    }

    fn names(hop: &Hop) -> Vec<&str> {
        hop.headers.iter().map(|(name, _)| name.as_str()).collect()
    }

    #[test]
    fn credentials_stay_with_their_origin() {
        for other in [
            "https://b.test/",
            "http://a.test/",
            "https://a.test:8443/",
            "//s.a.test",
        ] {
            let hop = after("put", 307, other).unwrap();
            assert_eq!(
                names(&hop),
                ["accept", "content-type", "user-agent"],
                "{other}"
            );
        }
        let same = after("put", 307, "../z").unwrap();
        assert_eq!(same.url.as_str(), "https://a.test/z");
        assert_eq!(names(&same)[..2], ["authorization", "x-api-key"]);
    }

    #[test]
    fn the_status_decides_whether_the_method_and_body_survive() {
        for (method, status, expected, body) in [
            ("POST", 301, "GET", ""),
            ("POST", 302, "GET", ""),
            ("PUT", 302, "PUT", "data"),
            ("DELETE", 303, "GET", ""),
            ("HEAD", 303, "HEAD", "data"),
            ("POST", 307, "POST", "data"),
            ("POST", 308, "POST", "data"),
        ] {
            let hop = after(method, status, "/z").unwrap();
            assert_eq!((hop.method.as_str(), hop.body.as_str()), (expected, body));
            assert_eq!(names(&hop).contains(&"content-type"), !body.is_empty());
        }
    }

    #[test]
    fn only_plain_web_urls_are_fetched() {
        assert!(
            after("GET", 302, "file:///a")
                .unwrap_err()
                .message()
                .contains("bad redirect")
        );
        assert!(
            web_url(None, "a.test/x")
                .unwrap_err()
                .message()
                .contains("must start with")
        );
        assert!(
            !web_url(None, "https://me:hunter2@a.test")
                .unwrap_err()
                .message()
                .contains("hunter2")
        );
    }
}
