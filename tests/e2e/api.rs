//! API extensions: `api add`, their three tools, and resource rules on their routes.

use serde_json::{Value, json};

use crate::support::{Mcp, Mock, Ran, Seen, Served, Terminal, World, assert_has, assert_lacks};

const SPEC: &str = "
openapi: 3.0.3
info: {title: Payments, version: 1}
servers: [{url: 'SERVER'}]
paths:
  /v1/account: {get: {summary: Retrieve the account}, post: {}, delete: {}}
  /v1/charges: {get: {summary: List charges}, post: {requestBody: {$ref: '#/components/requestBodies/charge'}}}
  /v1/customers:
    get:
      summary: List customers
      parameters: [{$ref: '#/components/parameters/limit'}]
      responses: {200: {description: Fine}}
    post:
      summary: Create a customer
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: {required: [email], properties: {email: {type: string, description: Where receipts go}}}
  /v1/customers/search: {get: {}}
  /v1/customers/{customer}: {get: {}, delete: {}}
  /v1/customers/{customer}/balance_transactions: {get: {}}
  /v1/files: {servers: [{url: 'https://files.mock.test'}], post: {}}
components:
  parameters:
    limit: {name: limit, in: query, schema: {type: integer, minimum: -9223372036854776000}}
  requestBodies:
    charge: {content: {application/json: {schema: {$ref: '#/components/schemas/charge'}}}}
  schemas:
    money: &money {required: [amount], properties: {amount: {type: integer}, currency: {enum: [eur, usd]}}}
    charge:
      allOf: [{<<: *money}, {$ref: '#/components/schemas/charge'}]
      example: {$ref: not a reference}
";

const ADD: [&str; 5] = ["api", "add", "stripe", "--spec", "spec.yaml"];

fn echo(seen: &Seen) -> Served {
    Served::ok(json!({"saw": format!("{} {}", seen.method, seen.target)}).to_string())
}

/// Runs `api add` on a terminal, and says yes.
fn add(world: &World, more: &[&str]) -> String {
    Terminal::start(world.command(&[&ADD, more].concat()))
        .expect("[y/n]")
        .enter("y")
        .exits(0)
}

fn with_spec(mock: &Mock) -> World {
    let world = World::new();
    world.write("spec.yaml", SPEC.replace("SERVER", &mock.url("/")));
    world
}

/// `stripe`, with an allow for its server and this `permissions` block.
fn stripe(permissions: Option<&str>) -> (World, Mock) {
    let mock = Mock::http(echo);
    let world = with_spec(&mock);
    add(&world, &[]);
    let block = permissions
        .map(|block| format!("    permissions: {block}\n"))
        .unwrap_or_default();
    world.settings(format!(
        "extensions:\n  stripe:\n    rules: {{allow: ['net({})']}}\n{block}",
        mock.address()
    ));
    (world, mock)
}

fn send(world: &World, request: &str) -> Ran {
    let (method, path) = request.split_once(' ').unwrap();
    world.call("stripe_request", json!({"method": method, "path": path}))
}

/// Only `allowed` reaches the server, and `explain` says the same of each request as its call does.
#[track_caller]
fn assert_narrowed(world: &World, mock: &Mock, allowed: &[&str], denied: &[&str]) {
    for (requests, decision, code) in [(allowed, "allow", 0), (denied, "deny", 4)] {
        for request in requests {
            let (method, path) = request.split_once(' ').unwrap();
            let explained = world
                .run(&[
                    "permissions",
                    "explain",
                    "stripe",
                    &format!("net({method}:{})", mock.url(path)),
                    "--json",
                ])
                .ok();
            let explained: Value = serde_json::from_str(&explained).unwrap();
            assert_eq!(
                (explained["decision"].as_str(), send(world, request).code),
                (Some(decision), Some(code)),
                "{request}"
            );
            assert_eq!(
                explained["by"],
                world.audit().pop().unwrap()["by"],
                "{request}"
            );
        }
    }
    assert_eq!(mock.requests(), allowed);
}

