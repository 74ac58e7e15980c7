//! The net gate and the `fetch` plugin. Every server is a mock on loopback, and no name reaches a name server.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use portcullis::admin::Presence;
use portcullis::{Answer, Approver, Asking, ErrorKind, Home, Host, Question};
use serde_json::json;

use crate::support::{
    Mock, Ran, Seen, Served, Terminal, World, assert_has, assert_lacks, eventually,
};

fn hello(_: &Seen) -> Served {
    Served::ok("hello")
}

/// A world in which every extension may reach these mocks.
fn allowing(mocks: &[&Mock], more: &str) -> World {
    let world = World::new();
    let rules: Vec<_> = mocks
        .iter()
        .map(|mock| format!("net({})", mock.address()))
        .collect();
    world.settings(format!("rules: {{allow: {rules:?}}}\n{more}"));
    world
}

fn get(world: &World, url: &str) -> Ran {
    world.call("fetch_get", json!({"url": url}))
}

/// The decisions about the network, each as `decision by`.
fn decisions(world: &World) -> Vec<String> {
    let records = world
        .audit()
        .into_iter()
        .filter(|record| record["action"].as_str().unwrap().starts_with("net("));
    records
        .map(|record| {
            format!(
                "{} {}",
                record["decision"].as_str().unwrap(),
                record["by"].as_str().unwrap()
            )
        })
        .collect()
}

/// A name server that gives one answer for every name, and notes what it was asked.
#[derive(Clone)]
struct Names {
    answer: Arc<Mutex<Vec<IpAddr>>>,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Names {
    fn at_loopback() -> Self {
        Self {
            answer: Arc::new(Mutex::new(vec![[127, 0, 0, 1].into()])),
            asked: Arc::default(),
        }
    }

    fn builder(&self, world: &World) -> portcullis::Builder {
        let names = self.clone();
        world.builder().resolver(move |name| {
            names.asked.lock().unwrap().push(name.to_owned());
            Ok(names.answer.lock().unwrap().clone())
        })
    }

    fn host(&self, world: &World) -> Host {
        self.builder(world).build().unwrap()
    }

    fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }
}

async fn fetch(host: &Host, url: &str) -> portcullis::Result<String> {
    host.call("fetch_get", json!({"url": url}))
        .await
        .map(|reply| reply.to_string())
}

/// Says yes to everything, after a while.
#[derive(Clone, Default)]
struct Willing {
    delay: Duration,
    questions: Arc<Mutex<Vec<String>>>,
}

impl Approver for Willing {
    fn ask<'a>(&'a self, question: &'a Question) -> Asking<'a> {
        self.questions
            .lock()
            .unwrap()
            .push(question.question.clone());
        Box::pin(async {
            tokio::time::sleep(self.delay).await;
            Some(Answer::Once)
        })
    }
}

#[test]
fn a_page_comes_as_markdown_and_is_audited_once() {
    let mock = Mock::http(|_| {
        Served::ok("<h1>Hi</h1><script>x()</script><p>Caf&eacute;")
            .header("content-type", "text/html")
    });
    let world = allowing(&[&mock], "");
    assert_eq!(get(&world, &mock.url("/a?b=c#d")).ok(), "# Hi\n\nCafé\n");
    assert_eq!(mock.requests(), ["GET /a?b=c"]);
    assert_eq!(mock.seen()[0].header("host"), Some(&*mock.address()));
    assert_eq!(decisions(&world), ["allow rule"]);
}

#[test]
fn html_gives_its_text_however_it_is_nested() {
    let page = |html: String| {
        let mock =
            Mock::http(move |_| Served::ok(html.clone()).header("content-type", "text/html"));
        get(&allowing(&[&mock], ""), &mock.url("/")).ok()
    };
    // Just within the limit, each kind of element must still fit the stack.
    for (tags, levels) in [
        ("<div>", 125),
        ("<blockquote>", 125),
        ("<b>", 125),
        ("<ol><li>", 62),
        ("<table><td>", 31),
    ] {
        let markdown = page(tags.repeat(levels) + "deep");
        assert!(
            markdown.contains("deep") && !markdown.contains("raw=true"),
            "{tags}: {markdown}"
        );
    }
    for levels in [130, 500, 200_000] {
        let text = page("<div>".repeat(levels) + "<script>a<b>c</script>d<i>ee</i>p &amp; <p>on");
        assert!(
            text.ends_with("raw=true gives the HTML.]\ndeep &\non\n"),
            "{text}"
        );
    }
    let unclosed = page("<font size=2>line<br>\n".repeat(2000));
    assert_eq!(unclosed.matches("line\n").count(), 2000);
    let formatting: String = (0..100).map(|id| format!("<b id={id}>")).collect();
    assert_has(
        &page(format!("<p>{formatting}{}", "<p>x".repeat(100_000))),
        "x\nx\n",
    );
}

