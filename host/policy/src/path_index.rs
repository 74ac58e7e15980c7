//! An index of path patterns that is built when a path is first judged.
//!
//! The floor alone has dozens of patterns, and listing the tools of many extensions judges no path.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::pattern::{Anchored, Index};
use crate::places::segments;
use crate::policy::GuardedPaths;
use crate::rule_set::Entry;

#[derive(Debug)]
pub(crate) struct PathIndex {
    generous: bool,
    shared: Option<Arc<GuardedPaths>>,
    own: Vec<(Anchored, Entry)>,
    built: OnceLock<Index<Entry>>,
}

impl PathIndex {
    pub fn new(generous: bool) -> Self {
        Self {
            generous,
            shared: None,
            own: Vec::new(),
            built: OnceLock::new(),
        }
    }

    /// Adds the floor and the protected paths.
    pub fn share(&mut self, paths: &Arc<GuardedPaths>) {
        self.built.take();
        self.shared = Some(paths.clone());
    }

    pub fn add(&mut self, anchored: Anchored, entry: Entry) {
        self.built.take();
        self.own.push((anchored, entry));
    }
}

impl Deref for PathIndex {
    type Target = Index<Entry>;

    fn deref(&self) -> &Index<Entry> {
        self.built.get_or_init(|| {
            let mut index = Index::new(self.generous);
            for (anchored, entry) in self
                .shared
                .iter()
                .flat_map(|paths| &paths.shared)
                .chain(&self.own)
            {
                index.insert_under(segments(&anchored.prefix), &anchored.rest, entry.clone());
            }
            index
        })
    }
}
