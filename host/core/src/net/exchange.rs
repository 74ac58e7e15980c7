//! One request of a guest's, and its response.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, header};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use portcullis_policy::NetAction;
use url::Url;
use wasmtime_wasi_http::{Error as HttpError, RequestOptions, WasiBody};

use super::clearance::Clearance;
use super::redact::Redactor;
use crate::call::Call;
use crate::http_client::{causes, explain};
use crate::{Error, ErrorKind, Result};

/// For a request's body, and for a response's. Neither is held in memory.
const MAX_BODY_BYTES: u64 = 256 << 20;
/// Each takes a socket, and the process has only so many.
const MAX_OPEN_REQUESTS: usize = 64;

/// A request that has been allowed, and is ready to go. Dropping it, or its response, closes its connection.
pub(super) struct Exchange {
    call: Arc<Call>,
    clearance: Clearance,
    client: reqwest::Client,
    /// All but its body.
    request: reqwest::Request,
    body: WasiBody,
    options: RequestOptions,
    redactor: Option<Redactor>,
    instance: Weak<()>,
}

impl Exchange {
    /// Does all that may ask or block, on the call's own thread.
    pub(super) async fn prepare(
        call: &Arc<Call>,
        request: http::Request<WasiBody>,
        options: RequestOptions,
        instance: Weak<()>,
    ) -> Result<Self, HttpError> {
        let (
            http::request::Parts {
                method,
                uri,
                mut headers,
                ..
            },
            body,
        ) = request.into_parts();
        let prepared = async {
            if instance.weak_count() > MAX_OPEN_REQUESTS {
                return Err(over_limit(
                    call,
                    format!("a call can have at most {MAX_OPEN_REQUESTS} requests open at once"),
                ));
            }
            if method.as_str().eq_ignore_ascii_case("CONNECT") {
                return Err(call.refuse(Error::new(ErrorKind::Denied, "Blocked: CONNECT would open a raw socket, and those are closed to every plugin")));
            }
            let (action, url) = judged_form(&method, &uri)?;
            // Rules ignore a method's letter case, and servers need not.
            let method = Method::from_bytes(action.method().unwrap_or_default().as_bytes())
                .map_err(Error::failed)?;
            let clearance = call.clear(action).await?;
            let redactor = super::secrets::add(call, &clearance, &mut headers)?;
            let client = call
                .snapshot
                .connections
                .client(&call.snapshot.http, &clearance)?;
            let mut request = reqwest::Request::new(method, url);
            *request.headers_mut() = headers;
            Ok(Self {
                call: call.clone(),
                clearance,
                client,
                request,
                body,
                options,
                redactor,
                instance,
            })
        };
        prepared.await.map_err(for_guest)
    }

    pub(super) async fn run(self) -> Result<http::Response<WasiBody>, HttpError> {
        let Self {
            call,
            clearance,
            client,
            mut request,
            body,
            options,
            redactor,
            instance,
        } = self;
        let method = request.method().clone();
        if !matches!(method, Method::GET | Method::HEAD)
            || request.headers().contains_key(header::CONTENT_LENGTH)
        {
            *request.body_mut() = outgoing(&call, body, instance.clone()).await?;
        }
        let patience = options
            .first_byte_timeout
            .map(|wait| wait.saturating_add(options.connect_timeout.unwrap_or_default()));
        let response = within(patience, client.execute(request))
            .await
            .ok_or(HttpError::HttpResponseTimeout)?;
        let response = response.map_err(|cause| failure(&cause, |why| clearance.no_answer(why)))?;

        let mut head = http::Response::new(());
        *head.status_mut() = response.status();
        *head.headers_mut() = response.headers().clone();
        if let Some(redactor) = &redactor {
            if let Some(problem) = Redactor::unsearchable(head.status(), head.headers()) {
                let why = format!(
                    "Blocked: {} answered, but its response is {problem}, so it cannot be checked for a secret",
                    clearance.server()
                );
                return Err(for_guest(call.refuse(Error::new(
                    ErrorKind::Denied,
                    format!(
                        "{why}. The request was sent, and its status was {}",
                        head.status().as_u16()
                    ),
                ))));
            }
            *head.headers_mut() = redactor.headers(head.headers());
            if method != Method::HEAD {
                head.headers_mut().remove(header::CONTENT_LENGTH);
            }
        }
        let incoming = Incoming {
            call,
            response,
            redactor,
            received: 0,
            patience: options.between_bytes_timeout,
            _instance: instance,
        };
        let parts = stream::try_unfold(Some(incoming), |incoming| async {
            Incoming::next(incoming).await
        });
        Ok(head.map(|()| StreamBody::new(parts.map_ok(Frame::data)).boxed_unsync()))
    }
}

