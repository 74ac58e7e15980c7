//! The `files` plugin: read, search and change files.

mod change;
mod find;
mod gitignore;
mod read;
mod replace;
mod report;
mod search;
mod walk;

use portcullis_sdk::Result;

struct Files;
portcullis_sdk::plugin!(Files);

impl exports::portcullis::files::tools::Guest for Files {
    fn read(
        path: String,
        start_line: Option<u32>,
        end_line: Option<u32>,
        skip_bytes: Option<u32>,
    ) -> Result<String> {
        read::read(&path, read::Range::new(start_line, end_line, skip_bytes)?)
    }

    fn list(path: Option<String>) -> Result<String> {
        find::list(or_here(&path))
    }

    fn glob(
        pattern: String,
        path: Option<String>,
        limit: Option<u32>,
        include_ignored: Option<bool>,
    ) -> Result<String> {
        find::glob(
            &pattern,
            or_here(&path),
            limit.unwrap_or(1000),
            include_ignored == Some(true),
        )
    }

    fn search(
        pattern: String,
        path: Option<String>,
        glob: Option<String>,
        ignore_case: Option<bool>,
        context: Option<u32>,
        limit: Option<u32>,
        include_ignored: Option<bool>,
    ) -> Result<String> {
        let (context, limit) = (context.unwrap_or(0), limit.unwrap_or(200));
        let search = search::Search::new(&pattern, ignore_case == Some(true), context, limit)?;
        search.run(
            or_here(&path),
            glob.as_deref(),
            include_ignored == Some(true),
        )
    }

    fn create(path: String, content: String) -> Result<String> {
        change::create(&path, &content)
    }

    fn edit(path: String, old: String, new: String, replace_all: Option<bool>) -> Result<String> {
        change::edit(
            &path,
            &replace::Replacement::new(&old, &new, replace_all == Some(true))?,
        )
    }

    fn overwrite(path: String, content: String) -> Result<String> {
        change::overwrite(&path, &content)
    }

    fn move_(from: String, to: String) -> Result<String> {
        change::rename(&from, &to)
    }

    fn delete(path: String) -> Result<String> {
        change::delete(&path)
    }
}

/// Agents often send an empty string for a parameter that they mean to leave out.
fn or_here(path: &Option<String>) -> &str {
    path.as_deref()
        .filter(|path| !path.is_empty())
        .unwrap_or(".")
}
