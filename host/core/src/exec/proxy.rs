//! A child's only network: a forward proxy in which each tunnel, and each plain request, is a `net` action.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use portcullis_policy::NetAction;
use tokio::net::TcpStream;

use crate::call::Call;
use crate::confine::{Confinement, ProxyConnections};
use crate::net::{Connection, FarEnd, is_forbidden, judged_form};
use crate::{Error, ErrorKind, Result};

/// Each takes two of the host's descriptors. More wait their turn.
const MAX_CONNECTIONS: usize = 128;

type Reply = Response<Either<Incoming, Full<Bytes>>>;

pub(crate) struct Proxy<'a> {
    pub(crate) call: &'a Call,
    pub(crate) confinement: &'a Confinement,
}

impl Proxy<'_> {
    /// Serves until it is dropped, which closes every connection.
    pub(crate) async fn serve(&self, connections: &mut ProxyConnections) -> Infallible {
        let connections = stream::poll_fn(|context| connections.poll_recv(context));
        connections
            .for_each_concurrent(MAX_CONNECTIONS, |child| async {
                drop(self.attend(child).await)
            })
            .await;
        std::future::pending().await
    }

    /// A connection that breaks off is the child's to report.
    async fn attend(
        &self,
        child: std::net::TcpStream,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let tunnel = Mutex::new(None);
        let service = service_fn(|request: Request<Incoming>| async {
            let reply = match request.method() {
                &Method::CONNECT => self.open_tunnel(request).await.map(|ends| {
                    *tunnel.lock() = Some(ends);
                    Response::new(Either::Right(Full::default()))
                }),
                _ => self.forward(request).await,
            };
            Ok::<_, Infallible>(reply.unwrap_or_else(refusal))
        });
        let server = hyper::server::conn::http1::Builder::new()
            .serve_connection(TokioIo::new(asynchronous(child)?), service);
        server.with_upgrades().await?;
        if let Some((child, mut server)) = tunnel.into_inner() {
            tokio::io::copy_bidirectional(&mut TokioIo::new(child.await?), &mut server).await?;
        }
        Ok(())
    }

    async fn open_tunnel(
        &self,
        request: Request<Incoming>,
    ) -> Result<(OnUpgrade, Box<dyn Connection>)> {
        let uri = request.uri();
        let (host, port) = uri
            .host()
            .zip(uri.port_u16())
            .ok_or_else(|| Error::usage("CONNECT needs a host and a port"))?;
        let (server, _) = self
            .connect(NetAction::tunnel(host, port).map_err(Error::usage)?)
            .await?;
        Ok((hyper::upgrade::on(request), server))
    }

    async fn forward(&self, mut request: Request<Incoming>) -> Result<Reply> {
        if request.uri().scheme_str() != Some("http") {
            return Err(Error::usage(
                "the proxy takes a whole http:// address, or CONNECT for anything else",
            ));
        }
        // The server gets the method, host and path that were judged, however the child spelt them.
        let (action, url) = judged_form(request.method(), request.uri())?;
        *request.method_mut() = action
            .method()
            .unwrap_or_default()
            .parse()
            .map_err(Error::usage)?;
        remove_forbidden(request.headers_mut());
        request
            .headers_mut()
            .insert(header::HOST, url.authority().parse().map_err(Error::usage)?);

        let (server, far_end) = self.connect(action).await?;
        let target = match far_end {
            FarEnd::Server => &url[url::Position::BeforePath..],
            FarEnd::Proxy(credentials) => {
                request
                    .headers_mut()
                    .extend(credentials.map(|value| (header::PROXY_AUTHORIZATION, value)));
                url.as_str()
            }
        };
        *request.uri_mut() = target.parse().map_err(Error::usage)?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(server))
            .await
            .map_err(Error::failed)?;
        // It ends with the response, or when that is dropped.
        tokio::spawn(connection);
        let mut response = sender.send_request(request).await.map_err(Error::failed)?;
        remove_forbidden(response.headers_mut());
        Ok(response.map(Either::Left))
    }

    async fn connect(&self, action: NetAction) -> Result<(Box<dyn Connection>, FarEnd)> {
        // Tests often start a server and then call it through whatever proxy the environment names.
        if let Some(own) =
            loopback(&action).and_then(|address| self.confinement.connect_inside(address))
        {
            return Ok((
                Box::new(asynchronous(own).map_err(Error::failed)?),
                FarEnd::Server,
            ));
        }
        self.call.connect(action).await
    }
}

fn loopback(target: &NetAction) -> Option<SocketAddr> {
    let address: IpAddr = match target.host() {
        "localhost" => Ipv4Addr::LOCALHOST.into(),
        host => host.trim_matches(['[', ']']).parse().ok()?,
    };
    address
        .is_loopback()
        .then(|| (address, target.port()).into())
}

fn asynchronous(stream: std::net::TcpStream) -> std::io::Result<TcpStream> {
    stream.set_nonblocking(true)?;
    stream.set_nodelay(true)?;
    TcpStream::from_std(stream)
}

/// Drops the headers that are only about this hop, and those that could stand in for what was judged.
fn remove_forbidden(headers: &mut HeaderMap) {
    for name in Vec::from_iter(headers.keys().filter(|name| is_forbidden(name)).cloned()) {
        headers.remove(name);
    }
}

fn refusal(error: Error) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(format!("{error}\n"))));
    *reply.status_mut() = match error.kind() {
        ErrorKind::Denied | ErrorKind::Unanswered => StatusCode::FORBIDDEN,
        ErrorKind::Usage => StatusCode::BAD_REQUEST,
        _ => StatusCode::BAD_GATEWAY,
    };
    reply
}
