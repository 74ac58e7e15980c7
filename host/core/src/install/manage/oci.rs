//! Pulls a component from an OCI registry, in the Wasm artifact layout, with Docker's login.

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use portcullis_policy::printable;

use super::Installs;
use super::source::{Source, cannot_fetch};
use crate::http_client::{CONNECT_TIMEOUT, READ_TIMEOUT, causes, proxy_for};
use crate::install::store::MAX_BYTES;
use crate::watched::Watched;
use crate::{Error, Result};

/// The layout's own media type, and the one that tools used before it.
const WASM_LAYERS: [&str; 2] = [
    "application/wasm",
    "application/vnd.wasm.content.layer.v1+wasm",
];

impl Installs<'_> {
    pub(super) async fn pull(&self, reference: &Reference) -> Result<Vec<u8>> {
        let source = Source::Oci(reference.clone());
        // The library reads the proxy variables itself, and would go round one that it cannot understand.
        proxy_for(
            &format!("https://{}", reference.resolve_registry())
                .parse()
                .map_err(Error::usage)?,
        )?;
        let login = login(reference, |warning| self.warn(warning))?;
        let mut client = self.registry_client(ClientProtocol::Https)?;
        let mut manifest = client.pull_image_manifest(reference, &login).await;
        // As with Docker, only a registry on this machine may speak plain HTTP.
        if is_local(reference) && manifest.as_ref().is_err_and(is_not_tls) {
            client = self.registry_client(ClientProtocol::Http)?;
            manifest = client.pull_image_manifest(reference, &login).await;
        }
        let (manifest, _) = manifest.map_err(|cause| match cause {
            OciDistributionError::UnauthorizedError { .. }
            | OciDistributionError::AuthenticationFailure(_) => Error::failed(format!(
                "cannot fetch {source}: the registry wants a valid login. Run `docker login {}`",
                reference.registry()
            )),
            cause => cannot_fetch(&source, &cause),
        })?;
        let layers: Vec<_> = manifest
            .layers
            .iter()
            .filter(|layer| WASM_LAYERS.contains(&layer.media_type.as_str()))
            .collect();
        let [layer] = layers[..] else {
            return Err(Error::usage(format!(
                "{source} is not a Wasm artifact: it has {} layers of type application/wasm, and needs one",
                layers.len()
            )));
        };
        // By digest alone, so that the manifest's `urls` cannot send us to another source.
        let blob = client
            .pull_blob_stream(reference, layer.digest.as_str())
            .await
            .map_err(|cause| cannot_fetch(&source, &cause))?;
        // The stream ends in an error if the registry's digest is wrong. Ours is checked next, and gives both values.
        let chunks = futures::StreamExt::take_while(blob.stream, |chunk| {
            std::future::ready(!chunk.as_ref().is_err_and(|cause| {
                cause
                    .get_ref()
                    .is_some_and(|cause| cause.is::<oci_client::errors::DigestError>())
            }))
        });
        self.receive(&source, blob.content_length, MAX_BYTES, chunks)
            .await
    }

    fn registry_client(&self, protocol: ClientProtocol) -> Result<Client> {
        let certificates = self
            .host()
            .snapshot()?
            .http
            .extra_certificates()?
            .into_iter();
        let config = ClientConfig {
            protocol,
            extra_root_certificates: certificates
                .map(|der| Certificate {
                    encoding: CertificateEncoding::Der,
                    data: der.to_vec(),
                })
                .collect(),
            read_timeout: Some(READ_TIMEOUT),
            connect_timeout: Some(CONNECT_TIMEOUT),
            ..ClientConfig::default()
        };
        Client::try_from(config).map_err(Error::failed)
    }
}

fn is_local(reference: &Reference) -> bool {
    url::Url::parse(&format!("http://{}", reference.registry())).is_ok_and(|url| match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    })
}

/// Whether the server answered with something other than TLS. A bad certificate is not that.
fn is_not_tls(error: &OciDistributionError) -> bool {
    causes(error)
        .any(|cause| matches!(cause.downcast_ref(), Some(rustls::Error::InvalidMessage(_))))
}

fn login(reference: &Reference, warn: impl Fn(&str)) -> Result<RegistryAuth> {
    use CredentialRetrievalError::{
        HelperCommunicationError, HelperFailure, NoCredentialConfigured,
    };
    let server = if reference.registry() == "docker.io" {
        "https://index.docker.io/v1/"
    } else {
        reference.registry()
    };
    // The library would report a missing file as a broken one.
    let folder = std::env::var_os("DOCKER_CONFIG")
        .map(Into::into)
        .or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let Some(file) = folder.map(|folder| folder.join("config.json")) else {
        return Ok(RegistryAuth::Anonymous);
    };
    let Some(config) = Watched::default().read(&file)? else {
        return Ok(RegistryAuth::Anonymous);
    };
    let (config, file) = (encoding_rs::UTF_8.decode(&config).0, file.display());
    match docker_credential::get_credential_from_reader(config.as_bytes(), server) {
        Ok(DockerCredential::UsernamePassword(name, password)) => {
            Ok(RegistryAuth::Basic(name, password))
        }
        Ok(DockerCredential::IdentityToken(_)) => Err(Error::usage(format!(
            "Docker's login for {server} is an identity token, which Portcullis cannot use: log in with a name and a password or access token"
        ))),
        Err(NoCredentialConfigured) => Ok(RegistryAuth::Anonymous),
        // These are the words that the protocol of credential helpers fixes.
        Err(HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(RegistryAuth::Anonymous)
        }
        Err(HelperCommunicationError) => {
            warn(&printable(&format!(
                "cannot run docker-credential-{}, which {file} names, so {server} is tried with no login. Install that helper, or take it out of the file",
                helper_for(server, &config).unwrap_or_default()
            )));
            Ok(RegistryAuth::Anonymous)
        }
        Err(cause) => Err(Error::usage(format!(
            "cannot read Docker's login for {server} from {file}: {}",
            printable(&cause.to_string())
        ))),
    }
}

/// The library does not say which helper it could not run.
fn helper_for(server: &str, config: &str) -> Option<String> {
    let config: serde_json::Value = serde_json::from_str(config).ok()?;
    [&config["credHelpers"][server], &config["credsStore"]]
        .into_iter()
        .find_map(|name| name.as_str().filter(|name| !name.is_empty()))
        .map(str::to_owned)
}
