//! Answers MCP requests from a host.

use std::time::Duration;

use portcullis::{Caller, ErrorKind, Host, Reply, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::convert::{tool, tool_result};
use super::elicitation::Client;
use super::progress::Progress;

const INSTRUCTIONS: &str = "These tools run in a sandbox, under the person's policy. Relative paths start in the project. \
A result that starts with \"Blocked:\" names the rule and the command that would allow the action: pass that on to the person, \
and do not run it or work round it. If it says that approval is pending, make the same call again once they have answered.";

const LIST_CHECK_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Server(pub Host);

impl Server {
    async fn call(
        &self,
        name: &str,
        arguments: serde_json::Value,
        client: &Client<'_>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Reply> {
        let (progress, listener) = context.meta.get_progress_token().map(Progress::new).unzip();
        let call = self.0.call_for(
            Caller {
                approver: Some(client),
                listener,
                may_retry: true,
            },
            name,
            arguments,
        );
        match progress {
            Some(progress) => Box::pin(progress.report(&context.peer, call)).await,
            None => call.await,
        }
    }

    /// Calls `announce` each time that the tool list changes, until it fails.
    fn watch_tools<E, F: Future<Output = Result<(), E>>>(
        &self,
        announce: impl Fn() -> F,
    ) -> impl Future<Output = ()> {
        let host = self.0.clone();
        let current = move |host: &Host| host.admin().and_then(|admin| admin.current()).ok();
        let mut seen = current(&host);
        async move {
            loop {
                tokio::time::sleep(LIST_CHECK_EVERY).await;
                let Some(now) = current(&host)
                    .filter(|now| !seen.as_ref().is_some_and(|seen| seen.is_same(now)))
                else {
                    continue;
                };
                let tools = now.tools();
                let before = seen.replace(now).map(|before| before.tools());
                if before != Some(tools) && announce().await.is_err() {
                    return;
                }
            }
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_tools()
                .enable_tool_list_changed()
                .build(),
        )
        .with_server_info(Implementation::new("portcullis", env!("CARGO_PKG_VERSION")))
        .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self
            .0
            .tools()
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(
            tools.into_iter().map(tool).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // If the database cannot be read, the call says so, and no question matches the state.
        let was_asked = |id: &str| {
            self.0
                .admin()
                .and_then(|admin| admin.approvals.was_asked(id))
        };
        if request.request_state.as_deref().map(was_asked) == Some(Ok(false)) {
            return Err(ErrorData::invalid_params(
                "requestState names no question that was asked here: make the call again without it",
                None,
            ));
        }
        let client = Client::new(&context, request.request_state, request.input_responses);
        let result = tokio::select! {
            biased;
            result = self.call(&request.name, request.arguments.unwrap_or_default().into(), &client, &context) => result,
            () = context.ct.cancelled() => Err(crate::failed("the call was cancelled")),
        };
        match (result, client.input_required()) {
            (Err(error), Some(question)) if error.kind() == ErrorKind::Unanswered => {
                Ok(question.into())
            }
            (Err(error), _) if error.kind() == ErrorKind::NotFound => {
                Err(ErrorData::invalid_params(error.to_string(), None))
            }
            (result, _) => Ok(tool_result(result).into()),
        }
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        // Over HTTP the server outlives its sessions, and must not go on watching for each.
        let session_ended = async {
            while !context.peer.is_transport_closed() {
                tokio::time::sleep(LIST_CHECK_EVERY).await;
            }
        };
        tokio::select! {
            () = self.watch_tools(|| context.peer.notify_tool_list_changed()) => {}
            () = session_ended => {}
        }
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        if context.accepted().tools_list_changed == Some(true) {
            tokio::select! {
                () = self.watch_tools(|| context.sink().notify_tool_list_changed()) => {}
                () = context.cancelled() => {}
            }
        } else {
            context.cancelled().await;
        }
        Ok(())
    }
}
