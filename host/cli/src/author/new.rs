//! `portcullis new`.

use std::path::Path;
use std::{fs, io};

use clap::{Args, ValueEnum};
use portcullis::Result;
use portcullis::policy::ExtensionName;

use super::rust_flags::{FLAGS, TARGET};
use crate::{failed, print, usage};

/// Each file under `scaffold/`, where the SDK and the WIT are links to their one copy.
///
/// `cargo package` would leave out a folder with a `Cargo.toml`, and git and cargo would obey dot files. So a name
/// is written without its `.in`, and with `.` for `dot-`. Only the `.in` files have `{{blanks}}`.
const SCAFFOLD: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/scaffold.rs"));

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis new greeter
  portcullis new greeter --lang python")]
pub struct New {
    /// The plugin's name, which is also its new folder's
    name: ExtensionName,
    /// The language to write it in
    #[arg(long, value_enum, default_value = "rust")]
    lang: Language,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Rust,
    Python,
}

impl New {
    pub fn run(self) -> Result<()> {
        let name = self.name.as_str();
        let folder = Path::new(name);
        let is_empty = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        if folder.symlink_metadata().is_ok() && !is_empty {
            return Err(usage(format!(
                "{name} already exists: choose another name, or move it away"
            )));
        }
        let (own, source) = match self.lang {
            Language::Rust => ("scaffold/rust/", "src/lib.rs"),
            Language::Python => ("scaffold/python/", "app.py"),
        };
        for (path, text) in SCAFFOLD {
            if let Some(path) = path
                .strip_prefix("scaffold/all/")
                .or(path.strip_prefix(own))
            {
                let (path, text) = match path.strip_suffix(".in") {
                    Some(path) => (path, self.fill(text)),
                    None => (path, (*text).to_owned()),
                };
                let path = folder.join(path.replace("dot-", "."));
                write(&path, &text)
                    .map_err(|cause| failed(format!("cannot write {}: {cause}", path.display())))?;
            }
        }
        print::line(format!(
            "Created {name}/. Its tools are declared in wit/world.wit and written in {source}. Next:\n  \
             portcullis -C {name} pack\n  \
             portcullis dev {name}/{name}.wasm greet name=Ada"
        ))
    }

    fn fill(&self, template: &str) -> String {
        template
            .replace("{{name}}", self.name.as_str())
            .replace("{{target}}", TARGET)
            .replace("{{rustflags}}", &format!("{FLAGS:#?}"))
    }
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, text)
}
