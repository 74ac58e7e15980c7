//! Why a file cannot serve as a plugin.

use portcullis_policy::printable;

/// Why a file could not be described, packed or adapted. Text from the file is shown escaped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ComponentError {
    /// It does not start as WebAssembly does.
    #[error("this is not a WebAssembly file: it does not start with the bytes `\\0asm`")]
    NotWasm,
    /// It ends in the middle of something.
    #[error("this WebAssembly file is truncated; download or build it again")]
    Truncated,
    /// It breaks the rules of the format.
    #[error("this WebAssembly file is not valid: {}", printable(.0))]
    Invalid(String),
    /// It needs [`adapt`](super::adapt) first.
    #[error("this is a core WebAssembly module, not a component; build it for wasm32-wasip2")]
    CoreModule,
    /// It is a core module that the preview 1 adapter cannot wrap.
    #[error("this core module cannot be run as a WASI preview 1 program: {}", printable(.0))]
    NotAdaptable(String),
    /// It imports or exports this WASI 0.3 interface.
    #[error(
        "this component uses `{}`, from WASI 0.3, and Portcullis provides WASI 0.2; build it for wasm32-wasip2",
        printable(.0)
    )]
    Wasi03(String),
    /// It is past a stated limit.
    #[error("this component has more than {limit} {what}")]
    TooLarge {
        /// The most that is accepted.
        limit: usize,
        /// What was counted.
        what: &'static str,
    },
    /// The embedded manifest cannot be read.
    #[error("the embedded manifest cannot be read: {}; run `portcullis pack` again", printable(.0))]
    Embedded(String),
    /// The embedded manifest has this format version, which is newer than ours.
    #[error("the embedded manifest has format version {0}, which needs a newer Portcullis")]
    NewerFormat(u64),
    /// The manifest and the exports tell different stories.
    #[error("the manifest disagrees with the component's exports: {}", printable(.0))]
    Disagrees(String),
    /// `plugin.yaml` or `wit/` cannot be read. The text names the file.
    #[error("{0}")]
    Source(String),
}

impl From<wasmparser::BinaryReaderError> for ComponentError {
    fn from(error: wasmparser::BinaryReaderError) -> Self {
        if error.message().starts_with("unexpected end-of-file") {
            Self::Truncated
        } else {
            Self::Invalid(error.to_string())
        }
    }
}
