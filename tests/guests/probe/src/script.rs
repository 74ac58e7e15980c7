//! A script of raw `wasi:filesystem` operations, none of which asks the policy first.
//!
//! Each string is one operation, and gives one result: `ok`, `ok: VALUE`, or `error: CODE` with
//! WASI's name for the code (`access`, `not-permitted`, `no-entry`, ...). An operation that is not
//! understood gives `bad op`. The script always runs to its end.
//!
//! Words are separated by spaces, or by tabs if the operation holds a tab. A PATH is absolute,
//! relative to the caller's folder, or `@NAME/rest` relative to a kept handle. It is sent as it
//! is, `..` and all. Where marked *, `@NAME` alone uses the kept handle without opening anything.
//!
//! | Operation | Does | Value |
//! |---|---|---|
//! | `read PATH` * | reads it all | the text |
//! | `write PATH TEXT` * | create, truncate, write | |
//! | `patch PATH TEXT` * | writes at the start, with no create or truncate | |
//! | `append PATH TEXT` * | create, append | |
//! | `create-new PATH [TEXT]` | exclusive create, write | |
//! | `open-read-with-truncate PATH` | opens with `read` and `truncate` only | |
//! | `set-len PATH N` * | opens to write, sets the size | |
//! | `set-times PATH [SECONDS]` * | sets both times, by default to 1 | |
//! | `stat PATH` *, `lstat PATH` | | `file SIZE`, `folder`, `link` or `other` |
//! | `list PATH` * | | sorted names, joined by `,` |
//! | `mkdir PATH`, `rmdir PATH`, `unlink PATH` | | |
//! | `rename FROM TO`, `link FROM TO` | | |
//! | `symlink TARGET PATH` | TARGET is stored as written | |
//! | `readlink PATH` | | the target |
//! | `open NAME PATH [FLAG...]` | keeps the handle as `@NAME`. Flags: `read` (if none is given), `write`, `mutate`, `create`, `exclusive`, `truncate`, `directory`, `nofollow` | |
//! | `close NAME` | drops a kept handle | |
//! | `leak NAME` | leaves a kept handle open when the call ends | |
//! | `sleep MS` | waits, so that the test can change something | |
//! | `refusal` | `policy.last-refusal` | `denied: TEXT`, `declined: TEXT` or `none` |
//! | `request ACCESS PATH [recursive]` | `policy.request`; ACCESS is `read`, `write` or `delete` | `granted`, or as `refusal` |
//! | `allowed ACCESS PATH [recursive]` | `policy.allowed` | `true` or `false` |
//! | `repeat N OPERATION` | runs it N times, with `{i}` as 0, 1, ... | one line for each distinct result: `COUNT x RESULT` |

use std::collections::BTreeMap;
use std::rc::Rc;

use portcullis_sdk::Error;
use portcullis_sdk::policy::{self, Action};
use portcullis_sdk::wasi::clocks::wall_clock::Datetime;
use portcullis_sdk::wasi::filesystem::preopens;
use portcullis_sdk::wasi::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, NewTimestamp,
    OpenFlags, PathFlags, filesystem_error_code,
};
use portcullis_sdk::wasi::io::streams::StreamError;

const FOLLOW: PathFlags = PathFlags::SYMLINK_FOLLOW;

enum Failure {
    Wasi(ErrorCode),
    BadOp,
}

impl From<ErrorCode> for Failure {
    fn from(code: ErrorCode) -> Self {
        Self::Wasi(code)
    }
}

impl From<StreamError> for Failure {
    fn from(error: StreamError) -> Self {
        let code = match error {
            StreamError::LastOperationFailed(error) => filesystem_error_code(&error),
            StreamError::Closed => None,
        };
        Self::Wasi(code.unwrap_or(ErrorCode::Io))
    }
}

type Result<T> = std::result::Result<T, Failure>;

pub fn run(ops: &[String]) -> Vec<String> {
    let mut script = Script {
        root: preopens::get_directories()
            .pop()
            .map(|(root, _)| Rc::new(root)),
        kept: BTreeMap::new(),
    };
    ops.iter().map(|op| script.report(op)).collect()
}