#[test]
fn adding_asks_in_every_mode_and_says_what_it_can_reach() {
    let mock = Mock::http(echo);
    let world = with_spec(&mock);
    world.settings("mode: full-control");
    world
        .run(&[&["--auto-approve"], &ADD[..], &["--read-only"]].concat())
        .blocked(5, "approval");
    Terminal::start(world.command(&ADD))
        .expect("[y/n]")
        .enter("n")
        .exits(4);
    world.call("stripe_routes", json!({})).fails(3, "no tool");
    assert_eq!(
        world.read("~/.portcullis/settings.yaml"),
        "mode: full-control"
    );

    let screen = add(&world, &[]);
    for part in [
        &format!("net({})", mock.url("")),
        "Routes: 11",
        "Left out: 1",
        "stripe_routes",
        "stripe_get",
        "stripe_request",
    ] {
        assert_has(&screen, part);
    }
    assert_has(&world.run(&ADD).ok(), "already");
    assert_eq!(mock.connections(), 0);
}

#[test]
fn a_script_answers_for_one_add() {
    let world = with_spec(&Mock::http(echo));
    let plugin: Value =
        serde_json::from_str(&world.run(&["inspect", "api", "--json"]).ok()).unwrap();
    let approve = || {
        world
            .run(&[
                "approvals",
                "approve",
                "--install",
                plugin["sha256"].as_str().unwrap(),
            ])
            .ok()
    };
    assert_has(&approve(), "the one server that `portcullis api add` names");
    world.run(&ADD).ok();
    let again = ["api", "add", "other", "--spec", "spec.yaml"];
    world.run(&again).blocked(5, "approval");
    assert_has(&approve(), "other_get");
    world.run(&again).ok();

    world.run(&["remove", "stripe"]).ok();
    assert_has(
        &world.call("other_routes", json!({})).ok(),
        "GET /v1/account",
    );
    world.run(&["install", "api"]).fails(2, "api add");
}

#[test]
fn routes_are_found_with_their_parameters() {
    let (world, _mock) = stripe(None);
    let search = |query: &str| world.call("stripe_routes", json!({"query": query})).ok();
    for query in ["list customer", "list the customers of a shop"] {
        let found = search(query);
        let best = "GET /v1/customers  List customers\n    resource: customers\n    query limit (integer)\n";
        assert!(found.starts_with(best), "{found}");
        assert_has(&found, "GET /v1/charges  List charges\n");
        assert_eq!(found.matches("resource:").count(), 1);
    }
    assert_has(
        &search("Create customers"),
        "form email (string, required): Where receipts go",
    );
    assert_has(
        &search("POST /v1/charges"),
        "body amount (integer, required)\n    body currency (eur | usd)",
    );
    assert_has(
        &search("balance"),
        "resource: customers.balance_transactions",
    );
    assert_has(&search("files"), "None of the 11 routes");
}

