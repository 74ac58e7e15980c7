//! The variables that a plugin may not set. A rule judges a program and its arguments, so a variable must not be able
//! to turn an allowed command into another one.

use portcullis_policy::printable;

use crate::{Error, ErrorKind, Result};

const REFUSED: &[&str] = &[
    "ENV",
    "IFS",
    "PS4",
    "TMPDIR",
    "PWD",
    "ZDOTDIR",
    "SHELLOPTS",
    "BASHOPTS",
    "VISUAL",
    "BROWSER",
    "CC",
    "CXX",
    "CPP",
    "AR",
    "AS",
    "LD",
    "MAKE",
    "MAKEFILES",
    "GOENV",
    "GOROOT",
    "GOTOOLCHAIN",
    "GOCACHEPROG",
    "GOAUTH",
    "GOPROXY",
    "PATH",
    "LIBRARY_PATH",
    "COMPILER_PATH",
    "VIRTUAL_ENV",
    "WGETRC",
    "VIMINIT",
    "EXINIT",
    "MANOPT",
    "ZIPOPT",
];

/// Loaders, interpreters and tools that take any of their settings from variables.
const REFUSED_PREFIXES: &[&str] = &[
    "LD_",
    "DYLD_",
    "GCONV_",
    "GLIBC_",
    "GCC_",
    "OPENSSL_",
    "XDG_",
    "BASH_",
    "GIT_",
    "SSH_",
    "RSYNC_",
    "LESS",
    "PYTHON",
    "PYTEST_",
    "PYENV_",
    "PIP_",
    "UV_",
    "CONDA_",
    "NODE_",
    "NPM_CONFIG_",
    "YARN_",
    "COREPACK_",
    "BUN_",
    "DENO_",
    "CARGO_",
    "RUSTC",
    "RUSTDOC",
    "RUSTFMT",
    "RUSTUP_",
    "PERL",
    "RUBY",
    "RBENV_",
    "GEM_",
    "BUNDLE_",
    "LUA_",
    "PHP",
    "JAVA_",
    "_JAVA_",
    "JDK_",
    "DOTNET_",
    "CMAKE_",
    "PKG_CONFIG",
    "RIPGREP_",
    "ASDF_",
    "MISE_",
    "CC_",
    "CXX_",
    "PORTCULLIS_",
];

const REFUSED_SUFFIXES: &[&str] = &[
    "HOME", "FLAGS", "_OPTS", "_OPTIONS", "PAGER", "EDITOR", "SHELL", "ASKPASS", "_COMMAND",
    "_CMD", "_PROXY",
];

/// Everyday variables in those families, which only change what is printed or recorded.
const HARMLESS: &[&str] = &[
    "NODE_ENV",
    "NODE_NO_WARNINGS",
    "PYTHONUNBUFFERED",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHASHSEED",
    "PYTHONUTF8",
    "CARGO_TERM_COLOR",
    "CARGO_INCREMENTAL",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_DATE",
];

/// Refuses a name that is malformed, or that could make a program load or start other code.
pub(super) fn check(name: &str) -> Result<()> {
    if name.is_empty()
        || !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Err(Error::failed(format!(
            "`{}` is not a variable's name: use letters, digits and _",
            printable(name)
        )));
    }
    let upper = name.to_ascii_uppercase();
    // Search paths are spelt like CLASSPATH, and an application's own files like DB_PATH.
    let is_search_path = upper.ends_with("PATH") && !upper.ends_with("_PATH");
    let refused = is_search_path
        || REFUSED.contains(&&*upper)
        || REFUSED_PREFIXES
            .iter()
            .any(|prefix| upper.starts_with(prefix))
        || REFUSED_SUFFIXES
            .iter()
            .any(|suffix| upper.ends_with(suffix));
    if refused && !HARMLESS.contains(&name) {
        let message = format!(
            "Blocked: a plugin cannot set {name} for a program, because it can change which code runs"
        );
        return Err(Error::new(ErrorKind::Denied, message));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_that_choose_code_are_refused_and_everyday_ones_pass() {
        for name in [
            "PATH",
            "LD_PRELOAD",
            "GIT_EXTERNAL_DIFF",
            "npm_config_script_shell",
            "CLASSPATH",
            "HOME",
            "RUSTFLAGS",
        ] {
            assert_eq!(check(name).unwrap_err().kind(), ErrorKind::Denied, "{name}");
        }
        for name in ["", "A=B", "BASH_FUNC_ls%%"] {
            assert_eq!(check(name).unwrap_err().kind(), ErrorKind::Failed, "{name}");
        }
        for name in [
            "CI",
            "RUST_LOG",
            "RUST_BACKTRACE",
            "NODE_ENV",
            "DB_PATH",
            "GIT_AUTHOR_NAME",
        ] {
            assert_eq!(check(name), Ok(()), "{name}");
        }
    }
}
