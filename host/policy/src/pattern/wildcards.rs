//! Matches one segment against all the wildcard parts at a node of an index, byte by byte.

use super::index::{Live, advance};
use super::{Piece, fold};

#[derive(Debug, Default)]
struct State {
    bytes: Vec<(u8, usize)>,
    star: Option<usize>,
    stars: Option<usize>,
    /// This state is the inside of a wildcard.
    repeats: bool,
    crosses_slash: bool,
    /// The index's node for a part that ends here.
    target: Option<usize>,
}

impl State {
    fn after(&self, byte: u8) -> Option<usize> {
        self.bytes
            .iter()
            .find(|(known, _)| *known == byte)
            .map(|(_, state)| *state)
    }

    fn stays_on(&self, byte: u8) -> bool {
        self.repeats && (self.crosses_slash || byte != b'/')
    }
}

#[derive(Debug)]
pub(super) struct Wildcards(Vec<State>);

impl Default for Wildcards {
    fn default() -> Self {
        Self(vec![State::default()])
    }
}

impl Wildcards {
    /// Returns the node that these pieces lead to, which is `fresh` if they are new.
    pub fn insert(&mut self, pieces: &[Piece], generous: bool, fresh: usize) -> usize {
        let mut at = 0;
        for piece in pieces {
            at = match piece {
                Piece::Text(text) if generous => self.add_text(at, &fold(text)),
                Piece::Text(text) => self.add_text(at, text),
                wildcard => self.add_wildcard(at, generous || *wildcard == Piece::Stars),
            };
        }
        *self.0[at].target.get_or_insert(fresh)
    }

    fn add_text(&mut self, from: usize, text: &[u8]) -> usize {
        text.iter().fold(from, |at, byte| {
            self.0[at].after(*byte).unwrap_or_else(|| {
                let fresh = self.0.len();
                self.0[at].bytes.push((*byte, fresh));
                self.0.push(State::default());
                fresh
            })
        })
    }

    fn add_wildcard(&mut self, at: usize, crosses_slash: bool) -> usize {
        let (fresh, state) = (self.0.len(), &mut self.0[at]);
        if state.repeats {
            return at;
        }
        let next = *if crosses_slash {
            &mut state.stars
        } else {
            &mut state.star
        }
        .get_or_insert(fresh);
        if next == fresh {
            self.0.push(State {
                repeats: true,
                crosses_slash,
                ..State::default()
            });
        }
        next
    }

    pub fn targets(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|state| state.target)
    }

    pub fn visit(&self, segment: &[u8], visit: impl FnMut(usize)) {
        let start = &self.0[0];
        let begins = segment.first().and_then(|byte| start.after(*byte));
        if begins.or(start.star).or(start.stars).is_none() {
            return;
        }
        let (mut first, mut second) = (Live::new(), Live::new());
        let (mut live, mut next) = (&mut first, &mut second);
        self.enter(0, live);
        let mut rest = segment;
        loop {
            if let [only] = live[..] {
                let state = &self.0[only];
                let idle = |byte: &&u8| state.stays_on(**byte) && state.after(**byte).is_none();
                rest = &rest[rest.iter().take_while(idle).count()..];
            }
            let Some((&byte, after)) = rest.split_first().filter(|_| !live.is_empty()) else {
                break;
            };
            rest = after;
            for &at in live.iter() {
                if self.0[at].stays_on(byte) {
                    next.push(at);
                }
                if let Some(state) = self.0[at].after(byte) {
                    self.enter(state, next);
                }
            }
            advance(&mut live, &mut next);
        }
        live.iter()
            .filter_map(|at| self.0[*at].target)
            .for_each(visit);
    }

    #[inline]
    fn enter(&self, at: usize, live: &mut Live) {
        live.push(at);
        for wildcard in [self.0[at].star, self.0[at].stars].into_iter().flatten() {
            live.push(wildcard);
        }
    }
}
