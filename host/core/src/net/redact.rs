//! Takes secrets out of what a server sends back.

use std::ops::Range;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use regex::bytes::{Regex, RegexBuilder};

use crate::{Error, Result};

const MARK: &[u8] = b"[redacted]";
/// The longest way to write one byte that the pattern knows: `&#x002F;`.
const LONGEST_ESCAPE: usize = 8;
/// The most bytes that an ASCII character takes, in UTF-32. There and in UTF-16, all but one of them are NUL.
const WIDEST_UNIT: usize = 4;

/// Finds secrets as they are, and as JSON, a URL or HTML would escape them, in any letter case, and in UTF-8, UTF-16
/// or UTF-32 of either byte order. What a response says of its charset is not relied on.
pub(super) struct Redactor {
    pattern: Regex,
    /// No match has more characters than this.
    reach: usize,
    /// The body has had a NUL, so it may be UTF-16 or UTF-32.
    wide: bool,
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
            wide: false,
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
        self.wide |= part.contains(&0);
        let reach = self.reach * if self.wide { WIDEST_UNIT } else { 1 };
        // Waiting for twice the reach keeps a body that trickles in from being searched over and over.
        let settled = if self.held.len() < 2 * reach {
            0
        } else {
            self.held.len() - reach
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
            .matches()
            .iter()
            .take_while(|found| found.start < settled)
        {
            // The mark is spaced like the secret, so that the text after it still decodes.
            let after_first = self.held[found.start + 1..].iter().take(WIDEST_UNIT - 1);
            let gap = vec![0; after_first.take_while(|byte| **byte == 0).count()];
            safe.extend_from_slice(&self.held[done..found.start]);
            safe.extend(Vec::from_iter(MARK.chunks(1)).join(&gap[..]));
            done = found.end;
        }
        let end = settled.max(done);
        safe.extend_from_slice(&self.held[done..end]);
        self.held.drain(..end);
        safe.into()
    }

    /// Where the secrets are in what is held, reading it as if it had no NULs.
    fn matches(&self) -> Vec<Range<usize>> {
        let search = |text| self.pattern.find_iter(text).map(|found| found.range());
        if !self.wide {
            return search(&self.held).collect();
        }
        let (places, narrow): (Vec<usize>, Vec<u8>) = self
            .held
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, byte)| *byte != 0)
            .unzip();
        let widened = |found: Range<usize>| places[found.start]..places[found.end - 1] + 1;
        search(&narrow).map(widened).collect()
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
    let plus = if byte == b' ' { r"\+|" } else { "" };
    // HTML has a name for nearly every sign, such as `&amp;`, `&sol;` and `&lowbar;`.
    format!(
        r"(?:%(?:25)?{byte:02x}|\\u00{byte:02x}|&#x0{{0,2}}{byte:02x};|&#0{{0,2}}{byte};|&[a-z]{{2,6}};|{plus}\\{{0,3}}\x{byte:02x})"
    )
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
            "sk&sol;9&plus;a&equals;&amp;Z",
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
    fn a_secret_is_found_in_utf16_and_utf32_of_either_byte_order() {
        let text = format!("{SECRET}{}sk%2F9%2ba%3D%26Z {SECRET}", "-".repeat(200));
        let expected = format!("[redacted]{}[redacted] [redacted]", "-".repeat(200));
        for unit in ["_\0", "\0_", "_\0\0\0", "\0\0\0_"] {
            let widen = |text: &str| -> String {
                text.chars()
                    .map(|c| unit.replace('_', &c.to_string()))
                    .collect()
            };
            for part_size in [1, 2, 3, 7, 64, 5000] {
                let redactor = &mut Redactor::new(vec![SECRET]).unwrap();
                assert_eq!(
                    redacted(redactor, &widen(&text), part_size),
                    widen(&expected)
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
