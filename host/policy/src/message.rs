//! Errors, suggestions, and text that is safe to show.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

/// A rule, name or action that is not well formed. The message says what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", printable(.0))]
pub struct Invalid(pub(crate) String);

impl Invalid {
    pub(crate) fn new(what: impl Into<String>) -> Self {
        Self(what.into())
    }

    /// Names the nearest valid word, or lists the first few when none is near.
    pub(crate) fn unknown<'a>(
        noun: &str,
        word: &str,
        among: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const LISTED: usize = 12;
        let among: Vec<&str> = among.into_iter().collect();
        let help = match nearest(word, among.iter().copied()) {
            Some(near) => format!(". Did you mean `{near}`?"),
            None if among.is_empty() => String::new(),
            None => format!(
                ". Expected one of: {}{}",
                among[..among.len().min(LISTED)].join(", "),
                if among.len() > LISTED { ", ..." } else { "" }
            ),
        };
        Self(format!("unknown {noun} `{}`{help}", shortened(word)))
    }
}

/// A fault in a file, shown as `file:line: what. Did you mean ...?`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileError {
    /// The file at fault.
    pub file: PathBuf,
    /// The line, counted from 1, where one is known.
    pub line: Option<usize>,
    /// What is wrong, with any suggestion.
    pub message: String,
}

impl FileError {
    /// A fault in `file`.
    pub fn new(file: &Path, line: Option<usize>, message: impl fmt::Display) -> Self {
        Self {
            file: file.to_owned(),
            line,
            message: message.to_string(),
        }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.file.as_os_str().is_empty() {
            write!(f, "{}: ", position(&self.file, self.line))?;
        }
        f.write_str(&printable(&self.message))
    }
}

impl std::error::Error for FileError {}

/// `file:line`, or the file alone.
pub(crate) fn position(file: &Path, line: Option<usize>) -> String {
    let file = file.to_string_lossy();
    match line {
        Some(line) => format!("{}:{line}", printable(&file)),
        None => printable(&file).into_owned(),
    }
}

/// Enough of a text to recognise it in a message.
pub(crate) fn shortened(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

/// The word among `among` that `word` is most likely a misspelling of, if any is near.
pub fn nearest<'a>(word: &str, among: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest_within(word, among, (word.len() + 1).div_euclid(3).clamp(1, 4))
}

/// The nearest word that is at most `edits` slips of the hand away.
pub(crate) fn nearest_within<'a>(
    word: &str,
    among: impl IntoIterator<Item = &'a str>,
    edits: usize,
) -> Option<&'a str> {
    // The distance takes quadratic time, and nothing this long is a name.
    if word.len() > 256 {
        return None;
    }
    let word = word.to_lowercase();
    among
        .into_iter()
        .filter(|other| other.len().abs_diff(word.len()) <= edits)
        .map(|other| (strsim::osa_distance(&word, &other.to_lowercase()), other))
        .filter(|(distance, _)| *distance <= edits)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, other)| other)
}

/// Escapes whatever could move the cursor, reorder the text or hide in it.
pub fn printable(text: &str) -> Cow<'_, str> {
    // Nearly all text is plain ASCII, which can be checked many bytes at a time.
    let is_plain = text
        .bytes()
        .fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_hidden(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// Control characters, line separators, and Unicode's default-ignorable marks.
pub(crate) fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}'
            | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}
