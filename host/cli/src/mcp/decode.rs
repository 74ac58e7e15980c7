//! Reads one line of standard input as one of rmcp's messages.

use std::fmt;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientJsonRpcMessage, ClientRequest, ErrorData,
    JsonRpcVersion2_0, RequestId,
};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

/// Nearly every message is one of these, so it is tried first.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolCall {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    id: RequestId,
    #[serde(rename = "method")]
    _method: rmcp::model::CallToolRequestMethod,
    params: CallToolRequestParams,
}

/// `None` is a line that calls for nothing: a blank one, or a notification that we cannot read.
pub fn message(line: &[u8]) -> Result<Option<ClientJsonRpcMessage>, ErrorData> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    if let Ok(ToolCall { id, mut params, .. }) = serde_json::from_slice(line) {
        // rmcp looks for a request's `_meta` among its extensions.
        let meta = params.meta.take();
        let mut request = CallToolRequest::new(params);
        meta.map(|meta| request.extensions.insert(meta));
        return Ok(Some(ClientJsonRpcMessage::request(
            ClientRequest::CallToolRequest(request),
            id,
        )));
    }
    match serde_json::from_slice(line) {
        Ok(message) => Ok(Some(message)),
        Err(_) if line.trim_ascii().is_empty() => Ok(None),
        Err(cause) if !cause.is_data() => Err(ErrorData::parse_error(
            format!("the message is not JSON: {cause}"),
            None,
        )),
        Err(_) if line.trim_ascii_start().starts_with(b"{") && id_of(line).is_none() => Ok(None),
        Err(cause) => Err(ErrorData::invalid_request(cause.to_string(), None)),
    }
}

/// The id of a message that is cut short or broken further on, so that its sender is not left waiting.
pub fn id_of(line: &[u8]) -> Option<RequestId> {
    struct Finder<'a>(&'a mut Option<RequestId>);

    impl<'de> Visitor<'de> for Finder<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key::<String>()? {
                if key == "id" {
                    return map.next_value().map(|id| *self.0 = id);
                }
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut id = None;
    // Stopping at the id is an error to the parser.
    let _ = serde_json::Deserializer::from_slice(line).deserialize_map(Finder(&mut id));
    id
}
