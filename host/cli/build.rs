//! Lists the files under `scaffold/`, so that `portcullis new` carries every file of the SDK.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=scaffold");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    let entry = |file: &PathBuf| {
        format!(r#"({file:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {file:?}))),"#)
    };
    let mut files = Vec::new();
    find(Path::new("scaffold"), &mut files)?;
    files.sort();
    let entries: String = files.iter().map(entry).collect();
    fs::write(out.join("scaffold.rs"), format!("&[{entries}]"))
}

fn find(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // Editors and Python leave these behind.
        if let [b'.' | b'_', ..] = entry.file_name().as_encoded_bytes() {
            continue;
        }
        match entry.path() {
            path if path.is_dir() => find(&path, files)?,
            path => files.push(path),
        }
    }
    Ok(())
}
