//! The variables that a child starts with. None of the person's reaches it unless it is listed here.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::rights::OwnFolders;
use super::toolchains::{CERTIFICATE_VARIABLES, TOOLCHAIN_VARIABLES};
use super::{PROXY, Toolchains};

const PASSED_ON: &[&str] = &[
    "USER",
    "LOGNAME",
    "LANG",
    "LANGUAGE",
    "TZ",
    "XDG_CONFIG_HOME",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
];

const PROXY_VARIABLES: &[&str] = &[
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
];

/// Each tool's setting for its cache, and the cache's name in the sandbox's folder.
const CACHES: &[(&str, &str)] = &[
    ("XDG_CACHE_HOME", "xdg"),
    ("npm_config_cache", "npm"),
    ("npm_config_userconfig", "npmrc"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("PIP_CACHE_DIR", "pip"),
    ("GOPATH", "go"),
];

const FIXED: &[(&str, &str)] = &[
    // There is no terminal, and nobody to type a password.
    ("TERM", "dumb"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // Any folder that a plugin can write could pass for a bare repository, whose `config` names programs to run.
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "safe.bareRepository"),
    ("GIT_CONFIG_VALUE_0", "explicit"),
    // These checks would put a question about the network to the person, for nothing.
    ("npm_config_update_notifier", "false"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("NODE_USE_ENV_PROXY", "1"),
];

pub(super) fn build(
    toolchains: &Toolchains,
    own: &OwnFolders,
    confined: bool,
) -> BTreeMap<OsString, OsString> {
    let passes = |name: &str| {
        name.starts_with("LC_")
            || [PASSED_ON, TOOLCHAIN_VARIABLES, CERTIFICATE_VARIABLES]
                .iter()
                .any(|names| names.contains(&name))
            || (!confined
                && (PROXY_VARIABLES.contains(&name) || name.eq_ignore_ascii_case("no_proxy")))
    };
    let mut environment = toolchains.variables().clone();
    environment.retain(|name, _| name.to_str().is_some_and(passes));

    let mut set = |name: &str, value: OsString| environment.insert(name.into(), value);
    set(
        "PATH",
        std::env::join_paths(toolchains.search_path()).unwrap_or_default(),
    );
    set("HOME", toolchains.home().into());
    set("TMPDIR", own.temporary.clone().into());
    set("CARGO_HOME", own.cargo.clone().into());
    for (name, cache) in CACHES {
        set(name, own.caches.join(cache).into());
    }
    for (name, value) in FIXED {
        set(name, value.into());
    }
    for name in PROXY_VARIABLES.iter().filter(|_| confined) {
        set(name, format!("http://{PROXY}").into());
    }
    environment
}
