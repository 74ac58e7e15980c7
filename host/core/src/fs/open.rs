//! Opening a file or folder. Streams cannot stop to ask, so everything that a handle can do is judged here.

use std::fs::File;

use portcullis_policy::{Access, printable};
use rustix::fs::{FileType, Mode, OFlags, Timestamps, fstat, ftruncate, openat};
use rustix::io::Errno;

use super::FsError;
use super::target::{Target, id_of};
use super::tree::LIST;
use crate::call::Call;
use crate::{Error, ErrorKind, Permit};

/// Never through a link, which was not judged, and never waiting on a pipe that was swapped in.
const SAFELY: OFlags = OFlags::NOFOLLOW
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);

/// How a file is to be opened.
#[derive(Clone, Copy, Default)]
pub(crate) struct Opening {
    pub(crate) read: bool,
    pub(crate) write: bool,
    pub(crate) create: bool,
    pub(crate) exclusive: bool,
    pub(crate) truncate: bool,
}

impl Call {
    pub(super) async fn open_folder(&self, target: &Target) -> Result<File, FsError> {
        self.authorize_look(target).await?;
        let (parent, name) = target.place()?;
        Ok(verified(
            openat(parent, name, LIST, Mode::empty())?.into(),
            target,
        )?)
    }

    pub(crate) async fn open_file(
        &self,
        target: &mut Target,
        how: Opening,
    ) -> Result<File, FsError> {
        let exists = target.stat.is_ok();
        let doomed = match target.kind() {
            _ if how.create && target.must_be_folder => target.place().err().or(Some(Errno::ISDIR)),
            Some(_) if how.create && how.exclusive => Some(Errno::EXIST),
            Some(FileType::Directory) => Some(Errno::ISDIR),
            Some(FileType::Symlink) => Some(Errno::LOOP),
            Some(_) => None,
            None if how.create && target.stat.err() == Some(Errno::NOENT) => target.place().err(),
            None => target.stat.err(),
        };
        // Creating and truncating change the file, whatever the handle may then do.
        let changes = how.write || how.truncate || how.create;
        let access = if changes {
            self.access_to_change(target, how.truncate)
        } else {
            Access::Read
        };
        self.add_other_names(target, access).await;
        let permit = self.authorize_unless(doomed, target, access).await?;
        if exists && target.kind() != Some(FileType::RegularFile) {
            let name = self.places().show(&target.path);
            let message = format!(
                "Blocked: {} is a pipe, socket or device, and plugins open only files and folders",
                printable(&name)
            );
            return Err(self.refuse(Error::new(ErrorKind::Denied, message)).into());
        }
        if !changes {
            return Ok(open_judged(target, OFlags::RDONLY, &permit)?);
        }

        let change = self.begin_change(&[target], access, permit).await?;
        let mode = if how.read {
            OFlags::RDWR
        } else {
            OFlags::WRONLY
        };
        if !exists {
            let (parent, name) = target.place()?;
            let file = openat(
                parent,
                name,
                mode | OFlags::CREATE | OFlags::EXCL | SAFELY,
                Mode::from_raw_mode(0o666),
            )?;
            target.stat = fstat(&file);
            self.files.lock().made.extend(target.id());
            return Ok(file.into());
        }
        let file = open_judged(
            target,
            if how.write || how.truncate {
                mode
            } else {
                OFlags::RDONLY
            },
            &change.permit,
        )?;
        if how.truncate {
            ftruncate(&file, 0)?;
        }
        Ok(file)
    }
}

fn open_judged(target: &Target, mode: OFlags, _: &Permit) -> Result<File, Errno> {
    open(target, mode)
}

/// For the host's own use of a file: an undo copy, or a diff.
pub(crate) fn open_to_read(target: &Target) -> Result<File, Errno> {
    open(target, OFlags::RDONLY)
}

/// Sets the times of the very file that was judged, whatever has its name by now.
#[cfg(target_os = "linux")]
pub(super) fn stamp_judged(target: &Target, times: &Timestamps) -> Result<(), Errno> {
    use rustix::fs::{AtFlags, utimensat};
    let itself = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW;
    utimensat(open(target, OFlags::PATH)?, "", times, itself)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn stamp_judged(target: &Target, times: &Timestamps) -> Result<(), Errno> {
    rustix::fs::futimens(open_to_read(target)?, times)
}

fn open(target: &Target, mode: OFlags) -> Result<File, Errno> {
    let (parent, name) = target.place()?;
    verified(
        openat(parent, name, mode | SAFELY, Mode::empty())?.into(),
        target,
    )
}

/// Refuses a file that was swapped in after the target was judged.
fn verified(file: File, target: &Target) -> Result<File, Errno> {
    let (now, judged) = (fstat(&file)?, target.stat?);
    let same = id_of(&now) == id_of(&judged)
        && now.st_mode == judged.st_mode
        && (now.st_nlink <= judged.st_nlink || target.is_folder());
    if same { Ok(file) } else { Err(Errno::AGAIN) }
}
