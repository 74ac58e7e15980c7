//! Turns HTML into Markdown.

use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};

use crate::{nesting, plain};

/// The converter recurses, and runs out of stack at a few hundred levels.
pub const MAX_DEPTH: usize = 128;
/// Elements whose text a browser does not show.
const UNSEEN: [&str; 4] = ["script", "style", "template", "svg"];

/// A page that is nested too deeply for that comes as plain text.
pub fn to_markdown(html: &str) -> String {
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        // One unclosed cell can hold the rest of the page, and every row would be made as wide.
        pad_table_cells: false,
        nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(UNSEEN.into())
        .build();
    match nesting::is_quick_to_parse(html).then(|| converter.convert(html)) {
        Some(Ok(markdown)) => markdown + "\n",
        _ => format!(
            "[This page is nested too deeply for Markdown, so this is only its text. raw=true gives the HTML.]\n{}\n",
            plain::text_of(html)
        ),
    }
}
