//! Reading the audit back.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};

use jiff::Timestamp;
use portcullis_policy::Decision;

use super::log::{FILES, file_path};
use super::{FORMAT, Record};
use crate::home::{check_format, format_of};
use crate::{Error, Home, Result};

const BLOCK: u64 = 256 << 10;

/// Which records are wanted. Each field that is set narrows them.
#[derive(Clone, Default)]
pub struct AuditFilter {
    /// Only from this time on.
    pub since: Option<Timestamp>,
    /// Only this tool, by its public name, or every tool of this extension.
    pub tool: Option<String>,
    /// Only this decision.
    pub decision: Option<Decision>,
    /// Only records with this text in their action, tool, project, call, rule or `by`.
    pub text: Option<String>,
}

impl AuditFilter {
    /// A line that a full disk cut short is no record, and is passed over.
    fn accept(&self, home: &Home, line: &[u8]) -> Result<Option<Record>> {
        let Some(line) = str::from_utf8(line).ok().filter(|line| self.may_want(line)) else {
            return Ok(None);
        };
        let record = serde_json::from_str::<Record>(line).ok();
        let version = record.as_ref().map(|record| record.version);
        if let Some(version) = version
            .or_else(|| format_of(line.as_bytes()).ok())
            .filter(|version| *version != FORMAT)
        {
            check_format(&home.join("audit"), version, FORMAT)?;
        }
        Ok(record.filter(|record| self.wants(record)))
    }

    /// Most lines fail this, and it costs far less than parsing them.
    fn may_want(&self, line: &str) -> bool {
        let words = [
            self.tool.as_deref(),
            self.decision.map(Decision::as_str),
            // As far as the first character that JSON escapes.
            self.text
                .as_ref()
                .and_then(|text| text.split(['"', '\\']).next()),
        ];
        words.into_iter().flatten().all(|word| line.contains(word))
    }

    fn wants(&self, record: &Record) -> bool {
        let fields = [
            &record.action,
            &record.tool,
            &record.project,
            &record.call,
            &record.by,
        ];
        let holds = |text: &String| {
            fields
                .into_iter()
                .chain(&record.rule)
                .any(|field| field.contains(text))
        };
        self.since.is_none_or(|since| record.time >= since)
            && self.text.as_ref().is_none_or(holds)
            && self
                .tool
                .as_ref()
                .is_none_or(|name| record.tool == *name || record.extension == *name)
            && self
                .decision
                .is_none_or(|decision| record.decision == decision)
    }

    /// The files that could hold a wanted record, newest first.
    fn files(&self, home: &Home) -> Result<Vec<(File, u64)>> {
        let mut files = Vec::new();
        for path in (0..FILES).map(|number| file_path(home, number)) {
            match File::open(&path).and_then(|file| Ok((file.metadata()?, file))) {
                // A file's time can trail the records in it by a tick of the kernel's clock.
                Ok((about, _))
                    if self
                        .since
                        .is_some_and(|since| about.mtime() + 1 < since.as_second()) => {}
                Ok((about, file)) => files.push((file, about.ino())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(Error::at("read", &path)(error)),
            }
        }
        Ok(files)
    }

    /// The last `limit` records, newest first. It reads from the end, so a long history costs nothing.
    pub fn newest(&self, home: &Home, limit: usize) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for (file, _) in self.files(home)? {
            let mut end = file.metadata().map_err(Error::failed)?.len();
            let mut carried = Vec::new();
            while end > 0 && records.len() < limit {
                let start = end.saturating_sub(BLOCK);
                let mut block = vec![0; (end - start) as usize];
                file.read_exact_at(&mut block, start)
                    .map_err(Error::at("read", &home.join("audit")))?;
                block.append(&mut carried);
                let mut lines = block.split(|byte| *byte == b'\n');
                if start > 0 {
                    carried = lines.next().unwrap_or_default().to_vec();
                }
                let room = limit - records.len();
                let wanted = lines
                    .rev()
                    .filter_map(|line| self.accept(home, line).transpose());
                for record in wanted.take(room) {
                    records.push(record?);
                }
                end = start;
            }
        }
        Ok(records)
    }
}

/// The audit's records, oldest first. After it ends, reading on gives the records that were added since.
pub struct AuditReader {
    home: Home,
    filter: AuditFilter,
    current: Option<(BufReader<File>, u64)>,
    line: Vec<u8>,
}

impl AuditReader {
    /// Reads the audit in `home` from its start.
    pub fn new(home: &Home, filter: AuditFilter) -> Self {
        Self {
            home: home.clone(),
            filter,
            current: None,
            line: Vec::new(),
        }
    }

    /// Reads only what is added from now on.
    pub fn from_now(home: &Home, filter: AuditFilter) -> Result<Self> {
        let mut reader = Self::new(home, filter);
        if let Some((mut file, inode)) = reader.filter.files(home)?.into_iter().next() {
            file.seek(io::SeekFrom::End(0)).map_err(Error::failed)?;
            reader.current = Some((BufReader::new(file), inode));
        }
        Ok(reader)
    }

    fn read(&mut self) -> Result<Option<Record>> {
        let mut following: Option<(File, u64)> = None;
        loop {
            if let Some((file, _)) = &mut self.current {
                file.read_until(b'\n', &mut self.line)
                    .map_err(Error::at("read", &self.home.join("audit")))?;
            }
            if self.line.ends_with(b"\n") {
                let record = self.filter.accept(&self.home, &self.line);
                self.line.clear();
                if let Some(record) = record? {
                    return Ok(Some(record));
                }
            } else if let Some((file, inode)) = following.take() {
                // Only now, because the old file may have grown between our reaching its end and its rotation.
                self.line.clear();
                self.current = Some((BufReader::with_capacity(BLOCK as usize, file), inode));
            } else {
                let current = self.current.as_ref().map(|(_, inode)| *inode);
                following = self
                    .filter
                    .files(&self.home)?
                    .into_iter()
                    .take_while(|(_, inode)| Some(*inode) != current)
                    .last();
                if following.is_none() {
                    return Ok(None);
                }
            }
        }
    }
}

impl Iterator for AuditReader {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        self.read().transpose()
    }
}
