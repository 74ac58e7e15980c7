//! Shows downloads and compiles on a terminal. Where standard error is captured, only warnings are written.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use portcullis::Notice;
use portcullis::admin::{Admin, Installs};
use portcullis::policy::printable;

use crate::print;

pub fn installs(admin: Admin<'_>) -> Installs<'_> {
    let shown = Mutex::new(None);
    admin
        .installs()
        .telling(Arc::new(move |notice| match (notice, shown.lock()) {
            (Notice::Progress { done, total, .. }, Ok(mut shown)) if Some(done) == total => {
                shown.take().iter().for_each(ProgressBar::finish_and_clear)
            }
            (
                Notice::Progress {
                    done,
                    total,
                    message,
                },
                Ok(mut shown),
            ) => shown
                .get_or_insert_with(|| start(message, total))
                .set_position(done as u64),
            (Notice::Log { message, .. }, _) => print::note(format!("warning: {message}")),
            _ => {}
        }))
}

fn start(message: &str, total: Option<f64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (
            ProgressBar::new(total as u64),
            "[{bar:24}] {bytes}/{total_bytes} {wide_msg}",
        ),
        None => (ProgressBar::new_spinner(), "{spinner} {elapsed} {wide_msg}"),
    };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style.progress_chars("=> "));
    }
    bar.set_message(printable(message).into_owned());
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
