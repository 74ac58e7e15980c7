//! Turns a component's typed exports into tools, and maps their values to and from JSON.
//!
//! Nothing here compiles or runs a guest.

mod adapt;
mod arguments;
mod binary;
mod describe;
mod error;
mod export;
mod names;
mod output;
mod pack;
mod schema;
mod shape;
mod tags;
#[cfg(test)]
mod tests;

pub use adapt::adapt;
pub use arguments::ArgumentError;
#[cfg(feature = "installs")]
pub use binary::imports_only;
pub use describe::{Description, describe};
pub use error::ComponentError;
pub use export::Export;
pub use output::{Content, Output};
pub use pack::{pack, read_manifest};