#[test]
fn a_long_text_comes_in_pages_and_an_error_status_is_a_failure() {
    let mock = Mock::http(|seen| {
        if seen.target == "/" {
            Served::ok("a line\n".repeat(10_000) + "end\n")
        } else {
            Served::ok("gone").status(404)
        }
    });
    let world = allowing(&[&mock], "");
    assert!(
        get(&world, &mock.url("/"))
            .ok()
            .ends_with("a line\n[Page 1 of 2. Go on with page=2.]\n")
    );
    assert!(
        world
            .call("fetch_get", json!({"url": mock.url("/"), "page": 2}))
            .ok()
            .ends_with("end\n[Page 2 of 2.]\n")
    );
    assert_has(&get(&world, &mock.url("/x")).fails(1, "HTTP 404"), "gone");
}

#[test]
fn a_plugin_can_be_held_to_get() {
    let (mock, world) = (Mock::http(hello), World::new());
    world.settings(format!(
        "rules: {{allow: ['net(get:{0})'], deny: ['net(POST:{0})']}}",
        mock.address()
    ));
    let send = |method: &str| {
        world.call(
            "fetch_request",
            json!({"method": method, "url": mock.url("/"), "body": "x"}),
        )
    };
    send("post").blocked(4, "net(POST:");
    send("PUT").blocked(5, "approval");
    send("CONNECT").blocked(4, "raw socket");
    assert_eq!(mock.connections(), 0);
    assert_has(&send("GET").ok(), "hello");
}

#[tokio::test]
async fn bodies_arrive_whole_and_an_empty_one_is_not_chunked() {
    let mock = Mock::http(|seen| Served::ok(seen.body.len().to_string()));
    let host = allowing(&[&mock], "");
    let (host, body) = (host.host(), "0123456789".repeat(500_000));
    for (method, body) in [("PUT", body.as_str()), ("POST", ""), ("DELETE", "")] {
        host.call(
            "probe_http",
            json!({"method": method, "url": mock.url("/"), "body": body}),
        )
        .await
        .unwrap();
        let seen = mock.seen().pop().unwrap();
        assert!(
            seen.method == method
                && seen.body == body.as_bytes()
                && seen.header("transfer-encoding").is_none()
        );
    }
}

#[test]
fn an_allow_covers_only_its_own_scheme_and_port() {
    let (first, second, world) = (Mock::https(hello), Mock::https(hello), World::new());
    world.settings(format!(
        "rules: {{allow: ['net(https://{})']}}\nextra_ca_certs: [{:?}]",
        first.address(),
        Mock::ca()
    ));
    get(&world, &second.url("/")).blocked(5, "approval");
    get(&world, &format!("http://{}/", first.address())).blocked(5, "approval");
    assert_eq!((first.connections(), second.connections()), (0, 0));
    assert_has(&get(&world, &first.url("/")).ok(), "hello");
}

#[tokio::test]
async fn the_path_that_is_sent_is_the_one_that_was_judged() {
    let (mock, world) = (Mock::http(hello), World::new());
    world.settings(format!(
        "rules: {{allow: ['net({0}/docs/**)'], deny: ['net({0}/docs/private)']}}",
        mock.address()
    ));
    let host = world.host();
    let send = async |path: &str| {
        host.call(
            "probe_http",
            json!({"method": "GET", "url": mock.url(path)}),
        )
        .await
    };
    for path in [
        "/docs/../admin",
        "/docs/%2e%2e/admin",
        "/docs//%70rivate/a",
        "/docs/a/../private",
        "/docs/..%2Fadmin",
        "/docs/private%2Fa",
        "/docs/private;x",
    ] {
        assert_has(&send(path).await.unwrap_err().to_string(), "Blocked:");
    }
    assert_eq!(mock.connections(), 0);
    send("/admin/../docs/./a%20b?to=../x").await.unwrap();
    assert_eq!(mock.requests(), ["GET /docs/a%20b?to=../x"]);
}

