//! Write Portcullis plugins in Rust.
//!
//! A plugin is a `cdylib` for `wasm32-wasip2`. The functions that its WIT world exports are its
//! tools:
//!
//! ```wit
//! package example:greeter;
//!
//! interface tools {
//!     use portcullis:host/types@0.1.0.{error};
//!
//!     /// Greets whoever a file names.
//!     ///
//!     /// - `path`: A file that holds a name.
//!     greet: func(path: string) -> result<string, error>;
//! }
//!
//! world greeter {
//!     export tools;
//! }
//! ```
//!
//! ```ignore
//! use portcullis_sdk::Result;
//!
//! struct Greeter;
//! portcullis_sdk::plugin!(Greeter);
//!
//! impl exports::example::greeter::tools::Guest for Greeter {
//!     fn greet(path: String) -> Result<String> {
//!         Ok(format!("Hello, {}", std::fs::read_to_string(path)?))
//!     }
//! }
//! ```
//!
//! Files are plain [`std::fs`], with real host paths. The modules here cover what `std` cannot do
//! in a sandbox. They call the host, so they panic in a native test.

mod error;
pub mod fs;
pub mod http;
pub mod log;
pub mod policy;
pub mod process;
mod start;
pub mod state;
pub mod types;

pub use error::{Context, Error, Result};
pub use types::Content;
/// Raw WASI 0.2, for what neither `std` nor this crate offers.
pub use wasip2 as wasi;

#[allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]
mod bindings {
    wit_bindgen::generate!({
        world: "plugin",
        with: { "portcullis:host/types@0.1.0": crate::types },
        additional_derives: [PartialEq, Eq],
    });
}
use bindings::portcullis::host;

#[doc(hidden)]
pub mod __private {
    pub use crate::start::enter_callers_folder;
    pub use wit_bindgen;
}

/// Generates the bindings for the world in the crate's `wit/` folder, and exports a type as that
/// world. Use it once, in the crate's root.
///
/// The type implements `exports::NAMESPACE::PACKAGE::INTERFACE::Guest`. The world must use
/// something from `portcullis:host/types`, or else `include portcullis:host/plugin@0.1.0`.
///
/// Before the first tool runs, the current directory becomes the caller's folder.
#[macro_export]
macro_rules! plugin {
    ($plugin:ident) => {
        $crate::__private::wit_bindgen::generate!({
            with: { "portcullis:host/types@0.1.0": portcullis_sdk::types },
            generate_all,
            runtime_path: "portcullis_sdk::__private::wit_bindgen::rt",
            bitflags_path: "portcullis_sdk::__private::wit_bindgen::rt::bitflags",
        });

        // A native linker refuses WIT's names as a library's exports, so native builds get a plain use.
        #[cfg(target_family = "wasm")]
        export!($plugin);
        #[cfg(not(target_family = "wasm"))]
        const _: Option<$plugin> = None;

        // Every generated export runs the constructors, once, before its tool.
        #[cfg(target_family = "wasm")]
        const _: () = {
            #[used]
            #[unsafe(link_section = ".init_array")]
            static START: extern "C" fn() = $crate::__private::enter_callers_folder;
        };
    };
}
