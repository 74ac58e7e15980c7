//! A plain stream of bytes to a host and port, for a child's proxy.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::net::SocketAddr;
use std::task::{Context, Poll};

use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::{HttpConnector, proxy};
use hyper_util::rt::TokioIo;
use portcullis_policy::NetAction;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_service::Service;

use super::clearance::Way;
use super::pool::Judged;
use crate::call::Call;
use crate::http_client::{CONNECT_TIMEOUT, explain};
use crate::{Error, Result};

/// An open connection, direct or through the upstream proxy.
pub(crate) trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// Who reads what is written to a connection.
pub(crate) enum FarEnd {
    Server,
    /// The upstream proxy, which takes a plain request with its whole URL and these credentials.
    Proxy(Option<http::HeaderValue>),
}

impl Call {
    /// Authorizes `action`, by name and then by address, and connects. No secret is added. A question blocks on
    /// the database, so this must be polled on the call's own thread.
    pub(crate) async fn connect(&self, action: NetAction) -> Result<(Box<dyn Connection>, FarEnd)> {
        let clearance = self.clear(action).await?;
        let target = clearance.origin.clone();
        let failed = |cause: &(dyn std::error::Error + 'static)| {
            Error::failed(clearance.no_answer(&explain(cause)))
        };
        let connecting = async {
            let upstream = match &clearance.way {
                Way::Direct(addresses) => {
                    let mut direct = configured(HttpConnector::new_with_resolver(Judged(
                        addresses.as_slice().into(),
                    )));
                    let stream = direct.call(target).await.map_err(|cause| failed(&cause))?;
                    return Ok((
                        Box::new(stream.into_inner()) as Box<dyn Connection>,
                        FarEnd::Server,
                    ));
                }
                Way::Proxy(upstream) => upstream,
            };
            let tls = self.snapshot.http.tls(clearance.way.is_secure_proxy())?;
            let mut to_proxy = HttpsConnector::from((configured(HttpConnector::new()), tls));
            let credentials = upstream.basic_auth().cloned();
            // Most proxies open tunnels only to port 443.
            let (stream, far_end) = if clearance.action.scheme() == Some("http") {
                let stream = to_proxy.call(upstream.uri().clone()).await;
                (
                    stream.map_err(|cause| failed(&*cause))?,
                    FarEnd::Proxy(credentials),
                )
            } else {
                let tunnel = proxy::Tunnel::new(upstream.uri().clone(), to_proxy);
                let mut tunnel = credentials
                    .into_iter()
                    .fold(tunnel, proxy::Tunnel::with_auth);
                (
                    tunnel.call(target).await.map_err(|cause| failed(&cause))?,
                    FarEnd::Server,
                )
            };
            Ok((Box::new(TokioIo::new(stream)), far_end))
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connecting)
            .await
            .map_err(|cause| failed(&cause))?
    }
}

fn configured<R>(mut connector: HttpConnector<R>) -> HttpConnector<R> {
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector
}

impl Service<Name> for Judged {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        ready(Ok(self.sockets()))
    }
}
