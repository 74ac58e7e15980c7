//! Puts a question to the person behind an MCP client.

use std::sync::OnceLock;

use portcullis::policy::AskPlace;
use portcullis::{Answer, Approver, Asking, Question};
use rmcp::model::{
    CancelledNotificationParam, ClientCapabilities, ClientResult, ElicitRequest,
    ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest, InputRequiredResult,
    InputResponses, ProtocolVersion, RequestId, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::{Peer, RoleServer};
use serde_json::json;

/// The form's one field, and the key of our input request.
const FIELD: &str = "decision";
const CHOICES: [(Answer, &str, &str); 3] = [
    (Answer::Once, "allow_once", "Allow once"),
    (Answer::Remember, "remember", "Remember"),
    (Answer::Deny, "deny", "Deny"),
];

/// The client of one `tools/call`.
pub struct Client<'a> {
    context: &'a RequestContext<RoleServer>,
    /// From 2026-07-28 a server cannot send requests. The call ends with the question, and a second call brings
    /// the question's id and the reply.
    reply: Option<(String, Option<ElicitResult>)>,
    to_ask: OnceLock<InputRequiredResult>,
}

impl<'a> Client<'a> {
    pub fn new(
        context: &'a RequestContext<RoleServer>,
        state: Option<String>,
        responses: Option<InputResponses>,
    ) -> Self {
        let result = responses
            .and_then(|mut responses| serde_json::from_value(responses.remove(FIELD)?).ok());
        Self {
            context,
            reply: state.map(|id| (id, result)),
            to_ask: OnceLock::new(),
        }
    }

    /// The question that the call must end with, if there is one.
    pub fn input_required(self) -> Option<InputRequiredResult> {
        self.to_ask.into_inner()
    }

    async fn answer(&self, question: &Question) -> Option<Answer> {
        if self
            .context
            .protocol_version()
            .is_none_or(|version| version.as_str() < ProtocolVersion::V_2026_07_28.as_str())
        {
            return answer_in(
                &request(&self.context.peer, form(question)?).await?,
                question,
            );
        }
        if let Some((_, result)) = self.reply.as_ref().filter(|(id, _)| *id == question.id) {
            return answer_in(result.as_ref()?, question);
        }
        let requests = [(FIELD.to_owned(), InputRequest::Elicitation(form(question)?))];
        self.to_ask.get_or_init(|| {
            InputRequiredResult::new(Some(requests.into()), Some(question.id.clone()))
        });
        None
    }
}

impl Approver for Client<'_> {
    fn ask<'a>(&'a self, question: &'a Question) -> Asking<'a> {
        Box::pin(self.answer(question))
    }

    fn place(&self) -> Option<AskPlace> {
        Some(AskPlace::Client)
    }

    fn can_ask(&self) -> bool {
        self.context
            .client_capabilities()
            .is_some_and(|capabilities| shows_forms(&capabilities))
    }
}

/// A client that names no mode of elicitation has forms.
pub fn shows_forms(client: &ClientCapabilities) -> bool {
    client
        .elicitation
        .as_ref()
        .is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

fn offered(question: &Question) -> impl Iterator<Item = (Answer, &'static str, &'static str)> {
    CHOICES
        .into_iter()
        .filter(|(answer, ..)| *answer != Answer::Remember || question.remember.is_some())
}

/// A required choice with no default, so that a client which accepts every form unseen has chosen nothing.
fn form(question: &Question) -> Option<ElicitRequest> {
    let mut message = crate::prompt::describe(question, usize::MAX);
    if let Some(scope) = &question.remember {
        message += &format!("\nRemember means: {scope}");
    }
    let (values, names): (Vec<_>, Vec<_>) = offered(question)
        .map(|(_, value, name)| (value, name))
        .unzip();
    let choice =
        json!({"type": "string", "title": "Your answer", "enum": values, "enumNames": names});
    let schema = json!({"type": "object", "properties": {FIELD: choice}, "required": [FIELD]});
    Some(ElicitRequest::new(
        ElicitRequestParams::FormElicitationParams {
            meta: None,
            message,
            requested_schema: serde_json::from_value(schema).ok()?,
        },
    ))
}

fn answer_in(result: &ElicitResult, question: &Question) -> Option<Answer> {
    match result.action {
        ElicitationAction::Accept => {
            let chosen = result.content.as_ref()?.get(FIELD)?;
            offered(question)
                .find(|(_, value, _)| chosen == value)
                .map(|(answer, ..)| answer)
        }
        ElicitationAction::Decline => Some(Answer::Deny),
        _ => None,
    }
}

async fn request(peer: &Peer<RoleServer>, form: ElicitRequest) -> Option<ElicitResult> {
    let sent = peer
        .send_cancellable_request(
            ServerRequest::ElicitRequest(form),
            PeerRequestOptions::no_options(),
        )
        .await
        .ok()?;
    let mut shown = Shown {
        peer,
        id: Some(sent.id.clone()),
    };
    let result = sent.await_response().await;
    shown.id = None;
    match result.ok()? {
        ClientResult::ElicitResult(result) => Some(result),
        _ => None,
    }
}

/// Takes the form down when its answer is no longer wanted, so that nobody fills it in for nothing.
struct Shown<'a> {
    peer: &'a Peer<RoleServer>,
    id: Option<RequestId>,
}

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            let peer = self.peer.clone();
            let cancelled = CancelledNotificationParam::new(
                Some(id),
                Some("the question is no longer asked here".to_owned()),
            );
            tokio::spawn(async move { peer.notify_cancelled(cancelled).await });
        }
    }
}
