//! Where bytes come from, and fetching them under a cap. They stay in memory until they are installed.

use std::fmt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use portcullis_policy::printable;
use url::Url;

use super::Installs;
use crate::http_client::explain;
use crate::install::reviewed_list::{Location, without_login};
use crate::install::store::MAX_BYTES;
use crate::watched::read_plain_file;
use crate::{Error, ErrorKind, Result, bundled};

#[derive(Clone, Debug)]
pub(super) enum Source {
    Bundled(String),
    File(PathBuf),
    Http(Url),
    Oci(oci_client::Reference),
}

impl Source {
    /// A source as a person types it. A relative path starts at `folder`.
    pub(super) fn parse(text: &str, folder: &Path) -> Result<Self> {
        let bad = |why: &dyn fmt::Display| {
            Error::usage(format!("`{}` is not a source: {why}", printable(text)))
        };
        if let Some(name) = text.strip_prefix("bundled:") {
            return Ok(Self::Bundled(name.to_owned()));
        }
        let Some((scheme, rest)) = text.split_once("://") else {
            return std::path::absolute(folder.join(text))
                .map(|path| Self::File(crate::fs::resolve(&path, false).path))
                .map_err(|cause| bad(&cause));
        };
        match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" => text.parse().map(Self::Http).map_err(|cause| bad(&cause)),
            "oci" => rest.parse().map(Self::Oci).map_err(|cause| bad(&cause)),
            _ => Err(bad(
                &"write a file's path, or start with https://, http:// or oci://",
            )),
        }
    }

    /// A source as a list writes it. A path in a remote list is on that list's server, and never on this machine.
    pub(super) fn listed(text: &str, list: &Location) -> Result<Self> {
        let folder = match list {
            Location::Own(file) | Location::File(file) => file.parent(),
            Location::Shipped | Location::Remote { .. } => None,
        };
        match (Self::parse(text, folder.unwrap_or(Path::new("/")))?, list) {
            (Self::File(_), Location::Remote { url, .. }) => {
                let url = url
                    .join(text)
                    .ok()
                    .filter(|url| matches!(url.scheme(), "http" | "https"));
                url.map(Self::Http).ok_or_else(|| {
                    Error::usage(format!(
                        "{list} has a source that is not a URL: {}",
                        printable(text)
                    ))
                })
            }
            (source, _) => Ok(source),
        }
    }

    /// The text that [`parse`](Self::parse) reads back. Unlike the displayed one, it keeps a URL's login.
    pub(super) fn written(&self) -> String {
        if let Self::Http(url) = self {
            url.to_string()
        } else {
            self.to_string()
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bundled(name) => write!(f, "bundled:{name}"),
            Self::File(path) => path.display().fmt(f),
            Self::Http(url) => without_login(url).fmt(f),
            Self::Oci(reference) => write!(f, "oci://{reference}"),
        }
    }
}

impl Installs<'_> {
    pub(super) async fn fetch(&self, source: &Source) -> Result<Vec<u8>> {
        let not_found = || {
            Error::new(
                ErrorKind::NotFound,
                format!("{} does not exist", printable(&source.to_string())),
            )
        };
        match source {
            Source::Bundled(name) => bundled::on_the_list(name)
                .map(<[u8]>::to_vec)
                .ok_or_else(not_found),
            Source::File(path) => match read_plain_file(path, MAX_BYTES) {
                Ok(file) => Ok(file.ok_or_else(not_found)?.0),
                Err(cause) if cause.kind() == std::io::ErrorKind::FileTooLarge => {
                    Err(too_large(source, MAX_BYTES))
                }
                Err(cause) => Err(Error::usage(Error::at("read", path)(cause))),
            },
            Source::Http(url) => self.download(url, MAX_BYTES).await,
            Source::Oci(reference) => self.pull(reference).await,
        }
    }

    pub(super) async fn download(&self, url: &Url, limit: u64) -> Result<Vec<u8>> {
        let source = Source::Http(url.clone());
        let client = self.host().snapshot()?.http.for_downloads()?;
        let response = client
            .get(url.clone())
            .send()
            .await
            .and_then(reqwest::Response::error_for_status);
        let response = response.map_err(|cause| cannot_fetch(&source, &cause.without_url()))?;
        let length = response.content_length();
        self.receive(
            &source,
            length,
            limit,
            response
                .bytes_stream()
                .map(|chunk| chunk.map_err(reqwest::Error::without_url)),
        )
        .await
    }

    pub(super) async fn receive<E: std::error::Error + 'static>(
        &self,
        source: &Source,
        length: Option<u64>,
        limit: u64,
        chunks: impl Stream<Item = Result<Bytes, E>>,
    ) -> Result<Vec<u8>> {
        if length.is_some_and(|length| length > limit) {
            return Err(too_large(source, limit));
        }
        let (message, mut bytes) = (format!("Downloading {source}"), Vec::new());
        let mut chunks = std::pin::pin!(chunks);
        let ended = loop {
            self.progress(&message, bytes.len() as u64, length);
            match chunks.next().await {
                None => break Ok(()),
                Some(Err(cause)) => break Err(cannot_fetch(source, &cause)),
                Some(Ok(chunk)) if (bytes.len() + chunk.len()) as u64 > limit => {
                    break Err(too_large(source, limit));
                }
                Some(Ok(chunk)) => bytes.extend_from_slice(&chunk),
            }
        };
        self.progress(&message, bytes.len() as u64, Some(bytes.len() as u64));
        ended.map(|()| bytes)
    }
}

fn too_large(source: &Source, limit: u64) -> Error {
    Error::new(
        ErrorKind::Limit,
        format!(
            "{} is over the limit of {} MiB",
            printable(&source.to_string()),
            limit >> 20
        ),
    )
}

pub(super) fn cannot_fetch(source: &Source, cause: &(dyn std::error::Error + 'static)) -> Error {
    Error::failed(format!(
        "cannot fetch {}: {}",
        printable(&source.to_string()),
        explain(cause)
    ))
}
