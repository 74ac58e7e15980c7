//! Replaces text in a file's bytes, and leaves every other byte as it was.

use std::borrow::Cow;
use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use memchr::{memchr, memchr_iter, memmem, memrchr};
use portcullis_sdk::{Error, Result};

use crate::read::refuse_binary;

const LINES_NAMED: usize = 10;

/// Both texts are kept with LF line ends, since a caller cannot be expected to know the file's.
pub struct Replacement {
    old: String,
    new: String,
    all: bool,
}

pub struct Replaced {
    /// The whole new file, in its own encoding.
    pub bytes: Vec<u8>,
    pub occurrences: usize,
    pub first_line: usize,
}

impl Replaced {
    /// The new file as text, for a question.
    pub fn text(&self) -> Cow<'_, str> {
        UTF_8.decode(&self.bytes).0
    }
}

impl Replacement {
    pub fn new(old: &str, new: &str, all: bool) -> Result<Self> {
        let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
        if old.is_empty() {
            return Err(Error::failed(
                "`old` is empty. Use create or overwrite for a whole file.",
            ));
        }
        if old == new {
            return Err(Error::failed(
                "`old` and `new` are the same, apart from any line ends.",
            ));
        }
        Ok(Self { old, new, all })
    }

    pub fn apply(&self, file: &[u8]) -> Result<Replaced> {
        let (encoding, bom) = Encoding::for_bom(file).unwrap_or((UTF_8, 0));
        let (bom, body) = file.split_at(bom);
        let mut replaced = if encoding == UTF_8 {
            if !self.new.is_ascii() && str::from_utf8(body).is_err() {
                refuse_binary(body)?;
                return Err(Error::failed(
                    "this is not UTF-8, so only ASCII can be put in it",
                ));
            }
            self.apply_to_text(body)?
        } else {
            let text = encoding.decode_without_bom_handling_and_without_replacement(body);
            let text = text.ok_or_else(|| Error::failed("this is not valid UTF-16"))?;
            let mut replaced = self.apply_to_text(text.as_bytes())?;
            let unit = if encoding == UTF_16LE {
                u16::to_le_bytes
            } else {
                u16::to_be_bytes
            };
            let text = String::from_utf8_lossy(&replaced.bytes);
            replaced.bytes = text.encode_utf16().flat_map(unit).collect();
            replaced
        };
        replaced.bytes.splice(..0, bom.iter().copied());
        Ok(replaced)
    }

    fn apply_to_text(&self, text: &[u8]) -> Result<Replaced> {
        refuse_binary(text)?;
        let (plain, crlfs) = without_crs(text);
        let first_line = line_at(&plain, self.first_match(&plain)?);
        let original = |at: usize| at + crlfs.partition_point(|&crlf| crlf < at);

        let mut bytes = Vec::with_capacity(text.len() + self.new.len());
        let (mut copied, mut occurrences) = (0, 0);
        // The end of the line that the latest match is in, kept so that a long line is scanned once.
        let mut line_end = (0, "\n");
        for at in memmem::find_iter(&plain, &self.old) {
            let (start, end) = (original(at), original(at + self.old.len()));
            if line_end.0 <= start {
                line_end = line_end_near(text, start);
            }
            bytes.extend_from_slice(&text[copied..start]);
            self.write_new(
                &String::from_utf8_lossy(&text[start..end]),
                line_end.1,
                &mut bytes,
            );
            copied = end;
            occurrences += 1;
        }
        bytes.extend_from_slice(&text[copied..]);
        Ok(Replaced {
            bytes,
            occurrences,
            first_line,
        })
    }

    fn first_match(&self, plain: &[u8]) -> Result<usize> {
        let mut starts = overlapping(plain, &self.old);
        let Some(first) = starts.next() else {
            let line = self
                .old
                .lines()
                .map(str::trim)
                .find(|line| !line.is_empty());
            let hint = match line.and_then(|line| name_lines(plain, line)) {
                Some(lines) => {
                    format!("Its first line is at {lines}; check the rest, and the spaces")
                }
                None => "Read the file again, and copy the text exactly".into(),
            };
            return Err(Error::failed(format!("`old` was not found. {hint}.")));
        };
        if !self.all && starts.next().is_some() {
            let lines = name_lines(plain, &self.old).unwrap_or_default();
            return Err(Error::failed(format!(
                "`old` occurs more than once, at {lines}, so nothing was changed. \
                 Include more of the text around it, or set replace_all."
            )));
        }
        Ok(first)
    }

    /// Writes `new` in place of `matched`. A line that survives keeps its own line end, even in a
    /// file that mixes them, and any other takes that of the line it replaces.
    fn write_new(&self, matched: &str, nearby: &str, bytes: &mut Vec<u8>) {
        let old: Vec<_> = matched
            .split_inclusive('\n')
            .filter_map(split_line_end)
            .collect();
        let by_text: BTreeMap<_, _> = old.iter().copied().collect();
        for (index, line) in self.new.split_inclusive('\n').enumerate() {
            let Some(line) = line.strip_suffix('\n') else {
                return bytes.extend_from_slice(line.as_bytes());
            };
            let end = match old.get(index).or(old.last()) {
                Some(&(text, end)) if text == line => end,
                Some(&(_, end)) => by_text.get(line).copied().unwrap_or(end),
                None => nearby,
            };
            bytes.extend_from_slice(line.as_bytes());
            bytes.extend_from_slice(end.as_bytes());
        }
    }
}

