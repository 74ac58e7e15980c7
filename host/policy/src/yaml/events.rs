//! libyaml's event stream behind a safe interface.
//!
//! The serde front end to the same parser hides positions, and reads a whole document before it
//! checks the depth, which takes quadratic time on a file of opening brackets.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ops::Range;

use libyaml_rs as sys;

use super::{Fault, line_after};

pub(super) enum Token {
    Scalar {
        text: String,
        plain: bool,
    },
    List {
        flow: bool,
    },
    Map {
        flow: bool,
    },
    Alias(String),
    /// The end of a list or map.
    Close,
    Document,
    End,
    Other,
}

pub(super) struct Event {
    pub token: Token,
    pub anchor: Option<String>,
    pub tag: Option<String>,
    pub span: Range<usize>,
    pub line: usize,
}

pub(super) struct Events<'a> {
    /// On the heap and never moved, because the parser points to itself.
    parser: *mut sys::yaml_parser_t,
    text: &'a str,
}

impl<'a> Events<'a> {
    pub fn new(text: &'a str) -> Result<Self, Fault> {
        let parser = Box::into_raw(Box::<sys::yaml_parser_t>::new_zeroed()).cast();
        let events = Self { parser, text };
        // SAFETY: `parser` is a live allocation of the right type, and `text` outlives it.
        unsafe {
            if sys::yaml_parser_initialize(parser).fail {
                return Err(Fault::new("out of memory"));
            }
            sys::yaml_parser_set_encoding(parser, sys::YAML_UTF8_ENCODING);
            sys::yaml_parser_set_input_string(parser, text.as_ptr(), text.len() as u64);
        }
        Ok(events)
    }

    pub fn next(&mut self) -> Result<Event, Fault> {
        let mut raw = MaybeUninit::uninit();
        // SAFETY: the parser is initialised. On success it has filled in `raw`, which is copied
        // and then freed once.
        unsafe {
            if sys::yaml_parser_parse(self.parser, raw.as_mut_ptr()).fail {
                return Err(self.fault());
            }
            let event = copy(raw.assume_init_ref());
            sys::yaml_event_delete(raw.as_mut_ptr());
            Ok(event)
        }
    }

    fn fault(&self) -> Fault {
        // SAFETY: the parser is initialised, and its messages are null or static C strings.
        let (parser, problem, context) = unsafe {
            let parser = &**self.parser;
            (
                parser,
                string(parser.problem.cast()),
                string(parser.context.cast()),
            )
        };
        let line = match self.text.as_bytes().get(..parser.problem_offset as usize) {
            Some(before) if parser.error == sys::YAML_READER_ERROR => line_after(before),
            _ => parser.problem_mark.line as usize + 1,
        };
        let mut what = format!("not valid YAML: {}", problem.unwrap_or_default());
        if let Some(context) = context {
            what += &format!(
                " {context} that starts on line {}",
                parser.context_mark.line + 1
            );
        }
        if self
            .text
            .lines()
            .nth(line - 1)
            .is_some_and(|l| l.trim_start_matches(' ').starts_with('\t'))
        {
            what += ". Indent with spaces, not tabs";
        }
        if what.contains("scanning an alias") {
            what += ". Put text that starts with `*` in quotes";
        }
        Fault::new(what).or_at(line)
    }
}

impl Drop for Events<'_> {
    fn drop(&mut self) {
        // SAFETY: the parser came from the box in `new`, is zeroed or initialised, and is not
        // used again.
        unsafe {
            sys::yaml_parser_delete(self.parser);
            drop(Box::from_raw(
                self.parser.cast::<MaybeUninit<sys::yaml_parser_t>>(),
            ));
        }
    }
}

/// # Safety
/// `raw` must be an event that the parser filled in and that has not been deleted.
unsafe fn copy(raw: &sys::yaml_event_t) -> Event {
    // SAFETY: `type_` says which member of the union is set, and its pointers are still live.
    let (token, anchor, tag) = unsafe {
        match raw.type_ {
            sys::YAML_SCALAR_EVENT => {
                let data = raw.data.scalar;
                let bytes = std::slice::from_raw_parts(data.value, data.length as usize);
                let text = String::from_utf8_lossy(bytes).into_owned();
                let plain = data.style == sys::YAML_PLAIN_SCALAR_STYLE && data.tag.is_null();
                (
                    Token::Scalar { text, plain },
                    string(data.anchor),
                    string(data.tag),
                )
            }
            sys::YAML_SEQUENCE_START_EVENT => {
                let data = raw.data.sequence_start;
                let flow = data.style == sys::YAML_FLOW_SEQUENCE_STYLE;
                (Token::List { flow }, string(data.anchor), string(data.tag))
            }
            sys::YAML_MAPPING_START_EVENT => {
                let data = raw.data.mapping_start;
                let flow = data.style == sys::YAML_FLOW_MAPPING_STYLE;
                (Token::Map { flow }, string(data.anchor), string(data.tag))
            }
            sys::YAML_ALIAS_EVENT => (
                Token::Alias(string(raw.data.alias.anchor).unwrap_or_default()),
                None,
                None,
            ),
            sys::YAML_SEQUENCE_END_EVENT | sys::YAML_MAPPING_END_EVENT => {
                (Token::Close, None, None)
            }
            sys::YAML_DOCUMENT_START_EVENT => (Token::Document, None, None),
            sys::YAML_STREAM_END_EVENT | sys::YAML_NO_EVENT => (Token::End, None, None),
            _ => (Token::Other, None, None),
        }
    };
    let span = raw.start_mark.index as usize..raw.end_mark.index as usize;
    Event {
        token,
        anchor,
        tag,
        span,
        line: raw.start_mark.line as usize + 1,
    }
}

/// # Safety
/// `text` must be null or a live C string.
unsafe fn string(text: *const u8) -> Option<String> {
    if text.is_null() {
        return None;
    }
    // SAFETY: as the caller promised.
    let text = unsafe { CStr::from_ptr(text.cast()) };
    Some(text.to_string_lossy().into_owned())
}
