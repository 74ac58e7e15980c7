//! `wasi:filesystem`, on the file gate. The stock implementation is not linked at all, so nothing goes round this.

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use portcullis_policy::Access;
use rustix::fs::{AtFlags, Dir, FileType, Stat, fstat, readlinkat, statat};
use rustix::io::Errno;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry,
    DirectoryEntryStream, ErrorCode, MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsResult};

use super::handle::{Handle, Kind, Open};
use super::metadata::{describe, identity, kind_of, times};
use super::streams::{Reader, Writer};
use super::target::{Target, id_of};
use super::{FsError, Opening};
use crate::sandbox::Guest;
use crate::task::step_aside;
use crate::{Error, ErrorKind};

/// Each open file is a descriptor of the host's, and all calls share the process's limit on those.
const MAX_OPEN: usize = 256;

type Fd = Resource<Descriptor>;

struct Listing {
    entries: Dir,
    _counted: Arc<()>,
}

pub(crate) fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    preopens::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

/// The bindings name wasmtime's own types for these resources, and the table holds ours.
fn cast<A: 'static, B: 'static>(resource: &Resource<A>) -> Resource<B> {
    Resource::new_own(resource.rep())
}

fn os<T>(result: Result<T, impl Into<FsError>>) -> FsResult<T> {
    result.map_err(|error| error.into().into())
}

impl Guest {
    fn handle(&mut self, fd: &Fd) -> FsResult<&mut Handle> {
        Ok(self.table.get_mut(&cast(fd))?)
    }

    async fn target(&mut self, fd: &Fd, path: &str, flags: PathFlags) -> FsResult<Target> {
        let folder: &Handle = self.table.get(&cast(fd))?;
        match folder.kind {
            Kind::File { .. } => return Err(ErrorCode::NotDirectory.into()),
            _ if path.is_empty() || folder.removed_folder().is_some() => {
                return Err(ErrorCode::NoEntry.into());
            }
            _ if path.contains('\0') => return Err(ErrorCode::Invalid.into()),
            _ => {}
        }
        let mut target = self
            .call
            .find(
                &folder.join(path, self.call.project()),
                flags.contains(PathFlags::SYMLINK_FOLLOW),
            )
            .await?;
        if let Ok(inner) = target.path.strip_prefix(&folder.path) {
            let aliases: Vec<_> = folder
                .aliases
                .iter()
                .map(|alias| alias.join(inner).components().collect())
                .collect();
            target.aliases.extend::<Vec<PathBuf>>(aliases);
        }
        Ok(target)
    }

    /// The name itself, never what a link there leads to.
    async fn entry(&mut self, fd: &Fd, path: &str) -> FsResult<Target> {
        self.target(fd, path, PathFlags::empty()).await
    }

    /// A name to make or remove. Even a last `/` does not take the operation through a link there.
    async fn name(&mut self, fd: &Fd, path: &str) -> FsResult<Target> {
        let mut target = self.entry(fd, path.trim_end_matches('/')).await?;
        target.must_be_folder |= path.ends_with('/');
        Ok(target)
    }

    fn file(&mut self, fd: &Fd, to_write: bool) -> FsResult<Arc<Open>> {
        match &self.handle(fd)?.kind {
            Kind::File { open, read, write } if *(if to_write { write } else { read }) => {
                Ok(open.clone())
            }
            Kind::File { .. } => Err(ErrorCode::BadDescriptor.into()),
            _ => Err(ErrorCode::IsDirectory.into()),
        }
    }

    fn stat_of(&mut self, fd: &Fd) -> FsResult<Stat> {
        let handle = self.handle(fd)?;
        os(match &handle.kind {
            Kind::File { open, .. } | Kind::Folder { open, .. } => fstat(&open.file),
            Kind::Preopen { .. } => rustix::fs::stat(&handle.path),
        })
    }

