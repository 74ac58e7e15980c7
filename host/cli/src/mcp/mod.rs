//! The MCP server. No tool or request here installs, grants or changes a setting.

mod convert;
mod decode;
mod elicitation;
mod http;
mod progress;
mod server;
mod sessions;
mod stdio;

pub use convert::tool_result;
pub use http::Http;
pub use stdio::serve_stdio;

/// The largest request that is read. It is twice the default limit on a result, since JSON can double a text.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
