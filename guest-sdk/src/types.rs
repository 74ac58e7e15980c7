//! The Rust side of `portcullis:host/types`: what a tool can return beside plain values.

pub use crate::Error;

/// A block of MCP content. A tool may return one, or a list of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// Plain text.
    Text(String),
    /// A picture.
    Image(Media),
    /// A sound.
    Audio(Media),
    /// Something that the client may fetch for itself.
    Link(Link),
    /// A named text that travels with the result.
    Document(Document),
}

/// Bytes with a media type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Media {
    /// Such as `image/png`.
    pub mime_type: String,
    /// The raw bytes, not base64.
    pub data: Vec<u8>,
}

/// Something that the client may fetch for itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// Where it is.
    pub uri: String,
    /// What to call it.
    pub name: String,
}

/// A named text that travels with the result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// What identifies it.
    pub uri: String,
    /// Such as `text/markdown`.
    pub mime_type: String,
    /// The whole text.
    pub text: String,
}

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// A picture, from its media type and raw bytes.
    pub fn image(mime_type: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        Self::Image(Media {
            mime_type: mime_type.into(),
            data: data.into(),
        })
    }

    /// A sound, from its media type and raw bytes.
    pub fn audio(mime_type: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        Self::Audio(Media {
            mime_type: mime_type.into(),
            data: data.into(),
        })
    }
}
