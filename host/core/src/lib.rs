//! Runs WebAssembly plugins that get files, programs and network only by policy.
//!
//! A plugin is a WASI 0.2 component, and its typed exports are its tools. Each call gets a fresh instance, and each
//! effect of it is judged, perhaps put to a person, and recorded before it happens.
//!
//! ```
//! # #[tokio::main] async fn main() -> portcullis::Result<()> {
//! use portcullis::{ErrorKind, Host};
//! use serde_json::json;
//!
//! let host = Host::builder()
//!     .project(".")
//!     .settings("rules: {deny: ['fs(./src)']}")
//!     .built_in_plugins()
//!     .build()?;
//!
//! let reply = host.call("files_read", json!({"path": "Cargo.toml"})).await?;
//! assert!(reply.to_string().starts_with("[package]"));
//!
//! let refusal = host.call("files_read", json!({"path": "src/lib.rs"})).await.unwrap_err();
//! assert_eq!(refusal.kind(), ErrorKind::Denied);
//! # Ok(()) }
//! ```
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

mod addon;
pub mod admin;
mod api;
mod approvals;
mod attend;
mod audit;
mod authorize;
mod builder;
mod bundled;
mod call;
mod clock;
mod component;
pub mod confine;
mod database;
#[cfg(feature = "installs")]
mod dev;
#[cfg(feature = "installs")]
mod doctor;
mod error;
mod exec;
mod explain;
mod extensions;
mod fs;
mod home;
mod host;
mod http_client;
mod install;
mod net;
mod places;
mod plugin;
mod sandbox;
mod settings_files;
mod slots;
mod snapshot;
mod state;
mod task;
mod tool;
mod trust;
mod undo;
mod watched;
mod wit;

pub use approvals::{Answer, Approver, Asking, Question};
pub use attend::{Caller, Listener, Notice};
pub use audit::{AuditSink, Record};
pub use authorize::Permit;
pub use builder::Builder;
pub use call::Call;
pub use component::Content;
pub use error::{Error, ErrorKind, Result};
pub use home::Home;
pub use host::Host;
/// The rules, actions and decisions.
pub use portcullis_policy as policy;
pub use sandbox::Guest;
pub use tool::{Reply, Tool};
/// The runtime, for an application's own interfaces.
pub use wasmtime;
