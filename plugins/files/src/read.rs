//! The `read` tool: a range of lines, from a file of any size.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use portcullis_sdk::{Context, Error, Result, fs};

use crate::report::{MAX_BYTES, count};

const DEFAULT_LINES: u64 = 2000;
const DEFAULT_BYTES: usize = 100 * 1024;

#[derive(Clone, Copy)]
pub struct Range {
    start: u64,
    end: Option<u64>,
    skip_bytes: u64,
}

impl Range {
    pub fn new(start: Option<u32>, end: Option<u32>, skip_bytes: Option<u32>) -> Result<Self> {
        let start = start.unwrap_or(1);
        if start == 0 {
            return Err(Error::failed("`start_line` is counted from 1."));
        }
        if end.is_some_and(|end| end < start) {
            return Err(Error::failed(format!(
                "`end_line` is before line {start}, the start."
            )));
        }
        let skip_bytes = skip_bytes.unwrap_or(0).into();
        Ok(Self {
            start: start.into(),
            end: end.map(u64::from),
            skip_bytes,
        })
    }
}

pub fn read(path: &str, range: Range) -> Result<String> {
    let file = fs::Reader::open(&fs::absolute(path)?).context(path)?;
    excerpt(file, range).context(path)
}

pub fn binary_file() -> Error {
    Error::failed("this is a binary file, not UTF-8 or UTF-16 text with a BOM")
}

/// Text files hold no NUL, once UTF-16 has been decoded.
pub fn refuse_binary(text: &[u8]) -> Result<()> {
    memchr::memchr(0, text).map_or(Ok(()), |_| Err(binary_file()))
}

fn excerpt(file: impl Read, range: Range) -> Result<String> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    let decoded = decoder
        .utf8_passthru(true)
        .strip_bom(true)
        .build_with_buffer(file, [0; 4096])?;
    let mut text = BufReader::new(decoded);

    let lines_before = skip_lines(&mut text, range.start - 1)?;
    if range.start > 1 && text.fill_buf()?.is_empty() {
        let (start, lines) = (range.start, count(lines_before as usize, "line"));
        return Err(Error::failed(format!(
            "there is no line {start}; the file has {lines}"
        )));
    }
    if range.skip_bytes > 0 && !skip_inside_line(&mut text, range.skip_bytes)? {
        return Err(Error::failed(format!(
            "`skip_bytes` is past the end of line {}",
            range.start
        )));
    }

    let last = range.end.unwrap_or(range.start + DEFAULT_LINES - 1);
    let room = if range.end.is_some() {
        MAX_BYTES
    } else {
        DEFAULT_BYTES
    };
    let mut bytes = Vec::new();
    let mut next = range.start;
    while next <= last && bytes.len() < room && !text.fill_buf()?.is_empty() {
        let chunk = text.buffer();
        let chunk = &chunk[..chunk.len().min(room - bytes.len())];
        let mut length = chunk.len();
        for end in memchr::memchr_iter(b'\n', chunk) {
            next += 1;
            if next > last {
                length = end + 1;
                break;
            }
        }
        bytes.extend_from_slice(&chunk[..length]);
        text.consume(length);
    }
    refuse_binary(&bytes)?;

    let complete = text.fill_buf()?.is_empty() || (next > last && range.end.is_some());
    let mut notes = Vec::new();
    if !complete {
        notes.push(cut(&mut bytes, range, next));
    }
    let mut text = String::from_utf8(bytes).unwrap_or_else(|error| {
        notes.insert(
            0,
            "This is not valid UTF-8. Bytes of another encoding are shown as \u{fffd}.".into(),
        );
        String::from_utf8_lossy(error.as_bytes()).into_owned()
    });
    for note in notes {
        let gap = if text.ends_with('\n') { "" } else { "\n" };
        text.extend([gap, "[", &note, "]\n"]);
    }
    Ok(text)
}

/// Ends `bytes` at a whole line, or else at a whole character, and says how to go on.
fn cut(bytes: &mut Vec<u8>, range: Range, next: u64) -> String {
    if let Some(end) = memchr::memrchr(b'\n', bytes) {
        bytes.truncate(end + 1);
        return format!("Cut after line {}. Go on with start_line={next}.", next - 1);
    }
    let broken = bytes
        .utf8_chunks()
        .last()
        .map_or(0, |chunk| chunk.invalid().len());
    bytes.truncate(bytes.len() - broken);
    let skip = range.skip_bytes + bytes.len() as u64;
    format!("Cut inside line {next}. Go on with start_line={next} skip_bytes={skip}.")
}

