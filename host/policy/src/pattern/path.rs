//! The patterns of `fs` rules.

use std::path::{Path, PathBuf};

use super::{Part, Piece};
use crate::Invalid;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Start {
    Root,
    Home,
    Project,
    /// No `/` at all: a deny looks for it at any depth in the project.
    Name,
}

#[derive(Clone, Debug)]
pub(crate) struct PathPattern {
    start: Start,
    /// How many `..` it begins with.
    up: usize,
    parts: Vec<Part>,
}

/// What `~/` and `./` mean in one file.
#[derive(Clone, Copy)]
pub(crate) struct Bases<'a> {
    pub home: Option<&'a Path>,
    pub project: Option<&'a Path>,
    /// Stands in for a missing project in a deny, which must not lapse outside one.
    pub cwd: &'a Path,
}

impl PathPattern {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let (first, after) = text.split_once('/').unwrap_or((text, ""));
        let (start, rest) = match first {
            "" => (Start::Root, after),
            "~" => (Start::Home, after),
            "**" if !after.is_empty() => (Start::Root, text),
            "." | ".." => (Start::Project, text),
            _ if first.starts_with(['~', '$']) && !after.is_empty() => {
                return Err(Invalid(format!(
                    "`{first}` is not expanded. Start with `/`, `~/`, `./` or `**/`"
                )));
            }
            _ if after.is_empty() => (Start::Name, text),
            _ => (Start::Project, text),
        };
        rest.split('/').try_for_each(refuse_other_wildcards)?;
        let (up, parts) = parse_segments(rest)?;
        Ok(Self { start, up, parts })
    }

    pub fn is_literal(&self) -> bool {
        self.parts.iter().all(|part| part.literal().is_some())
    }

    /// Its `text` as a pattern from the project's top, if that is where it starts.
    pub fn in_project(&self, text: &str, generous: bool) -> Option<String> {
        match self.start {
            Start::Root | Start::Home => None,
            Start::Name if generous => Some(format!("**/{text}")),
            Start::Name | Start::Project => Some(text.to_owned()),
        }
    }

    /// Fixes it to real folders. It is `None` for an allow whose folder does not exist.
    pub fn anchor(&self, bases: Bases, generous: bool) -> Option<Anchored> {
        let root = Path::new("/");
        let (base, any_depth) = match (self.start, bases.home) {
            (Start::Root, _) => (root, false),
            (Start::Home, Some(home)) => (home, false),
            (Start::Home, None) => (generous.then_some(root)?, true),
            (start, _) => (
                bases.project.or(generous.then_some(bases.cwd))?,
                generous && start == Start::Name,
            ),
        };
        let base = base.ancestors().nth(self.up).unwrap_or(root);
        let mut anchored = if any_depth {
            Anchored {
                prefix: base.to_owned(),
                rest: [&[Part::Many], &self.parts[..]].concat(),
            }
        } else {
            Anchored::under(base, &self.parts)
        };
        if generous && covers_beneath(&self.parts) {
            anchored.rest.push(Part::Many);
        }
        Some(anchored)
    }
}

/// A deny whose last segment has no wildcard also covers everything beneath it.
pub(super) fn covers_beneath(parts: &[Part]) -> bool {
    parts.last().is_none_or(|last| last.literal().is_some())
}

/// Reads `/`-separated segments. Also gives the number of `..` that climb out of the start.
pub(super) fn parse_segments(text: &str) -> Result<(usize, Vec<Part>), Invalid> {
    let (mut up, mut parts) = (0, Vec::new());
    for segment in text.split('/') {
        match segment {
            "" | "." => {}
            "**" => parts.push(Part::Many),
            ".." => match parts.pop() {
                None => up += 1,
                Some(Part::Literal(_)) => {}
                Some(_) => return Err(Invalid::new("`..` cannot follow a wildcard")),
            },
            _ => match Part::parse(segment) {
                Part::Wild(pieces) if pieces.contains(&Piece::Stars) => {
                    return Err(Invalid::new(
                        "`**` must be a whole segment, as in `src/**/*.rs`",
                    ));
                }
                part => parts.push(part),
            },
        }
    }
    Ok((up, parts))
}

/// A deny written with a shell's other wildcards would protect nothing, so it is refused.
/// Names such as `[id]` and `{{name}}` are ordinary folders, and pass.
fn refuse_other_wildcards(segment: &str) -> Result<(), Invalid> {
    let mut chars = segment.char_indices();
    while let Some((at, c)) = chars.next() {
        let inside = |close| {
            segment[at + 1..]
                .split_once(close)
                .map(|(inside, _)| inside)
        };
        let advice = match c {
            '\\' => match chars.next() {
                Some((_, next)) if next.is_alphanumeric() => "Separate folders with `/`",
                _ => continue,
            },
            '?' => "Use `*`",
            '{' if inside('}').is_some_and(|list| list.contains(',')) => {
                "Write one rule for each choice"
            }
            '[' if inside(']')
                .is_some_and(|set| segment.contains('*') || set.find('-') == Some(1)) =>
            {
                "Use `*`"
            }
            _ => continue,
        };
        return Err(Invalid(format!(
            "`{c}` has no special meaning here. {advice}, or write `\\{c}` for the character itself"
        )));
    }
    Ok(())
}

/// A pattern as a real folder or file, and what may follow it.
#[derive(Clone, Debug)]
pub(crate) struct Anchored {
    pub prefix: PathBuf,
    pub rest: Vec<Part>,
}

impl Anchored {
    /// `path` and everything beneath it.
    pub fn tree(path: impl Into<PathBuf>) -> Self {
        Self {
            prefix: path.into(),
            rest: vec![Part::Many],
        }
    }

    fn under(base: &Path, parts: &[Part]) -> Self {
        let mut prefix = PathBuf::with_capacity(base.as_os_str().len() + 32);
        prefix.push(base);
        let taken = parts
            .iter()
            .map_while(Part::text)
            .map(|name| prefix.push(name))
            .count();
        Self {
            prefix,
            rest: parts[taken..].to_vec(),
        }
    }

    /// It names one path, with or without what is beneath.
    pub fn is_whole(&self) -> bool {
        matches!(self.rest[..], [] | [Part::Many])
    }

    /// This pattern, and the same again wherever its links lead. A name that counts at any depth
    /// is looked up at the top of the project, since that is where `.env` and `.git` live.
    pub fn with_links(
        self,
        project: Option<&Path>,
        resolve: &mut dyn FnMut(&Path) -> Option<PathBuf>,
    ) -> Vec<Self> {
        let top = if self.prefix.parent().is_none() {
            project
        } else {
            Some(&*self.prefix)
        };
        let at_top = match (&self.rest[..], top) {
            ([Part::Many, Part::Literal(_), ..], Some(top)) => {
                Some(Self::under(top, &self.rest[1..]))
            }
            _ => None,
        };
        let mut all = Vec::new();
        for anchored in [Some(self), at_top].into_iter().flatten() {
            let target = anchored
                .prefix
                .parent()
                .and_then(|_| resolve(&anchored.prefix));
            all.extend(target.map(|prefix| Self {
                prefix,
                rest: anchored.rest.clone(),
            }));
            all.push(anchored);
        }
        all
    }
}
