//! The floor, which nothing lifts, and the built-in protected names.

use std::path::Path;
use std::sync::LazyLock;

use crate::pattern::{Anchored, Bases, PathPattern};
use crate::rule_set::{Effect, Entry, When};
use crate::{Access, Places};

/// A group of built-in paths that are guarded alike.
pub(crate) struct Guard {
    pub effect: Effect,
    /// The lowest access that is guarded.
    pub from: Access,
    /// Completes "... is" in a message.
    pub what: &'static str,
    pub paths: &'static [&'static str],
}

const fn floor(from: Access, what: &'static str, paths: &'static [&'static str]) -> Guard {
    Guard {
        effect: Effect::Floor,
        from,
        what,
        paths,
    }
}

const fn protected(from: Access, what: &'static str, paths: &'static [&'static str]) -> Guard {
    Guard {
        effect: Effect::Protected,
        from,
        what,
        paths,
    }
}

pub(crate) static HOST_HOME: Guard =
    floor(Access::Read, "Portcullis's own settings and state", &[]);
pub(crate) static HOST_PROGRAM: Guard = floor(Access::Write, "the Portcullis program", &[]);
pub(crate) static REVIEWED_LIST: Guard = floor(Access::Write, "a reviewed list", &[]);
pub(crate) static SECRET_FILE: Guard =
    floor(Access::Read, "a secret that only the host may see", &[]);

/// What the host keeps in its home. Each may be a link to somewhere else.
const HOST_ENTRIES: [&str; 11] = [
    "settings.yaml",
    "reviewed.yaml",
    "trust.json",
    "installed.json",
    "revoked.json",
    "lists",
    "state.db",
    "store",
    "compiled",
    "audit",
    "undo",
];

/// The one pattern that spares names ending in `ENV_EXAMPLES`.
pub(crate) const ENV_VARIANTS: &str = "**/.env.*";
pub(crate) const ENV_EXAMPLES: [&str; 3] = [".example", ".sample", ".template"];

pub(crate) static GUARDS: [Guard; 10] = [
    // The default home stays closed to a host that runs with another.
    floor(Access::Read, HOST_HOME.what, &["~/.portcullis"]),
    floor(
        Access::Read,
        "a store of credentials",
        &[
            "~/.ssh",
            "~/.aws",
            "~/.gnupg",
            "~/.kube",
            "~/.azure",
            "~/.netrc",
            "~/.git-credentials",
            "~/.npmrc",
            "~/.pypirc",
            "~/.pgpass",
            "~/.vault-token",
            "~/.password-store",
            "~/.cargo/credentials.toml",
            "~/.cargo/credentials",
            "~/.docker/config.json",
            "~/.gem/credentials",
            "~/.config/gcloud",
            "~/.config/gh/hosts.yml",
            "~/.config/git/credentials",
            "~/.local/share/keyrings",
            "~/Library/Keychains",
            "/etc/shadow",
            "/etc/gshadow",
        ],
    ),
    floor(
        Access::Read,
        "the kernel's view of processes and devices",
        &["/proc", "/sys", "/dev"],
    ),
    floor(
        Access::Write,
        "a project's Portcullis settings",
        &["**/.portcullis"],
    ),
    floor(
        Access::Write,
        "a file that Portcullis is saving",
        &["**/.portcullis-draft-*"],
    ),
    floor(
        Access::Write,
        "code that later runs outside the sandbox",
        &[
            "**/.git/hooks",
            "**/.git/modules/**/hooks",
            "~/.profile",
            "~/.bashrc",
            "~/.bash_profile",
            "~/.bash_login",
            "~/.bash_logout",
            "~/.bash_aliases",
            "~/.zshrc",
            "~/.zshenv",
            "~/.zprofile",
            "~/.zlogin",
            "~/.zlogout",
            "~/.cshrc",
            "~/.tcshrc",
            "~/.kshrc",
            "~/.login",
            "~/.config/fish",
            "~/.gitconfig",
            "~/.config/git/config",
            "~/.config/autostart",
            "~/.config/systemd",
            "~/Library/LaunchAgents",
        ],
    ),
    floor(
        Access::Write,
        "part of the system",
        &[
            "/etc",
            "/boot",
            "/bin",
            "/sbin",
            "/lib",
            "/lib32",
            "/lib64",
            "/usr/bin",
            "/usr/sbin",
            "/usr/lib",
            "/usr/lib32",
            "/usr/lib64",
            "/usr/libexec",
            "/usr/local/bin",
            "/usr/local/sbin",
            "/usr/local/lib",
            "/var/spool/cron",
        ],
    ),
    protected(
        Access::Read,
        "a file that often holds secrets",
        &["**/.env", ENV_VARIANTS],
    ),
    protected(
        Access::Write,
        "a file that makes other programs run code",
        &[
            "**/.git",
            "**/.envrc",
            "**/.husky",
            "**/.cargo/config.toml",
            "**/.cargo/config",
            "**/.github/workflows",
        ],
    ),
    protected(
        Access::Write,
        "the configuration of an editor or agent",
        &[
            "**/.mcp.json",
            "**/.claude",
            "**/.claude.json",
            "**/.cursor",
            "**/.vscode",
            "**/.codex",
            "**/.gemini",
            "**/.zed",
            "**/.windsurf",
            "**/.codeium",
            "**/opencode.json",
            "**/claude_desktop_config.json",
        ],
    ),
];

pub(crate) const PROGRAMS: [&str; 7] = [
    "portcullis",
    "sudo",
    "sudoedit",
    "su",
    "doas",
    "pkexec",
    "run0",
];

pub(crate) static PROGRAM: Entry = Entry::built_in(
    Effect::Floor,
    "a program that could step outside the policy",
);
pub(crate) static TOO_WRAPPED: Entry =
    Entry::built_in(Effect::Floor, "a command with too many wrappers to judge");
pub(crate) static METADATA: Entry =
    Entry::built_in(Effect::Floor, "a link-local or cloud metadata address");
pub(crate) static OWN_PORT: Entry =
    Entry::built_in(Effect::Floor, "a port that Portcullis listens on");
pub(crate) static LOOPBACK: Entry =
    Entry::built_in(Effect::Protected, "an address on this machine");
pub(crate) static PRIVATE: Entry =
    Entry::built_in(Effect::Protected, "an address on a private network");

impl Guard {
    pub fn entry(&self) -> Entry {
        Entry {
            when: When::From(self.from),
            ..Entry::built_in(self.effect, self.what)
        }
    }
}

static PATTERNS: LazyLock<Vec<(PathPattern, Entry)>> = LazyLock::new(|| {
    let paths = GUARDS
        .iter()
        .flat_map(|guard| guard.paths.iter().map(move |path| (guard, *path)));
    paths
        .filter_map(|(guard, path)| {
            let when = if path == ENV_VARIANTS {
                When::NotExample
            } else {
                When::From(guard.from)
            };
            Some((
                PathPattern::parse(path).ok()?,
                Entry {
                    when,
                    ..guard.entry()
                },
            ))
        })
        .collect()
});

/// Every built-in path for these places.
pub(crate) fn paths(places: &Places) -> Vec<(Anchored, Entry)> {
    let bases = Bases {
        home: places.home.as_deref(),
        project: None,
        cwd: Path::new("/"),
    };
    let mut all = Vec::with_capacity(PATTERNS.len() + HOST_ENTRIES.len() + 2);
    all.extend(
        PATTERNS
            .iter()
            .filter_map(|(pattern, entry)| Some((pattern.anchor(bases, true)?, entry.clone()))),
    );
    if let Some(home) = &places.host_home {
        let kept = HOST_ENTRIES
            .iter()
            .map(|entry| home.join(entry))
            .chain([home.clone()]);
        all.extend(kept.map(|path| (Anchored::tree(path), HOST_HOME.entry())));
    }
    all.extend(
        places
            .program
            .iter()
            .map(|program| (Anchored::tree(program), HOST_PROGRAM.entry())),
    );
    let secrets = places.secret_files.iter();
    all.extend(secrets.map(|file| (Anchored::tree(file), SECRET_FILE.entry())));
    all
}