#[test]
fn a_header_cannot_name_another_host_method_or_path() {
    let mock = Mock::http(hello);
    let world = allowing(&[&mock], "");
    for name in [
        "Host",
        "Connection",
        "Transfer-Encoding",
        "TE",
        "Upgrade",
        "Proxy-Authorization",
        "X-HTTP-Method-Override",
        "X_Original_URL",
        "X-Forwarded-Host",
    ] {
        world
            .call(
                "fetch_get",
                json!({"url": mock.url("/"), "headers": [format!("{name}: other")]}),
            )
            .fails(1, "cannot be set");
    }
    assert_eq!(mock.connections(), 0);
}

#[test]
fn each_redirect_is_judged_and_credentials_stay_behind() {
    let second = Mock::http(hello);
    let onward = second.url("/b");
    let first = Mock::http(move |seen| {
        Served::redirect(302, if seen.target == "/" { "/a" } else { &onward })
    });
    let request = json!({"url": first.url("/"), "headers": ["Authorization: Bearer mine"]});
    allowing(&[&first], "")
        .call("fetch_get", request.clone())
        .blocked(5, &second.address());
    assert_eq!(second.connections(), 0);

    let world = allowing(&[&first, &second], "");
    assert_has(
        &world.call("fetch_get", request).ok(),
        &format!("[Redirected to {}]\nhello", second.url("/b")),
    );
    assert!(
        first
            .seen()
            .iter()
            .all(|seen| seen.header("authorization") == Some("Bearer mine"))
    );
    assert_eq!(
        (
            second.seen()[0].header("authorization"),
            decisions(&world).len()
        ),
        (None, 3)
    );
}

#[test]
fn a_request_asks_one_question() {
    let (mock, world) = (Mock::http(hello), World::new());
    let url = format!("url={}", mock.url_at("localhost", "/x"));
    let call = || Terminal::start(world.command(&["call", "fetch_get", &url]));
    call().expect("Allow?").enter("n").exits(4);
    assert_eq!(mock.connections(), 0);
    let screen = call()
        .expect("fetch wants to send GET to http://localhost:")
        .expect("Allow?")
        .enter("y")
        .exits(0);
    assert_has(&screen, "hello");
    assert_eq!(
        decisions(&world),
        [
            "ask protected",
            "deny answer",
            "ask protected",
            "allow answer"
        ]
    );
}

#[tokio::test]
async fn a_name_is_not_looked_up_until_the_policy_lets_it_through() {
    let (world, names) = (World::new(), Names::at_loopback());
    world.settings("rules: {deny: ['net(denied.mock.test)'], allow: ['net(missing.mock.test)']}");
    let host = names.host(&world);
    names.answer.lock().unwrap().clear();
    assert_eq!(
        fetch(&host, "https://DENIED.mock.test./")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Denied
    );
    assert_eq!(
        fetch(&host, "https://unlisted.mock.test/")
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Unanswered
    );
    assert!(names.asked().is_empty());
}

#[tokio::test]
async fn a_denied_address_is_denied_by_any_name_or_spelling() {
    let (mock, world, names) = (Mock::http(hello), World::new(), Names::at_loopback());
    world.settings("mode: full-control\nrules: {deny: ['net(127.0.0.1)']}");
    let host = names.host(&world);
    for name in [
        "alias.mock.test",
        "localhost",
        "127.1",
        "2130706433",
        "0x7f.0.0.1",
        "0177.0.0.1",
        "[::ffff:127.0.0.1]",
    ] {
        let refusal = host
            .call(
                "probe_http",
                json!({"method": "GET", "url": mock.url_at(name, "/")}),
            )
            .await
            .unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Denied, "{name}: {refusal}");
    }
    assert_eq!(
        (mock.connections(), names.asked()),
        (0, vec!["alias.mock.test".to_owned()])
    );
    assert_eq!(decisions(&world), ["deny rule"; 7]);
}

#[tokio::test]
async fn an_allowed_name_that_leads_to_this_machine_asks() {
    let (mock, world, names, person) = (
        Mock::http(hello),
        World::new(),
        Names::at_loopback(),
        Willing::default(),
    );
    world.settings(format!(
        "rules: {{allow: ['net(a.mock.test:{})']}}",
        mock.port
    ));
    let url = mock.url_at("a.mock.test", "/");
    assert_eq!(
        fetch(&names.host(&world), &url).await.unwrap_err().kind(),
        ErrorKind::Unanswered
    );
    assert_eq!(mock.connections(), 0);

    let host = names
        .builder(&world)
        .approver(person.clone())
        .build()
        .unwrap();
    assert_eq!(fetch(&host, &url).await.unwrap(), "hello");
    let questions = person.questions.lock().unwrap();
    assert_eq!(questions.len(), 1);
    assert_has(&questions[0], "127.0.0.1");
}

