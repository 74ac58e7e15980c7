//! `portcullis call`.

use std::io::Read;

use clap::Args;
use portcullis::{Builder, Caller, Host, Result};
use serde_json::{Map, Value};

use crate::prompt::Terminal;
use crate::{failed, interrupted, mcp, print, usage};

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis call files_read path=src/main.rs
  portcullis call files_edit --args '{\"path\": \"a.txt\", \"old\": \"one\", \"new\": \"two\"}'")]
pub struct Call {
    /// The tool's name, as `portcullis tools` shows it
    pub tool: String,
    /// The arguments. One that is not a string is written as JSON
    #[arg(value_name = "NAME=VALUE")]
    arguments: Vec<String>,
    /// The arguments as a JSON object, or `-` to read that from standard input
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    /// Print the whole result as JSON, in MCP's form
    #[arg(long)]
    json: bool,
}

impl Call {
    pub async fn run(self, host: Builder) -> Result<()> {
        // The process ends next, and the system takes the engine apart faster than we would.
        let host = std::mem::ManuallyDrop::new(host.concurrency(1).build()?);
        self.run_on(&host, Caller::default()).await
    }

    pub async fn run_on(self, host: &Host, caller: Caller<'_>) -> Result<()> {
        let arguments = self.arguments()?;
        let terminal = Terminal::open();
        let caller = Caller {
            approver: Terminal::approver(&terminal),
            ..caller
        };
        let result = tokio::select! {
            biased;
            () = interrupted() => Err(failed("the call was cancelled")),
            result = host.call_for(caller, &self.tool, arguments.into()) => result,
        };
        host.shut_down().await;
        if self.json {
            print::json(&mcp::tool_result(result.clone()))?;
        }
        let reply = result?;
        match &reply.structured {
            _ if self.json => {}
            Some(structured) if reply.content.is_empty() => print::json(structured)?,
            _ => print::exactly(&reply)?,
        }
        reply.notes.iter().for_each(print::note);
        Ok(())
    }

    fn arguments(&self) -> Result<Map<String, Value>> {
        let mut arguments: Map<String, Value> = match self.args.as_deref() {
            None => Ok(Map::new()),
            Some("-") => serde_json::from_str(&read_input()?),
            Some(json) => serde_json::from_str(json),
        }
        .map_err(|cause| usage(format!("--args takes a JSON object: {cause}")))?;
        for argument in &self.arguments {
            let (name, value) = argument.split_once('=').ok_or_else(|| {
                usage(format!("`{argument}` is not an argument: write NAME=VALUE"))
            })?;
            if arguments.insert(name.to_owned(), value.into()).is_some() {
                return Err(usage(format!("the argument `{name}` is given twice")));
            }
        }
        Ok(arguments)
    }
}

fn read_input() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(mcp::MAX_MESSAGE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(failed)?;
    if bytes.len() > mcp::MAX_MESSAGE_BYTES {
        let message = format!(
            "the arguments are over the limit of {} MiB",
            mcp::MAX_MESSAGE_BYTES >> 20
        );
        return Err(portcullis::Error::new(
            portcullis::ErrorKind::Limit,
            message,
        ));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(usage(format!(
            "standard input is not valid {}",
            encoding.name()
        ))),
    }
}
