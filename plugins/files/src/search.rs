//! The `search` tool: lines that match a regular expression.

use std::io::{self, ErrorKind, Read};

use globset::GlobMatcher;
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use portcullis_sdk::fs::{Folder, Kind, Reader};
use portcullis_sdk::{Context, Error, Result};

use crate::read::binary_file;
use crate::report::{MAX_BYTES, Report, one_line};
use crate::walk::{Visitor, Walk, glob_matcher};

/// Minified files would otherwise fill the result with one line.
const SHOWN_LINE_BYTES: usize = 500;
/// A line must fit in memory to be searched, and running out would end the whole call.
const MAX_LINE_BYTES: usize = 64 << 20;

pub struct Search {
    matcher: RegexMatcher,
    searcher: Searcher,
    filter: Option<Filter>,
    report: Report,
}

impl Search {
    pub fn new(pattern: &str, ignore_case: bool, context: u32, limit: u32) -> Result<Self> {
        if pattern.contains('\n') {
            return Err(Error::failed(
                "The pattern holds a newline, but a match lies within one line.",
            ));
        }
        // The matcher wraps the pattern in a group, which would show in its errors and let `a)(b` pass.
        let mut parser = regex_syntax::ParserBuilder::new().utf8(false).build();
        parser.parse(pattern).map_err(not_valid)?;
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(ignore_case)
            .multi_line(true)
            .crlf(true)
            .build(pattern)
            .map_err(not_valid)?;
        let context = (context as usize).min(MAX_BYTES);
        let searcher = SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .before_context(context)
            .after_context(context)
            .heap_limit(Some(MAX_LINE_BYTES))
            .build();
        Ok(Self {
            matcher,
            searcher,
            filter: None,
            report: Report::new(limit)?,
        })
    }

    pub fn run(mut self, path: &str, glob: Option<&str>, include_ignored: bool) -> Result<String> {
        self.filter = glob
            .filter(|glob| !glob.is_empty())
            .map(Filter::new)
            .transpose()?;
        let walk = Walk::request(path, include_ignored)?;
        let start = walk.start.clone();
        let notes = match walk.run(&mut self) {
            Err(error) if error.kind() == ErrorKind::NotADirectory => {
                let binary = Reader::open(&start).and_then(|file| self.file(file, path));
                if binary.context(path)? && self.report.text.is_empty() {
                    return Err(binary_file()).context(path);
                }
                String::new()
            }
            notes => notes.context(path)?,
        };
        Ok(self.report.finish(
            "No matches.",
            "Narrow the search, or raise `limit`.",
            &notes,
        ))
    }

    /// Returns whether the file turned out to be binary.
    fn file(&mut self, file: impl Read, path: &str) -> io::Result<bool> {
        let before = self.report.text.len();
        let mut lines = Lines {
            path,
            matcher: &self.matcher,
            report: &mut self.report,
            last: None,
            gaps: self.searcher.after_context() > 0,
            binary: false,
        };
        self.searcher
            .search_reader(&self.matcher, file, &mut lines)?;
        let binary = lines.binary;
        if binary && self.report.text.len() > before {
            self.report.text += &format!("[The rest of {} is binary.]\n", one_line(path));
        }
        Ok(binary)
    }
}

fn not_valid(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("The pattern is not valid: {error}"))
}

impl Visitor for Search {
    fn wants(&self, relative: &str, kind: Kind) -> bool {
        matches!(kind, Kind::File | Kind::Folder)
            && self
                .filter
                .as_ref()
                .is_none_or(|filter| filter.passes(relative, kind))
    }

    fn visit(&mut self, folder: &Folder, name: &str, shown: &str) -> io::Result<()> {
        self.file(folder.file(name)?, shown).map(drop)
    }

    fn is_done(&self) -> bool {
        self.report.is_cut()
    }
}

/// The `glob` parameter, which reads like ripgrep's `--glob`.
struct Filter {
    pattern: GlobMatcher,
    excludes: bool,
}

impl Filter {
    fn new(glob: &str) -> Result<Self> {
        let (excludes, glob) = glob
            .strip_prefix('!')
            .map_or((false, glob), |glob| (true, glob));
        let anywhere = if glob.trim_end_matches('/').contains('/') {
            ""
        } else {
            "**/"
        };
        let beneath = if glob.ends_with('/') { "**" } else { "" };
        let glob = glob.trim_start_matches("./").trim_start_matches('/');
        Ok(Self {
            pattern: glob_matcher(&[anywhere, glob, beneath].concat())?,
            excludes,
        })
    }

