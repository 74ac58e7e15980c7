//! Patterns. Each kind is read into a sequence of [`Part`]s, which one [`Index`] matches.

mod command;
mod index;
mod path;
mod url;
mod wildcards;

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

pub(crate) use command::CommandPattern;
pub(crate) use index::Index;
pub(crate) use path::{Anchored, Bases, PathPattern};
pub(crate) use url::UrlPattern;

/// A piece of a segment that has wildcards.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    Text(Vec<u8>),
    /// `*`: any bytes but `/`.
    Star,
    /// `**`: any bytes.
    Stars,
}

/// What one segment must be: a name in a path, a word of a command, a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Literal(Vec<u8>),
    Wild(Vec<Piece>),
    /// Any number of segments, or none.
    Many,
}

impl Part {
    /// Any one segment.
    pub fn any() -> Self {
        Self::Wild(vec![Piece::Stars])
    }

    /// Reads `*` and `**`. A backslash makes the next character stand for itself.
    pub fn parse(text: &str) -> Self {
        let (mut pieces, mut literal) = (Vec::new(), Vec::with_capacity(text.len()));
        let mut bytes = text.bytes();
        while let Some(byte) = bytes.next() {
            match (byte, pieces.last_mut()) {
                (b'\\', _) => literal.push(bytes.next().unwrap_or(byte)),
                (b'*', Some(last)) if literal.is_empty() => *last = Piece::Stars,
                (b'*', _) => {
                    pieces.extend(
                        (!literal.is_empty()).then(|| Piece::Text(std::mem::take(&mut literal))),
                    );
                    pieces.push(Piece::Star);
                }
                _ => literal.push(byte),
            }
        }
        if pieces.is_empty() {
            return Self::Literal(literal);
        }
        pieces.extend((!literal.is_empty()).then_some(Piece::Text(literal)));
        Self::Wild(pieces)
    }

    pub fn literal(&self) -> Option<&[u8]> {
        match self {
            Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    /// The text of a part with no wildcard.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.literal()?).ok()
    }

    fn map_text(self, change: impl Fn(&[u8]) -> Vec<u8>) -> Self {
        let piece = |piece| match piece {
            Piece::Text(text) => Piece::Text(change(&text)),
            wildcard => wildcard,
        };
        match self {
            Self::Literal(text) => Self::Literal(change(&text)),
            Self::Wild(pieces) => Self::Wild(pieces.into_iter().map(piece).collect()),
            Self::Many => Self::Many,
        }
    }
}

/// Writes `text` as a pattern for itself, with a backslash before each of `special` too.
pub(crate) fn escape(text: &str, special: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    for c in text.chars() {
        pattern.extend((c == '*' || c == '\\' || special.contains(c)).then_some('\\'));
        pattern.push(c);
    }
    pattern
}

/// One spelling for all the letter cases and Unicode normal forms of a text.
#[inline]
pub(crate) fn fold(text: &[u8]) -> Cow<'_, [u8]> {
    if text
        .iter()
        .all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase())
    {
        text.into()
    } else if text.is_ascii() {
        text.to_ascii_lowercase().into()
    } else {
        fold_unicode(text).into()
    }
}

fn fold_unicode(text: &[u8]) -> Vec<u8> {
    let mut folded = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        // Going through the upper case joins letters that have two lower cases, such as σ and ς.
        let letters = chunk.valid().nfd().flat_map(char::to_lowercase);
        let letters = letters
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase);
        folded.extend(letters.nfd().collect::<String>().bytes());
        folded.extend(chunk.invalid());
    }
    folded
}
