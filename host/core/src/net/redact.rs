//! Takes secrets out of what a server sends back.

use std::fmt::Write;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use regex::bytes::{Regex, RegexBuilder};

use crate::{Error, Result};

const MARK: &[u8] = b"[redacted]";
/// The longest way to write one byte that the pattern knows: `&#x002F;`.
const LONGEST_ESCAPE: usize = 8;

/// Finds secrets as they are, and as JSON, a URL or HTML would escape them, in any letter case.
pub(super) struct Redactor {
    pattern: Regex,
    /// No match is longer than this.
    reach: usize,
    /// The end of the body so far, which could be the start of a match.
    held: Vec<u8>,
}

impl Redactor {
    /// The secrets are ASCII, and not empty.
    pub(super) fn new(mut secrets: Vec<&str>) -> Result<Self> {
        // Of two that start alike, the longer must win.
        secrets.sort_unstable_by_key(|secret| std::cmp::Reverse(secret.len()));
        let spellings: Vec<String> = secrets
            .iter()
            .map(|secret| secret.bytes().map(spellings).collect())
            .collect();
        // The library's error would quote the pattern.
        let pattern = RegexBuilder::new(&spellings.join("|"))
            .unicode(false)
            .case_insensitive(true)
            .size_limit(64 << 20)
            .build();
        let pattern = pattern
            .map_err(|_| Error::usage("the secrets for this host are too long to be redacted"))?;
        Ok(Self {
            pattern,
            reach: secrets
                .first()
                .map_or(0, |longest| longest.len() * LONGEST_ESCAPE),
            held: Vec::new(),
        })
    }

    /// Asks for the response in a form that can be searched.
    pub(super) fn ask_plainly(headers: &mut HeaderMap) {
        headers.insert(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        );
        headers.remove(header::ACCEPT_CHARSET);
        // Some APIs page through records with other units, which split no value.
        if values(headers, header::RANGE).any(|range| range.contains("bytes")) {
            headers.remove(header::RANGE);
            headers.remove(header::IF_RANGE);
        }
    }

    /// What is wrong with a response in which a secret could pass unseen.
    pub(super) fn unsearchable(status: StatusCode, headers: &HeaderMap) -> Option<&'static str> {
        let coded = |name, plain: &str| {
            values(headers, name).any(|coding| !coding.is_empty() && coding != plain)
        };
        let of_records = values(headers, header::CONTENT_RANGE)
            .next()
            .is_some_and(|range| !range.contains("bytes"));
        if coded(header::CONTENT_ENCODING, "identity")
            || coded(header::TRANSFER_ENCODING, "chunked")
        {
            Some("compressed")
        } else {
            (status == StatusCode::PARTIAL_CONTENT && !of_records)
                .then_some("only a range of bytes")
        }
    }

    pub(super) fn headers(&self, headers: &HeaderMap) -> HeaderMap {
        let named_safely = headers
            .iter()
            .filter(|(name, _)| !self.pattern.is_match(name.as_ref()));
        let redacted = |value: &HeaderValue| {
            HeaderValue::from_bytes(&self.pattern.replace_all(value.as_bytes(), MARK)).ok()
        };
        named_safely
            .filter_map(|(name, value)| Some((name.clone(), redacted(value)?)))
            .collect()
    }

    /// Takes the next part of a body, and gives what is safe to pass on. How much it holds back does not depend on
    /// how near the text comes to a secret, or a guest could find one by guessing a letter at a time.
    pub(super) fn next(&mut self, part: &[u8]) -> Bytes {
        self.held.extend_from_slice(part);
        // Waiting for twice the reach keeps a body that trickles in from being searched over and over.
        let settled = if self.held.len() < 2 * self.reach {
            0
        } else {
            self.held.len() - self.reach
        };
        self.release(settled)
    }

    /// The rest, once the body is complete.
    pub(super) fn last(&mut self) -> Bytes {
        self.release(self.held.len())
    }

    /// Gives up every match that starts before `settled`, and the text around them.
    fn release(&mut self, settled: usize) -> Bytes {
        if settled == 0 {
            return Bytes::new();
        }
        let (mut safe, mut done) = (Vec::with_capacity(settled), 0);
        for found in self
            .pattern
            .find_iter(&self.held)
            .take_while(|found| found.start() < settled)
        {
            safe.extend([&self.held[done..found.start()], MARK].concat());
            done = found.end();
        }
        let end = settled.max(done);
        safe.extend_from_slice(&self.held[done..end]);
        self.held.drain(..end);
        safe.into()
    }
}

