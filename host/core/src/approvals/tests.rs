use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use portcullis_policy::Mode;

use super::*;

/// Approvals whose clock moves only when the test says, by minutes.
fn with_clock(folder: &tempfile::TempDir) -> (Approvals, impl Fn(i64)) {
    let seconds = Arc::new(AtomicI64::new(1_800_000_000));
    let read = seconds.clone();
    let clock = Arc::new(move || Timestamp::from_second(read.load(SeqCst)).unwrap());
    let approvals = Approvals {
        clock,
        ..Approvals::new(Home::at(folder.path()).unwrap())
    };
    (approvals, move |minutes| {
        _ = seconds.fetch_add(minutes * 60, SeqCst)
    })
}

fn ask(approvals: &Approvals) -> (String, Option<Answer>) {
    let mut question = Question::default();
    let answer = approvals.post(&mut question).unwrap();
    (question.id, answer)
}

#[test]
fn a_question_waits_an_hour() {
    let folder = tempfile::tempdir().unwrap();
    let (approvals, pass) = with_clock(&folder);
    let (id, _) = ask(&approvals);
    pass(59);
    assert_eq!(
        (ask(&approvals).0, approvals.pending().unwrap().len()),
        (id.clone(), 1)
    );
    pass(2);
    assert!(approvals.pending().unwrap().is_empty());
    assert!(
        approvals
            .answer(&id, Answer::Once)
            .unwrap_err()
            .to_string()
            .contains("expired")
    );
    assert!(matches!(ask(&approvals), (new, None) if new != id));
}

#[test]
fn an_answer_is_good_once_and_for_an_hour() {
    let folder = tempfile::tempdir().unwrap();
    let (approvals, pass) = with_clock(&folder);
    for (minutes, found) in [(59, Some(Answer::Once)), (61, None)] {
        approvals.answer(&ask(&approvals).0, Answer::Once).unwrap();
        pass(minutes);
        assert_eq!([ask(&approvals).1, ask(&approvals).1], [found, None]);
    }
}

#[test]
fn a_window_ends_on_time_even_while_paused() {
    let folder = tempfile::tempdir().unwrap();
    let (approvals, pass) = with_clock(&folder);
    let window = AutoWindow {
        kinds: [AutoKind::Exec].into(),
        answers_left: 9,
        ..AutoWindow::default()
    };
    let draw = || {
        approvals
            .draw(|window| window.after(&[AutoKind::Exec], 0))
            .unwrap()
    };
    approvals
        .start_auto(window, Duration::from_mins(15), Mode::SafeEdit)
        .unwrap();
    pass(14);
    assert!(draw());
    approvals.pause_auto(true).unwrap();
    pass(2);
    assert!(approvals.pause_auto(false).is_err() && !draw());
}

#[test]
fn a_database_from_a_later_release_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    rusqlite::Connection::open(folder.path().join("state.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert!(
        with_clock(&folder)
            .0
            .pending()
            .unwrap_err()
            .to_string()
            .contains("upgrade")
    );
}