/// The action, and the URL in the very spelling that the action has.
pub(crate) fn judged_form(method: &Method, uri: &http::Uri) -> Result<(NetAction, Url)> {
    let written = uri.to_string();
    let action = NetAction::request(method.as_str(), &written).map_err(Error::failed)?;
    let mut url = Url::parse(&written).map_err(Error::failed)?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::failed(
            "the URL holds a user name or password. Use an Authorization header",
        ));
    }
    url.set_host(Some(action.host())).map_err(Error::failed)?;
    Ok((action, url))
}

/// The guest's body, under the cap and without trailers, which could carry headers that were not checked.
async fn outgoing(
    call: &Arc<Call>,
    body: WasiBody,
    instance: Weak<()>,
) -> Result<Option<reqwest::Body>, HttpError> {
    let mut rest = body.into_data_stream();
    // An empty body is left out, because some servers refuse a chunked one.
    let Some(first) = rest.try_next().await? else {
        return Ok(None);
    };
    let (call, mut sent) = (call.clone(), 0);
    let parts = stream::iter([Ok(first)])
        .chain(rest)
        .map(move |part| count(&call, &mut sent, part?, "a request"));
    // wasmtime ends the body of a stopped guest as if it were complete, and a server would keep the half that it got.
    let cut_off = stream::once(async move { instance.strong_count() == 0 })
        .filter_map(|gone| async move { gone.then_some(Err(HttpError::ConnectionTerminated)) });
    Ok(Some(reqwest::Body::wrap_stream(parts.chain(cut_off))))
}

struct Incoming {
    call: Arc<Call>,
    response: reqwest::Response,
    redactor: Option<Redactor>,
    received: u64,
    patience: Option<Duration>,
    _instance: Weak<()>,
}

impl Incoming {
    /// The next bytes for the guest, and the state to go on with unless they are the last.
    async fn next(incoming: Option<Self>) -> Result<Option<(Bytes, Option<Self>)>, HttpError> {
        let Some(mut this) = incoming else {
            return Ok(None);
        };
        loop {
            let part = within(this.patience, this.response.chunk())
                .await
                .ok_or(HttpError::ConnectionReadTimeout)?;
            let Some(part) = part
                .map_err(|cause| failure(&cause, |why| format!("the response broke off: {why}")))?
            else {
                return Ok(this.redactor.map(|mut redactor| (redactor.last(), None)));
            };
            let part = count(&this.call, &mut this.received, part, "a response")?;
            let safe = this
                .redactor
                .as_mut()
                .map_or(part.clone(), |redactor| redactor.next(&part));
            if !safe.is_empty() {
                return Ok(Some((safe, Some(this))));
            }
        }
    }
}

fn count(call: &Call, total: &mut u64, part: Bytes, what: &str) -> Result<Bytes, HttpError> {
    *total += part.len() as u64;
    if *total > MAX_BODY_BYTES {
        return Err(for_guest(over_limit(
            call,
            format!(
                "the body of {what} can be at most {} MiB",
                MAX_BODY_BYTES >> 20
            ),
        )));
    }
    Ok(part)
}

/// A guest's own time-out. The call's time limit holds whether or not there is one.
async fn within<T>(patience: Option<Duration>, work: impl Future<Output = T>) -> Option<T> {
    match patience {
        Some(patience) => tokio::time::timeout(patience, work).await.ok(),
        None => Some(work.await),
    }
}

fn over_limit(call: &Call, message: String) -> Error {
    call.refuse(Error::new(ErrorKind::Limit, message))
}

/// Only `internal-error` has room for words, and a person needs those more than a guest needs a code.
fn for_guest(error: Error) -> HttpError {
    match error.kind() {
        ErrorKind::Denied | ErrorKind::Unanswered => HttpError::HttpRequestDenied,
        _ => HttpError::InternalError(Some(error.to_string())),
    }
}

fn failure(error: &reqwest::Error, say: impl FnOnce(&str) -> String) -> HttpError {
    HttpError::InternalError(Some(
        match causes(error).find_map(|cause| cause.downcast_ref()) {
            Some(HttpError::InternalError(Some(ours))) => ours.clone(),
            _ => say(&explain(error)),
        },
    ))
}