fn split_line_end(line: &str) -> Option<(&str, &str)> {
    ["\r\n", "\n"]
        .into_iter()
        .find_map(|end| Some((line.strip_suffix(end)?, end)))
}

/// The text with CRLF as LF, and where in that text those line ends are.
fn without_crs(text: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let (mut plain, mut crlfs, mut copied) = (Vec::with_capacity(text.len()), Vec::new(), 0);
    for at in memmem::find_iter(text, "\r\n") {
        plain.extend_from_slice(&text[copied..at]);
        crlfs.push(plain.len());
        copied = at + 1;
    }
    plain.extend_from_slice(&text[copied..]);
    (plain, crlfs)
}

/// Where the line that holds `at` stops, and its line end, or that of the line before if it has none.
fn line_end_near(text: &[u8], at: usize) -> (usize, &'static str) {
    let next = memchr(b'\n', &text[at..]).map(|end| at + end);
    let crlf = next
        .or_else(|| memrchr(b'\n', text))
        .is_some_and(|end| text[..end].ends_with(b"\r"));
    (next.unwrap_or(text.len()), if crlf { "\r\n" } else { "\n" })
}

/// Matches that overlap count too: `aa` is ambiguous in `aaa`.
fn overlapping<'a>(text: &'a [u8], needle: &'a str) -> impl Iterator<Item = usize> + 'a {
    let mut from = 0;
    std::iter::from_fn(move || {
        let at = from + memmem::find(text.get(from..)?, needle.as_bytes())?;
        from = at + 1;
        Some(at)
    })
}

fn line_at(text: &[u8], at: usize) -> usize {
    memchr_iter(b'\n', &text[..at]).count() + 1
}

fn name_lines(text: &[u8], needle: &str) -> Option<String> {
    let mut starts = overlapping(text, needle);
    let named = starts.by_ref().take(LINES_NAMED);
    let mut lines: Vec<_> = named.map(|at| line_at(text, at).to_string()).collect();
    lines.dedup();
    let noun = if lines.len() == 1 { "line" } else { "lines" };
    let more = if starts.next().is_some() {
        " and more"
    } else {
        ""
    };
    (!lines.is_empty()).then(|| format!("{noun} {}{more}", lines.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(file: impl AsRef<[u8]>, old: &str, new: &str) -> Result<Vec<u8>> {
        Ok(Replacement::new(old, new, false)?
            .apply(file.as_ref())?
            .bytes)
    }

    #[test]
    fn line_ends_follow_the_file_and_not_the_caller() {
        assert_eq!(
            edit("a\r\nb\r\n", "a\nb", "x\ny\nz").unwrap(),
            b"x\r\ny\r\nz\r\n"
        );
        assert_eq!(edit("a\nb\n", "a\r\nb", "x\r\ny").unwrap(), b"x\ny\n");
        assert_eq!(edit("a\r\nb", "b", "b\nc").unwrap(), b"a\r\nb\r\nc");
        assert_eq!(edit("a\r\nb\r\n", "\nb", "").unwrap(), b"a\r\n");
    }

    #[test]
    fn surviving_lines_keep_their_own_ends_in_a_mixed_file() {
        let edited = edit("a\r\nb\nc\r\nd\n", "a\nb\nc\n", "new\na\nb\nc\n");
        assert_eq!(edited.unwrap(), b"new\r\na\r\nb\nc\r\nd\n");
    }

    #[test]
    fn the_bom_and_the_encoding_are_kept() {
        assert_eq!(edit("\u{feff}a", "a", "é").unwrap(), "\u{feff}é".as_bytes());
        assert_eq!(
            edit(b"\xff\xfea\0\r\0\n\0", "a", "é\n").unwrap(),
            b"\xff\xfe\xe9\0\r\0\n\0\r\0\n\0"
        );
        assert_eq!(edit(b"\xfe\xff\0a", "a", "b").unwrap(), b"\xfe\xff\0b");
        assert_eq!(edit(b"caf\xe9 x", "x", "y").unwrap(), b"caf\xe9 y");
    }

    #[test]
    fn text_that_would_mix_encodings_is_refused() {
        assert!(
            edit(b"caf\xe9 x", "x", "é")
                .unwrap_err()
                .message()
                .contains("not UTF-8")
        );
        assert!(
            edit(b"x\0", "x", "y")
                .unwrap_err()
                .message()
                .contains("binary")
        );
    }

    #[test]
    fn an_ambiguous_match_names_its_lines() {
        assert!(
            edit("x\ny\nx\n", "x", "z")
                .unwrap_err()
                .message()
                .contains("at lines 1, 3,")
        );
        assert!(
            edit("aaa", "aa", "b")
                .unwrap_err()
                .message()
                .contains("more than once")
        );
    }

    #[test]
    fn a_missing_match_points_at_a_near_one() {
        let error = edit("x\n\tif a {\n\t\tb\n", "  if a {\n    b", "c").unwrap_err();
        assert!(
            error.message().contains("first line is at line 2"),
            "{error}"
        );
    }

    #[test]
    fn replace_all_counts_what_it_replaced() {
        let replaced = Replacement::new("x", "1\n2", true)
            .unwrap()
            .apply(b"\nx\r\nx\n")
            .unwrap();
        assert_eq!(replaced.bytes, b"\n1\r\n2\r\n1\n2\n");
        assert_eq!((replaced.occurrences, replaced.first_line), (2, 2));
    }
}