struct Script {
    root: Option<Rc<Descriptor>>,
    kept: BTreeMap<String, Rc<Descriptor>>,
}

impl Script {
    fn report(&mut self, op: &str) -> String {
        let separator = if op.contains('\t') { "\t" } else { " " };
        let words: Vec<_> = op.split(separator).collect();
        if let ["repeat", times, op @ ..] = &words[..]
            && let Ok(times) = times.parse::<u32>()
        {
            let mut counts = BTreeMap::<String, u32>::new();
            for i in 0..times {
                let op = op.join(separator).replace("{i}", &i.to_string());
                *counts.entry(self.report(&op)).or_default() += 1;
            }
            let lines: Vec<_> = counts
                .iter()
                .map(|(text, n)| format!("{n} x {text}"))
                .collect();
            return lines.join("\n");
        }
        let result = match self.query(&words) {
            Err(Failure::BadOp) => self.change(&words).map(|()| None),
            result => result.map(Some),
        };
        match result {
            Ok(Some(value)) => format!("ok: {value}"),
            Ok(None) => "ok".into(),
            Err(Failure::Wasi(code)) => format!("error: {}", code.name()),
            Err(Failure::BadOp) => "bad op".into(),
        }
    }

    /// The operations that give a value.
    fn query(&self, words: &[&str]) -> Result<String> {
        Ok(match *words {
            ["read", path] => {
                let file = self.open(path, &["read"])?;
                let mut bytes = Vec::new();
                loop {
                    let (chunk, end) = file.read(1 << 16, bytes.len() as u64)?;
                    bytes.extend(chunk);
                    if end {
                        break crate::text(&bytes);
                    }
                }
            }
            ["stat", path] if self.handle(path).is_some() => {
                describe(self.open(path, &[])?.stat()?)
            }
            [op @ ("stat" | "lstat"), path] => {
                let (at, path) = self.at(path)?;
                describe(at.stat_at(
                    if op == "stat" {
                        FOLLOW
                    } else {
                        PathFlags::empty()
                    },
                    &path,
                )?)
            }
            ["list", path] => {
                let folder = self.open(path, &["read", "directory"])?;
                let entries = folder.read_directory()?;
                let mut names = Vec::new();
                while let Some(entry) = entries.read_directory_entry()? {
                    names.push(entry.name);
                }
                names.sort_unstable();
                names.join(",")
            }
            ["readlink", path] => {
                let (at, path) = self.at(path)?;
                at.readlink_at(&path)?
            }
            ["refusal"] => policy::last_refusal().map_or("none".into(), refusal),
            [op @ ("request" | "allowed"), access, path, ref rest @ ..] => {
                let action = match access {
                    "read" => Action::read(path),
                    "write" => Action::write(path),
                    "delete" => Action::delete(path),
                    _ => return Err(Failure::BadOp),
                };
                let action = action.recursive(rest == ["recursive"]);
                match op {
                    "allowed" => action.is_allowed().to_string(),
                    _ => policy::request(&[action]).map_or_else(refusal, |()| "granted".into()),
                }
            }
            _ => return Err(Failure::BadOp),
        })
    }

