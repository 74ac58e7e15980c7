//! The approvals page: its guards over plain HTTP, and its use in headless Chromium.

use std::io::Write;
use std::process::{Child, Stdio};

use serde_json::json;

use crate::support::{
    Browser, Listening, Ran, Response, World, assert_has, assert_lacks, eventually, guest, request,
    sha256,
};

const ENTER: &str = "\u{e007}";
const TAB: &str = "\u{e004}";
const ESCAPE: &str = "\u{e00c}";

struct Page(Listening);

impl Page {
    fn start(world: &World) -> Self {
        Self(Listening::start(&mut world.command(&["ui"])))
    }

    fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], form: &str) -> Response {
        let (base, token) = self.0.url.split_once("/#token=").unwrap();
        let usual = [
            ("authorization", &*format!("Bearer {token}")),
            ("content-type", "application/x-www-form-urlencoded"),
        ];
        request(
            method,
            &format!("{base}{path}"),
            &[&usual, headers].concat(),
            form,
        )
    }

    fn post(&self, path: &str, form: &str) -> (u16, String) {
        let response = self.send("POST", path, &[], form);
        (response.status, response.text())
    }

    fn live(&self, query: &str) -> Response {
        self.send("GET", &format!("/live?{query}"), &[], "")
    }
}

/// A new world, with its page in a browser.
fn open() -> Option<(World, Page, Browser)> {
    let world = World::new();
    let page = Page::start(&world);
    Browser::open(&page.0.url).map(|browser| (world, page, browser))
}

