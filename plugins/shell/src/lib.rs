//! The `shell` plugin. The command line is parsed here, in the sandbox, and no real shell sees it:
//! each program is an action of its own.

mod run;
mod script;
mod streams;
mod wildcard;
mod word;

use portcullis_sdk::{Error, Result, fs};

struct Shell;
portcullis_sdk::plugin!(Shell);

impl exports::portcullis::shell::tools::Guest for Shell {
    fn run(command: String, cwd: Option<String>) -> Result<String> {
        let steps = script::parse(&command)?;
        let cwd = cwd.filter(|cwd| !cwd.is_empty());
        run::run(&steps, &fs::absolute(cwd.as_deref().unwrap_or("."))?)
    }
}

/// Refuses syntax by its name. All of it is found while parsing, before anything runs.
fn unsupported<T>(what: &str) -> Result<T> {
    Err(Error::failed(format!(
        "This shell does not support {what}. Nothing was run."
    )))
}
