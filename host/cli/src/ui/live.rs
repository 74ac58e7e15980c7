//! The stream that keeps one tab up to date: a line of JSON for each panel that has changed.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use portcullis::admin::Admin;
use portcullis::policy::Decision;
use portcullis::{Host, Result};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::audit::Audit;
use super::{off_thread, panels};

const QUICKLY: Duration = Duration::from_millis(80);
const CALMLY: Duration = Duration::from_millis(400);
/// The page takes a longer silence to mean that we have hung.
const HEARTBEAT: Duration = Duration::from_secs(3);
/// Questions and windows also end by the clock, with nothing written.
const LOOK_FOR_EXPIRY: Duration = Duration::from_secs(3);

/// A browser opens six connections to a server. With a stream on each, no answer could be sent.
static TABS: Semaphore = Semaphore::const_new(4);
const FIRST_ROWS: usize = 100;
const MAX_ROWS: usize = 2000;

/// What a tab is showing.
#[derive(Deserialize)]
pub struct Showing {
    view: View,
    #[serde(default)]
    pub text: String,
    #[serde(default)]
    pub tool: String,
    pub decision: Option<Decision>,
    /// How far back to look.
    pub minutes: Option<u16>,
    rows: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum View {
    Questions,
    Remembered,
    Extensions,
    Audit,
}

impl Showing {
    pub fn rows(&self) -> usize {
        self.rows.unwrap_or(FIRST_ROWS).min(MAX_ROWS)
    }

    /// How many rows "Show more" asks for, unless no more are sent.
    pub fn more_rows(&self) -> Option<usize> {
        (self.rows() < MAX_ROWS).then(|| self.rows() * 2)
    }
}

pub fn routes() -> Router<Host> {
    Router::new().route("/live", get(live))
}

async fn live(State(host): State<Host>, Query(showing): Query<Showing>) -> Response {
    // A tab that changes its view has only just let go of its last stream.
    let Ok(Ok(tab)) = timeout(Duration::from_secs(1), TABS.acquire()).await else {
        return (
            StatusCode::TOO_MANY_REQUESTS,
            "This page is open in four other tabs. Close one to use it here.",
        )
            .into_response();
    };
    let heartbeat = stream::repeat(())
        .then(|()| sleep(HEARTBEAT))
        .map(|()| "\n".to_owned())
        .boxed();
    let mut streams = vec![
        heartbeat,
        follow(&host, "questions", QUICKLY, when_stored(panels::questions)),
        follow(&host, "mode", CALMLY, always(panels::mode)),
    ];
    match showing.view {
        View::Questions => streams.extend([
            follow(&host, "auto", CALMLY, always(panels::auto)),
            follow(&host, "auto-choices", CALMLY, always(panels::auto_choices)),
        ]),
        View::Remembered => streams.push(follow(
            &host,
            "remembered",
            QUICKLY,
            when_stored(move |admin| panels::remembered(admin, &showing)),
        )),
        View::Extensions => streams.push(follow(
            &host,
            "extensions",
            CALMLY,
            always(panels::extensions),
        )),
        View::Audit => {
            let mut audit = Audit::new(showing);
            streams.push(follow(&host, "audit", CALMLY, move |admin| {
                audit.render(admin)
            }));
        }
    }
    let lines = stream::select_all(streams).map(move |line| {
        let _held_by_the_stream = &tab;
        Ok::<_, Infallible>(line)
    });
    (
        [(CONTENT_TYPE, "application/x-ndjson")],
        Body::from_stream(lines),
    )
        .into_response()
}

/// Gives a panel's HTML, or nothing if it knows that to be unchanged.
trait Render: FnMut(Admin<'_>) -> Result<Option<String>> + Send + 'static {}
impl<F: FnMut(Admin<'_>) -> Result<Option<String>> + Send + 'static> Render for F {}

fn always(render: fn(Admin<'_>) -> Result<String>) -> impl Render {
    move |admin: Admin<'_>| render(admin).map(Some)
}

/// Renders only when the database may read differently.
fn when_stored(render: impl Fn(Admin<'_>) -> Result<String> + Send + 'static) -> impl Render {
    let mut rendered: Option<(_, Instant)> = None;
    move |admin: Admin<'_>| {
        let (last, revision) = (rendered.take(), admin.approvals.revision()?);
        rendered = last.filter(|(seen, at)| *seen == revision && at.elapsed() < LOOK_FOR_EXPIRY);
        if rendered.is_some() {
            return Ok(None);
        }
        let html = render(admin)?;
        rendered = Some((revision, Instant::now()));
        Ok(Some(html))
    }
}

/// Each panel runs apart, so that a slow or broken one holds up no question.
fn follow(
    host: &Host,
    panel: &'static str,
    every: Duration,
    render: impl Render,
) -> BoxStream<'static, String> {
    let start = (host.clone(), render, None::<String>);
    let lines = stream::unfold(start, move |(host, mut render, sent)| async move {
        loop {
            if sent.is_some() {
                sleep(every).await;
            }
            let look = move |admin: Admin<'_>| {
                Ok((
                    render(admin).or_else(|error| panels::problem(&error).map(Some))?,
                    render,
                ))
            };
            let html;
            (html, render) = off_thread(&host, look).await.ok()?;
            if let Some(html) = html.filter(|html| sent.as_deref() != Some(html)) {
                return Some((
                    format!("{}\n", json!({"panel": panel, "html": html})),
                    (host, render, Some(html)),
                ));
            }
        }
    });
    lines.boxed()
}