#[test]
fn queries_and_json_and_form_bodies_are_encoded() {
    let (world, mock) = stripe(None);
    let got = world
        .call(
            "stripe_get",
            json!({"path": "/v1/customers", "query": ["email=a+b@c & d"]}),
        )
        .ok();
    assert_eq!(
        serde_json::from_str::<Value>(&got).unwrap()["saw"],
        "GET /v1/customers?email=a%2Bb%40c+%26+d"
    );
    let post = |mut arguments: Value| {
        (arguments["method"], arguments["path"]) = (json!("POST"), json!("/v1/charges"));
        world.call("stripe_request", arguments)
    };
    post(json!({"body": r#"{"amount": 1}"#})).ok();
    post(json!({"form": ["metadata[a]=é=", "b="]})).ok();
    post(json!({"body": "amount=1"})).fails(1, "not JSON");
    post(json!({"body": "{}", "form": ["a=b"]})).fails(1, "not both");
    let bodies: Vec<_> = mock.seen()[1..]
        .iter()
        .map(|seen| {
            format!(
                "{} {}",
                seen.header("content-type").unwrap(),
                String::from_utf8_lossy(&seen.body)
            )
        })
        .collect();
    assert_eq!(
        bodies,
        [
            r#"application/json {"amount": 1}"#,
            "application/x-www-form-urlencoded metadata%5Ba%5D=%C3%A9%3D&b="
        ]
    );
}

#[test]
fn a_response_says_how_to_go_on() {
    let mock = Mock::http(|seen| match seen.target.as_str() {
        "/v1/charges" => Served::ok("[]").header(
            "link",
            r#"</first>; rel="prev", </v1/charges?page=2>; rel="next""#,
        ),
        "/v1/account" => Served::ok("slow down")
            .status(429)
            .header("retry-after", "7"),
        _ => Served::ok("").status(204),
    });
    let world = with_spec(&mock);
    add(world.settings("mode: full-control"), &[]);
    assert_has(
        &send(&world, "GET /v1/charges").ok(),
        "[]\n[Next page: /v1/charges?page=2]",
    );
    assert_has(
        &send(&world, "GET /v1/account").fails(1, "HTTP 429"),
        "slow down\n[Retry after: 7]",
    );
    assert_has(&send(&world, "DELETE /v1/customers/cus_1").ok(), "HTTP 204");
}

#[test]
fn methods_alone_make_an_api_read_only() {
    let (world, mock) = stripe(Some("{allow: [{methods: [GET, HEAD]}]}"));
    assert_narrowed(
        &world,
        &mock,
        &["GET /v1/charges", "HEAD /v1/account"],
        &[
            "POST /v1/charges",
            "DELETE /v1/customers/cus_1",
            "GET /v1/unknown",
        ],
    );
}

#[test]
fn everything_but_writes_to_the_account() {
    let (world, mock) = stripe(Some(
        "{allow: [{resources: ['*']}], deny: [{resources: [account], methods: [POST, PUT, PATCH, DELETE]}]}",
    ));
    let denied = [
        "POST /v1/account",
        "DELETE /v1/account/",
        "POST /v1/charges/../%61ccount",
        "POST /v1/customers/..%2Faccount",
    ];
    assert_narrowed(
        &world,
        &mock,
        &["GET /v1/account", "POST /v1/charges"],
        &denied,
    );
}

#[test]
fn a_marked_parameter_spans_segments_and_defeats_no_deny() {
    let mock = Mock::http(echo);
    let world = World::new();
    let spec = "
openapi: 3.0.3
servers: [{url: 'SERVER'}]
paths:
  /repos/{repo}: {get: {}}
  /repos/{repo}/contents/{name}: {get: {parameters: [{$ref: '#/components/parameters/name'}]}}
  /repos/{repo}/branches/{name}: {parameters: [{$ref: '#/components/parameters/name'}], get: {}}
  /repos/{repo}/branches/{name}/protection: {parameters: [{$ref: '#/components/parameters/name'}], get: {}}
  /repos/{repo}/branches/{name}/keys/{key}: {get: {}}
components:
  parameters:
    name: {name: name, in: path, x-multi-segment: true}
";
    add(
        world.write("spec.yaml", spec.replace("SERVER", &mock.url("/"))),
        &[],
    );
    world.settings(format!(
        "extensions: {{stripe: {{rules: {{allow: ['net({})']}}, permissions: {{allow: [{{methods: [GET]}}], deny: [{{resources: [repos, repos.branches.*]}}]}}}}}}",
        mock.address()
    ));
    assert_narrowed(
        &world,
        &mock,
        &[
            "GET /repos/r/contents/src/lib.rs",
            "GET /repos/r/contents",
            "GET /repos/r/branches/fix/a",
            "GET /repos/r/branches/protection",
        ],
        &[
            "GET /repos/r/branches/main/protection",
            "GET /repos/r/branches/fix/a/protection",
            "GET /repos/r/branches/fix%2Fa%2Fprotection",
            "GET /repos/r/branches/main/Protection",
            "GET /repos/r/branches/main/protection/unlisted",
            "GET /repos/r/branches/main/keys/1",
            "GET /repos/r/contents/a/..%2F..%2Fbranches",
        ],
    );
    send(&world, "GET /repos/o/r/contents/a").blocked(4, "written as %2F");
}

#[test]
fn only_customers() {
    let (world, mock) = stripe(Some("{allow: [{resources: [customers, customers.*]}]}"));
    let allowed = [
        "POST /v1/customers",
        "GET /v1/customers/search",
        "DELETE /v1/customers/cus_1",
        "GET /v1/customers/cus_1/balance_transactions",
    ];
    assert_narrowed(
        &world,
        &mock,
        &allowed,
        &[
            "GET /v1/charges",
            "GET /v1/account",
            "GET /v1/customers/cus_1/unknown",
        ],
    );
}

#[test]
fn a_refusal_comes_before_any_secret_is_read() {
    let (world, mock) = stripe(Some(
        "{allow: [{resources: ['*']}], deny: [{resources: [account]}]}",
    ));
    let secret = format!(
        "    secrets: [{{host: '{}', header: Authorization, from_file: ~/key}}]\n",
        mock.address()
    );
    world.settings(world.read("~/.portcullis/settings.yaml") + &secret);
    let refusal = send(&world, "GET /v1/account").blocked(
        4,
        "Blocked: denied by permissions for stripe: deny account [any method]",
    );
    assert_lacks(&refusal, "secret");
    send(&world, "GET /v1/charges").fails(2, "secret");
    assert_eq!(mock.connections(), 0);
    send(world.write("~/key", "sk_1"), "GET /v1/charges").ok();
    assert_eq!(mock.seen()[0].header("authorization"), Some("sk_1"));
}

#[test]
fn read_only_reads_with_no_question_and_writes_nothing() {
    let mock = Mock::http(echo);
    let world = with_spec(&mock);
    add(world.settings("# Mine\nmode: safe-edit\n"), &[]);
    world
        .call("stripe_get", json!({"path": "/v1/charges"}))
        .blocked(5, "approval");
    assert_has(&add(&world, &["--read-only"]), "no question");
    assert_narrowed(
        &world,
        &mock,
        &["GET /v1/charges", "HEAD /v1/charges"],
        &["POST /v1/charges"],
    );
    assert!(
        world
            .read("~/.portcullis/settings.yaml")
            .starts_with("# Mine\nmode: safe-edit\n")
    );

    world.settings("extensions: {stripe: {permissions: {allow: [{resources: [charges]}]}}}");
    world
        .run(&[&ADD[..], &["--read-only"]].concat())
        .fails(2, "allow charges [any method]");
}

#[test]
fn an_api_stays_below_its_base_url_which_a_running_server_sees_change() {
    let (first, second) = (Mock::http(echo), Mock::http(echo));
    let world = with_spec(&first);
    add(world.settings("mode: full-control"), &[]);
    let mut server = Mcp::start(&world);
    let mut get = || server.call("stripe_get", json!({"path": "/v1/account"}));
    assert_has(&get(), "GET /v1/account");

    assert_has(
        &add(&world, &["--base-url", &second.url("/api/")]),
        "- need: ",
    );
    assert_has(&get(), "GET /api/v1/account");
    send(&world, "GET /../admin").blocked(4, "reach");
    send(&world, &format!("GET {}", first.url("/v1/account"))).fails(1, "not part of this API");
    assert_eq!((first.requests().len(), second.requests().len()), (1, 1));
}

#[test]
fn a_spec_can_be_a_url_with_a_relative_server_and_in_any_encoding() {
    let json = json!({"openapi": "3.1.0", "servers": [{"url": "/{stage}", "variables": {"stage": {"default": "live"}}}], "paths": {"/pets": {"get": {}}}});
    let utf16: Vec<u8> = format!("\u{feff}{json:#}")
        .replace('\n', "\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let mock = Mock::http(move |seen| {
        if seen.target == "/docs/spec" {
            Served::ok(utf16.clone())
        } else {
            echo(seen)
        }
    });
    let world = World::new();
    world.settings("mode: full-control");
    Terminal::start(world.command(&["api", "add", "pets", "--spec", &mock.url("/docs/spec")]))
        .expect("[y/n]")
        .enter("y")
        .exits(0);
    assert_has(
        &world.call("pets_get", json!({"path": "/pets"})).ok(),
        "GET /live/pets",
    );
}

#[test]
fn a_bad_spec_is_refused_with_its_cause() {
    let (world, remote) = (World::new(), Mock::http(echo));
    let good = SPEC.replace("SERVER", "https://mock.test");
    let limit = "#/components/parameters/limit";
    for (spec, cause) in [
        (
            good.replace("servers: [{url: 'https://mock.test'}]", ""),
            "names no server. Give the API's URL with --base-url",
        ),
        (SPEC.replace("SERVER", "/v2"), "--base-url"),
        (
            SPEC.replace("SERVER", "https://{region}.mock.test"),
            "variable with no default",
        ),
        (
            SPEC.replace("SERVER", "https://*.mock.test"),
            "cannot hold *",
        ),
        (
            SPEC.replace("SERVER", "https://me:SECRET@mock.test"),
            "user name or password",
        ),
        (
            good.replace(limit, "#/components/parameters/gone"),
            "paths > /v1/customers > get > parameters, the $ref \"#/components/parameters/gone\" is broken",
        ),
        (
            good.replace(limit, "#/paths/~1v1~1customers/get/parameters/0"),
            "circle",
        ),
        (good.replace(limit, &remote.url("/limit.yaml")), "is remote"),
        (
            good.replace("{description: Fine}", "{$ref: 'other.yaml#/fine'}"),
            "is remote",
        ),
        (
            good.replace("openapi: 3.0.3", "swagger: '2.0'"),
            "Swagger 2",
        ),
        (good.replace("3.0.3", "4.0"), "OpenAPI 4.0"),
        (good.replace("paths:", "x-paths:"), "no routes"),
        (good.replace("{get: {}}", "{get: {}"), "not valid YAML"),
        (
            r#"{"openapi": "3.0.0", "paths": {"#.to_owned(),
            "not valid JSON",
        ),
        (
            format!(r#"{{"openapi": {}"#, "[".repeat(100_000)),
            "not valid JSON",
        ),
        ("<html></html>".to_owned(), "not an OpenAPI spec"),
        (String::new(), "not an OpenAPI spec"),
    ] {
        assert_lacks(
            &world.write("spec.yaml", spec).run(&ADD).fails(2, cause),
            "SECRET",
        );
    }
    world
        .run(&["api", "add", "stripe", "--spec", "missing.yaml"])
        .fails(3, "missing.yaml");
    world
        .write("spec.yaml", good)
        .run(&["api", "add", "files", "--spec", "spec.yaml"])
        .fails(2, "built in");
    assert!(
        world.questions().is_empty()
            && remote.connections() == 0
            && !world.exists("~/.portcullis/installed.json")
    );
}

#[test]
fn damaged_routes_refuse_requests_until_the_api_is_added_again() {
    let (world, mock) = stripe(Some(
        "{allow: [{resources: ['*']}], deny: [{resources: [account]}]}",
    ));
    let record: Value = serde_json::from_str(&world.read("~/.portcullis/installed.json")).unwrap();
    let paths = format!(
        "~/.portcullis/store/{}",
        record["extensions"]["stripe"]["api"]["paths"]
            .as_str()
            .unwrap()
    );
    world.write(
        &paths,
        world.read(&paths).replace("/v1/account", "/v1/{anything}"),
    );
    send(&world, "GET /v1/account").blocked(4, "routes");
    world.run(&["verify"]).fails(6, "api add stripe");
    assert_eq!(mock.connections(), 0);
    add(&world, &[]);
    send(&world, "GET /v1/charges").ok();
}

#[test]
fn an_update_of_the_plugin_keeps_the_routes() {
    let (world, mock) = stripe(Some("{allow: [{resources: [charges]}]}"));
    let plugin: Value =
        serde_json::from_str(&world.run(&["inspect", "api", "--json"]).ok()).unwrap();
    let newer = json!({"name": "api", "version": "9.0.0", "kind": "component", "source": "bundled:api", "sha256": plugin["sha256"]});
    world.write(
        "~/list.yaml",
        json!({"version": 1, "serial": 1, "entries": [newer]}).to_string(),
    );
    world.settings(
        world.read("~/.portcullis/settings.yaml") + "reviewed_lists: [{source: ~/list.yaml}]",
    );
    Terminal::start(world.command(&["update"]))
        .expect("stripe 9.0.0")
        .expect("[y/n]")
        .enter("y")
        .exits(0);
    assert_narrowed(&world, &mock, &["GET /v1/charges"], &["GET /v1/account"]);
}
