//! The system's and the person's toolchains: what every child may read, and where programs are found.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/opt",
    "/snap",
    "/nix/store",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew",
    "/var/lib/ca-certificates",
    "/var/cache/fontconfig",
];

const IN_HOME: &[&str] = &[
    ".rustup",
    ".cargo/bin",
    ".pyenv",
    ".rbenv",
    ".nvm",
    ".volta",
    ".asdf",
    ".sdkman/candidates",
    ".bun/bin",
    ".deno/bin",
    ".local/lib",
    ".local/pipx/venvs",
    ".local/share/pipx/venvs",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".local/share/mise/installs",
    ".local/share/fnm",
    ".local/share/pnpm",
];

/// The person's package caches, and other places whose contents their tools later run.
const CACHES_IN_HOME: &[&str] = &[
    ".cargo",
    ".npm",
    ".yarn",
    ".cache",
    ".m2",
    ".gradle",
    ".gem",
    ".local/bin",
    "go/pkg",
    "go/bin",
];

/// Files that choose a toolchain's version, which version managers look for in every folder above the project.
const VERSION_FILES: &[&str] = &[
    ".tool-versions",
    ".python-version",
    ".node-version",
    ".nvmrc",
    "rust-toolchain",
    "rust-toolchain.toml",
];

/// Variables that name a toolchain's folder.
pub(super) const TOOLCHAIN_VARIABLES: &[&str] = &[
    "RUSTUP_HOME",
    "PYENV_ROOT",
    "RBENV_ROOT",
    "NVM_DIR",
    "VOLTA_HOME",
    "ASDF_DATA_DIR",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "JAVA_HOME",
    "GOROOT",
];

/// Variables that name trusted certificates.
pub(super) const CERTIFICATE_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NIX_SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "CARGO_HTTP_CAINFO",
];

/// Includes may include each other, so their number is bounded.
const MAX_GIT_FILES: usize = 32;

/// The person's environment, and the folders in it that hold programs and their libraries.
#[derive(Debug)]
pub struct Toolchains {
    variables: BTreeMap<OsString, OsString>,
    home: PathBuf,
    search_path: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl Toolchains {
    /// Finds the toolchains from the person's home folder and variables.
    pub fn new(home: &Path, variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let variables: BTreeMap<_, _> = variables.into_iter().collect();
        let home = real(home.into());
        // A relative entry would let the working folder choose the program.
        let listed = |name: &str| -> Vec<PathBuf> {
            let value = variables.get(OsStr::new(name));
            value
                .into_iter()
                .flat_map(std::env::split_paths)
                .filter(|path| path.is_absolute())
                .collect()
        };
        let search_path = listed("PATH");

        let mut folders: Vec<PathBuf> = SYSTEM.iter().map(PathBuf::from).collect();
        folders.extend(IN_HOME.iter().map(|folder| home.join(folder)));
        folders.extend(
            TOOLCHAIN_VARIABLES
                .iter()
                .chain(CERTIFICATE_VARIABLES)
                .flat_map(|name| listed(name)),
        );
        for folder in search_path
            .iter()
            .filter(|folder| !folder.starts_with("/usr"))
        {
            folders.push(folder.clone());
            if let Some(prefix) = folder
                .parent()
                .filter(|prefix| folder.ends_with("bin") && !home.starts_with(prefix))
            {
                folders.extend(
                    ["lib", "libexec", "include", "pyvenv.cfg"].map(|part| prefix.join(part)),
                );
            }
        }
        let mut folders: Vec<_> = folders.into_iter().map(real).collect();
        folders.retain(|folder| !home.starts_with(folder));
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        Self {
            variables,
            home,
            search_path,
            folders,
        }
    }

    /// The absolute folders of the person's `PATH`, in order.
    pub fn search_path(&self) -> &[PathBuf] {
        &self.search_path
    }

    /// All of the person's variables. A child gets few of them.
    pub(super) fn variables(&self) -> &BTreeMap<OsString, OsString> {
        &self.variables
    }

    pub(super) fn home(&self) -> &Path {
        &self.home
    }

    pub(super) fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// Whether a real path is part of a toolchain, or of one of the person's package caches.
    pub fn hold(&self, path: &Path) -> bool {
        let in_home = path
            .strip_prefix(&self.home)
            .is_ok_and(|rest| CACHES_IN_HOME.iter().any(|cache| rest.starts_with(cache)));
        in_home
            || path.starts_with(self.cargo_home())
            || self.folders.iter().any(|folder| path.starts_with(folder))
    }

    /// Whether every child may read this real path.
    pub(super) fn cover(&self, path: &Path) -> bool {
        if self.folders.iter().any(|folder| path.starts_with(folder)) {
            return true;
        }
        if path.starts_with("/etc") {
            // Keeps password hashes and private keys from the children of a host that runs as root.
            let public = |part: &Path| {
                part.metadata()
                    .is_ok_and(|found| found.permissions().mode() & 0o004 != 0)
            };
            return path.ancestors().all(public);
        }
        VERSION_FILES.iter().any(|name| path.ends_with(name))
            || self.git_files().iter().any(|file| path.starts_with(file))
            || self.cargo_config().is_some_and(|config| config == path)
    }

    /// Git's global settings, and the files that they name. Its credentials are not among them.
    pub(super) fn git_files(&self) -> Vec<PathBuf> {
        let folder = self.folder_named("XDG_CONFIG_HOME", ".config").join("git");
        let mut files = vec![self.home.join(".gitconfig")];
        files.extend(["config", "ignore", "attributes"].map(|name| folder.join(name)));
        let mut next = 0;
        while let Some(file) = files.get(next).filter(|_| next < MAX_GIT_FILES).cloned() {
            let text = std::fs::read(&file).unwrap_or_default();
            for (key, value) in String::from_utf8_lossy(&text)
                .lines()
                .filter_map(|line| line.split_once('='))
            {
                let key = key.trim().to_ascii_lowercase();
                let value = value.trim().trim_matches('"');
                let names_a_file = [
                    "path",
                    "excludesfile",
                    "attributesfile",
                    "template",
                    "hookspath",
                ]
                .contains(&&*key);
                if names_a_file && !value.is_empty() {
                    let in_home = value.strip_prefix("~/").map(|rest| self.home.join(rest));
                    files.push(in_home.unwrap_or_else(|| file.with_file_name(value)));
                }
            }
            next += 1;
        }
        files
            .into_iter()
            .map(real)
            .filter(|file| !self.home.starts_with(file))
            .collect()
    }

    fn folder_named(&self, variable: &str, default: &str) -> PathBuf {
        self.variables
            .get(OsStr::new(variable))
            .map_or_else(|| self.home.join(default), PathBuf::from)
    }

    /// The person's own cargo folder.
    pub(super) fn cargo_home(&self) -> PathBuf {
        self.folder_named("CARGO_HOME", ".cargo")
    }

    /// Cargo's global settings, unless they hold a registry token.
    fn cargo_config(&self) -> Option<PathBuf> {
        let config = self.cargo_home().join("config.toml").canonicalize().ok()?;
        let text = std::fs::read_to_string(&config).ok()?;
        let holds_token = text.split('=').any(|key| {
            key.trim_end()
                .trim_end_matches(['"', '\''])
                .ends_with("token")
        });
        (!holds_token).then_some(config)
    }

    /// Lets the sandbox's cargo use the person's mirrors and linker. Without the link it still builds.
    pub(super) fn share_cargo_config(&self, cargo_home: &Path) {
        if let Some(config) = self.cargo_config() {
            let _ = std::os::unix::fs::symlink(config, cargo_home.join("config.toml"));
        }
    }
}

fn real(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}
