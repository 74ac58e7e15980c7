//! The patterns of `exec` rules.

use super::{Bases, Part, PathPattern, Piece};
use crate::Invalid;
use crate::places::bytes;

#[derive(Clone, Debug)]
pub(crate) struct CommandPattern {
    /// The program's file name.
    name: Part,
    /// Where it lives, if the rule says.
    path: Option<PathPattern>,
    args: Vec<Part>,
    /// Any further arguments may follow.
    open: bool,
}

impl CommandPattern {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let words = split(text)?;
        let Some((program, args)) = words.split_first().filter(|(first, _)| !first.is_empty())
        else {
            return Err(Invalid::new("it names no program"));
        };
        if program.replace("\\:", "").contains(':') {
            return Err(Invalid::new(
                "`exec` has no operations. Separate words with spaces, as in `exec(git *)`",
            ));
        }
        let (args, open) = match args {
            [before @ .., last] if last == "*" => (before, true),
            _ => (args, args.is_empty()),
        };
        Ok(Self {
            name: Part::parse(program.rsplit('/').next().unwrap_or(program)),
            path: program
                .contains('/')
                .then(|| PathPattern::parse(program))
                .transpose()?,
            args: args.iter().map(|word| Part::parse(word)).collect(),
            open,
        })
    }

    pub fn path(&self) -> Option<&PathPattern> {
        self.path.as_ref()
    }

    /// Word for word. The first part is a bare name, or a whole path as one segment.
    pub fn strict(&self, bases: Bases) -> Option<Vec<Part>> {
        let program = match &self.path {
            None => self.name.clone(),
            Some(path) => {
                let anchored = path.anchor(bases, false)?;
                joined(bytes(&anchored.prefix), anchored.rest)
            }
        };
        Some(
            [program]
                .into_iter()
                .chain(self.args.clone())
                .chain(self.open.then_some(Part::Many))
                .collect(),
        )
    }

    /// The file name, then the words in order with anything between.
    pub fn generous(&self) -> Vec<Part> {
        let words = [&self.name].into_iter().chain(&self.args);
        words.flat_map(|word| [word.clone(), Part::Many]).collect()
    }

    /// The program's name, if the rule is about that program whatever its arguments.
    pub fn whole_program(&self) -> Option<&str> {
        self.name.text().filter(|_| self.args.is_empty())
    }

    /// A word that only a shell would act on.
    pub fn shell_operator(&self) -> Option<&str> {
        let mut words = self.args.iter().filter_map(Part::text);
        words.find(|word| matches!(*word, "|" | "||" | "&&" | ">" | ">>" | "<"))
    }
}

fn joined(prefix: &[u8], rest: Vec<Part>) -> Part {
    if rest.is_empty() {
        return Part::Literal(prefix.to_vec());
    }
    let mut pieces = vec![Piece::Text(
        prefix.strip_suffix(b"/").unwrap_or(prefix).to_vec(),
    )];
    for part in rest {
        pieces.push(Piece::Text(b"/".to_vec()));
        match part {
            Part::Literal(name) => pieces.push(Piece::Text(name)),
            Part::Wild(more) => pieces.extend(more),
            Part::Many => pieces.push(Piece::Stars),
        }
    }
    Part::Wild(pieces)
}

/// Splits at spaces outside quotes. Unlike a shell it leaves backslashes in, for `Part::parse`.
fn split(text: &str) -> Result<Vec<String>, Invalid> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => word
                .get_or_insert_default()
                .extend([c].into_iter().chain(chars.next())),
            _ if quote == Some(c) => quote = None,
            '\'' | '"' if quote.is_none() => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            ' ' if quote.is_none() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    match quote {
        Some(quote) => Err(Invalid(format!("a {quote} is never closed"))),
        None => Ok(words),
    }
}
