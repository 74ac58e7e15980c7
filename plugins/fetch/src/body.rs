//! Turns a response's body into text, and text into pages.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use portcullis_sdk::http::Response;
use portcullis_sdk::{Error, Result};

use crate::markdown::to_markdown;

/// A page and its parsed tree must both fit in a call's default memory.
const MAX_BYTES: usize = 16 << 20;
/// How far into a page browsers look for `<meta charset>`.
const HEAD_BYTES: usize = 1024;

pub struct Body {
    /// In lower case.
    content_type: String,
    bytes: Vec<u8>,
}

impl Body {
    pub fn read(response: Response) -> Result<Self> {
        let content_type = response
            .header("content-type")
            .unwrap_or_default()
            .to_ascii_lowercase();
        let mut bytes = Vec::new();
        response
            .take(MAX_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        Ok(Self {
            content_type,
            bytes,
        })
    }

    pub fn text(&self, markdown: bool) -> Result<String> {
        if self.bytes.len() > MAX_BYTES {
            return Err(Error::failed(
                "the body is larger than 16 MiB. Ask for part of it with a Range header.",
            ));
        }
        let media_type = self
            .content_type
            .split(';')
            .next()
            .unwrap_or_default()
            .trim();
        let html = matches!(media_type, "text/html" | "application/xhtml+xml");
        let head = String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(HEAD_BYTES)]);
        let declared = charset(&self.content_type).or_else(|| {
            charset(&head.to_ascii_lowercase())
                .filter(|_| html)
                .map(Encoding::output_encoding)
        });
        let (text, encoding, malformed) = declared.unwrap_or(UTF_8).decode(&self.bytes);
        // The host looks for secrets as ASCII and UTF-16. ISO-2022-JP can split one with bytes that decode to nothing.
        if !encoding.is_ascii_compatible() && ![UTF_16LE, UTF_16BE].contains(&encoding) {
            return Err(Error::failed(format!(
                "the body is in {}, which is not decoded, because a secret in it could not be redacted.",
                encoding.name()
            )));
        }

        if text.contains('\0')
            || (malformed && !media_type.starts_with("text/") && !is_structured(media_type))
        {
            let kind = if media_type.is_empty() {
                "no stated type"
            } else {
                media_type
            };
            let size = self.bytes.len();
            return Err(Error::failed(format!(
                "the body is binary ({kind}, {size} bytes), not text."
            )));
        }
        let mut text = if html && markdown {
            to_markdown(&text)
        } else {
            text.into_owned()
        };
        if malformed {
            text += &format!(
                "\n[This is not valid {}. Other bytes are shown as \u{fffd}.]\n",
                encoding.name()
            );
        }
        Ok(text)
    }
}

fn is_structured(media_type: &str) -> bool {
    ["json", "xml", "javascript"]
        .iter()
        .any(|ending| media_type.ends_with(ending))
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let label = text
        .split_once("charset=")?
        .1
        .trim_start_matches(['"', '\'']);
    Encoding::for_label_no_replacement(
        label
            .split(['"', '\'', ';', ' ', '/', '>'])
            .next()?
            .as_bytes(),
    )
}

/// At most `size` bytes, ending at a line if one ends in the second half, and the rest.
fn split(text: &str, size: usize) -> (&str, &str) {
    if text.len() <= size {
        return (text, "");
    }
    let most = text.floor_char_boundary(size);
    let line = text[..most].rfind('\n').filter(|end| *end >= size / 2);
    text.split_at(line.map_or(most, |end| end + 1))
}

fn with_note(text: &str, note: &str) -> String {
    format!(
        "{text}{}[{note}]\n",
        if text.ends_with('\n') { "" } else { "\n" }
    )
}

/// The start of the text, with a note if there is more.
pub fn start(text: &str, size: usize) -> String {
    match split(text, size) {
        (all, "") => all.into(),
        (start, rest) => with_note(
            start,
            &format!("Cut here, with {} more bytes left out.", rest.len()),
        ),
    }
}

/// One page of the text, counted from 1, with a note if there are others.
pub fn page(text: &str, number: usize, size: usize) -> Result<String> {
    let next = |(_, rest): &(&str, &'_ str)| !rest.is_empty();
    let pages = std::iter::successors(Some(split(text, size)), |page| {
        next(page).then(|| split(page.1, size))
    });
    let pages: Vec<_> = pages.map(|(page, _)| page).collect();
    let last = pages.len();
    match pages.get(number - 1) {
        None => Err(Error::failed(format!(
            "There is no page {number}; the last is {last}."
        ))),
        Some(page) if last == 1 => Ok((*page).into()),
        Some(page) if number == last => Ok(with_note(page, &format!("Page {number} of {last}."))),
        Some(page) => Ok(with_note(
            page,
            &format!("Page {number} of {last}. Go on with page={}.", number + 1),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(content_type: &str, bytes: impl AsRef<[u8]>) -> Result<String> {
        Body {
            content_type: content_type.into(),
            bytes: bytes.as_ref().into(),
        }
        .text(true)
    }

    #[test]
    fn html_becomes_markdown_without_its_scripts() {
        let html = "<script>x()</script><h1>Hi</h1><ul><li><a href='/a'>Caf&eacute;</a></ul>";
        assert_eq!(text("text/html", html).unwrap(), "# Hi\n\n- [Café](/a)\n");
        assert_eq!(text("text/plain", html).unwrap(), html);
    }

    #[test]
    fn the_charset_comes_from_the_bom_the_header_or_the_page() {
        assert_eq!(
            text("text/plain; charset=\"iso-8859-1\"", b"caf\xe9").unwrap(),
            "café"
        );
        assert_eq!(
            text("text/plain; charset=utf-8", b"\xff\xfe\xe9\0").unwrap(),
            "é"
        );
        assert_eq!(
            text("text/html", b"<META CharSet=windows-1252><p>caf\xe9").unwrap(),
            "café\n"
        );
        assert!(
            text("text/plain", b"caf\xe9")
                .unwrap()
                .contains("not valid UTF-8")
        );
    }

    #[test]
    fn binary_is_named_and_not_shown() {
        let error = text("image/png", b"\x89PNG").unwrap_err();
        assert_eq!(
            error.message(),
            "the body is binary (image/png, 4 bytes), not text."
        );
        assert_eq!(text("application/octet-stream", "plain").unwrap(), "plain");
    }

    #[test]
    fn pages_cover_the_text_and_split_no_character() {
        let text = "one two\néééééé";
        assert_eq!(
            page(text, 1, 9).unwrap(),
            "one two\n[Page 1 of 3. Go on with page=2.]\n"
        );
        assert_eq!(
            page(text, 2, 9).unwrap(),
            "éééé\n[Page 2 of 3. Go on with page=3.]\n"
        );
        assert_eq!(page(text, 3, 9).unwrap(), "éé\n[Page 3 of 3.]\n");
        assert!(page(text, 4, 9).is_err());
        assert_eq!(page("", 1, 9).unwrap(), "");
    }
}
