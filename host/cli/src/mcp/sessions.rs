//! HTTP sessions that any replica can take up. The revisions from 2026-07-28 on have no sessions.
//!
//! A client's id is `<random>.<revision>.<form|none>`, which is all that we need of its handshake. So a replica that
//! has never seen it, or a server that has been restarted, carries on with nothing shared. The id grants nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rmcp::model::ProtocolVersion;
use rmcp::transport::common::http_header::{HEADER_MCP_PROTOCOL_VERSION, HEADER_SESSION_ID};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::{
    SessionState, SessionStore, SessionStoreError,
};
use serde_json::json;

use super::elicitation::shows_forms;

/// Each holds a task until it has been idle for five minutes. As many ended ones are remembered.
const MAX_SESSIONS: usize = 4096;

/// How soon a client whose connection broke is told to come back for its reply.
const RECONNECT_AFTER: Duration = Duration::from_secs(1);
/// The transport holds every reply this long, delivered or not, and looks through them all at each message.
const KEEP_REPLIES: Duration = Duration::from_secs(5);

pub struct Sessions {
    pub live: Arc<LocalSessionManager>,
    /// The full id of each session whose handshake is being answered, by its random part.
    opening: Mutex<HashMap<String, String>>,
    ended: Mutex<VecDeque<String>>,
}

impl Default for Sessions {
    fn default() -> Self {
        let mut live = LocalSessionManager::default();
        live.session_config.sse_retry = Some(RECONNECT_AFTER);
        live.session_config.completed_cache_ttl = KEEP_REPLIES;
        Self {
            live: Arc::new(live),
            opening: Mutex::default(),
            ended: Mutex::default(),
        }
    }
}

fn random_part(id: &str) -> &str {
    id.split('.').next().unwrap_or(id)
}

#[async_trait]
impl SessionStore for Sessions {
    async fn store(&self, random: &str, state: &SessionState) -> Result<(), SessionStoreError> {
        let hello = &state.initialize_params;
        let with_sessions =
            |version: &&ProtocolVersion| version.as_str() < ProtocolVersion::V_2026_07_28.as_str();
        let known = ProtocolVersion::KNOWN_VERSIONS
            .iter()
            .filter(with_sessions)
            .find(|version| **version == hello.protocol_version);
        let forms = if shows_forms(&hello.capabilities) {
            "form"
        } else {
            "none"
        };
        self.opening.lock().insert(
            random.to_owned(),
            format!(
                "{random}.{}.{forms}",
                known.unwrap_or(&ProtocolVersion::V_2025_11_25)
            ),
        );
        Ok(())
    }

    async fn load(&self, id: &str) -> Result<Option<SessionState>, SessionStoreError> {
        let [random, version, forms @ ("form" | "none")] = id.split('.').collect::<Vec<_>>()[..]
        else {
            return Ok(None);
        };
        if self.ended.lock().iter().any(|ended| ended == random) {
            return Ok(None);
        }
        let capabilities = if forms == "form" {
            json!({"elicitation": {"form": {}}})
        } else {
            json!({})
        };
        let hello = json!({"protocolVersion": version, "capabilities": capabilities, "clientInfo": {"name": "unknown", "version": "0"}});
        Ok(Some(SessionState::new(serde_json::from_value(hello)?)))
    }

    async fn delete(&self, id: &str) -> Result<(), SessionStoreError> {
        let mut ended = self.ended.lock();
        ended.push_front(random_part(id).to_owned());
        ended.truncate(MAX_SESSIONS);
        Ok(())
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

fn set_id(headers: &mut HeaderMap, id: &str) {
    if let Ok(id) = HeaderValue::from_str(id) {
        headers.insert(HEADER_SESSION_ID, id);
    }
}

/// The transport knows a session that began here by its random part, and one that it took up by its full id.
pub async fn translate_ids(
    State(sessions): State<Arc<Sessions>>,
    mut request: Request,
    next: Next,
) -> Response {
    let id = header(request.headers(), HEADER_SESSION_ID).to_owned();
    let needs_session = header(request.headers(), HEADER_MCP_PROTOCOL_VERSION)
        < ProtocolVersion::V_2026_07_28.as_str();
    {
        let live = sessions.live.sessions.read().await;
        if live.contains_key(random_part(&id)) {
            set_id(request.headers_mut(), random_part(&id));
        } else if needs_session && live.len() >= MAX_SESSIONS && !live.contains_key(id.as_str()) {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{MAX_SESSIONS} sessions are open. End some, or wait five minutes."),
            )
                .into_response();
        }
    }
    let is_ending = request.method() == Method::DELETE;
    let mut response = next.run(request).await;
    // The Python SDK reports the transport's own 202 as a failure.
    if is_ending && response.status().is_success() {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    if let Some(full) = sessions
        .opening
        .lock()
        .remove(header(response.headers(), HEADER_SESSION_ID))
    {
        set_id(response.headers_mut(), &full);
    }
    response
}