    fn count_one(&self) -> FsResult<Arc<()>> {
        if Arc::strong_count(&self.open_files) > MAX_OPEN {
            let message = format!(
                "Blocked: {} has {MAX_OPEN} files open, which is the limit",
                self.call.tool_name
            );
            return os(Err(self.call.refuse(Error::new(ErrorKind::Limit, message))));
        }
        Ok(self.open_files.clone())
    }

    fn writer(&mut self, fd: &Fd, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        let (call, open) = (self.call.clone(), self.file(fd, true)?);
        Ok(self
            .table
            .push(Box::new(Writer { call, open, offset }) as DynOutputStream)?)
    }

    async fn flush(&mut self, fd: &Fd, flush: fn(&File) -> std::io::Result<()>) -> FsResult<()> {
        step_aside().await;
        match &self.handle(fd)?.kind {
            Kind::File { open, .. } | Kind::Folder { open, .. } => os(flush(&open.file)),
            Kind::Preopen { .. } => Ok(()),
        }
    }
}

impl preopens::Host for Guest {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        // Of two that fit a path equally well, wasi-libc takes the later.
        let here = (!self.knows_cwd).then(|| (".", self.call.host.cwd.clone(), true));
        let preopens = [("/", PathBuf::from("/"), false)].into_iter().chain(here);
        let push = |(name, path, guess): (&str, _, _)| {
            let handle = Handle {
                path,
                aliases: Vec::new(),
                kind: Kind::Preopen { guess },
            };
            Ok((cast(&self.table.push(handle)?), name.to_owned()))
        };
        preopens.map(push).collect()
    }
}

impl types::Host for Guest {
    fn convert_error_code(
        &mut self,
        error: wasmtime_wasi::p2::FsError,
    ) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        Ok(self
            .table
            .get(&error)?
            .downcast_ref::<std::io::Error>()
            .map(ErrorCode::from))
    }
}

impl types::HostDescriptor for Guest {
    async fn open_at(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
        open: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let how = Opening {
            read: flags.contains(DescriptorFlags::READ),
            write: flags.contains(DescriptorFlags::WRITE),
            create: open.contains(OpenFlags::CREATE),
            exclusive: open.contains(OpenFlags::EXCLUSIVE),
            truncate: open.contains(OpenFlags::TRUNCATE),
        };
        let wants_folder = open.contains(OpenFlags::DIRECTORY);
        if wants_folder && (how.create || how.truncate) {
            return Err(ErrorCode::Invalid.into());
        }
        // To accept these and not act on them would promise a durability that the file does not have.
        if flags.intersects(
            DescriptorFlags::FILE_INTEGRITY_SYNC
                | DescriptorFlags::DATA_INTEGRITY_SYNC
                | DescriptorFlags::REQUESTED_WRITE_SYNC,
        ) {
            return Err(ErrorCode::Unsupported.into());
        }
        let counted = self.count_one()?;
        let mut target = if how.create && (how.exclusive || path.ends_with('/')) {
            self.name(&fd, &path).await?
        } else {
            self.target(&fd, &path, follow).await?
        };
        let size = target.stat.map_or(0, |stat| stat.st_size as u64);
        let opened = |file| {
            Arc::new(Open {
                file,
                size,
                _counted: counted,
            })
        };
        let changes = how.write || how.create || how.truncate;
        let kind = if (wants_folder && !target.is_folder()) || (target.is_folder() && !changes) {
            Kind::Folder {
                open: opened(self.call.open_folder(&target).await?),
                listed: false,
            }
        } else {
            Kind::File {
                open: opened(self.call.open_file(&mut target, how).await?),
                read: how.read,
                write: how.write,
            }
        };
        Ok(cast(&self.table.push(Handle {
            path: target.path,
            aliases: target.aliases,
            kind,
        })?))
    }

