//! The `portcullis` program.

mod author;
mod commands;
mod connect;
mod listen;
mod mcp;
mod print;
mod progress_bar;
mod prompt;
mod ui;

use std::process::ExitCode;

use clap::Parser;
use portcullis::{Error, ErrorKind};

fn main() -> ExitCode {
    let command_line = commands::CommandLine::parse();
    // One thread serves requests. A call that takes any time moves to a thread of its own.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(2048)
        .build();
    let result = runtime.map_err(failed).and_then(|runtime| {
        let result = runtime.block_on(command_line.run());
        // A read of standard input cannot be interrupted, and must not keep the program alive.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            print::error(&error);
            ExitCode::from(error.kind() as u8)
        }
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Failed, cause.to_string())
}

fn usage(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, cause.to_string())
}

/// Returns when the person, or a supervisor, asks the program to stop.
async fn interrupted() {
    use tokio::signal::unix::{SignalKind, signal};
    match (
        signal(SignalKind::interrupt()),
        signal(SignalKind::terminate()),
    ) {
        (Ok(mut interrupt), Ok(mut terminate)) => {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        }
        // The signals then end the process in their usual way.
        _ => std::future::pending().await,
    }
}
