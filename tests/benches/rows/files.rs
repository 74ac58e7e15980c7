//! How listing, editing and undo grow.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;

use super::growth;
use crate::Bench;
use crate::client::{Call, Client};
use crate::contender::text;
use crate::peers::files_in;
use crate::site::Site;
use crate::table::Row;
use crate::timing::{each, timed};

/// Ten times this is just under the largest file that can be edited.
const LARGE_FILE: (usize, &str) = (3000, "KiB");

pub fn list(bench: &Bench) -> Result<Vec<Row>> {
    const MOST_LISTED: usize = 10_000;
    Ok(vec![growth(
        bench,
        "List a folder",
        (10_000, "files"),
        |count| {
            let site = Site::new(&bench.program)?;
            for number in 0..count {
                site.write(format!("huge/{number:06}.txt"), "")?;
            }
            let names: String = (0..count.min(MOST_LISTED))
                .map(|number| format!("{number:06}.txt\n"))
                .collect();
            let call = Call::new("files_list", json!({"path": "huge"}), move |got| {
                got.starts_with(names.trim_end())
            });
            Client::serving(site, call)
        },
    )])
}

/// Prose with one different word in its middle.
fn large_file(kibibytes: usize, word: &str) -> String {
    let half = text(kibibytes * 512);
    [&half, word, &half].concat()
}

pub fn edit(bench: &Bench) -> Result<Vec<Row>> {
    Ok(vec![growth(bench, "Edit a file", LARGE_FILE, |size| {
        let site = Site::new(&bench.program)?;
        let mut client = Client::start(&mut site.server(&["serve"])?)?;
        let call = Call::new(
            "files_edit",
            json!({"path": "large.txt", "old": "BEFORE", "new": "AFTER"}),
            |_| true,
        );
        let (before, after) = (large_file(size, "BEFORE"), large_file(size, "AFTER"));
        Ok(each(move || {
            let path = site.write("large.txt", &before)?;
            let time = client.one_by_one(&call, 1)?[0];
            ensure!(fs::read_to_string(path)? == after, "the edit is wrong");
            Ok(time)
        }))
    })])
}

pub fn undo(bench: &Bench) -> Result<Vec<Row>> {
    let of_an_edit = growth(bench, "Undo an edit", LARGE_FILE, |size| {
        let (site, before) = (Site::new(&bench.program)?, large_file(size, "BEFORE"));
        let path = site.write("large.txt", &before)?;
        Ok(each(move || {
            site.run(&[
                "call",
                "files_edit",
                "path=large.txt",
                "old=BEFORE",
                "new=AFTER",
            ])?;
            let (time, _) = timed(|| site.run(&["undo"]))?;
            ensure!(
                fs::read_to_string(&path)? == before,
                "the file was not put back"
            );
            Ok(time)
        }))
    });
    let of_a_folder = |(work, timed_step): (&str, usize)| {
        growth(bench, work, (500, "files"), |count| {
            let site = Site::new(&bench.program)?;
            site.settings("rules: {allow: ['fs(delete:./old/**)']}")?;
            for number in 0..count {
                site.write(format!("old/{}/{number}.txt", number / 50), text(1024))?;
            }
            Ok(each(move || {
                let folder = site.project.join("old");
                let (deleting, _) = timed(|| site.run(&["call", "files_delete", "path=old"]))?;
                ensure!(!folder.exists(), "the folder was not deleted");
                let (undoing, _) = timed(|| site.run(&["undo"]))?;
                ensure!(
                    files_in(&folder)?.len() == count,
                    "the folder was not put back"
                );
                Ok([deleting, undoing][timed_step])
            }))
        })
    };
    let [delete, undo] = [("Delete a folder", 0), ("Undo that", 1)].map(of_a_folder);
    Ok(vec![of_an_edit, delete, undo])
}
