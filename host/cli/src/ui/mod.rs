//! `portcullis ui`: the approvals page.
//!
//! The page is a fixed frame with empty panels. The server renders each panel, and streams it again when it changes.

mod actions;
mod audit;
mod installs;
mod live;
mod panels;

use std::net::Ipv4Addr;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::get;
use clap::Args;
use portcullis::admin::{Admin, Presence};
use portcullis::{Host, Result};

use crate::listen::{Port, behind_token, new_token};
use crate::{failed, interrupted, print};

/// These hold nothing private, so they need no token.
const ASSETS: [(&str, &str, &str); 8] = [
    (
        "/",
        "text/html; charset=utf-8",
        include_str!("../../assets/index.html"),
    ),
    (
        "/page.css",
        "text/css",
        include_str!("../../assets/page.css"),
    ),
    (
        "/page.js",
        "text/javascript",
        include_str!("../../assets/page.js"),
    ),
    (
        "/panels.js",
        "text/javascript",
        include_str!("../../assets/panels.js"),
    ),
    (
        "/keys.js",
        "text/javascript",
        include_str!("../../assets/keys.js"),
    ),
    (
        "/settle.js",
        "text/javascript",
        include_str!("../../assets/settle.js"),
    ),
    (
        "/icon.svg",
        "image/svg+xml",
        include_str!("../../assets/icon.svg"),
    ),
    (
        "/icon-waiting.svg",
        "image/svg+xml",
        include_str!("../../assets/icon-waiting.svg"),
    ),
];

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis ui
  portcullis ui --port 7411")]
pub struct Ui {
    /// Listen on this port of 127.0.0.1. Without it, any free one
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    port: u16,
}

impl Ui {
    pub async fn run(self, host: Host) -> Result<()> {
        let home = host.admin()?.home;
        let port = Port::open((Ipv4Addr::LOCALHOST, self.port).into(), home).await?;
        let _running = Presence::app(home)?;
        let token = new_token()?;
        let private = behind_token(
            actions::routes()
                .merge(installs::routes())
                .merge(live::routes())
                .with_state(host.clone()),
            &token,
        );
        let add_asset = |routes: Router, (path, kind, text)| {
            routes.route(path, get(([(CONTENT_TYPE, kind)], text)))
        };
        let routes = ASSETS
            .into_iter()
            .fold(private, add_asset)
            .layer(map_response(with_headers));

        // A cookie would go to every other port of this machine. A fragment is sent nowhere.
        print::line(format!("http://{}/#token={token}", port.address))?;
        print::note(
            "Open this link to answer questions. It works until you stop this with Ctrl-C.",
        );
        tokio::select! {
            served = port.serve(routes, Vec::new()) => served,
            () = interrupted() => Ok(()),
        }
    }
}

async fn with_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Works off the thread that serves requests, since a lock or a long audit can take seconds.
async fn off_thread<T: Send + 'static>(
    host: &Host,
    work: impl FnOnce(Admin<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let host = host.clone();
    tokio::task::spawn_blocking(move || work(host.admin()?))
        .await
        .map_err(failed)?
}
