//! `wasi:http`. The types are wasmtime's, and the sending is ours.

use std::sync::Arc;

use http::HeaderName;
use tokio::sync::oneshot;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi_http::p2::bindings::LinkOptions;
use wasmtime_wasi_http::p2::bindings::http::outgoing_handler::Host as _;
use wasmtime_wasi_http::p2::bindings::http::types::{self, ErrorCode};
use wasmtime_wasi_http::p2::types::{HostFutureIncomingResponse, HostOutgoingRequest};
use wasmtime_wasi_http::{
    DEFAULT_FORBIDDEN_HEADERS, Error as HttpError, ForbiddenHeaderFilter, RequestOptions, WasiBody,
    WasiHttp, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks,
};

use super::exchange::Exchange;
use crate::Guest;

/// Beside those that wasmtime forbids: the other hop-by-hop headers, and those that servers take as the real
/// method, host or path in place of the ones that were judged.
const FORBIDDEN_HEADERS: [&str; 14] = [
    "te",
    "trailer",
    "forwarded",
    "x-forwarded-host",
    "x-forwarded-server",
    "x-forwarded-prefix",
    "x-forwarded-uri",
    "x-host",
    "x-http-host-override",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// One instance's HTTP.
#[derive(Default)]
pub(crate) struct Http {
    context: WasiHttpCtx,
    outbox: Outbox,
    /// Each open request holds a weak reference, so it counts them, and tells them when the instance is gone.
    open: Arc<()>,
}

/// Where wasmtime leaves a request, for us to judge before the guest runs again.
#[derive(Default)]
struct Outbox(Option<Box<Posted>>);

struct Posted {
    request: http::Request<WasiBody>,
    options: RequestOptions,
    judged: oneshot::Sender<Result<Exchange, HttpError>>,
}

type Finishing = Box<dyn Future<Output = Result<(), HttpError>> + Send>;

impl WasiHttpHooks for Outbox {
    fn forbidden_header_filter(&mut self) -> ForbiddenHeaderFilter {
        Arc::new(is_forbidden)
    }

    /// The client writes it from the URL that was judged.
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Finishing,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Finishing), HttpError>> + Send>
    {
        let (judged, exchange) = oneshot::channel();
        self.0 = Some(Box::new(Posted {
            request,
            options: options.unwrap_or_default(),
            judged,
        }));
        Box::new(async {
            let exchange = exchange.await.map_err(|_| HttpError::HttpRequestDenied)??;
            Ok((
                exchange.run().await?,
                Box::new(async { Ok(()) }) as Finishing,
            ))
        })
    }
}

pub(crate) fn is_forbidden(name: &HeaderName) -> bool {
    // Servers of the CGI family cannot tell `_` from `-`.
    let name = name.as_str().replace('_', "-");
    name == "proxy"
        || name.starts_with("proxy-")
        || FORBIDDEN_HEADERS.contains(&&*name)
        || DEFAULT_FORBIDDEN_HEADERS
            .iter()
            .any(|other| *other == *name)
}

fn view(guest: &mut Guest) -> WasiHttpCtxView<'_> {
    let http = guest.http.get_or_insert_default();
    WasiHttpCtxView {
        ctx: &mut http.context,
        hooks: &mut http.outbox,
        table: &mut guest.table,
    }
}

pub(crate) fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, WasiHttp>(linker, &LinkOptions::default().into(), view)?;
    let mut handler = linker.instance("wasi:http/outgoing-handler@0.2.12")?;
    handler.func_wrap_async("handle", |mut store, (request, options)| {
        Box::new(async move { Ok((handle(store.data_mut(), request, options).await?,)) })
    })
}

/// The guest waits here while its request is judged. A question stops the call's clock, and a guest that ran on
/// meanwhile would have no time limit.
async fn handle(
    guest: &mut Guest,
    request: Resource<HostOutgoingRequest>,
    options: Option<Resource<RequestOptions>>,
) -> wasmtime::Result<Result<Resource<HostFutureIncomingResponse>, ErrorCode>> {
    let response = match view(guest).handle(request, options) {
        Ok(response) => response,
        Err(error) => return Ok(Err(error.downcast()?)),
    };
    let http = guest.http.get_or_insert_default();
    if let Some(posted) = http.outbox.0.take() {
        let exchange = Exchange::prepare(
            &guest.call,
            posted.request,
            posted.options,
            Arc::downgrade(&http.open),
        )
        .await;
        let _ = posted.judged.send(exchange);
    }
    Ok(Ok(response))
}
