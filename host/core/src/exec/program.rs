//! Finds the program that a name stands for. The host does this, so a guest cannot choose the search path.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use portcullis_policy::{Action, ExecAction};

use crate::Result;
use crate::approvals::Want;
use crate::call::Call;
use crate::fs::resolve;
use crate::wit::policy::Program;

pub(crate) fn locate(name: &str, args: Vec<String>, cwd: &Path) -> ExecAction {
    let on_path = !name.contains('/');
    let program = if on_path {
        search_path(name)
    } else {
        Some(resolve(&cwd.join(name), false).path)
    };
    let real = program.as_ref().map(|program| resolve(program, true).path);
    let or_name = |path: Option<PathBuf>| path.unwrap_or_else(|| name.into());
    ExecAction {
        name: name.to_owned(),
        program: or_name(program),
        real: or_name(real),
        on_path,
        args,
    }
}

/// A relative entry of `PATH` would mean wherever the guest chose to stand, so it is passed over.
fn search_path(name: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(is_program)
}

impl Call {
    pub(crate) fn want_to_run(&self, program: &Program) -> Result<Want> {
        let cwd = self
            .host
            .cwd
            .join(program.cwd.as_deref().unwrap_or_default());
        Ok(Action::Exec(locate(&program.name, program.args.clone(), &cwd)).into())
    }
}
