//! Hashes the bundled plugins, so that the program knows their digests without reading them.

use std::path::PathBuf;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=bundled");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    for entry in fs::read_dir("bundled")? {
        let entry = entry?;
        let digest = Sha256::digest(fs::read(entry.path())?);
        fs::write(out.join(entry.file_name()).with_extension("sha256"), digest)?;
    }
    Ok(())
}
