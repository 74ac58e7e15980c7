//! The net gate. A request or a tunnel is judged by name, then by address, and only then connected.

mod clearance;
mod exchange;
mod pool;
mod redact;
mod secrets;
mod tunnel;
mod wasi;

pub(crate) use clearance::Resolver;
pub(crate) use exchange::judged_form;
pub(crate) use pool::Pool;
#[cfg(feature = "installs")]
pub(crate) use secrets::read as read_secret;
pub(crate) use tunnel::{Connection, FarEnd};
pub(crate) use wasi::{Http, is_forbidden, link};
