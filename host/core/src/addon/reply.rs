//! An add-on's result as the host's own, and what confinement refused it on the way.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use portcullis_policy::{Access, By, Decision};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::call::Call;
use crate::confine::Obstacle;
use crate::exec::{file_action, program_action};
use crate::sandbox::check_size;
use crate::{Content, Error, ErrorKind, Reply, Result};

pub(super) fn reply(call: &Call, result: CallToolResult) -> Result<Reply> {
    let blocks = result.content.into_iter().map(content);
    let content = blocks
        .collect::<Result<_, _>>()
        .map_err(|what| Error::failed(format!("{} returned {what}", call.tool_name)))?;
    let reply = Reply {
        content,
        structured: result.structured_content.filter(|json| json.is_object()),
        notes: Vec::new(),
    };
    match check_size(call, reply)? {
        reply if result.is_error == Some(true) => {
            // Its words could be made to look like a refusal of ours, with a command for the person to run.
            let said = reply.to_string();
            let lines = said.lines().map(|line| format!("\n  it said: {line}"));
            let lines: String = lines.collect();
            Err(Error::failed(format!("{} failed{lines}", call.tool_name)))
        }
        reply => Ok(reply),
    }
}

fn content(block: ContentBlock) -> Result<Content, &'static str> {
    let decode = |text: String| {
        BASE64_STANDARD
            .decode(text)
            .map_err(|_| "data that is not base64")
    };
    Ok(match block {
        ContentBlock::Text(block) => Content::Text(block.text),
        ContentBlock::Image(block) => Content::Image {
            mime_type: block.mime_type,
            data: decode(block.data)?,
        },
        ContentBlock::Audio(block) => Content::Audio {
            mime_type: block.mime_type,
            data: decode(block.data)?,
        },
        ContentBlock::ResourceLink(link) => Content::Link {
            uri: link.uri,
            name: link.name,
        },
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents {
                uri,
                mime_type,
                text,
                ..
            } => Content::Document {
                uri,
                mime_type: mime_type.unwrap_or_else(|| "text/plain".into()),
                text,
            },
            ResourceContents::BlobResourceContents {
                uri,
                mime_type,
                blob,
                ..
            } => Content::Document {
                uri,
                mime_type: format!(
                    "{};base64",
                    mime_type.as_deref().unwrap_or("application/octet-stream")
                ),
                text: blob,
            },
            _ => return Err("a kind of resource that Portcullis does not know"),
        },
        _ => return Err("a kind of content that Portcullis does not know"),
    })
}

/// Tells the caller and the audit what the program was refused, whether or not it passes that on.
pub(super) fn report(call: &Call, obstacles: &[Obstacle], folder: &Path) {
    for obstacle in obstacles {
        let action = match obstacle {
            // Python, for one, tries to keep compiled code beside its source, and does without.
            Obstacle::File(path, _) if path.starts_with(folder) => continue,
            Obstacle::File(path, access) => Some(file_action(path, *access)),
            Obstacle::Program(name) => Some(program_action(name)),
            _ => None,
        };
        if let Some(action) = action {
            let verdict = call.decide(&action);
            let is_delete = matches!(obstacle, Obstacle::File(_, Access::Delete));
            if is_delete && matches!(verdict.by, By::Risk | By::Reach) {
                // The note for any child would speak of writing, which this tool may well do.
                let _refusal = call.judge(&action.into());
                continue;
            }
            if verdict.decision != Decision::Allow {
                call.trail.lock().refused(call, &action, &verdict, None);
            }
        }
        let message = format!("Blocked: {}", call.note_on(obstacle, None));
        call.refuse(Error::new(ErrorKind::Denied, message));
    }
}
