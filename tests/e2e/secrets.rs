//! Secrets, which the host adds to requests and nobody else sees.

use serde_json::{Value, json};

use crate::support::{Mock, Ran, Seen, Served, World, assert_has, assert_lacks};

const TOKEN: &str = "SECRET/t0k+en";

fn settings(extension: &str, host: &str, source: &str) -> String {
    let secret = format!("{{host: '{host}', header: Authorization, prefix: 'Bearer ', {source}}}");
    format!(
        "mode: full-control\nextra_ca_certs: [{:?}]\nextensions: {{{extension}: {{secrets: [{secret}]}}}}\n",
        Mock::ca()
    )
}

fn world_for(mock: &Mock) -> World {
    let world = World::new();
    world.settings(settings("fetch", &mock.address(), "from_env: TOKEN"));
    world
}

fn request(world: &World, url: String, headers: &[&str]) -> Ran {
    let arguments = json!({"method": "GET", "url": url, "headers": headers}).to_string();
    let ran = Ran::from(
        world
            .command(&["call", "fetch_request", "--args", &arguments])
            .env("TOKEN", TOKEN)
            .output()
            .unwrap(),
    );
    assert_lacks(&format!("{ran:?}{:?}", world.audit()).to_uppercase(), "T0K");
    ran
}

/// Repeats the token in a header, and in its body one byte at a time.
fn echo(seen: &Seen) -> Served {
    let sent = seen.header("authorization").unwrap_or("nothing");
    let body = format!(
        "<{sent}> <{}> <{}>",
        sent.replace('/', "\\/"),
        sent.replace('/', "%2F").replace('+', "%2b")
    );
    Served::chunks(body.into_bytes().into_iter().map(|byte| vec![byte])).header("x-echo", sent)
}

#[test]
fn a_secret_is_sent_to_its_host_and_its_echo_is_redacted() {
    for mock in [Mock::http(echo), Mock::https(echo)] {
        let shown = request(
            &world_for(&mock),
            mock.url("/"),
            &["Authorization: the guest's"],
        )
        .ok();
        assert_has(&shown, "x-echo: Bearer [redacted]\n");
        assert_has(
            &shown,
            "<Bearer [redacted]> <Bearer [redacted]> <Bearer [redacted]>",
        );
        let sent: Vec<_> = mock
            .seen()
            .remove(0)
            .headers
            .into_iter()
            .filter(|(name, _)| name == "authorization")
            .collect();
        assert_eq!(
            sent,
            [("authorization".to_owned(), format!("Bearer {TOKEN}"))]
        );
    }
}

#[test]
fn a_secret_does_not_follow_a_redirect() {
    let other = Mock::http(echo);
    let onward = other.url("/?stolen=");
    let own = Mock::http(move |_| Served::redirect(307, &format!("{onward}{TOKEN}")));
    assert_has(
        &request(&world_for(&own), own.url("/"), &[]).ok(),
        "<nothing>",
    );
    assert_eq!(other.requests(), ["GET /?stolen=[redacted]"]);
}

#[test]
fn another_extension_neither_sends_a_secret_nor_reads_it_back() {
    let (mock, world) = (
        Mock::http(|_| Served::ok(format!("last seen: {TOKEN}"))),
        World::new(),
    );
    world.settings(settings("files", &mock.address(), "from_env: TOKEN"));
    assert_has(
        &request(&world, mock.url("/"), &[]).ok(),
        "last seen: [redacted]",
    );
    assert_eq!(mock.seen()[0].header("authorization"), None);
}

#[test]
fn a_response_that_cannot_be_searched_is_withheld() {
    let mock = Mock::http(|seen| match seen.target.as_str() {
        "/gzip" => Served::ok("t0k, as if compressed").header("content-encoding", "gzip"),
        "/range" => Served::ok("t0k")
            .status(206)
            .header("content-range", "bytes 7-9/13"),
        _ => Served::ok("whole"),
    });
    let world = world_for(&mock);
    request(&world, mock.url("/gzip"), &[]).blocked(4, "compressed");
    request(&world, mock.url("/range"), &[]).blocked(4, "range");
    assert_has(
        &request(
            &world,
            mock.url("/"),
            &["Range: bytes=7-9", "Accept-Encoding: gzip"],
        )
        .ok(),
        "whole",
    );
    let seen = mock.seen().pop().unwrap();
    assert_eq!(
        (seen.header("range"), seen.header("accept-encoding")),
        (None, Some("identity"))
    );
}

#[test]
fn a_secret_is_not_sent_in_the_clear_through_a_proxy() {
    let (mock, proxy) = (Mock::http(echo), Mock::http(echo));
    let world = world_for(&mock);
    let ran = world
        .command(&["call", "fetch_get", &format!("url={}", mock.url("/"))])
        .env("TOKEN", TOKEN)
        .env("HTTP_PROXY", proxy.url(""))
        .output();
    assert_has(&Ran::from(ran.unwrap()).stderr, "plain http");
    assert_eq!(
        (proxy.seen()[0].header("authorization"), mock.connections()),
        (None, 0)
    );
}

