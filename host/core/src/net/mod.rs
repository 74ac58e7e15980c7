//! The net gate. A request or a tunnel is judged by name, then by address, and only then connected.

mod clearance;
mod exchange;
mod pool;
mod redact;
mod secrets;
mod tunnel;
mod wasi;

pub(crate) use clearance::Resolver;
pub(crate) use pool::Pool;
pub(crate) use wasi::{Http, link};
