//! The one HTTP set-up: which certificates to trust and which proxy to use. Nothing is read until it is needed.

use std::error::Error as _;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use portcullis_policy::printable;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::Verifier;

use crate::{Error, Result};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a download may stall.
#[cfg(feature = "installs")]
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct HttpClient {
    extra_ca_certs: Vec<PathBuf>,
    tls: OnceLock<ClientConfig>,
}

impl HttpClient {
    pub(crate) fn new(extra_ca_certs: Vec<PathBuf>) -> Self {
        Self {
            extra_ca_certs,
            tls: OnceLock::new(),
        }
    }

    /// For the host's own downloads, which no plugin steers. It follows redirects, and reads the proxy variables.
    #[cfg(feature = "installs")]
    pub(crate) fn for_downloads(&self) -> Result<reqwest::Client> {
        proxies()?;
        let client = self
            .builder(true)?
            .user_agent(concat!("portcullis/", env!("CARGO_PKG_VERSION")));
        client
            .read_timeout(READ_TIMEOUT)
            .build()
            .map_err(|cause| Error::failed(explain(&cause)))
    }

    /// Without `secure` it trusts nobody, which spares plain http the reading of the system's roots.
    pub(crate) fn builder(&self, secure: bool) -> Result<reqwest::ClientBuilder> {
        Ok(reqwest::Client::builder()
            .tls_backend_preconfigured(self.tls(secure)?)
            .connect_timeout(CONNECT_TIMEOUT))
    }

    /// Trusts the system's roots, or those that `SSL_CERT_FILE` names, and `extra_ca_certs`.
    pub(crate) fn tls(&self, secure: bool) -> Result<ClientConfig> {
        if !secure {
            return Ok(tls_builder()?
                .with_root_certificates(RootCertStore::empty())
                .with_no_client_auth());
        }
        if let Some(tls) = self.tls.get() {
            return Ok(tls.clone());
        }
        let verifier = Verifier::new_with_extra_roots(self.extra_certificates()?, provider()).map_err(|cause| {
            Error::failed(format!("cannot load the certificates to trust ({cause}). Check SSL_CERT_FILE, and `extra_ca_certs` in the settings"))
        })?;
        let tls = tls_builder()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(self.tls.get_or_init(|| tls.with_no_client_auth()).clone())
    }

    /// The certificates of `extra_ca_certs`, for a library that builds its own client. Such a client finds our
    /// crypto provider as the process's default.
    pub(crate) fn extra_certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        provider();
        let mut certificates = Vec::new();
        for file in &self.extra_ca_certs {
            let unusable = |cause: &dyn std::fmt::Display| {
                Error::usage(format!(
                    "cannot use {} of `extra_ca_certs`: {cause}",
                    file.display()
                ))
            };
            let bytes = std::fs::read(file).map_err(|cause| unusable(&cause))?;
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            let found: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes())
                .collect::<Result<_, _>>()
                .map_err(|cause| unusable(&cause))?;
            if found.is_empty() {
                return Err(unusable(
                    &"it holds no certificate in PEM form (-----BEGIN CERTIFICATE-----)",
                ));
            }
            certificates.extend(found);
        }
        Ok(certificates)
    }
}

/// An embedding application's own choice, if it made one, and otherwise ring.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with no more than a C compiler"
)]
fn provider() -> Arc<CryptoProvider> {
    let ring = rustls::crypto::ring::default_provider;
    let _ = ring().install_default();
    CryptoProvider::get_default()
        .cloned()
        .unwrap_or_else(|| Arc::new(ring()))
}

fn tls_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(Error::failed)
}

/// A variable that cannot be understood is an error, because ignoring it would send traffic round the proxy.
fn proxies() -> Result<Matcher> {
    let variable = |name: &str| {
        std::env::var(name)
            .or_else(|_| std::env::var(name.to_lowercase()))
            .unwrap_or_default()
    };
    let matcher = Matcher::builder()
        .all(variable("ALL_PROXY"))
        .http(variable("HTTP_PROXY"))
        .https(variable("HTTPS_PROXY"));
    let strict = matcher.no(variable("NO_PROXY")).build_strict();
    strict.map_err(|cause| Error::usage(format!("{cause}. HTTPS_PROXY, HTTP_PROXY and ALL_PROXY each take a URL such as http://proxy:3128")))
}

/// The proxy that the environment names for a URL.
pub(crate) fn proxy_for(url: &http::Uri) -> Result<Option<Intercept>> {
    match proxies()?.intercept(url) {
        Some(proxy) if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) => {
            Err(Error::usage(format!(
                "the proxy {} is a SOCKS proxy, and only http and https proxies are supported",
                proxy.uri()
            )))
        }
        proxy => Ok(proxy),
    }
}

/// Why a request failed. The libraries' outer errors say only that it did.
pub(crate) fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut words: Vec<String> = Vec::new();
    for cause in causes(error) {
        if let Some(rustls::Error::InvalidCertificate(problem)) = cause.downcast_ref() {
            let advice = match problem {
                rustls::CertificateError::UnknownIssuer => "its issuer is unknown. For a private CA, name its PEM file in `extra_ca_certs` in the settings".to_owned(),
                other => printable(&other.to_string()).into_owned(),
            };
            return format!("the server's certificate is not trusted: {advice}");
        }
        let wrapper = cause
            .downcast_ref::<reqwest::Error>()
            .is_some_and(|outer| outer.source().is_some())
            || cause.is::<hyper_util::client::legacy::Error>();
        let text = cause.to_string();
        if !wrapper && words.last() != Some(&text) {
            words.push(text);
        }
    }
    printable(&words.join(": ")).into_owned()
}

/// An error and all that lies behind it. `io::Error::source` skips the error that it wraps.
pub(crate) fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |&error| {
        match error.downcast_ref::<std::io::Error>() {
            Some(io) => io.get_ref().map(|inner| inner as _),
            None => error.source(),
        }
    })
}
