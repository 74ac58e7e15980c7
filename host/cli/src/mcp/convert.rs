//! Our tools and results, in MCP's types.

use base64::prelude::{BASE64_STANDARD, Engine};
use portcullis::policy::Risk;
use portcullis::{Content, Reply, Result};
use rmcp::model::{
    CallToolResult, ContentBlock, Resource, ResourceContents, Tool, ToolAnnotations,
};

pub fn tool(tool: portcullis::Tool) -> Tool {
    let annotations = ToolAnnotations::new()
        .read_only(tool.risk == Risk::Read)
        .destructive(tool.risk >= Risk::Destructive)
        .open_world(tool.open_world);
    let mut listed =
        Tool::new(tool.name, tool.description, tool.input_schema).annotate(annotations);
    listed.output_schema = tool.output_schema.map(Into::into);
    listed
}

pub fn tool_result(result: Result<Reply>) -> CallToolResult {
    let reply = match result {
        Ok(reply) => reply,
        Err(error) => return CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
    };
    // Older clients show only the content, so a structured result is there as text too.
    let structured = reply
        .structured
        .as_ref()
        .filter(|_| reply.content.is_empty())
        .map(|json| ContentBlock::text(json.to_string()));
    let blocks = reply
        .content
        .into_iter()
        .map(block)
        .chain(structured)
        .chain(reply.notes.into_iter().map(ContentBlock::text));
    let mut result = CallToolResult::success(blocks.collect());
    result.structured_content = reply.structured;
    result
}

fn block(content: Content) -> ContentBlock {
    match content {
        Content::Text(text) => ContentBlock::text(text),
        Content::Image { mime_type, data } => {
            ContentBlock::image(BASE64_STANDARD.encode(data), mime_type)
        }
        Content::Audio { mime_type, data } => {
            ContentBlock::audio(BASE64_STANDARD.encode(data), mime_type)
        }
        Content::Link { uri, name } => ContentBlock::resource_link(Resource::new(uri, name)),
        Content::Document {
            uri,
            mime_type,
            text,
        } => ContentBlock::resource(ResourceContents::text(text, uri).with_mime_type(mime_type)),
    }
}
