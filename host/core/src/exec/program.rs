//! Finds the program that a name stands for. The host does this, so a guest cannot choose the search path.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use portcullis_policy::{Action, ExecAction};

use super::toolchains;
use crate::Result;
use crate::approvals::Want;
use crate::call::Call;
use crate::confine::Kernel;
use crate::fs::resolve;
use crate::wit::policy::Program;

pub(crate) fn locate(name: &str, args: Vec<String>, cwd: &Path) -> ExecAction {
    let on_path = !name.contains('/');
    let search = || {
        toolchains()
            .search_path()
            .iter()
            .map(|folder| folder.join(name))
            .find(|path| is_program(path))
    };
    let program = if on_path {
        search()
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

pub(crate) fn is_program(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

pub(super) fn want_of(action: ExecAction) -> Want {
    Want {
        unconfined: !Kernel::detect().confines(),
        ..Action::Exec(action).into()
    }
}

impl Call {
    pub(super) fn locate_program(&self, program: &Program) -> ExecAction {
        let cwd = self
            .host
            .cwd
            .join(program.cwd.as_deref().unwrap_or_default());
        locate(&program.name, program.args.clone(), &cwd)
    }

    pub(crate) fn want_to_run(&self, program: &Program) -> Result<Want> {
        Ok(want_of(self.locate_program(program)))
    }
}
