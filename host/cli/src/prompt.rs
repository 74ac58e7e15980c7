//! Asks a question on the terminal.

use std::io::{self, Write};

use portcullis::policy::AskPlace;
use portcullis::{Answer, Approver, Asking, Question};
use rustix::fs::{Mode, OFlags};
use rustix::termios::{QueueSelector, tcflush, ttyname};
use tokio::net::unix::pipe::Receiver;

/// More than this would push the question itself off the screen.
const MAX_DETAIL_LINES: usize = 40;

/// The terminal that standard error is on. Where that is captured, a program is running us, and nobody would see.
pub struct Terminal(Receiver);

impl Terminal {
    pub fn open() -> Option<Self> {
        let name = ttyname(io::stderr(), Vec::new()).ok()?;
        // Opened anew, so that making it non-blocking does not affect the shell.
        let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let terminal = rustix::fs::open(name, flags, Mode::empty())
            .or_else(|_| rustix::fs::open("/dev/tty", flags, Mode::empty()));
        Receiver::from_owned_fd_unchecked(terminal.ok()?)
            .ok()
            .map(Self)
    }

    pub fn approver(terminal: &Option<Self>) -> Option<&dyn Approver> {
        terminal.as_ref().map(|terminal| terminal as &dyn Approver)
    }

    /// Shows a prompt and reads one line, in lower case. `None` is the end of input.
    pub async fn read_line(&self, prompt: &str) -> Option<String> {
        // What was typed before the prompt appeared is no answer to it.
        tcflush(&self.0, QueueSelector::IFlush).ok()?;
        write!(io::stderr(), "{prompt}").ok()?;
        let mut line = Vec::new();
        let open_line = OpenLine;
        loop {
            let mut byte = [0];
            self.0.readable().await.ok()?;
            match self.0.try_read(&mut byte) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => return None,
                _ if byte == *b"\n" || byte == *b"\r" => {
                    std::mem::forget(open_line);
                    return Some(String::from_utf8_lossy(&line).trim().to_lowercase());
                }
                _ => line.extend(byte),
            }
        }
    }

    async fn answer(&self, question: &Question) -> Option<Answer> {
        crate::print::note(format!("\n{}", describe(question, MAX_DETAIL_LINES)));
        let (choices, prompt) = match (&question.remember, &question.install) {
            (Some(scope), _) => (
                format!("  [y] Allow once\n  [r] Remember: {scope}\n  [n] Deny"),
                "Allow? [y/r/n] ",
            ),
            (None, Some(_)) => ("  [y] Install\n  [n] Deny".to_owned(), "Install? [y/n] "),
            (None, None) if question.lasting => {
                ("  [y] Allow\n  [n] Deny".to_owned(), "Allow? [y/n] ")
            }
            (None, None) => ("  [y] Allow once\n  [n] Deny".to_owned(), "Allow? [y/n] "),
        };
        crate::print::note(choices);
        loop {
            match self.read_line(prompt).await?.as_str() {
                "y" | "yes" | "allow" | "once" => return Some(Answer::Once),
                "r" | "remember" if question.remember.is_some() => return Some(Answer::Remember),
                "n" | "no" | "deny" => return Some(Answer::Deny),
                "d" | "details" => crate::print::note(describe(question, usize::MAX)),
                _ => {}
            }
        }
    }
}

/// Ends the prompt's line if the person's Enter does not, as when the question is answered elsewhere.
struct OpenLine;

impl Drop for OpenLine {
    fn drop(&mut self) {
        crate::print::note("");
    }
}

impl Approver for Terminal {
    fn ask<'a>(&'a self, question: &'a Question) -> Asking<'a> {
        Box::pin(self.answer(question))
    }

    fn place(&self) -> Option<AskPlace> {
        Some(AskPlace::Terminal)
    }
}

/// A question in full. Each line of its detail is marked, so that none can pass for a question or a choice.
pub fn describe(question: &Question, max_detail_lines: usize) -> String {
    let max_detail_lines = if question.install.is_some() || question.lasting {
        usize::MAX
    } else {
        max_detail_lines
    };
    let mut lines = vec![question.question.clone()];
    let mut detail = question.detail.iter().flat_map(|detail| detail.lines());
    lines.extend(
        detail
            .by_ref()
            .take(max_detail_lines)
            .map(|line| format!("  │ {line}")),
    );
    if let more @ 1.. = detail.count() {
        lines.push(format!("  … {more} more lines: type d to see them"));
    }
    lines.extend(question.reason.iter().map(|reason| format!("  ({reason})")));
    lines.join("\n")
}
