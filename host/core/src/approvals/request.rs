//! A plugin's request for several actions ahead of time, as one question.
//!
//! The order of the actions can tell that a `delete` is a move or an overwrite. A plugin gains nothing by that,
//! since a yes then covers only what the question said.

use portcullis_policy::{Action, NetAction, printable};

use super::Want;
use super::want::path_text;
use crate::call::Call;
use crate::fs::{resolve, stamp};
use crate::wit::policy::{Access, Action as Requested, File};
use crate::{Error, Result};

impl Call {
    pub(crate) async fn request(&self, actions: Vec<Requested>) -> Result<()> {
        let (mut wants, rest) = match actions.as_slice() {
            [Requested::Fs(from), Requested::Fs(to), rest @ ..]
                if is_bare(from, Access::Delete) && is_bare(to, Access::Write) =>
            {
                let cwd = &self.host.cwd;
                let (source, target) = (cwd.join(&from.path), cwd.join(&to.path));
                let wants = self.wants_for_move(&source, &target).await;
                (wants.map_err(|error| error.about(&from.path))?, rest)
            }
            all => (Vec::new(), all),
        };
        let mut follows_a_program = false;
        for action in rest {
            let found = self.wants_of(action).await?;
            follows_a_program |= matches!(action, Requested::Exec(_));
            if follows_a_program && matches!(action, Requested::Fs(file) if !file.recursive) {
                // A program's stream replaces what a file holds, and never removes the file.
                wants.extend(found.into_iter().map(Want::in_place));
            } else {
                wants.extend(found);
            }
        }
        let shown = wants.iter().filter_map(|want| match &want.action {
            Action::Fs(file) => Some((want.stamp.clone()?, file.path.clone())),
            _ => None,
        });
        let shown: Vec<_> = shown.collect();
        self.settle(wants).await?;
        // The host checks this, because the plugin may not be allowed to read the file before the answer.
        let changed = shown
            .iter()
            .find(|(was, path)| *was != stamp(&resolve(path, false)));
        changed.map_or(Ok(()), |(_, path)| {
            Err(Error::failed(format!(
                "{} changed while the question was open, so it was not written. Read it again.",
                printable(&path_text(path, self.places()))
            )))
        })
    }

    pub(crate) async fn wants_of(&self, action: &Requested) -> Result<Vec<Want>> {
        match action {
            Requested::Fs(file) => {
                let (path, content) = (self.host.cwd.join(&file.path), file.content.as_deref());
                let wants = self.wants_for(&path, file.access.into(), file.recursive, content);
                wants.await.map_err(|error| error.about(&file.path))
            }
            Requested::Exec(program) => Ok(vec![self.want_to_run(program)?]),
            Requested::Net(request) => {
                let request = NetAction::request(&request.method, &request.url);
                Ok(vec![Action::Net(request.map_err(Error::failed)?).into()])
            }
        }
    }
}

fn is_bare(file: &File, access: Access) -> bool {
    file.access == access && file.content.is_none()
}
