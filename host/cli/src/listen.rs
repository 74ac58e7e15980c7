//! Listening for HTTP, and who is let in. The approvals page and the MCP server share this.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use portcullis::admin::Presence;
use portcullis::policy::Digest;
use portcullis::{Home, Result};
use tokio::net::TcpListener;

use crate::failed;

/// A port of ours, which is under the floor for as long as this lives.
pub struct Port {
    pub address: SocketAddr,
    listener: TcpListener,
    _under_floor: Presence,
}

impl Port {
    pub async fn open(address: SocketAddr, home: &Home) -> Result<Self> {
        let listener = TcpListener::bind(address)
            .await
            .map_err(|cause| failed(format!("cannot listen on {address}: {cause}")))?;
        let address = listener.local_addr().map_err(failed)?;
        Ok(Self {
            address,
            listener,
            _under_floor: Presence::port(home, address.port())?,
        })
    }

    /// Serves requests that are addressed to this machine, or to one of `names`, and that no other site sent.
    pub async fn serve(self, routes: Router, names: Vec<String>) -> Result<()> {
        let hosts = Arc::new(Hosts {
            names,
            any_address: !self.address.ip().is_loopback(),
        });
        // Streamed messages are small, and must not wait for the last one to be acknowledged.
        let listener = self
            .listener
            .tap_io(|connection| drop(connection.set_nodelay(true)));
        axum::serve(
            listener,
            routes.layer(from_fn_with_state(hosts, check_host_and_origin)),
        )
        .await
        .map_err(failed)
    }
}

struct Hosts {
    names: Vec<String>,
    any_address: bool,
}

impl Hosts {
    /// A web site can point its own name at this machine, but it cannot own `localhost` or an address.
    fn admit(&self, host: &str) -> bool {
        let Some(authority) = host
            .parse::<Authority>()
            .ok()
            .filter(|_| !host.contains('@'))
        else {
            return false;
        };
        let name = authority.host();
        match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) if address.is_loopback() || self.any_address => true,
            _ => self
                .names
                .iter()
                .map(String::as_str)
                .chain(["localhost"])
                .any(|ours| ours.eq_ignore_ascii_case(name)),
        }
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), &'static str> {
        let host = headers
            .get(HOST)
            .and_then(|host| host.to_str().ok())
            .filter(|host| self.admit(host));
        let host = host.ok_or("The Host header does not name this server.")?;
        let is_ours = |origin: &[u8]| {
            ["http", "https"]
                .iter()
                .any(|scheme| origin.eq_ignore_ascii_case(format!("{scheme}://{host}").as_bytes()))
        };
        let all_ours = headers
            .get_all(ORIGIN)
            .iter()
            .all(|origin| is_ours(origin.as_bytes()));
        all_ours
            .then_some(())
            .ok_or("The Origin header names another site.")
    }
}

async fn check_host_and_origin(
    State(hosts): State<Arc<Hosts>>,
    request: Request,
    next: Next,
) -> Response {
    match hosts.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(why) => (StatusCode::FORBIDDEN, why).into_response(),
    }
}

/// A secret that nobody can guess.
pub fn new_token() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(failed)?;
    Ok(Digest::of(&random).to_string())
}

/// Lets only requests that bear `token` reach `routes`.
pub fn behind_token(routes: Router, token: &str) -> Router {
    routes.route_layer(from_fn_with_state(
        Digest::of(token.as_bytes()),
        check_token,
    ))
}

/// Hashes are compared, so that the time taken says nothing about the token.
async fn check_token(State(expected): State<Digest>, request: Request, next: Next) -> Response {
    let given = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    if given.is_some_and(|(scheme, token)| {
        scheme.eq_ignore_ascii_case("bearer") && Digest::of(token.trim().as_bytes()) == expected
    }) {
        return next.run(request).await;
    }
    (
        StatusCode::UNAUTHORIZED,
        [(WWW_AUTHENTICATE, "Bearer")],
        "The bearer token is missing or wrong.",
    )
        .into_response()
}