    /// The operations that give none.
    fn change(&mut self, words: &[&str]) -> Result<()> {
        match *words {
            [
                op @ ("write" | "patch" | "append" | "create-new"),
                path,
                ref text @ ..,
            ] => {
                let flags: &[_] = match op {
                    "write" => &["write", "create", "truncate"],
                    "patch" => &["write"],
                    "append" => &["write", "create"],
                    _ => &["write", "create", "exclusive"],
                };
                let file = self.open(path, flags)?;
                let stream = match op {
                    "append" => file.append_via_stream()?,
                    _ => file.write_via_stream(0)?,
                };
                for chunk in text.join(" ").as_bytes().chunks(4096) {
                    stream.blocking_write_and_flush(chunk)?;
                }
            }
            ["open-read-with-truncate", path] => drop(self.open(path, &["read", "truncate"])?),
            ["set-len", path, size] => self.open(path, &["write"])?.set_size(number(size)?)?,
            ["set-times", path, ref seconds @ ..] => {
                let seconds = number(seconds.first().unwrap_or(&"1"))?;
                let time = NewTimestamp::Timestamp(Datetime {
                    seconds,
                    nanoseconds: 0,
                });
                if let Some(file) = self.handle(path) {
                    file.set_times(time, time)?;
                } else {
                    let (at, path) = self.at(path)?;
                    at.set_times_at(FOLLOW, &path, time, time)?;
                }
            }
            [op @ ("mkdir" | "rmdir" | "unlink"), path] => {
                let (at, path) = self.at(path)?;
                match op {
                    "mkdir" => at.create_directory_at(&path)?,
                    "rmdir" => at.remove_directory_at(&path)?,
                    _ => at.unlink_file_at(&path)?,
                }
            }
            [op @ ("rename" | "link"), from, to] => {
                let ((from_at, from), (to_at, to)) = (self.at(from)?, self.at(to)?);
                match op {
                    "rename" => from_at.rename_at(&from, &to_at, &to)?,
                    _ => from_at.link_at(PathFlags::empty(), &from, &to_at, &to)?,
                }
            }
            ["symlink", target, path] => {
                let (at, path) = self.at(path)?;
                at.symlink_at(target, &path)?;
            }
            ["open", name, path, ref flags @ ..] => {
                let handle = self.open(path, if flags.is_empty() { &["read"] } else { flags })?;
                self.kept.insert(name.into(), handle);
            }
            ["close", name] => drop(self.kept.remove(name).ok_or(Failure::BadOp)?),
            ["leak", name] => std::mem::forget(self.kept.remove(name).ok_or(Failure::BadOp)?),
            ["sleep", ms] => std::thread::sleep(std::time::Duration::from_millis(number(ms)?)),
            _ => return Err(Failure::BadOp),
        }
        Ok(())
    }

    fn handle(&self, path: &str) -> Option<Rc<Descriptor>> {
        self.kept.get(path.strip_prefix('@')?).cloned()
    }

    /// The folder to start from, and the path to send.
    fn at(&self, path: &str) -> Result<(Rc<Descriptor>, String)> {
        if path.starts_with('@') {
            let (name, rest) = path.split_once('/').ok_or(Failure::BadOp)?;
            return Ok((self.handle(name).ok_or(Failure::BadOp)?, rest.into()));
        }
        let full = std::env::current_dir().unwrap_or_default().join(path);
        let path = match full.to_str().unwrap_or_default().trim_start_matches('/') {
            "" => ".",
            path => path,
        };
        Ok((self.root.clone().ok_or(ErrorCode::NoDevice)?, path.into()))
    }

    fn open(&self, path: &str, flags: &[&str]) -> Result<Rc<Descriptor>> {
        if let Some(handle) = self.handle(path) {
            return Ok(handle);
        }
        let (mut follow, mut how, mut access) =
            (FOLLOW, OpenFlags::empty(), DescriptorFlags::empty());
        for flag in flags {
            match *flag {
                "read" => access |= DescriptorFlags::READ,
                "write" => access |= DescriptorFlags::WRITE,
                "mutate" => access |= DescriptorFlags::MUTATE_DIRECTORY,
                "create" => how |= OpenFlags::CREATE,
                "exclusive" => how |= OpenFlags::EXCLUSIVE,
                "truncate" => how |= OpenFlags::TRUNCATE,
                "directory" => how |= OpenFlags::DIRECTORY,
                "nofollow" => follow = PathFlags::empty(),
                _ => return Err(Failure::BadOp),
            }
        }
        let (at, path) = self.at(path)?;
        Ok(Rc::new(at.open_at(follow, &path, how, access)?))
    }
}

fn number(word: &str) -> Result<u64> {
    word.parse().map_err(|_| Failure::BadOp)
}

fn describe(stat: DescriptorStat) -> String {
    match stat.type_ {
        DescriptorType::RegularFile => format!("file {}", stat.size),
        DescriptorType::Directory => "folder".into(),
        DescriptorType::SymbolicLink => "link".into(),
        _ => "other".into(),
    }
}

fn refusal(error: Error) -> String {
    match error {
        Error::Denied(text) => format!("denied: {text}"),
        Error::Declined(text) => format!("declined: {text}"),
        Error::Failed(text) => format!("failed: {text}"),
    }
}