#[test]
fn a_missing_secret_is_named_and_nothing_is_sent() {
    let mock = Mock::http(echo);
    let world = world_for(&mock);
    let refusal = world
        .call("fetch_get", json!({"url": mock.url("/")}))
        .fails(2, "TOKEN is not set");
    assert_eq!(refusal.lines().count(), 1, "{refusal}");
    world.settings(settings("fetch", &mock.address(), "from_file: ~/token"));
    request(&world, mock.url("/"), &[]).fails(2, "token");
    request(world.write("~/token", "\n"), mock.url("/"), &[]).fails(2, "is empty");
    request(
        world.write("~/token", format!("{TOKEN}\nx-more: 1")),
        mock.url("/"),
        &[],
    )
    .fails(2, "one line");
    assert_eq!(mock.connections(), 0);
}

#[test]
fn a_secrets_file_is_read_however_it_was_saved_and_is_closed_to_plugins() {
    let (mock, world) = (Mock::http(echo), World::new());
    world
        .settings(settings("fetch", &mock.address(), "from_file: ~/proj/key"))
        .link("key", "real-key")
        .link("alias", "real-key");
    let utf16 = format!("\u{feff}{TOKEN}\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [
        format!("{TOKEN}\n").into_bytes(),
        format!("\u{feff}{TOKEN}\r\n").into_bytes(),
        utf16,
    ] {
        request(world.write("real-key", saved), mock.url("/"), &[]).ok();
        assert_eq!(
            mock.seen().pop().unwrap().header("authorization"),
            Some(&*format!("Bearer {TOKEN}"))
        );
    }
    world.write("real-key", TOKEN);
    for path in ["key", "real-key", "alias"] {
        world
            .call("files_read", json!({"path": path}))
            .blocked(4, "secret");
    }
    assert_lacks(
        &world.call("files_search", json!({"pattern": "t0k"})).ok(),
        TOKEN,
    );
    world
        .call("files_move", json!({"from": "real-key", "to": "free"}))
        .blocked(4, "secret");
}

#[test]
fn a_child_gets_neither_a_secrets_file_nor_its_variable() {
    let world = World::new();
    let both = "from_env: APP_TOKEN}, {host: mock.test, header: X-Key, from_file: ~/proj/key";
    world.settings(settings("fetch", "mock.test", both).replace(
        "extensions: {",
        "extensions: {shell: {rules: {allow: ['env(APP_*)']}}, ",
    ));
    world.write("key", TOKEN).write("open", "readable");
    let mut command = world.command(&[
        "call",
        "shell_run",
        "command=sh -c 'env; cat key open; ln key copy; mv key copy; cat copy; true'",
    ]);
    let shown = Ran::from(
        command
            .env("APP_TOKEN", TOKEN)
            .env("APP_NAME", "shown")
            .output()
            .unwrap(),
    )
    .ok();
    assert_has(&shown, "APP_NAME=shown");
    assert_has(&shown, "readable");
    assert_lacks(&shown, TOKEN);
    assert_eq!(world.read("key"), TOKEN);
}

#[tokio::test]
async fn a_variable_that_holds_a_secret_reaches_no_guest() {
    // Cargo sets these two for a test, which cannot safely set its own.
    let world = World::new();
    world.settings(
        settings("not-installed", "mock.test", "from_env: CARGO_PKG_NAME")
            + "rules: {allow: ['env(CARGO_PKG_*)']}",
    );
    let host = world.host();
    let read = async |name: &str| {
        host.call("probe_env", json!({"name": name}))
            .await
            .unwrap()
            .structured
            .unwrap()["result"]
            .take()
    };
    assert_eq!(read("CARGO_PKG_VERSION").await, env!("CARGO_PKG_VERSION"));
    assert_eq!(read("CARGO_PKG_NAME").await, Value::Null);
}

#[test]
fn fetch_decodes_no_secret_out_of_another_charset() {
    let mock = Mock::http(|seen| {
        let text = format!("é {} end", seen.header("authorization").unwrap());
        let utf16 = |mark: &str, order: fn(u16) -> [u8; 2]| -> Vec<u8> {
            format!("{mark}{text}")
                .encode_utf16()
                .flat_map(order)
                .collect()
        };
        let (charset, body) = match seen.target.as_str() {
            "/le" => ("utf-16", utf16("", u16::to_le_bytes)),
            "/be" => ("utf-16be", utf16("", u16::to_be_bytes)),
            "/marked" => ("utf-8", utf16("\u{feff}", u16::to_be_bytes)),
            _ => ("iso-2022-jp", text.replace("t0", "t\x1b(B0").into()),
        };
        Served::chunks(body.into_iter().map(|byte| vec![byte]))
            .header("content-type", &format!("text/plain; charset={charset}"))
    });
    let world = world_for(&mock);
    for path in ["/le", "/be", "/marked"] {
        assert_has(
            &request(&world, mock.url(path), &[]).ok(),
            "\n\né Bearer [redacted] end",
        );
    }
    assert_has(
        &request(&world, mock.url("/jp"), &[]).ok(),
        "ISO-2022-JP, which is not decoded",
    );
}