fn start(world: &World, args: &[&str]) -> Child {
    let mut command = world.command(args);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

/// A call that waits for the page, once its question is in the queue.
fn waiting(world: &World, args: &[&str]) -> Child {
    let before = world.questions().len();
    let call = start(world, &[&["call"], args].concat());
    eventually("the question", || {
        (world.questions().len() > before).then_some(())
    });
    call
}

fn deleting(world: &World, name: &str) -> Child {
    waiting(
        world.write(name, "old"),
        &["files_delete", &format!("path={name}")],
    )
}

fn finished(call: Child) -> Ran {
    call.wait_with_output().unwrap().into()
}

#[test]
fn only_the_tokens_holder_on_this_origin_can_see_or_answer() {
    let world = World::new();
    let (page, other) = (Page::start(&world), Page::start(&world));
    let call = deleting(&world, "a");
    let form = format!("id={}&answer=once", world.question_id());
    let others_token = format!("Bearer {}", other.0.url.split_once('=').unwrap().1);
    let others_origin = format!("http://127.0.0.1:{}", other.0.port());
    for (header, status) in [
        (("authorization", ""), 401),
        (("authorization", &*others_token), 401),
        (("host", "rebound.example"), 403),
        (("host", "localhost.rebound.example"), 403),
        (("origin", "https://site.example"), 403),
        (("origin", &*others_origin), 403),
        (("origin", "null"), 403),
    ] {
        assert_eq!(
            page.send("POST", "/answer", &[header], &form).status,
            status,
            "{header:?}"
        );
        assert_eq!(
            page.send("GET", "/live?view=questions", &[header], "")
                .status,
            status,
            "{header:?}"
        );
    }
    assert!(world.exists("a") && world.questions().len() == 1);

    let frame = page.send("GET", "/", &[("authorization", "")], "");
    assert_has(
        frame.header("content-security-policy"),
        "frame-ancestors 'none'",
    );
    assert_eq!(frame.header("set-cookie"), "");
    assert_lacks(&frame.text(), page.0.url.split_once('=').unwrap().1);

    assert_eq!(
        page.post("/answer", &form),
        (200, "Allowed once: files wants to delete a".into())
    );
    finished(call).ok();
    assert_has(&page.post("/answer", &form).1, "already answered");
}

#[test]
fn bad_input_says_what_is_wrong_and_changes_nothing() {
    let world = World::new();
    let page = Page::start(&world);
    for (path, form, why) in [
        ("/answer", "id=nothing&answer=once", "unknown"),
        ("/answer", "id=x&answer=maybe", "once, remember and deny"),
        ("/answer", "id=x&answer=deny&answer=once", "give one answer"),
        ("/mode", "mode=open", "not a valid mode"),
        (
            "/auto/start",
            "length=9h&count=1&kind=exec",
            "15m, 1h or 4h",
        ),
        (
            "/auto/start",
            "length=1h&count=-1&kind=exec",
            "not a valid count",
        ),
        ("/auto/start", "length=1h&count=1&kind=cost", "needs a cap"),
        ("/auto/pause", "", "no auto-approval window"),
        ("/revoke", "id=x", "no longer remembered"),
        ("/undo", "call=../x", "nothing is kept"),
    ] {
        let (status, text) = page.post(path, form);
        assert!(
            status >= 400 && text.contains(why),
            "{path} {form}: {status} {text}"
        );
    }
    assert!(!world.exists("~/.portcullis/settings.yaml"));
    assert_has(&world.run(&["approvals", "auto", "status"]).ok(), "off");
    world
        .run(&["ui", "--port", &page.0.port().to_string()])
        .fails(1, "cannot listen on");
}

#[test]
fn broken_settings_and_a_corrupt_database_are_shown_until_they_are_mended() {
    let world = World::new();
    world.settings("rules: {deney: []}").write(
        "~/.portcullis/state.db",
        "not a database, and long enough to be taken for one".repeat(9),
    );
    let page = Page::start(&world);
    page.live("view=questions").line_with("It is corrupt");
    let mut live = page.live("view=audit");
    live.line_with("deney");
    world.settings("mode: full-control");
    live.line_with("Full Control");
    std::fs::remove_file(world.state.join("state.db")).unwrap();
    live.line_with("Nothing is waiting");
}

#[test]
fn the_pages_port_and_the_servers_are_under_the_floor() {
    let world = World::new();
    world.settings("mode: full-control");
    for args in [&["ui"][..], &["serve", "--http", "0"]] {
        let ours = Listening::start(&mut world.command(args));
        world
            .call("fetch_get", json!({"url": ours.url}))
            .blocked(4, "floor");
    }
}

#[test]
fn a_page_that_died_does_not_count_as_running() {
    let world = World::new();
    drop(Page::start(&world));
    world
        .write("a", "")
        .call("files_delete", json!({"path": "a"}))
        .blocked(5, "could not ask");
}

#[test]
fn a_fifth_tab_is_told_to_wait_for_one_to_close() {
    let world = World::new();
    let page = Page::start(&world);
    let mut tabs: Vec<_> = (0..5).map(|_| page.live("view=questions")).collect();
    assert_has(&tabs.pop().unwrap().text(), "four other tabs");
    tabs.pop();
    eventually("a free place", || {
        (page.live("view=questions").status == 200).then_some(())
    });
}

#[test]
fn long_lists_are_sent_a_screenful_at_a_time_and_searched_whole() {
    let world = World::new();
    world.run(&["approvals", "auto", "stop"]).ok();
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
                INSERT INTO remembered SELECT '/p', 'files', 'd', i, 'files may read folder-' || i || '.', i FROM n";
    rusqlite::Connection::open(world.state.join("state.db"))
        .unwrap()
        .execute_batch(fill)
        .unwrap();
    let record = |number| {
        let record = json!({
            "version": 1, "time": "2027-01-02T09:00:00Z", "call": "c", "project": "/p", "extension": "files",
            "tool": "files_read", "action": format!("fs(read:\"{number}\")"), "decision": "allow", "by": "mode",
        });
        format!("{record}\n")
    };
    world.write(
        "~/.portcullis/audit/audit.jsonl",
        (0..20_000).map(record).collect::<String>(),
    );
    let page = Page::start(&world);
    let rows = |view: &str, query: &str| {
        page.live(&format!("view={view}&{query}"))
            .line_with(&format!(r#""panel":"{view}""#))
            .matches(if view == "audit" { "<time" } else { "row line" })
            .count()
    };
    assert_eq!(
        [
            rows("remembered", ""),
            rows("remembered", "rows=9999"),
            rows("remembered", "text=FOLDER-1.")
        ],
        [100, 2000, 1]
    );
    assert_eq!(
        [
            rows("audit", ""),
            rows("audit", "text=%220%22"),
            rows("audit", "text=version")
        ],
        [100, 1, 0]
    );

    let mut live = page.live("view=audit&text=77777");
    live.line_with("No decisions");
    let mut audit = std::fs::File::options()
        .append(true)
        .open(world.state.join("audit/audit.jsonl"))
        .unwrap();
    audit
        .write_all((record(1) + &record(77777)).as_bytes())
        .unwrap();
    assert_eq!(live.line_with("77777").matches("<time").count(), 1);
}

#[test]
fn questions_come_live_and_are_answered_by_keyboard() {
    let Some((world, _page, browser)) = open() else {
        return;
    };
    browser
        .shows("Nothing is waiting")
        .until("location.hash === '#questions' && document.cookie === ''");

    let markup = "<img src=x onerror=document.title=1>\u{202e}";
    let write = waiting(
        &world,
        &[
            "files_create",
            "path=../<b>.txt",
            &format!("content={markup}"),
        ],
    );
    browser
        .shows("+<img src=x onerror")
        .until("document.title === '(1) Portcullis'");
    assert_eq!(
        browser.eval(
            "[$('.question img, .question h2 b'), document.body.innerText.includes('\u{202e}')]"
        ),
        json!([null, false])
    );

    // Nothing is selected, so these answer nothing. Nor does a newcomer take the selection.
    browser
        .settled()
        .keys("yrnj")
        .eval("window.selected = document.activeElement");
    let (denied, remembered) = (deleting(&world, "a"), deleting(&world, "old/b"));
    browser.until("document.title === '(3) Portcullis' && document.activeElement === selected && selected.matches('.question')");

    browser.settled().keys("y").shows("Allowed once");
    finished(write).ok();
    browser
        .until("document.title === '(2) Portcullis'")
        .settled()
        .keys("n");
    finished(denied).blocked(4, "declined");
    browser
        .until("document.title === '(1) Portcullis'")
        .shows("delete files directly in old")
        .settled()
        .keys("r");
    finished(remembered).ok();
    assert_eq!(
        [
            world.exists("~/<b>.txt"),
            world.exists("a"),
            world.exists("old/b")
        ],
        [true, true, false]
    );

    browser
        .until("document.title === 'Portcullis'")
        .keys("2")
        .shows("Revoke")
        .settled()
        .keys("jx")
        .shows("Nothing is remembered");
    assert_lacks(&world.run(&["permissions", "list"]).ok(), "directly in old");
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
fn a_click_or_key_meant_for_something_else_answers_nothing() {
    let Some((world, _page, browser)) = open() else {
        return;
    };
    // Allows each question in the very instant that it appears or moves, and counts what is sent.
    browser.shows("Nothing is waiting").eval(
        "void (window.sent = 0, window.tried = 0, window.fetch = ((real) => (...args) => (sent++, real(...args)))(fetch),
         new MutationObserver(() => { const last = $('.question:last-of-type .primary'); if (last) { tried++; last.click() } })
             .observe($('[data-panel=questions]'), {childList: true}))",
    );
    let first = deleting(&world, "a");
    let first_id = world.question_id();
    browser.until("tried === 1");
    let second = deleting(&world, "b");
    browser.until("tried === 2").settled().keys("j");

    // The button goes down on the second question, which then moves. The click ends on it, long after.
    browser.press(".question:last-of-type .primary");
    world.run(&["approvals", "deny", &first_id]).ok();
    let onto = browser
        .until("tried === 3")
        .settled()
        .eval("$('.question .primary')");
    browser.mouse(json!([{"type": "pointerMove", "origin": onto, "x": 0, "y": 0}, {"type": "pointerUp", "button": 0}]));
    finished(first).blocked(4, "declined");
    // A key brings a question that was scrolled away back into view, and does no more.
    browser.settled().eval(
        "void ($('.question').focus(), $('main').style.paddingBottom = '200vh', scrollTo(0, 9999))",
    );
    browser
        .keys("y")
        .until("$('.question').getBoundingClientRect().top > 0");
    assert_eq!(
        (
            browser.eval("sent"),
            world.questions().len(),
            world.exists("b")
        ),
        (json!(0), 1, true)
    );

    browser.settled().click(".question .primary");
    finished(second).ok();
}

#[test]
fn the_mode_and_auto_approval_are_set_from_the_page_and_follow_the_commands() {
    let Some((world, _page, browser)) = open() else {
        return;
    };
    browser
        .shows("Auto-approval is off")
        .until("$('#kinds')")
        .keys("a")
        .click("#auto-dialog .primary")
        .shows("choose at least one kind");
    browser
        .click("[value=delete]")
        .click("#auto-dialog .primary")
        .shows("20 answers left")
        .click("#pause")
        .shows("is paused");
    browser
        .until("document.activeElement.innerText.startsWith('Resume')")
        .keys(ENTER)
        .until("$('.state.on')");
    world
        .write("a", "")
        .call("files_delete", json!({"path": "a"}))
        .ok();
    browser
        .shows("19 answers left")
        .until("document.activeElement.id === 'pause'")
        .keys("s")
        .until("$('#auto-open')");

    browser
        .click("#full-control")
        .shows("Switch to Full Control?")
        .keys(ENTER)
        .until("!$('dialog[open]')");
    assert_eq!(world.run(&["mode"]).ok(), "safe-edit\n");
    browser
        .click("#full-control")
        .click("#confirm-verb")
        .until("$('#full-control[aria-pressed=true]')");
    assert_eq!(world.run(&["mode"]).ok(), "full-control\n");
    browser.until("$('[value=cost]') && !$('[value=delete]')");
    world.run(&["mode", "safe-edit"]).ok();
    browser.until("$('#safe-edit[aria-pressed=true]')");
}

#[test]
fn an_install_is_answered_or_picked_ahead_only_with_its_question_in_view() {
    let world = World::new();
    world
        .run(&[
            "review",
            "add",
            guest("echo").to_str().unwrap(),
            "--name",
            "echo",
        ])
        .ok();
    let page = Page::start(&world);
    assert_has(
        &page
            .post("/auto/start", "length=1h&count=1&kind=net&pick=git")
            .1,
        "once its question is shown",
    );
    let Some(browser) = Browser::open(&page.0.url) else {
        return;
    };
    let install = || start(&world, &["install", "echo"]);

    browser
        .shows("Auto-approval is off")
        .keys("a")
        .click("[value^='echo@']")
        .until("$('.picked pre')");
    browser
        .click("[value^='echo@']")
        .click("[value^='git@']")
        .shows("exec(git)");
    browser
        .click("#auto-dialog .primary")
        .shows("1 picked install");
    world.run(&["install", "git"]).ok();

    let declined = install();
    browser
        .shows(&sha256(&std::fs::read(guest("echo")).unwrap()))
        .settled()
        .keys("jrn");
    finished(declined).blocked(4, "declined");
    assert_lacks(&world.run(&["list"]).ok(), "echo");
    let allowed = install();
    browser
        .until("!$('.question:focus') && $('.install')")
        .settled()
        .click(".install .primary");
    finished(allowed).ok();
    browser
        .keys("3")
        .shows("git_status")
        .shows("it can only compute");
}

#[test]
fn the_audit_is_filtered_and_undone_and_every_view_fits_a_narrow_dark_screen() {
    let world = World::new();
    let long = format!("{}.txt", "long".repeat(40));
    world
        .settings("rules: {deny: ['fs(./secrets)']}")
        .write("secrets/key", "")
        .write(&long, "before");
    world
        .call(
            "files_edit",
            json!({"path": long, "old": "before", "new": "after"}),
        )
        .ok();
    let page = Page::start(&world);
    let Some(browser) = Browser::open(&page.0.url) else {
        return;
    };
    browser
        .shows("Nothing is waiting")
        .keys("4")
        .shows("files_edit")
        .keys("/secrets")
        .shows("No decisions");
    world
        .call("files_read", json!({"path": "secrets/key"}))
        .blocked(4, "secrets");
    browser
        .shows("by rule fs(./secrets)")
        .until("document.activeElement.value === 'secrets'");
    browser
        .keys(&format!("{}{TAB}files_edit{ESCAPE}", "\u{e003}".repeat(7)))
        .until("$('[data-key=u]') && !$('.tag.deny')");
    browser
        .click("[data-key=u]")
        .click("#confirm-verb")
        .shows("restored")
        .until("!$('[data-key=u]') && $('.undone')");
    assert_eq!(world.read(&long), "before");

    let call = deleting(&world, &long);
    let background = |scheme| {
        browser
            .emulate(360, scheme)
            .eval("getComputedStyle(document.documentElement).backgroundColor")
    };
    assert_ne!(background("light"), background("dark"));
    for (key, text) in [
        ("1", "wants to delete"),
        ("2", "Nothing is remembered"),
        ("3", "files_delete"),
        ("4", "files_edit"),
    ] {
        let overflows = browser
            .keys(key)
            .shows(text)
            .eval("document.documentElement.scrollWidth > innerWidth");
        assert_eq!(overflows, false, "view {key}");
    }
    assert_eq!(browser.complaints(), json!([]));
    world.run(&["approvals", "deny", &world.question_id()]).ok();
    finished(call).blocked(4, "declined");
}

#[test]
fn the_page_says_when_the_server_has_gone_and_when_its_link_is_old() {
    let Some((world, page, browser)) = open() else {
        return;
    };
    browser
        .shows("Nothing is waiting")
        .eval("void (window.old = true, location.reload())");
    browser.until("!window.old").shows("Nothing is waiting");
    let port = page.0.port().to_string();
    drop(page);
    browser
        .shows("is not answering")
        .until("document.title.startsWith('Disconnected') && $('main').inert");
    let again = Listening::start(&mut world.command(&["ui", "--port", &port]));
    browser.shows("no token for this run").go(&again.url);
    browser.until("document.title === 'Portcullis' && !$('main').inert");
}

#[test]
fn an_undone_call_is_marked_whatever_the_filter() {
    let world = World::new();
    let page = Page::start(&world);
    for path in ["kept.txt", "gone.txt"] {
        let arguments = json!({"path": path, "content": ""});
        world.call("files_create", arguments).ok();
    }
    let mut open = page.live("view=audit&text=.txt");
    open.line_with("gone.txt");
    world.run(&["undo"]).ok();
    open.line_with("tag undone");
    drop(open);
    for filter in ["", "text=.txt", "tool=files"] {
        let mut live = page.live(&format!("view=audit&{filter}"));
        let panel = live.line_with("gone.txt");
        let counts = ["row line", "tag undone", "/undo"].map(|part| panel.matches(part).count());
        assert_eq!(counts, [2, 1, 1], "{filter}");
    }
}

#[test]
fn escape_keeps_a_filter_and_tab_goes_through_a_dialog_as_it_looks() {
    let Some((world, _page, browser)) = open() else {
        return;
    };
    world
        .call("files_create", json!({"path": "a.txt", "content": ""}))
        .ok();
    browser
        .shows("Auto-approval is off")
        .keys("a")
        .until("$('#auto-dialog [data-closes]').getBoundingClientRect().left < $('#auto-dialog .primary').getBoundingClientRect().left")
        .eval("$('#auto-dialog [name=count]').focus()");
    browser
        .keys(&format!("{TAB}{ENTER}"))
        .until("!$('dialog[open]') && $('#auto-open')");

    browser
        .keys("4")
        .shows("files_create(a.txt)")
        .keys(&format!("/write{ESCAPE}"))
        .until("document.querySelectorAll('.record').length === 1 && document.activeElement === document.body");
    let filter = browser.eval("$('[data-view=audit] [type=search]').value");
    assert_eq!(filter, "write");

    browser
        .keys("ju")
        .shows("Undo this call")
        .keys(&format!("{TAB}{ENTER}"))
        .until("$('.undone') && $('#toast.shown')");
    assert!(!world.exists("a.txt"));
    let toast_followed = browser
        .keys("3")
        .shows("files anywhere")
        .eval("Boolean($('#toast.shown'))");
    assert_eq!(toast_followed, false);
}

#[test]
fn a_warning_is_not_shown_as_an_error_and_its_code_stays_text() {
    let world = World::new();
    world.settings("rules: {deny: ['exec(<b> | a)']}");
    let page = Page::start(&world);
    let panel = page.live("view=extensions").line_with("problem warning");
    assert_has(&panel, "<code>|</code>");
    assert_lacks(&panel, "<b>");
}