    async fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        let counted = self.count_one()?;
        if let Some(removed) = self.handle(&fd)?.removed_folder() {
            let entries = os(os(removed.try_clone()).map(Dir::new)?)?;
            return Ok(cast(&self.table.push(Listing {
                entries,
                _counted: counted,
            })?));
        }
        let target = self.entry(&fd, ".").await?;
        let _listing = os(self.call.authorize(target.action(Access::Read)).await)?;
        let folder = self.call.open_folder(&target).await?;
        if let Kind::Folder { open, listed } = &mut self.handle(&fd)?.kind {
            *listed = fstat(&open.file).is_ok_and(|stat| Some(id_of(&stat)) == target.id());
        }
        Ok(cast(&self.table.push(Listing {
            entries: os(Dir::new(folder))?,
            _counted: counted,
        })?))
    }

    async fn stat_at(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
    ) -> FsResult<DescriptorStat> {
        let target = self.target(&fd, &path, follow).await?;
        self.call.authorize_look(&target).await?;
        os(target.stat.map(describe))
    }

    /// wasi-libc asks this of every entry that it lists, and gives up on an error. So it never asks or refuses:
    /// an entry that the guest may not see gets a number that says nothing about it.
    async fn metadata_hash_at(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        let is_entry =
            !path.contains('/') && path != ".." && !follow.contains(PathFlags::SYMLINK_FOLLOW);
        if let (Kind::Folder { open, listed: true }, true) = (&self.handle(&fd)?.kind, is_entry) {
            return os(statat(&open.file, &path, AtFlags::SYMLINK_NOFOLLOW).map(identity));
        }
        let target = self.target(&fd, &path, follow).await?;
        if self.call.may_look(&target) {
            return os(target.stat.map(identity));
        }
        Ok(MetadataHashValue {
            lower: BuildHasherDefault::<DefaultHasher>::default().hash_one(path),
            upper: 0,
        })
    }

    async fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        let target = self.entry(&fd, &path).await?;
        self.call.authorize_look(&target).await?;
        let text = os(target
            .stat
            .and(target.place())
            .and_then(|(parent, name)| readlinkat(parent, name, Vec::new())))?;
        text.into_string()
            .map_err(|_| ErrorCode::IllegalByteSequence.into())
    }

    async fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let target = self.name(&fd, &path).await?;
        os(self.call.make_folder(&target).await)
    }

    async fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let target = self.entry(&fd, own_name(&path)?).await?;
        os(self.call.remove(&target, true).await)
    }

    async fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let target = self.name(&fd, &path).await?;
        os(self.call.remove(&target, false).await)
    }

    async fn rename_at(&mut self, fd: Fd, old: String, new_fd: Fd, new: String) -> FsResult<()> {
        let (from, mut to) = (
            self.entry(&fd, own_name(&old)?).await?,
            self.entry(&new_fd, own_name(&new)?).await?,
        );
        to.must_be_folder = old.ends_with('/') || new.ends_with('/');
        self.call.rename(&from, &to).await?;
        for handle in self
            .table
            .iter_mut()
            .filter_map(|entry| entry.downcast_mut::<Handle>())
        {
            if let Ok(inner) = handle.path.strip_prefix(&from.path) {
                handle.path = to.path.iter().chain(inner).collect();
            }
        }
        Ok(())
    }

    async fn link_at(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        old: String,
        new_fd: Fd,
        new: String,
    ) -> FsResult<()> {
        if follow.contains(PathFlags::SYMLINK_FOLLOW) {
            return Err(ErrorCode::Invalid.into());
        }
        let (mut source, link) = (
            self.entry(&fd, &old).await?,
            self.name(&new_fd, &new).await?,
        );
        os(self.call.hard_link(&mut source, &link).await)
    }

    async fn symlink_at(&mut self, fd: Fd, text: String, path: String) -> FsResult<()> {
        let link = self.name(&fd, &path).await?;
        os(self.call.symlink(&text, &link).await)
    }

    async fn set_times_at(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let mut target = self.target(&fd, &path, follow).await?;
        os(self
            .call
            .set_times(&mut target, &times(accessed, modified)?)
            .await)
    }

    async fn set_times(
        &mut self,
        fd: Fd,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let times = times(accessed, modified)?;
        if let Ok(open) = self.file(&fd, true) {
            return os(rustix::fs::futimens(&open.file, &times));
        }
        let (path, aliases) = self
            .handle(&fd)
            .map(|handle| (handle.path.clone(), handle.aliases.clone()))?;
        let mut target = self.call.find(&path, false).await?;
        target.aliases.extend(aliases);
        os(self.call.set_times(&mut target, &times).await)
    }

    async fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        let (open, path) = (self.file(&fd, true)?, self.handle(&fd)?.path.clone());
        os(self.call.resize(&open.file, &path, size).await)
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        let open = self.file(&fd, false)?;
        Ok(self
            .table
            .push(Box::new(Reader { open, offset }) as DynInputStream)?)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, Some(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, None)
    }

    async fn read(&mut self, fd: Fd, size: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let (open, size) = (
            self.file(&fd, false)?,
            size.try_into().unwrap_or(usize::MAX),
        );
        let bytes = os(open.read_politely(size, offset).await)?;
        let at_end = open.ends_after(offset, bytes.len(), size);
        Ok((bytes, at_end))
    }

    async fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        os(self.file(&fd, true)?.file.write_at(&bytes, offset)).map(|written| written as u64)
    }

    async fn advise(&mut self, _: Fd, _: u64, _: u64, _: Advice) -> FsResult<()> {
        Ok(())
    }

    async fn sync(&mut self, fd: Fd) -> FsResult<()> {
        self.flush(&fd, File::sync_all).await
    }

    async fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.flush(&fd, File::sync_data).await
    }

    async fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        let flag = |is_set, flag| {
            if is_set {
                flag
            } else {
                DescriptorFlags::empty()
            }
        };
        Ok(match self.handle(&fd)?.kind {
            Kind::File { read, write, .. } => {
                flag(read, DescriptorFlags::READ) | flag(write, DescriptorFlags::WRITE)
            }
            _ => DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY,
        })
    }

    async fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        Ok(match self.handle(&fd)?.kind {
            Kind::File { .. } => DescriptorType::RegularFile,
            _ => DescriptorType::Directory,
        })
    }

    async fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        self.stat_of(&fd).map(describe)
    }

    async fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        self.stat_of(&fd).map(identity)
    }

    async fn is_same_object(&mut self, a: Fd, b: Fd) -> wasmtime::Result<bool> {
        Ok(matches!((self.stat_of(&a), self.stat_of(&b)), (Ok(a), Ok(b)) if id_of(&a) == id_of(&b)))
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        Ok(self.table.delete::<Handle>(cast(&fd)).map(drop)?)
    }
}