fn values(headers: &HeaderMap, name: header::HeaderName) -> impl Iterator<Item = String> {
    headers.get_all(name).into_iter().map(|value| {
        String::from_utf8_lossy(value.as_bytes())
            .trim()
            .to_ascii_lowercase()
    })
}

/// A pattern for the ways to write one byte. Longer ones come first, so that none of an escape is left behind.
fn spellings(byte: u8) -> String {
    if byte.is_ascii_alphanumeric() {
        return char::from(byte).into();
    }
    let mut pattern =
        format!(r"(?:%(?:25)?{byte:02x}|\\u00{byte:02x}|&#x0{{0,2}}{byte:02x};|&#0{{0,2}}{byte};|");
    pattern += match byte {
        b'&' => "&amp;|",
        b'<' => "&lt;|",
        b'>' => "&gt;|",
        b'"' => "&quot;|",
        b'\'' => "&apos;|",
        b' ' => r"\+|",
        _ => "",
    };
    let _ = write!(pattern, r"\\{{0,3}}\x{byte:02x})");
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "sk/9+a=&Z";

    fn redacted(redactor: &mut Redactor, text: &str, part_size: usize) -> String {
        let mut parts: Vec<_> = text
            .as_bytes()
            .chunks(part_size)
            .map(|part| redactor.next(part))
            .collect();
        parts.push(redactor.last());
        String::from_utf8(parts.concat()).unwrap()
    }

    #[test]
    fn a_secret_is_found_wherever_the_body_is_split() {
        let escaped = [
            SECRET,
            r"sk\/9\u002Ba=\u0026Z",
            "sk%2F9%2ba%3D%26Z",
            "sk&#x2F;9&#43;a=&amp;Z",
            r"SK\\\/9+A=&z",
        ];
        let redactor = &mut Redactor::new(vec![SECRET]).unwrap();
        for spelling in escaped {
            let text = format!(
                "{spelling}{}{spelling}{spelling} sk/9 {}{spelling}",
                "é".repeat(70),
                "-".repeat(150)
            );
            for part_size in 1..=text.len() {
                assert_eq!(
                    redacted(redactor, &text, part_size),
                    text.replace(spelling, "[redacted]"),
                    "{spelling} by {part_size}"
                );
            }
        }
    }

    #[test]
    fn a_secret_that_starts_with_another_is_taken_whole() {
        assert_eq!(
            redacted(
                &mut Redactor::new(vec!["abc", "abcdef"]).unwrap(),
                "abcdef abc",
                1
            ),
            "[redacted] [redacted]"
        );
    }

    #[test]
    fn a_long_token_is_redacted() {
        let token = "eyJh.bGc-iOi_".repeat(600);
        assert_eq!(
            redacted(
                &mut Redactor::new(vec![&token]).unwrap(),
                &format!("<{token}>"),
                1000
            ),
            "<[redacted]>"
        );
    }

    #[test]
    fn a_near_miss_is_held_back_no_longer_than_other_text() {
        let passed = |end: &str| {
            Redactor::new(vec![SECRET])
                .unwrap()
                .next(format!("{}{end}", "x".repeat(500)).as_bytes())
                .len()
        };
        assert_eq!(passed("sk/9+a"), passed("xxxxxx"));
    }
}
