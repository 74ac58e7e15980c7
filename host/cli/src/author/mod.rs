//! The plugin author's commands: `new`, `pack` and `dev`.

mod build;
mod dev;
mod new;
mod pack;
mod rust_flags;

pub use dev::Dev;
pub use new::New;
pub use pack::Pack;
