//! `portcullis tools`.

use clap::Args;
use portcullis::{Host, Result, Tool};
use serde_json::Value;

use crate::print;

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis tools
  portcullis --profile review tools --json")]
pub struct Tools {
    /// Print JSON, with each tool's schemas
    #[arg(long)]
    json: bool,
}

impl Tools {
    pub fn run(self, host: &Host) -> Result<()> {
        let tools = host.tools()?;
        host.admin()?
            .current()?
            .problems()
            .for_each(|problem| print::note(format!("warning: {problem}")));
        if self.json {
            return print::json(&tools);
        }
        for tool in &tools {
            print::line(format!(
                "{}({})  [{}]",
                tool.name,
                parameters(tool),
                tool.risk
            ))?;
            // The first paragraph, since a line can end in the middle of a sentence.
            let lines = tool.description.lines().map(str::trim);
            lines
                .take_while(|line| !line.is_empty())
                .try_for_each(|line| print::line(format!("    {line}")))?;
        }
        Ok(())
    }
}

/// The names, with a `?` on those that can be left out.
fn parameters(tool: &Tool) -> String {
    let part = |key| tool.input_schema.get(key).unwrap_or(&Value::Null);
    let is_required = |name: &str| {
        part("required")
            .as_array()
            .is_some_and(|required| required.iter().any(|other| other == name))
    };
    let names = part("properties")
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.keys());
    names
        .map(|name| format!("{name}{}", if is_required(name) { "" } else { "?" }))
        .collect::<Vec<_>>()
        .join(", ")
}