#[tokio::test]
async fn an_ask_rule_asks_once_however_many_addresses_there_are() {
    let (mock, world, names, person) = (
        Mock::http(hello),
        World::new(),
        Names::at_loopback(),
        Willing::default(),
    );
    world.settings("rules: {ask: ['net(a.mock.test)']}\nmode: full-control");
    names
        .answer
        .lock()
        .unwrap()
        .push("::ffff:127.0.0.1".parse().unwrap());
    let host = names
        .builder(&world)
        .approver(person.clone())
        .build()
        .unwrap();
    assert_eq!(
        fetch(&host, &mock.url_at("a.mock.test", "/"))
            .await
            .unwrap(),
        "hello"
    );
    assert_eq!(
        (person.questions.lock().unwrap().len(), decisions(&world)),
        (1, vec!["ask rule".to_owned(), "allow answer".to_owned()])
    );
}

#[tokio::test]
async fn connections_are_reused_and_their_address_is_still_judged() {
    let (mock, world, names) = (Mock::https(hello), World::new(), Names::at_loopback());
    world.settings(format!(
        "mode: full-control\nextra_ca_certs: [{:?}]",
        Mock::ca()
    ));
    let (host, url) = (names.host(&world), mock.url_at("a.mock.test", "/"));
    // Settings that were only just saved are read again, which empties the pool.
    while mock.requests().len() < mock.connections() + 3 {
        assert!(mock.connections() < 500, "no connection was reused");
        assert_eq!(fetch(&host, &url).await.unwrap(), "hello");
    }
    let sent = mock.requests().len();
    assert_eq!(names.asked().len(), sent);

    // The port becomes the host's own, with no change to the settings that would empty the pool.
    let _own = Presence::port(&Home::at(&world.state).unwrap(), mock.port).unwrap();
    assert_eq!(
        fetch(&host, &url).await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    get(&world, &mock.url_at("localhost", "/")).blocked(4, "Portcullis listens on");
    assert_eq!(
        (mock.requests().len(), decisions(&world).pop().unwrap()),
        (sent, "deny floor".to_owned())
    );
}

#[test]
fn metadata_addresses_are_under_the_floor() {
    let world = World::new();
    world.settings("mode: full-control\nrules: {allow: [net]}");
    for host in [
        "169.254.169.254",
        "2852039166",
        "[::ffff:169.254.169.254]",
        "[fe80::1]",
        "[fd00:ec2::254]",
    ] {
        let explained = world
            .run(&[
                "permissions",
                "explain",
                "fetch",
                &format!("net(GET:http://{host}/)"),
                "--json",
            ])
            .ok();
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&explained).unwrap()["by"],
            "floor",
            "{host}"
        );
    }
}

