//! Keeps connections for reuse. A connection is found only by the addresses that were just judged, so reusing
//! one never skips the address check.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use super::clearance::{Clearance, Way};
use crate::http_client::{HttpClient, explain};
use crate::{Error, Result};

/// Together these bound the sockets that sit idle.
const MAX_ORIGINS: usize = 32;
const MAX_IDLE_PER_ORIGIN: usize = 4;
const IDLE_TIME: Duration = Duration::from_secs(30);

/// One client for each origin and way to it, the least recently used first.
#[derive(Default)]
pub(crate) struct Pool(Mutex<IndexMap<(http::Uri, Key), reqwest::Client>>);

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Direct(Vec<IpAddr>),
    Proxy(http::Uri),
}

impl Pool {
    /// A client that can connect only where `clearance` says, and follows no redirect.
    pub(super) fn client(
        &self,
        http: &HttpClient,
        clearance: &Clearance,
    ) -> Result<reqwest::Client> {
        let way = match &clearance.way {
            Way::Direct(addresses) => {
                // Name servers rotate their answers.
                let mut sorted = addresses.clone();
                sorted.sort_unstable();
                Key::Direct(sorted)
            }
            Way::Proxy(proxy) => Key::Proxy(proxy.uri().clone()),
        };
        let key = (clearance.origin.clone(), way);
        let kept = self.0.lock().shift_remove(&key);
        let client = kept.map_or_else(|| connector(http, clearance), Ok)?;
        let mut clients = self.0.lock();
        if clients.len() >= MAX_ORIGINS {
            clients.shift_remove_index(0);
        }
        clients.insert(key, client.clone());
        Ok(client)
    }
}

fn connector(http: &HttpClient, clearance: &Clearance) -> Result<reqwest::Client> {
    let failed = |cause: reqwest::Error| Error::failed(explain(&cause));
    let builder = http
        .builder(clearance.action.scheme() == Some("https") || clearance.way.is_secure_proxy())?;
    let builder = builder
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never());
    // An embedding application may turn on reqwest's decoders, which would run outside the cap on a body.
    let builder = builder
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate()
        .http1_only()
        .no_proxy();
    let builder = match &clearance.way {
        Way::Direct(addresses) => builder.dns_resolver(Judged(addresses.as_slice().into())),
        Way::Proxy(proxy) => {
            let through = reqwest::Proxy::all(proxy.uri().to_string()).map_err(failed)?;
            builder.proxy(
                proxy
                    .basic_auth()
                    .into_iter()
                    .cloned()
                    .fold(through, reqwest::Proxy::custom_http_auth),
            )
        }
    };
    builder
        .pool_max_idle_per_host(MAX_IDLE_PER_ORIGIN)
        .pool_idle_timeout(IDLE_TIME)
        .build()
        .map_err(failed)
}

/// Stands in for the name server, so that there is no second look-up that could give another answer.
#[derive(Clone)]
pub(super) struct Judged(pub(super) Arc<[IpAddr]>);

impl Judged {
    /// Port 0 stands for the URL's own.
    pub(super) fn sockets(&self) -> std::vec::IntoIter<SocketAddr> {
        Vec::from_iter(self.0.iter().map(|address| SocketAddr::new(*address, 0))).into_iter()
    }
}

impl Resolve for Judged {
    fn resolve(&self, _: Name) -> Resolving {
        Box::pin(std::future::ready(Ok(Box::new(self.sockets()) as Addrs)))
    }
}
