//! Works out the smallest changes to a YAML text, in the style that it is written in.

use std::ops::Range;

use crate::message::is_hidden;
use crate::yaml::{Node, Value};

/// What goes at the end of a path of keys.
#[derive(Clone, Copy)]
pub(super) enum Leaf<'a> {
    /// One more item of a list.
    Item(&'a str),
    Scalar(&'a str),
}

/// A string in double quotes, which means the same in every context.
pub(super) fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_hidden(c) || matches!(c, '\u{fffe}' | '\u{ffff}') => {
            format!("\\U{:08x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub(super) struct Splices<'a> {
    text: &'a str,
    newline: &'static str,
    changes: Vec<(Range<usize>, String)>,
}

impl<'a> Splices<'a> {
    pub fn new(text: &'a str) -> Self {
        let crlf = text
            .split_once('\n')
            .is_some_and(|(first, _)| first.ends_with('\r'));
        Self {
            text,
            newline: if crlf { "\r\n" } else { "\n" },
            changes: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn apply(mut self) -> String {
        self.changes.sort_by_key(|(range, _)| range.start);
        let (mut edited, mut at) = (String::new(), 0);
        for (range, replacement) in &self.changes {
            edited += self.text.get(at..range.start).unwrap_or("");
            edited += replacement;
            at = at.max(range.end);
        }
        edited + &self.text[at..]
    }

    /// Puts `leaf` at `keys` under `root`, making the maps on the way.
    pub fn put(&mut self, root: &Node, keys: &[&str], leaf: Leaf) {
        let (mut node, mut keys, mut in_flow) = (root, keys, false);
        // The column of the key that leads to `node`, and how far the file indents each level.
        let (mut column, mut step) = (None, indent_step(self, root));
        while let Some((key, value)) = keys.first().and_then(|key| node.entry(key)) {
            in_flow |= node.flow;
            let at = self.column(key.span.start);
            step = column
                .and_then(|outer| at.checked_sub(outer))
                .filter(|_| !in_flow)
                .unwrap_or(step)
                .max(1);
            (node, keys, column) = (value, &keys[1..], Some(at));
        }
        match (&*node.value, leaf) {
            (_, Leaf::Scalar(text)) if keys.is_empty() => self.replace(node, text),
            _ if node.alias => {}
            (Value::List(items), Leaf::Item(text)) => match items.last() {
                Some(last) if !node.flow => {
                    let indent = self.column(self.dash(last));
                    self.add_lines(last.span.end, &[format!("{:indent$}- {text}", "")]);
                }
                last => self.add_to_flow(node, last.map(|last| last.span.clone()), text),
            },
            (Value::Map(entries), _) => match entries.last() {
                Some((key, _)) if !node.flow => {
                    self.add_lines(
                        node.span.end,
                        &block(keys, leaf, self.column(key.span.start), step),
                    );
                }
                last => {
                    let entry = flow(keys, leaf);
                    let last = last.map(|(key, value)| key.span.start..value.span.end);
                    self.add_to_flow(node, last, entry.get(1..entry.len() - 1).unwrap_or(""));
                }
            },
            _ if in_flow || !node.span.is_empty() => self.replace(node, &flow(keys, leaf)),
            _ => match column {
                Some(column) => {
                    self.add_lines(node.span.end, &block(keys, leaf, column + step, step))
                }
                None => self.add_lines(self.text.len(), &block(keys, leaf, 0, step)),
            },
        }
    }

    /// Takes the items marked in `doomed` out of a list, and leaves the comments.
    pub fn remove(&mut self, list: &Node, doomed: &[bool]) {
        let mut last_kept = None;
        for (item, doomed) in list.items().iter().zip(doomed) {
            if !doomed {
                last_kept = Some(item);
            } else if !list.flow {
                self.cut(self.dash(item)..item.span.end);
            } else if let Some(comma) = self.comma_after(item) {
                if self.text[item.span.end..comma].trim_matches(' ').is_empty() {
                    self.cut(item.span.start..comma + 1);
                } else {
                    self.cut(item.span.clone());
                    self.cut(comma..comma + 1);
                }
            } else {
                self.cut(item.span.clone());
                if let Some(comma) = last_kept.and_then(|kept| self.comma_after(kept)) {
                    let same_line = !self.text[comma..item.span.start].contains('\n');
                    self.changes.push((
                        comma..if same_line {
                            item.span.start
                        } else {
                            comma + 1
                        },
                        String::new(),
                    ));
                }
            }
        }
    }

    /// Deletes a range and the spaces after it, or its whole lines if nothing else is on them.
    fn cut(&mut self, range: Range<usize>) {
        let range = range.start..self.text[..range.end].trim_end().len().max(range.start);
        let before = self.text[..range.start].trim_end_matches(' ');
        let after = self.text[range.end..].trim_start_matches([' ', '\t']);
        let starts_line = before.is_empty() || before.ends_with('\n');
        let next_line = after
            .strip_prefix("\r\n")
            .or(after.strip_prefix('\n'))
            .or(after.is_empty().then_some(""));
        let range = match next_line {
            Some(next) if starts_line => before.len()..self.text.len() - next.len(),
            _ if after.starts_with('#') && !starts_line => range,
            _ => range.start..self.text.len() - after.len(),
        };
        self.changes.push((range, String::new()));
    }

    fn replace(&mut self, node: &Node, text: &str) {
        let space = if node.span.is_empty() && self.text[..node.span.start].ends_with(':') {
            " "
        } else {
            ""
        };
        self.changes
            .push((node.span.clone(), format!("{space}{text}")));
    }

    /// Adds whole lines after the line that `end` closes.
    fn add_lines(&mut self, end: usize, lines: &[String]) {
        let at = if end == 0 || self.text[..end].ends_with('\n') {
            Some(end)
        } else {
            self.text[end..].find('\n').map(|offset| end + offset + 1)
        };
        let start = if at.is_none() { self.newline } else { "" };
        let at = at.unwrap_or(self.text.len());
        self.changes.push((
            at..at,
            format!("{start}{}{}", lines.join(self.newline), self.newline),
        ));
    }

    fn add_to_flow(&mut self, collection: &Node, last: Option<Range<usize>>, text: &str) {
        let close = collection.span.end.saturating_sub(1);
        let Some(last) = last else {
            return self.changes.push((close..close, text.to_owned()));
        };
        let on_own_line = self.text[..last.start]
            .trim_end_matches(' ')
            .ends_with('\n');
        if !on_own_line
            || !self
                .text
                .get(last.end..close)
                .is_some_and(|rest| rest.contains('\n'))
        {
            return self.changes.push((last.end..last.end, format!(", {text}")));
        }
        let trailing = if self.comma_from(last.end).is_some() {
            ","
        } else {
            ""
        };
        if trailing.is_empty() {
            self.changes.push((last.end..last.end, ",".into()));
        }
        let indent = self.column(last.start);
        let end = self
            .comma_from(last.end)
            .map_or(last.end, |comma| comma + 1);
        self.add_lines(end, &[format!("{:indent$}{text}{trailing}", "")]);
    }

    fn comma_after(&self, item: &Node) -> Option<usize> {
        self.comma_from(item.span.end)
    }

    /// The comma that comes next, past spaces and comments.
    fn comma_from(&self, at: usize) -> Option<usize> {
        let mut rest = self.text[at..].trim_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n')?.1.trim_start();
        }
        rest.starts_with(',').then(|| self.text.len() - rest.len())
    }

    /// The `-` that opens an item of a block list.
    fn dash(&self, item: &Node) -> usize {
        let mut end = item.span.start;
        loop {
            let start = self.line_start(end);
            let line = self.text[start..end].trim_start();
            if line.starts_with('-') || start == 0 {
                return end - line.len();
            }
            end = start - 1;
        }
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |end| end + 1)
    }

    fn column(&self, at: usize) -> usize {
        at - self.line_start(at)
    }
}

/// How far the file's first nested map is indented.
fn indent_step(splices: &Splices, root: &Node) -> usize {
    let nested = root
        .entries()
        .iter()
        .filter(|(_, value)| !value.flow && !value.alias)
        .find_map(|(key, value)| {
            splices
                .column(value.entries().first()?.0.span.start)
                .checked_sub(splices.column(key.span.start))
        });
    nested.unwrap_or(2)
}

fn flow(keys: &[&str], leaf: Leaf) -> String {
    let value = match leaf {
        Leaf::Item(text) => format!("[{text}]"),
        Leaf::Scalar(text) => text.to_owned(),
    };
    keys.iter()
        .rev()
        .fold(value, |value, key| format!("{{{}: {value}}}", as_key(key)))
}

fn block(keys: &[&str], leaf: Leaf, column: usize, step: usize) -> Vec<String> {
    let indent = |depth: usize| " ".repeat(column + depth * step);
    let mut lines: Vec<String> = keys
        .iter()
        .enumerate()
        .map(|(depth, key)| format!("{}{}:", indent(depth), as_key(key)))
        .collect();
    match (leaf, lines.last_mut()) {
        (Leaf::Scalar(text), Some(last)) => *last += &format!(" {text}"),
        (Leaf::Item(text) | Leaf::Scalar(text), _) => {
            lines.push(format!("{}- {text}", indent(keys.len())))
        }
    }
    lines
}

/// An extension may have a name that YAML reads as something other than text.
fn as_key(key: &str) -> String {
    if matches!(key, "null" | "true" | "false") {
        quoted(key)
    } else {
        key.to_owned()
    }
}
