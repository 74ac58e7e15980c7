//! `portcullis trust`.

use portcullis::admin::Admin;
use portcullis::policy::{Finding, printable};
use portcullis::{Error, ErrorKind, Result};

use crate::print;
use crate::prompt::Terminal;

pub async fn run(admin: Admin<'_>) -> Result<()> {
    // Broken settings are reported, and not trusted.
    let findings = admin.current()?.findings();
    let overlays = admin.settings().overlays()?;
    if overlays.is_empty() {
        return Err(Error::new(
            ErrorKind::NotFound,
            "there is no .portcullis/settings.yaml here, or in a folder above",
        ));
    }
    for file in overlays {
        let path = file.path.display();
        // What trust will not change, such as a `mode`. The want of trust is the one finding with no line.
        let warn = || {
            let at_a_line = |finding: &&Finding| {
                let rest = finding
                    .problem
                    .strip_prefix(&*printable(&format!("{path}:")));
                rest.is_some_and(|rest| !rest.starts_with(' '))
            };
            findings.iter().filter(at_a_line).for_each(print::finding);
        };
        if file.trusted {
            print::line(format!("{path} is already trusted."))?;
            warn();
            continue;
        }
        print::line(format!("{path}:"))?;
        encoding_rs::UTF_8
            .decode(&file.bytes)
            .0
            .lines()
            .try_for_each(|line| print::line(format!("  │ {line}")))?;
        warn();
        if let Some(terminal) = Terminal::open() {
            let answer = terminal.read_line("Let all of this apply? [y/n] ").await;
            if !matches!(answer.as_deref(), Some("y" | "yes")) {
                return Err(Error::new(
                    ErrorKind::Denied,
                    format!("{path} was not trusted"),
                ));
            }
        }
        admin.settings().trust(&file)?;
        print::line("Trusted. An edit to the file will need trust again.")?;
    }
    Ok(())
}
