//! The plugin author's commands: `new`, `pack` and `dev`.

mod build;
mod new;
mod pack;
mod rust_flags;

pub use new::New;
pub use pack::Pack;

/// A language that `new` writes and `pack` builds.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Rust,
    Python,
}
