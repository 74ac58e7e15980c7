//! The system's facts about a file, in WASI's types.
#![allow(
    clippy::unnecessary_cast,
    reason = "the types of `Stat`'s fields differ by platform"
)]

use rustix::fs::{FileType, Stat, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorStat, DescriptorType, ErrorCode, MetadataHashValue, NewTimestamp,
};

use super::target::id_of;

pub(super) fn describe(stat: Stat) -> DescriptorStat {
    let time = |seconds: i64, nanoseconds| {
        Some(Datetime {
            seconds: seconds.try_into().ok()?,
            nanoseconds,
        })
    };
    DescriptorStat {
        type_: kind_of(FileType::from_raw_mode(stat.st_mode)),
        link_count: stat.st_nlink as u64,
        size: stat.st_size as u64,
        data_access_timestamp: time(stat.st_atime as i64, stat.st_atime_nsec as u32),
        data_modification_timestamp: time(stat.st_mtime as i64, stat.st_mtime_nsec as u32),
        status_change_timestamp: time(stat.st_ctime as i64, stat.st_ctime_nsec as u32),
    }
}

/// Guests keep only the lower half, as an inode number, so that has the device in it too.
pub(super) fn identity(stat: Stat) -> MetadataHashValue {
    let (device, inode) = id_of(&stat);
    MetadataHashValue {
        lower: inode ^ device.rotate_left(40),
        upper: device,
    }
}

pub(super) fn kind_of(kind: FileType) -> DescriptorType {
    match kind {
        FileType::RegularFile => DescriptorType::RegularFile,
        FileType::Directory => DescriptorType::Directory,
        FileType::Symlink => DescriptorType::SymbolicLink,
        FileType::Fifo => DescriptorType::Fifo,
        FileType::Socket => DescriptorType::Socket,
        FileType::CharacterDevice => DescriptorType::CharacterDevice,
        FileType::BlockDevice => DescriptorType::BlockDevice,
        FileType::Unknown => DescriptorType::Unknown,
    }
}

pub(super) fn times(accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<Timestamps> {
    let time = |time| match time {
        NewTimestamp::NoChange => Ok(Timespec {
            tv_sec: 0,
            tv_nsec: UTIME_OMIT,
        }),
        NewTimestamp::Now => Ok(Timespec {
            tv_sec: 0,
            tv_nsec: UTIME_NOW,
        }),
        NewTimestamp::Timestamp(Datetime {
            seconds,
            nanoseconds,
        }) => seconds
            .try_into()
            .map(|tv_sec| Timespec {
                tv_sec,
                tv_nsec: nanoseconds as _,
            })
            .map_err(|_| ErrorCode::Overflow),
    };
    Ok(Timestamps {
        last_access: time(accessed)?,
        last_modification: time(modified)?,
    })
}
