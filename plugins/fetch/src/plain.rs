//! The text of a page, read tag by tag with no tree, so that its nesting does not matter.

use std::cell::{Cell, RefCell};

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{
    BufferQueue, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer, TokenizerOpts,
};

/// These run on within a line. Any other tag ends it.
const INLINE: &[&str] = &[
    "a", "abbr", "b", "big", "cite", "code", "del", "em", "font", "i", "ins", "kbd", "mark", "q",
    "s", "small", "span", "strong", "sub", "sup", "tt", "u", "var", "wbr",
];

pub fn text_of(html: &str) -> String {
    let (tokenizer, input) = (
        Tokenizer::new(Reader::default(), TokenizerOpts::default()),
        BufferQueue::default(),
    );
    input.push_back(html.into());
    let _ = tokenizer.feed(&input);
    tokenizer.end();
    let text = tokenizer.sink.text.take();
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n")
}

#[derive(Default)]
struct Reader {
    text: RefCell<String>,
    in_code: Cell<bool>,
}

impl TokenSink for Reader {
    type Handle = ();

    fn process_token(&self, token: Token, _: u64) -> TokenSinkResult<()> {
        match token {
            Token::CharacterTokens(text) if !self.in_code.get() => {
                self.text.borrow_mut().push_str(&text)
            }
            Token::TagToken(tag) if !INLINE.contains(&&*tag.name) => {
                self.text.borrow_mut().push('\n');
                let opens = tag.kind == TagKind::StartTag && !tag.self_closing;
                self.in_code
                    .set(opens && matches!(&*tag.name, "script" | "style"));
                if self.in_code.get() {
                    return TokenSinkResult::RawData(RawKind::Rawtext);
                }
            }
            _ => {}
        }
        TokenSinkResult::Continue
    }
}
