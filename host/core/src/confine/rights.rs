//! What a child may touch: its own folders, the toolchains, and what its extension may do with no question.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use portcullis_policy::Access;

use super::Toolchains;

/// A program that fails usually does so right after the refusal that caused it.
const OBSTACLES_KEPT: usize = 8;

/// Libraries look around here all the time and do without, so a refusal explains no failure.
const OFTEN_TRIED: &[&str] = &["/proc", "/sys", "/dev", "/run/systemd", "/run/nscd"];

/// What the policy says about a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Allowed with no question.
    Allowed,
    /// Nothing grants it. It can still be read as part of the system or a toolchain.
    Ungranted,
    /// Denied, asked about, protected or under the floor.
    Closed,
}

/// The policy as a child meets it. It is consulted on every open, so it must be quick and ask nobody.
pub trait Grants: Send + Sync {
    /// Judges an absolute path, which need not exist.
    fn file(&self, path: &Path, access: Access) -> Standing;

    /// Whether the person has already said yes to an ungranted path. This comes last, so it may be slower.
    fn answered(&self, path: &Path, access: Access) -> bool;

    /// Hears of each refusal as it happens.
    fn refused(&self, _: &Obstacle) {}

    /// Whether a link at `path` would decide where a closed name leads, as one at `.cargo` does for its `config.toml`.
    fn shelters_closed_names(&self, path: &Path) -> bool;

    /// Whether no program of this file name may start.
    fn denies_program(&self, name: &OsStr) -> bool;

    /// The folders and files under which [`Grants::file`] may allow anything. Programs elsewhere cannot start.
    fn roots(&self) -> Vec<PathBuf>;
}

/// Something that confinement refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// A file or folder.
    File(PathBuf, Access),
    /// A denied program.
    Program(OsString),
    /// A connection that did not go through the proxy.
    Address(SocketAddr),
    /// A local socket outside the temporary folder.
    Socket(PathBuf),
    /// Listening on a port, where there is no private loopback.
    Listening,
}

/// The folders that belong to the sandbox. What lies beneath them is outside the policy.
pub(super) struct OwnFolders {
    pub temporary: PathBuf,
    /// Apart from the other caches because the host puts a link in it, so a child must not be able to replace it.
    pub cargo: PathBuf,
    pub caches: PathBuf,
}

impl OwnFolders {
    pub fn all(&self) -> [&Path; 3] {
        [&self.temporary, &self.cargo, &self.caches]
    }

    pub fn hold(&self, path: &Path) -> bool {
        self.all()
            .iter()
            .any(|own| path.starts_with(own) && path != *own)
    }
}

pub(super) struct Rights {
    pub grants: Box<dyn Grants>,
    pub toolchains: Arc<Toolchains>,
    pub own: OwnFolders,
    obstacles: Mutex<VecDeque<Obstacle>>,
}

impl Rights {
    pub fn new(grants: Box<dyn Grants>, toolchains: Arc<Toolchains>, own: OwnFolders) -> Self {
        Self {
            grants,
            toolchains,
            own,
            obstacles: Mutex::default(),
        }
    }

    pub fn standing(&self, path: &Path, access: Access) -> Standing {
        let reads = access == Access::Read;
        if self.own.hold(path) || (reads && self.own.all().contains(&path)) {
            return Standing::Allowed;
        }
        match self.grants.file(path, access) {
            Standing::Ungranted if reads && self.toolchains.cover(path) => Standing::Allowed,
            Standing::Ungranted if self.grants.answered(path, access) => Standing::Allowed,
            standing => standing,
        }
    }

    pub fn closes(&self, path: &Path, access: Access) -> bool {
        !self.own.hold(path) && self.grants.file(path, access) == Standing::Closed
    }

    pub fn record(&self, obstacle: Obstacle) {
        if let Obstacle::File(path, _) | Obstacle::Socket(path) = &obstacle
            && OFTEN_TRIED.iter().any(|folder| path.starts_with(folder))
        {
            return;
        }
        self.grants.refused(&obstacle);
        let mut kept = self.obstacles.lock();
        kept.retain(|earlier| *earlier != obstacle);
        if kept.len() == OBSTACLES_KEPT {
            kept.pop_front();
        }
        kept.push_back(obstacle);
    }

    pub fn take_obstacles(&self) -> Vec<Obstacle> {
        self.obstacles.lock().drain(..).collect()
    }

    pub fn obstacles(&self) -> Vec<Obstacle> {
        self.obstacles.lock().iter().cloned().collect()
    }
}