/// Passes over `length` bytes, and returns whether the line goes on after them.
fn skip_inside_line(text: &mut impl BufRead, length: u64) -> io::Result<bool> {
    let mut part = text.take(length);
    while !part.fill_buf()?.is_empty() {
        let chunk = part.fill_buf()?;
        if memchr::memchr(b'\n', chunk).is_some() {
            return Ok(false);
        }
        let length = chunk.len();
        part.consume(length);
    }
    Ok(!text.fill_buf()?.is_empty())
}

/// Passes over up to `wanted` lines, and returns how many there were.
fn skip_lines(text: &mut impl BufRead, wanted: u64) -> io::Result<u64> {
    let mut skipped = 0;
    let mut inside_line = false;
    while skipped < wanted {
        let chunk = text.fill_buf()?;
        if chunk.is_empty() {
            return Ok(skipped + u64::from(inside_line));
        }
        let ends = || memchr::memchr_iter(b'\n', chunk);
        let here = (ends().count() as u64).min(wanted - skipped);
        skipped += here;
        let last_end = if skipped == wanted {
            ends().nth(here as usize - 1)
        } else {
            None
        };
        let length = last_end.map_or(chunk.len(), |end| end + 1);
        inside_line = !chunk.ends_with(b"\n");
        text.consume(length);
    }
    Ok(skipped)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(file: impl AsRef<[u8]>, start: u32, end: Option<u32>) -> Result<String> {
        excerpt(file.as_ref(), Range::new(Some(start), end, None)?)
    }

    #[test]
    fn a_whole_file_comes_back_unchanged() {
        for file in ["", "a", "a\r\nb\n", "\n\n"] {
            assert_eq!(lines(file, 1, None).unwrap(), file);
        }
    }

    #[test]
    fn a_range_deep_in_a_file_is_exact_and_has_no_note() {
        let file: String = (1..=50_000).map(|n| format!("{n}\n")).collect();
        assert_eq!(
            lines(&file, 40_000, Some(40_001)).unwrap(),
            "40000\n40001\n"
        );
        assert_eq!(lines(&file, 50_000, Some(60_000)).unwrap(), "50000\n");
        let note = "2000\n[Cut after line 2000. Go on with start_line=2001.]\n";
        assert!(lines(&file, 1, None).unwrap().ends_with(note));
    }

    #[test]
    fn a_start_past_the_end_gives_the_number_of_lines() {
        for file in ["a\nb", "a\nb\n"] {
            let error = lines(file, 3, None).unwrap_err();
            assert_eq!(error.message(), "there is no line 3; the file has 2 lines");
        }
    }

    #[test]
    fn a_very_long_line_is_read_in_parts_that_split_no_character() {
        let file = "€".repeat(40_000);
        let first = lines(&file, 1, None).unwrap();
        let (head, note) = first.split_once('\n').unwrap();
        assert_eq!(
            note,
            "[Cut inside line 1. Go on with start_line=1 skip_bytes=102399.]\n"
        );
        let rest = excerpt(
            file.as_bytes(),
            Range::new(None, None, Some(102_399)).unwrap(),
        );
        assert_eq!(head.to_owned() + &rest.unwrap(), file);
    }

    #[test]
    fn skipping_past_the_end_of_the_line_is_refused() {
        for skip in [3, 4, 9] {
            assert!(
                excerpt(
                    &b"ab\ncd\n"[..],
                    Range::new(None, None, Some(skip)).unwrap()
                )
                .is_err()
            );
        }
    }

    #[test]
    fn a_bom_and_utf16_read_like_plain_text() {
        assert_eq!(lines("\u{feff}é\n", 1, None).unwrap(), "é\n");
        assert_eq!(lines(b"\xff\xfea\0\n\0\xe9\0\n\0", 2, None).unwrap(), "é\n");
        assert_eq!(lines(b"\xfe\xff\0a\0\n", 1, None).unwrap(), "a\n");
    }

    #[test]
    fn binary_and_other_encodings_are_named() {
        assert!(
            lines(b"\x89PNG\r\n\0\0", 1, None)
                .unwrap_err()
                .message()
                .contains("binary")
        );
        assert!(
            lines(b"caf\xe9\n", 1, None)
                .unwrap()
                .starts_with("caf\u{fffd}\n[This is not valid")
        );
    }
}