impl types::HostDirectoryEntryStream for Guest {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let Listing { entries, .. } = self.table.get_mut(&cast(&stream))?;
        let entry = entries.find(|entry| {
            !entry
                .as_ref()
                .is_ok_and(|entry| [c".", c".."].contains(&entry.file_name()))
        });
        let Some(entry) = os(entry.transpose())? else {
            return Ok(None);
        };
        let mut kind = entry.file_type();
        if kind == FileType::Unknown {
            let stat = entries
                .fd()
                .and_then(|folder| statat(folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW));
            kind = stat.map_or(kind, |stat| FileType::from_raw_mode(stat.st_mode));
        }
        // WASI has no way to give a name that is not Unicode, and an error here would end the whole listing.
        Ok(Some(DirectoryEntry {
            type_: kind_of(kind),
            name: entry.file_name().to_string_lossy().into_owned(),
        }))
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        Ok(self.table.delete::<Listing>(cast(&stream)).map(drop)?)
    }
}

/// The name to remove or rename. A last `/` must not take the operation through a link, nor a last dot to a folder.
fn own_name(path: &str) -> FsResult<&str> {
    let name = path.trim_end_matches('/');
    if matches!(name.rsplit('/').next(), Some("." | "..")) {
        os(Err(Errno::INVAL))
    } else {
        Ok(name)
    }
}