#[tokio::test]
async fn the_time_limit_covers_the_wait_but_not_a_question() {
    let mock = Mock::http(|seen| {
        if seen.target == "/never" {
            Served::never()
        } else {
            hello(seen)
        }
    });
    let world = World::new();
    world.settings("extensions: {probe: {limits: {timeout: 2s}}}");
    let send = async |delay, path| {
        let host = world
            .builder()
            .approver(Willing {
                delay,
                ..Willing::default()
            })
            .build()
            .unwrap();
        (
            host.call(
                "probe_http",
                json!({"method": "GET", "url": mock.url(path)}),
            )
            .await,
            host,
        )
    };
    let (stopped, _host) = send(Duration::ZERO, "/never").await;
    assert_eq!(
        (stopped.unwrap_err().kind(), mock.requests().len()),
        (ErrorKind::Limit, 1)
    );
    tokio::time::timeout(crate::support::PATIENCE, async {
        while mock.open_connections() > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await
    .expect("the connection ends with its call");
    send(Duration::from_millis(2500), "/").await.0.unwrap();
}

#[test]
fn a_body_with_no_end_is_cut_off() {
    let mock = Mock::http(|_| Served::chunks(std::iter::repeat(vec![b'x'; 1 << 20])));
    get(&allowing(&[&mock], ""), &mock.url("/")).fails(1, "larger than 16 MiB");
    eventually("the connection to close", || {
        (mock.open_connections() == 0).then_some(())
    });
}

#[tokio::test]
async fn a_response_past_the_cap_fails_its_call() {
    let mock = Mock::http(|_| Served::chunks(std::iter::repeat(vec![b'x'; 1 << 20])));
    let world = allowing(
        &[&mock],
        "extensions: {probe: {limits: {memory: 2GiB, timeout: 5m}}}",
    );
    let error = world
        .host()
        .call("probe_http", json!({"method": "GET", "url": mock.url("/")}))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert_has(&error.to_string(), "at most 256 MiB");
}

#[test]
fn a_private_ca_is_trusted_only_when_it_is_named() {
    let mock = Mock::https(hello);
    let url = format!("url={}", mock.url("/"));
    let world = allowing(&[&mock], "");
    get(&world, &mock.url("/")).fails(1, "extra_ca_certs");
    assert!(mock.seen().is_empty());
    Ran::from(
        world
            .command(&["call", "fetch_get", &url])
            .env("SSL_CERT_FILE", Mock::ca())
            .output()
            .unwrap(),
    )
    .ok();

    let world = allowing(&[&mock], "extra_ca_certs: ['~/ca.pem']");
    get(&world, &mock.url("/")).fails(1, "ca.pem");
    get(world.write("~/ca.pem", "not a certificate"), &mock.url("/"))
        .fails(1, "no certificate in PEM form");
    let saved_on_windows = format!(
        "\u{feff}{}",
        std::fs::read_to_string(Mock::ca())
            .unwrap()
            .replace('\n', "\r\n")
    );
    assert_has(
        &get(world.write("~/ca.pem", saved_on_windows), &mock.url("/")).ok(),
        "hello",
    );
}

#[tokio::test]
async fn a_certificate_for_another_name_is_refused() {
    let (mock, world) = (Mock::https(hello), World::new());
    world.settings(format!(
        "mode: full-control\nextra_ca_certs: [{:?}]",
        Mock::ca()
    ));
    let error = fetch(
        &Names::at_loopback().host(&world),
        &mock.url_at("other.test", "/"),
    )
    .await
    .unwrap_err();
    assert_has(&error.to_string(), "certificate is not trusted");
    assert!(mock.seen().is_empty());
}

#[test]
fn requests_go_through_the_upstream_proxy_unless_no_proxy_says_otherwise() {
    let (plain, secure) = (Mock::http(hello), Mock::https(hello));
    let port = secure.port;
    let proxy = Mock::http(move |seen| {
        if seen.method == "CONNECT" {
            Served::tunnel(port)
        } else {
            Served::ok("relayed")
        }
    });
    let world = allowing(
        &[&plain, &secure],
        &format!("extra_ca_certs: [{:?}]", Mock::ca()),
    );
    let through = format!("http://me:SECRET@{}", proxy.address());
    let get = |url: String, variables: &[(&str, &str)]| -> Ran {
        world
            .command(&["call", "fetch_get", &format!("url={url}")])
            .envs(variables.iter().copied())
            .output()
            .unwrap()
            .into()
    };
    assert_has(
        &get(plain.url("/a"), &[("http_proxy", &through)]).ok(),
        "relayed",
    );
    assert_has(
        &get(secure.url("/b"), &[("HTTPS_PROXY", &through)]).ok(),
        "hello",
    );
    assert_has(
        &get(
            plain.url("/c"),
            &[("ALL_PROXY", &through), ("NO_PROXY", "127.0.0.0/8")],
        )
        .ok(),
        "hello",
    );
    assert_lacks(
        &get(plain.url("/d"), &[("HTTP_PROXY", "http://me:SECRET@ bad")]).fails(1, "HTTP_PROXY"),
        "SECRET",
    );
    get(
        plain.url("/e"),
        &[("ALL_PROXY", &format!("socks5://{}", proxy.address()))],
    )
    .fails(1, "SOCKS");
    get(proxy.url("/f"), &[("ALL_PROXY", &through)]).blocked(5, "approval");

    assert_eq!(
        proxy.requests(),
        [
            format!("GET {}", plain.url("/a")),
            format!("CONNECT {}", secure.address())
        ]
    );
    assert!(
        proxy
            .seen()
            .iter()
            .all(|seen| seen.header("proxy-authorization") == Some("Basic bWU6U0VDUkVU"))
    );
    assert_eq!(
        (
            plain.requests(),
            secure.seen()[0].header("proxy-authorization")
        ),
        (vec!["GET /c".to_owned()], None)
    );
}
