//! The audit files in the home: JSON lines that many processes append to, rotated by size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use parking_lot::Mutex;

use super::{AuditSink, Record};
use crate::{Error, Home, Result};

const MAX_FILE_BYTES: u64 = 32 << 20;
/// The current file and those before it.
pub(super) const FILES: usize = 10;

/// The current file is number 0, and higher numbers are older.
pub(super) fn file_path(home: &Home, number: usize) -> PathBuf {
    match number {
        0 => home.join("audit/audit.jsonl"),
        _ => home.join(format!("audit/audit.{number}.jsonl")),
    }
}

pub(crate) struct AuditLog {
    home: Home,
    max_file_bytes: u64,
    /// The file, and where our last line in it ends.
    open: Mutex<Option<(File, u64)>>,
}

impl AuditLog {
    pub(crate) fn new(home: Home) -> Self {
        Self {
            home,
            max_file_bytes: MAX_FILE_BYTES,
            open: Mutex::default(),
        }
    }

    fn open(&self) -> Result<File> {
        let path = file_path(&self.home, 0);
        let is_full = || {
            path.metadata()
                .is_ok_and(|file| file.len() >= self.max_file_bytes)
        };
        self.home.folder("audit")?;
        if is_full() {
            let _lock = self.home.lock("audit")?;
            // Another process may have rotated it while we waited for the lock.
            for number in (1..FILES).rev().filter(|_| is_full()) {
                let newer = file_path(&self.home, number - 1);
                if newer.exists() {
                    fs::rename(&newer, file_path(&self.home, number))
                        .map_err(Error::at("rotate", &newer))?;
                }
            }
        }
        let mut options = File::options();
        options.read(true).append(true).create(true).mode(0o600);
        options.open(&path).map_err(Error::at("write", &path))
    }

    /// `None` once any process has filled the file, or someone has deleted it.
    fn size_if_current(&self, file: &File) -> Option<u64> {
        let (size, links) = size_and_links(file).ok()?;
        (size < self.max_file_bytes && links > 0).then_some(size)
    }
}

/// Asks for no times, since that makes the kernel stamp, and so journal, every later write.
#[cfg(target_os = "linux")]
fn size_and_links(file: &File) -> io::Result<(u64, u64)> {
    use rustix::fs::{AtFlags, StatxFlags, statx};
    let file = statx(
        file,
        c"",
        AtFlags::EMPTY_PATH,
        StatxFlags::SIZE | StatxFlags::NLINK,
    )?;
    Ok((file.stx_size, file.stx_nlink.into()))
}

#[cfg(not(target_os = "linux"))]
fn size_and_links(file: &File) -> io::Result<(u64, u64)> {
    file.metadata()
        .map(|file| (file.len(), std::os::unix::fs::MetadataExt::nlink(&file)))
}

impl AuditSink for AuditLog {
    fn record(&self, records: &[Record]) -> io::Result<()> {
        let mut lines = Vec::with_capacity(384 * records.len());
        for record in records {
            serde_json::to_writer(&mut lines, record)?;
            lines.push(b'\n');
        }
        let mut open = self.open.lock();
        let current = open
            .take()
            .and_then(|(file, end)| Some((self.size_if_current(&file)?, file, end)));
        let (size, mut file, our_end) = match current {
            Some(current) => current,
            None => {
                let file = self.open().map_err(io::Error::other)?;
                (size_and_links(&file)?.0, file, 0)
            }
        };
        // A kill or a full disk can leave another process's line half written, and it must not swallow ours.
        let mut last = [b'\n'];
        if size != our_end {
            file.read_at(&mut last, size.saturating_sub(1))?;
        }
        if last != [b'\n'] {
            lines.insert(0, b'\n');
        }
        // One append, so that lines from several processes do not mix.
        file.write_all(&lines).map_err(|cause| {
            io::Error::other(Error::at("write", &file_path(&self.home, 0))(cause))
        })?;
        *open = Some((file, size + lines.len() as u64));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::{AuditFilter, AuditReader};

    fn record(number: usize) -> Record {
        let record = serde_json::json!({
            "version": 1, "time": jiff::Timestamp::now(), "call": number.to_string(), "project": "/p",
            "extension": "files", "tool": "files_read", "action": "fs(read:./a)", "decision": "allow", "by": "mode",
        });
        serde_json::from_value(record).unwrap()
    }

    fn log(home: &Home) -> AuditLog {
        AuditLog {
            max_file_bytes: 1000,
            ..AuditLog::new(home.clone())
        }
    }

    fn calls(records: impl Iterator<Item = Result<Record>>) -> Vec<usize> {
        records
            .map(|record| record.unwrap().call.parse().unwrap())
            .collect()
    }

    #[test]
    fn rotation_keeps_order_and_drops_only_the_oldest() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path()).unwrap();
        let writers = [log(&home), log(&home)];
        (0..200).for_each(|number| writers[number % 2].record(&[record(number)]).unwrap());
        assert_eq!(fs::read_dir(home.join("audit")).unwrap().count(), FILES);
        let kept = calls(AuditReader::new(&home, AuditFilter::default()));
        assert!(kept.len() > 40);
        assert_eq!(kept, (200 - kept.len()..200).collect::<Vec<_>>());
        let newest = AuditFilter::default().newest(&home, 12).unwrap();
        assert_eq!(
            calls(newest.into_iter().map(Ok)),
            (188..200).rev().collect::<Vec<_>>()
        );
    }

    #[test]
    fn a_follower_misses_nothing_across_rotations() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path()).unwrap();
        let (log, mut reader, mut seen) = (
            log(&home),
            AuditReader::new(&home, AuditFilter::default()),
            Vec::new(),
        );
        for batch in 0..10 {
            (batch * 15..batch * 15 + 15).for_each(|number| log.record(&[record(number)]).unwrap());
            seen.extend(calls(&mut reader));
        }
        assert_eq!(seen, (0..150).collect::<Vec<_>>());
    }

    #[test]
    fn half_a_line_does_not_swallow_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path()).unwrap();
        home.folder("audit").unwrap();
        fs::write(file_path(&home, 0), r#"{"version":1,"ti"#).unwrap();
        log(&home).record(&[record(7)]).unwrap();
        assert_eq!(calls(AuditReader::new(&home, AuditFilter::default())), [7]);
    }
}
