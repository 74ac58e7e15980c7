//! Builds a request from a tool's arguments, and words its response.

use std::io::Read;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use portcullis_sdk::http::{Request, Response};
use portcullis_sdk::{Error, Result};

const MAX_BYTES: usize = 1 << 20;
const USER_AGENT: &str = concat!("portcullis-api/", env!("CARGO_PKG_VERSION"));
/// What cannot stand in a URL. `%` is not among them, so a path may come encoded or not.
const UNSAFE: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

pub enum Body {
    None,
    Text(String),
    Form(String),
}

impl Body {
    pub fn of(text: Option<String>, form: Option<Vec<String>>) -> Result<Self> {
        match (
            text.filter(|text| !text.is_empty()),
            form.filter(|form| !form.is_empty()),
        ) {
            (Some(_), Some(_)) => Err(Error::failed("Give `body` or `form`, not both.")),
            (Some(text), None) => Ok(Self::Text(text)),
            (None, Some(fields)) => encode("form", &fields).map(Self::Form),
            (None, None) => Ok(Self::None),
        }
    }
}

/// `path` may also be a whole URL below the base, as links to a next page are.
pub fn url(base: &str, path: &str, query: &[String]) -> Result<String> {
    let below = path
        .strip_prefix(base)
        .filter(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
    let path = below.unwrap_or(path);
    let before_query = path.split('?').next().unwrap_or_default();
    if below.is_none() && (path.starts_with("http://") || path.starts_with("https://")) {
        return Err(Error::failed(format!(
            "{path} is not part of this API, which is at {base}"
        )));
    }
    if before_query.contains('{') {
        return Err(Error::failed(format!(
            "Put a value in place of each {{parameter}} in {before_query}"
        )));
    }
    let mut url = format!(
        "{base}/{}",
        utf8_percent_encode(path.trim_start_matches('/'), UNSAFE)
    );
    if !query.is_empty() {
        url.push(if url.contains('?') { '&' } else { '?' });
        url += &encode("query", query)?;
    }
    Ok(url)
}

fn encode(parameter: &str, fields: &[String]) -> Result<String> {
    let pairs: Option<Vec<_>> = fields.iter().map(|field| field.split_once('=')).collect();
    let pairs = pairs.ok_or_else(|| {
        Error::failed(format!(
            "Each item of `{parameter}` must be written as `name=value`."
        ))
    })?;
    Ok(form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs)
        .finish())
}

pub struct Call {
    pub method: String,
    pub url: String,
    pub headers: Vec<String>,
    pub body: Body,
}

impl Call {
    pub fn send(self) -> Result<String> {
        let sent = format!("{} {}", self.method.to_ascii_uppercase(), self.url);
        let response = self.request()?.send()?;
        let status = response.status();
        let notes = notes(&response);
        // The request has had its effect, so its status is reported whatever becomes of the body.
        let text = text(response).map_err(|broken| {
            Error::failed(format!("HTTP {status} from {sent}\n[Not read: {broken}]"))
        })? + &notes;
        match status {
            200..300 if text.is_empty() => Ok(format!("HTTP {status}")),
            200..300 => Ok(text),
            _ => Err(Error::failed(format!("HTTP {status} from {sent}\n{text}"))),
        }
    }

    fn request(self) -> Result<Request> {
        let headers: Option<Vec<_>> = self
            .headers
            .iter()
            .map(|line| line.split_once(':'))
            .collect();
        let headers = headers
            .ok_or_else(|| Error::failed("Each header must be written as `Name: value`."))?;
        let given = |name: &str| {
            headers
                .iter()
                .any(|(other, _)| other.trim().eq_ignore_ascii_case(name))
        };
        let (content_type, body) = match self.body {
            Body::None => (None, String::new()),
            Body::Form(fields) => (Some("application/x-www-form-urlencoded"), fields),
            Body::Text(text) => match serde_json::from_str::<serde::de::IgnoredAny>(&text) {
                Err(cause) if !given("content-type") => {
                    return Err(Error::failed(format!(
                        "`body` is not JSON: {cause}. Use `form` for a form, or give a Content-Type header."
                    )));
                }
                _ => (Some("application/json"), text),
            },
        };
        let defaults = [
            ("content-type", content_type),
            ("accept", Some("application/json, */*;q=0.5")),
            ("user-agent", Some(USER_AGENT)),
        ];
        let defaults = defaults
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.filter(|_| !given(name))?)));
        let request = Request::new(&self.method, self.url).body(body);
        Ok(defaults
            .chain(headers.iter().copied())
            .fold(request, |request, (name, value)| {
                request.header(name.trim(), value.trim())
            }))
    }
}

fn text(response: Response) -> Result<String> {
    let kind = response
        .header("content-type")
        .unwrap_or("no stated type")
        .to_owned();
    let mut bytes = Vec::new();
    response
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    let is_cut = bytes.len() > MAX_BYTES;
    match String::from_utf8(bytes) {
        Ok(text) if !is_cut => Ok(text),
        // The cut may fall inside a character.
        Err(error) if !is_cut || error.utf8_error().error_len().is_some() => {
            Ok(format!("[Not shown: the body is not UTF-8 text ({kind}).]"))
        }
        cut => {
            let text =
                cut.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
            Ok(text + "\n[Cut here, at 1 MiB. Ask the API for less.]")
        }
    }
}

/// What the headers say that a caller needs in order to go on.
fn notes(response: &Response) -> String {
    let mut links = response
        .header("link")
        .unwrap_or_default()
        .split('<')
        .filter_map(|link| link.split_once('>'));
    let next = links
        .find(|(_, about)| about.replace('"', "").contains("rel=next"))
        .map(|(url, _)| url);
    let location = response
        .header("location")
        .filter(|_| response.status() != 201 || response.header("content-type").is_none());
    let notes = [
        ("Next page", next),
        ("Location", location),
        ("Retry after", response.header("retry-after")),
    ];
    notes
        .into_iter()
        .filter_map(|(what, value)| Some(format!("\n[{what}: {}]", value?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::url;

    #[test]
    fn a_path_stays_on_the_apis_server() {
        let url = |path| {
            url("https://a.test/v2", path, &["q=a&b c".into()]).map_err(|error| error.to_string())
        };
        assert_eq!(
            url("pets/é #1").unwrap(),
            "https://a.test/v2/pets/%C3%A9%20%231?q=a%26b+c"
        );
        assert_eq!(
            url("https://a.test/v2/pets?page=2").unwrap(),
            "https://a.test/v2/pets?page=2&q=a%26b+c"
        );
        assert_eq!(
            url("//b.test/a%2Fb").unwrap(),
            "https://a.test/v2/b.test/a%2Fb?q=a%26b+c"
        );
        assert!(
            url("https://a.test/v2x")
                .unwrap_err()
                .contains("not part of this API")
        );
        assert!(url("/pets/{id}").unwrap_err().contains("Put a value"));
    }
}