    fn passes(&self, relative: &str, kind: Kind) -> bool {
        (kind == Kind::Folder && !self.excludes) || self.pattern.is_match(relative) != self.excludes
    }
}

/// Writes one file's matches.
struct Lines<'a> {
    path: &'a str,
    matcher: &'a RegexMatcher,
    report: &'a mut Report,
    last: Option<u64>,
    /// Whether `--` goes between lines that are not neighbours.
    gaps: bool,
    binary: bool,
}

impl Lines<'_> {
    fn write(&mut self, mark: char, number: Option<u64>, line: &[u8]) {
        let number = number.unwrap_or(0);
        let text = &mut self.report.text;
        if self.gaps && !text.is_empty() && self.last.is_none_or(|last| last + 1 != number) {
            text.push_str("--\n");
        }
        self.last = Some(number);

        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let (mut start, mut end) = (0, line.len());
        if line.len() > SHOWN_LINE_BYTES {
            let found = self
                .matcher
                .find(line)
                .ok()
                .flatten()
                .map_or(0, |found| found.start());
            let whole = |at: usize| {
                let starts_character =
                    |&at: &usize| line.get(at).is_none_or(|byte| byte & 0xc0 != 0x80);
                (at..at + 4)
                    .find(starts_character)
                    .unwrap_or(at)
                    .min(line.len())
            };
            start = whole(found.saturating_sub(SHOWN_LINE_BYTES / 4));
            end = whole(start + SHOWN_LINE_BYTES);
        }
        let cut = |cut: bool| if cut { "[…]" } else { "" };
        *text += &format!(
            "{}{mark}{number}{mark}{}{}{}\n",
            one_line(self.path),
            cut(start > 0),
            String::from_utf8_lossy(&line[start..end]),
            cut(end < line.len()),
        );
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        if self.report.admit() {
            self.write(':', found.line_number(), found.bytes());
        }
        Ok(!self.report.is_cut())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        let leads_to_a_match = *line.kind() == grep_searcher::SinkContextKind::Before;
        if self.report.text.len() >= MAX_BYTES || (leads_to_a_match && self.report.is_full()) {
            self.report.cut();
        } else {
            self.write('-', line.line_number(), line.bytes());
        }
        Ok(!self.report.is_cut())
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.binary = true;
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(pattern: &str, context: u32, limit: u32, file: impl AsRef<[u8]>) -> String {
        let mut search = Search::new(pattern, false, context, limit).unwrap();
        search.file(file.as_ref(), "f").unwrap();
        search.report.finish("None.", "More.", "")
    }

    #[test]
    fn anchors_work_however_the_file_was_saved() {
        for file in [
            &b"a\nb\n"[..],
            b"a\r\nb\r\n",
            b"\xef\xbb\xbfa\nb",
            b"\xff\xfea\0\r\0\n\0b\0",
        ] {
            assert_eq!(search("^[ab]$", 0, 9, file), "f:1:a\nf:2:b\n");
        }
    }

    #[test]
    fn context_is_marked_and_gaps_are_shown() {
        assert_eq!(
            search("x", 1, 9, "x\n2\n3\n4\nx\n"),
            "f:1:x\nf-2-2\n--\nf-4-4\nf:5:x\n"
        );
    }

    #[test]
    fn the_limit_leaves_no_context_without_its_match() {
        let expected = "f:1:x\nf-2-2\n[Stopped after 1 result; there is more. More.]\n";
        assert_eq!(search("x", 1, 1, "x\n2\n3\n4\nx\n"), expected);
    }

    #[test]
    fn a_long_line_is_shown_around_its_match() {
        let found = search("needle", 0, 9, format!("{0}needle{0}", "€".repeat(9000)));
        assert!(
            found.starts_with("f:1:[…]€") && found.ends_with("€[…]\n"),
            "{found}"
        );
        assert!(found.contains("needle") && found.len() < 600);
    }

    #[test]
    fn binary_files_give_no_lines() {
        assert_eq!(search("x", 0, 9, "abc\0\nx\n"), "None.\n");
    }

    #[test]
    fn a_filter_without_a_slash_applies_at_any_depth() {
        let passes = |glob, path, kind| Filter::new(glob).unwrap().passes(path, kind);
        assert!(passes("*.rs", "a/b.rs", Kind::File) && passes("*.rs", "a", Kind::Folder));
        assert!(!passes("src/*.rs", "a/src/b.rs", Kind::File));
        assert!(passes("src/", "src/a/b", Kind::File));
        assert!(!passes("!vendor", "a/vendor", Kind::Folder));
        assert!(passes("!*.md", "a.rs", Kind::File) && !passes("!*.md", "a.md", Kind::File));
    }
}
