//! MCP on standard input and output.

use portcullis::{Host, Result};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;

use super::MAX_MESSAGE_BYTES;
use super::server::Server;
use crate::failed;

/// Serves until the input closes.
pub async fn serve_stdio(host: Host) -> Result<()> {
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let transport =
        AsyncRwTransport::new_server(input, output).with_max_line_length(MAX_MESSAGE_BYTES);
    match Server(host).serve(transport).await {
        Ok(service) => service.waiting().await.map(drop).map_err(failed),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(failed(error)),
    }
}
