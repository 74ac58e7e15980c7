//! A result made of lines, bounded in size, with notes at its end.

use std::borrow::Cow;

use portcullis_sdk::{Error, Result};

/// The most text that any tool returns.
pub const MAX_BYTES: usize = 1 << 20;

pub struct Report {
    pub text: String,
    found: u32,
    limit: u32,
    cut: bool,
}

impl Report {
    pub fn new(limit: u32) -> Result<Self> {
        if limit == 0 {
            return Err(Error::failed("`limit` must be at least 1."));
        }
        Ok(Self {
            text: String::new(),
            found: 0,
            limit,
            cut: false,
        })
    }

    /// Counts one more result, unless there is no room for it.
    pub fn admit(&mut self) -> bool {
        self.cut |= self.is_full();
        self.found += u32::from(!self.cut);
        !self.cut
    }

    pub fn is_full(&self) -> bool {
        self.found == self.limit || self.text.len() >= MAX_BYTES
    }

    /// Records that something was left out for lack of room.
    pub fn cut(&mut self) {
        self.cut = true;
    }

    /// Adds one result as a line, and says whether there was room.
    pub fn add(&mut self, name: &str, suffix: &str) -> bool {
        if self.admit() {
            self.text.extend([&*one_line(name), suffix, "\n"]);
        }
        !self.cut
    }

    pub fn is_cut(&self) -> bool {
        self.cut
    }

    /// The text, or `nothing` if there is none. `advice` says how to get past the limit.
    pub fn finish(mut self, nothing: &str, advice: &str, notes: &str) -> String {
        if self.text.is_empty() {
            self.text.extend([nothing, "\n"]);
        }
        if self.cut {
            let size = if self.text.len() >= MAX_BYTES {
                " and 1 MiB of text"
            } else {
                ""
            };
            let shown = count(self.found as usize, "result");
            self.text += &format!("[Stopped after {shown}{size}; there is more. {advice}]\n");
        }
        self.text + notes
    }
}

/// A name that cannot pass for several results, or send escapes to a terminal.
pub fn one_line(name: &str) -> Cow<'_, str> {
    if name.contains(char::is_control) {
        format!("{name:?}").into()
    } else {
        name.into()
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(limit: u32, names: &[&str]) -> String {
        let mut report = Report::new(limit).unwrap();
        for name in names {
            report.add(name, "");
        }
        report.finish("None.", "Ask again.", "")
    }

    #[test]
    fn a_cut_is_reported_only_when_something_was_left_out() {
        assert_eq!(report(2, &["a", "b"]), "a\nb\n");
        assert_eq!(
            report(1, &["a", "b"]),
            "a\n[Stopped after 1 result; there is more. Ask again.]\n"
        );
        assert_eq!(report(1, &[]), "None.\n");
    }

    #[test]
    fn a_name_with_a_newline_stays_one_result() {
        assert_eq!(report(1, &["a\nb"]), "\"a\\nb\"\n");
    }
}
