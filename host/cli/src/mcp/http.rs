//! MCP over streamable HTTP.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::any_service;
use clap::Args;
use portcullis::{Host, Result};
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};

use super::MAX_MESSAGE_BYTES;
use super::server::Server;
use super::sessions::{Sessions, translate_ids};
use crate::listen::{Port, behind_token, new_token};
use crate::{print, usage};

const TOKEN_VARIABLE: &str = "PORTCULLIS_TOKEN";
const MIN_TOKEN_CHARS: usize = 16;

#[derive(Args)]
pub struct Http {
    /// Serve streamable HTTP at /mcp, in place of standard input and output. A port alone means 127.0.0.1
    #[arg(long = "http", value_name = "ADDR", value_parser = address)]
    pub address: Option<SocketAddr>,
    /// Read the bearer token from this file. Without it, from $PORTCULLIS_TOKEN; without that, one is made and printed
    #[arg(long, value_name = "FILE", requires = "address")]
    pub token_file: Option<PathBuf>,
    /// Also answer to this host name, such as a load balancer's. Can be repeated
    #[arg(long, value_name = "NAME", requires = "address", value_parser = host_name)]
    allow_host: Vec<String>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text
        .strip_prefix("localhost:")
        .or(text.strip_prefix(':'))
        .unwrap_or(text);
    let on_loopback = port
        .parse()
        .map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "write a port, or an address and a port, such as 8080 or 127.0.0.1:8080")
}

fn host_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    is_name
        .then(|| text.to_owned())
        .ok_or("write a name alone, such as mcp.example.com, with no scheme, port or wildcard")
}

impl Http {
    pub async fn serve(self, address: SocketAddr, host: Host) -> Result<()> {
        let given = self.token()?;
        let token = given.clone().map_or_else(new_token, Ok)?;
        let port = Port::open(address, host.admin()?.home).await?;

        let sessions = Arc::new(Sessions::default());
        // `Port::serve` checks Host and Origin.
        let mut config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES);
        config.session_store = Some(sessions.clone());
        let stop = config.cancellation_token.clone();
        let service = StreamableHttpService::new(
            move || Ok(Server(host.clone())),
            sessions.live.clone(),
            config,
        );
        let routes = Router::new().route(
            "/mcp",
            any_service(service).layer(from_fn_with_state(sessions, translate_ids)),
        );

        print::line(format!("http://{}/mcp", port.address))?;
        if given.is_none() {
            print::line(format!("Authorization: Bearer {token}"))?;
        }
        if !address.ip().is_loopback() {
            print::note(
                "warning: other machines can reach this, and it speaks plain HTTP. Put a proxy with TLS in front of it",
            );
        }
        // Calls outlive their connections, and must end when this does.
        let _end_calls = stop.drop_guard();
        port.serve(behind_token(routes, &token), self.allow_host)
            .await
    }

    /// Never an argument, which every user of the machine could read.
    fn token(&self) -> Result<Option<String>> {
        let (source, bytes) = match (&self.token_file, std::env::var_os(TOKEN_VARIABLE)) {
            (Some(file), _) => {
                let bytes = std::fs::read(file).map_err(|cause| {
                    usage(format!(
                        "cannot read the token in {}: {cause}",
                        file.display()
                    ))
                })?;
                (file.display().to_string(), bytes)
            }
            (None, Some(token)) => (format!("${TOKEN_VARIABLE}"), token.into_encoded_bytes()),
            (None, None) => return Ok(None),
        };
        let token = encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned();
        if token.len() < MIN_TOKEN_CHARS || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(usage(format!(
                "the token in {source} must be one word of at least {MIN_TOKEN_CHARS} ASCII characters: `openssl rand -hex 32` makes one"
            )));
        }
        Ok(Some(token))
    }
}
