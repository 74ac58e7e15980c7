//! What is decided, and by which part of the model.

use std::path::{Path, PathBuf};

use portcullis_policy::*;
use serde_json::Value;

use crate::world::*;

#[test]
fn the_worked_examples_hold() {
    let cases: Vec<Value> = read_yaml(
        Path::new("decisions.yaml"),
        include_bytes!("decisions.yaml"),
    )
    .unwrap();
    let mut count = 0;
    for case in cases {
        let mut sources = with_overlay(
            &case["global"].to_string(),
            &case["project"].to_string(),
            case["trusted"] == true,
        );
        sources.profile = case["profile"].as_str().map(str::to_owned);
        let checks: Vec<Vec<String>> = serde_json::from_value(case["checks"].clone()).unwrap();
        let line = |check: &Vec<String>| {
            let tool = check
                .get(4)
                .map(|tool| format!(".{tool}"))
                .unwrap_or_default();
            format!(
                "{}{tool} {} => {} {}\n",
                check[0], check[1], check[2], check[3]
            )
        };
        check(
            &policy(sources),
            &checks.iter().map(line).collect::<String>(),
        );
        count += checks.len();
    }
    assert_eq!(count, 109);
}

#[test]
fn every_listed_floor_path_is_denied_under_the_broadest_grant() {
    let policy = policy(sources("{mode: full-control, rules: {allow: [fs]}}"));
    let paths = policy.floor().into_iter().filter_map(|guard| {
        let path = guard
            .rule
            .strip_prefix("fs(")?
            .strip_suffix(')')?
            .replace("write:", "")
            .replace("**", "a");
        // A name that ends in a wildcard is a file's, and has nothing beneath it.
        let beneath = if path.ends_with('*') { "" } else { "/x" };
        Some(format!(
            "files fs(write:{path}) => deny floor\nfiles fs(delete:{path}{beneath}) => deny floor\n"
        ))
    });
    let lines: String = paths.collect();
    assert!(lines.contains("/opt/portcullis") && lines.contains("~/.ssh"));
    check(&policy, &lines);
    check(&policy, "files fs(read:/etc/hosts) => allow rule");
}

#[test]
fn denies_ignore_case_and_normal_form_and_allows_do_not() {
    check_under(
        "rules: {deny: [fs(./Caf\u{e9}/**), fs(*.PEM), fs(straße), exec(RM)], allow: [fs(/x/caf\u{e9})]}",
        "files fs(read:./cAFE\u{301}/x) => deny rule
         files fs(read:./a/KEY.pem) => deny rule
         files fs(read:./STRASSE/a) => deny rule
         files fs(read:~/.SSH/id) => deny floor
         shell exec(rm a) => deny rule
         files fs(read:/x/caf\u{e9}) => allow rule
         files fs(read:/x/cafe\u{301}) => ask mode",
    );
}

#[test]
fn an_alias_can_deny_but_not_allow() {
    let scope = scope(
        "rules: {deny: [fs(./secrets)], allow: [fs(/data/**)]}",
        "files",
    );
    let read = |real: &str, alias: &str| {
        outcome(scope.decide(
            None,
            &Action::Fs(FsAction {
                access: Access::Read,
                path: real.into(),
                aliases: vec![alias.into()],
            }),
        ))
    };
    assert_eq!(
        read("/data/a", "/home/me/proj/src/../secrets/a"),
        "deny rule"
    );
    assert_eq!(
        read("/home/me/proj/a", "/home/me/proj/.env"),
        "ask protected"
    );
    assert_eq!(read("/other/a", "/data/a"), "ask mode");
    assert_eq!(read("/home/me/proj/../a", "/data/a"), "deny reach");
}

#[test]
fn guards_cover_where_their_links_lead() {
    let links = [
        ("~/.ssh", "/keys"),
        ("~/.portcullis/store", "/big/store"),
        ("./secrets", "/vault"),
        ("./.env", "./conf"),
        ("./.git/hooks", "./hooks"),
        ("./mine", "/mine"),
    ];
    let resolve = |asked: &Path| {
        links
            .iter()
            .find(|(link, _)| path(link) == asked)
            .map(|(_, target)| path(target))
    };
    let policy = Policy::new(
        sources("rules: {deny: [fs(secrets), files_edit(./mine)]}"),
        &resolve,
    )
    .unwrap();
    check(
        &policy,
        "files fs(read:/keys/id) => deny floor
         files fs(read:/big/store/a) => deny floor
         files fs(read:/vault/a) => deny rule
         files.edit fs(write:/mine/a) => deny rule
         files fs(read:./conf) => ask protected
         files fs(write:./hooks/pre-commit) => deny floor",
    );
    let anchors = policy.scope(&extension("files")).unwrap().closed_anchors();
    assert!(
        ["/keys", "/vault", "./secrets", "./.env"]
            .iter()
            .all(|anchor| anchors.contains(&path(anchor)))
    );
    assert!(!anchors.contains(&path(".")) && !anchors.contains(&path("/")));
}

#[test]
fn the_names_of_places_are_never_patterns() {
    use std::os::unix::ffi::OsStrExt;
    let project = Path::new(std::ffi::OsStr::from_bytes(b"/w/* [a] {b,c} \xff"));
    let mut sources = sources("rules: {allow: ['fs(delete:./**)'], deny: [fs(./no)]}");
    sources.places.project = Some(project.into());
    let scope = policy(sources).scope(&extension("files")).unwrap();
    let delete = |path: PathBuf| {
        outcome(scope.decide(
            None,
            &Action::Fs(FsAction {
                access: Access::Delete,
                path,
                aliases: vec![],
            }),
        ))
    };
    assert_eq!(delete(project.join("a")), "allow rule");
    assert_eq!(delete(project.join("no")), "deny rule");
    assert_eq!(
        delete(Path::new(std::ffi::OsStr::from_bytes(b"/w/x [a] {b,c} \xff/a")).into()),
        "ask mode"
    );
}

#[test]
fn outside_a_project_nothing_is_inside_and_denies_still_hold() {
    let mut sources = sources("rules: {allow: [fs(./**)], deny: [fs(*.pem)]}");
    sources.places.project = None;
    check(
        &policy(sources),
        "files fs(read:./a) => ask mode\nfiles fs(read:./a.pem) => deny rule",
    );
}

#[test]
fn denies_and_the_floor_see_through_wrappers() {
    check_under(
        "{mode: full-control, rules: {deny: [exec(marker), exec(git reset)]}}",
        r#"shell exec(env -u A B=1 marker) => deny rule
           shell exec(env -S 'git reset --hard') => deny rule
           shell exec(timeout --signal KILL 5 nice -n 3 /bin/marker) => deny rule
           shell exec(xargs -0 -n1 -I {} git reset {}) => deny rule
           shell exec(bash -lc 'cd a && A=1 git reset') => deny rule
           shell exec(find . -exec marker {} +) => deny rule
           shell exec(nohup sudo ls) => deny floor
           shell exec(xargs -0 grep sudo) => allow mode
           shell exec(timeout 5 cargo build -p portcullis) => allow mode
           shell exec(sh -c 'echo "a; sudo b"') => allow mode"#,
    );
    for piece in ["env ", "env --a env -S "] {
        check_under(
            "mode: full-control",
            &format!("shell exec({}ls) => deny floor", piece.repeat(2000)),
        );
    }
}

#[test]
fn shells_interpreters_and_wrappers_run_anything() {
    let runs = |name: &str| matches!(command(vec![name.into()]), Action::Exec(exec) if exec.runs_anything());
    assert!(
        ["sh", "/bin/bash", "python3.12", "node", "env", "xargs"]
            .into_iter()
            .all(runs)
    );
    assert!(!["git", "ls", "sha256sum"].into_iter().any(runs));
}

#[test]
fn a_program_that_the_extension_could_have_planted_matches_no_allow() {
    let found_in = |folder: &str, overlay: &str| {
        let scope = policy(with_overlay(
            "rules: {allow: [exec(git), 'fs(write:/scratch/**)']}",
            overlay,
            false,
        ));
        let program = path(folder).join("git");
        let exec = ExecAction {
            name: "git".into(),
            real: program.clone(),
            program,
            on_path: true,
            args: vec![],
        };
        outcome(
            scope
                .scope(&extension("shell"))
                .unwrap()
                .decide(None, &Action::Exec(exec)),
        )
    };
    assert_eq!(found_in("/opt/bin", ""), "allow rule");
    assert_eq!(found_in("/scratch", ""), "ask mode");
    assert_eq!(found_in("./bin", ""), "ask mode");
    assert_eq!(found_in("./bin", "rules: {deny: [fs(./bin)]}"), "ask mode");
}

#[test]
fn an_allow_with_a_path_names_that_program() {
    check_under(
        "rules: {allow: [exec(./scripts/* check), exec(/opt/tool)]}",
        "shell exec(./scripts/a check) => allow rule
         shell exec(./scripts/a/b check) => ask mode
         shell exec(/opt/tool a) => allow rule
         shell exec(tool a) => ask mode",
    );
}

#[test]
fn addresses_are_judged_in_every_spelling() {
    check_under(
        "{mode: full-control, rules: {deny: [net(127.0.0.1:9), net(example.org/private)]}}",
        "fetch net(GET:http://2130706433:9/) => deny rule
         fetch net(GET:http://0x7f.1:9/) => deny rule
         fetch net(GET:http://0.0.0.0:9/) => deny rule
         fetch net(GET:http://[::ffff:127.0.0.1]:9/) => deny rule
         fetch net(GET:http://169.254.169.254/) => deny floor
         fetch net(GET:http://[64:ff9b::a9fe:a9fe]/) => deny floor
         fetch net(GET:http://[fe80::1]/) => deny floor
         fetch net(GET:http://Metadata.Google.Internal./) => deny floor
         fetch net(GET:https://example.org/a/..%2FPrivate) => deny rule
         fetch net(GET:https://example.org/private;x/a) => deny rule",
    );
    check_under(
        "rules: {allow: [net(example.org/docs/**)]}",
        "fetch net(GET:https://example.org/docs/..%2Fa) => ask mode",
    );
}

#[test]
fn a_name_is_judged_again_at_its_address() {
    let scope = scope(
        "rules: {allow: [net(a.test), net(*.b.test), 'net(localhost:*)'], deny: [net(203.0.113.9)]}",
        "fetch",
    );
    let get = |url: &str, address: &str| {
        NetAction::request("GET", url)
            .unwrap()
            .at(address.parse().unwrap())
    };
    let judge = |request| outcome(scope.decide(None, &Action::Net(request)));
    assert_eq!(
        judge(get("https://a.test", "::ffff:203.0.113.9")),
        "deny rule"
    );
    assert_eq!(judge(get("https://a.test", "169.254.1.1")), "deny floor");
    assert_eq!(judge(get("https://a.test", "10.0.0.1")), "allow rule");
    assert_eq!(judge(get("https://x.b.test", "10.0.0.1")), "ask protected");
    assert_eq!(judge(get("https://a.test", "127.0.0.1")), "ask protected");
    assert_eq!(judge(get("http://localhost:1", "::1")), "allow rule");
    assert_eq!(
        judge(get("http://localhost:1", "::1").own_port()),
        "deny floor"
    );
}

#[test]
fn a_request_keeps_no_query_or_credentials() {
    let request = NetAction::request(
        "get",
        "https://me:hunter2@Example.com/a?token=hunter2#hunter2",
    )
    .unwrap();
    assert!(!format!("{request:?}").contains("hunter2"));
    assert_eq!(
        Action::Net(request).text(&places()),
        "net(GET:https://example.com/a)"
    );
}

#[test]
fn a_tunnel_needs_an_allow_with_no_method_or_path() {
    check_under(
        "rules: {allow: [net(a.test), 'net(GET:b.test)', net(c.test/**), net(d.test)], deny: ['net(POST:d.test/admin)']}",
        "shell net(a.test:443) => allow rule
         shell net(a.test:22) => ask mode
         shell net(b.test:443) => ask mode
         shell net(c.test:443) => ask mode
         shell net(d.test:443) => deny rule
         fetch.get net(CONNECT:https://a.test/) => deny risk",
    );
}

#[test]
fn a_variable_needs_an_allow_within_the_reach() {
    let global = "{mode: full-control, rules: {allow: [env(LANG)], deny: [env(*_token)]}, extensions: {plain: {needs: [env(HOME)], rules: {allow: [env(APP_*)]}}}}";
    check_under(
        global,
        "plain env(APP_NAME) => allow rule
         plain env(APP_TOKEN) => deny rule
         plain env(HOME) => deny mode
         plain env(LANG) => deny reach",
    );
    assert!(
        scope(global, "plain").env_names_possible() && !scope(global, "files").env_names_possible()
    );
}

#[test]
fn rules_about_tools_reach_no_further_than_they_say() {
    check_under(
        "rules:
           allow: ['fetch_request(POST:a.test)', remote_connect(exec), docs_search_docs]
           ask: [files_edit]
           deny: [files_*(./secrets), files_extra_*, files_extra_read, remote_show(./secrets), 'remote_connect(upload:prod*)']
extensions: {plain: {rules: {allow: [plain_run]}}}",
        "fetch.request net(POST:https://a.test/) => allow rule
         fetch.request net(GET:https://a.test/) => ask mode
         files.search fs(read:./secrets/a) => deny rule
         shell.run fs(read:./secrets/a) => allow mode
         files files_edit(./a) => ask rule
         files.edit fs(write:./a) => allow mode
         plain.run fs(read:./a) => deny reach
         remote remote_connect(exec:a/b) => allow rule
         remote remote_connect(PROD/1) => deny rule
         remote remote_show(src/../secrets/a) => deny rule
         remote remote_show(src/a) => allow mode",
    );
}

#[test]
fn installs_and_costs_ask_in_full_control() {
    check_under(
        "mode: full-control",
        "docs install(hello 1.0) => ask install\ndocs docs_draw(x) => ask mode",
    );
}

#[test]
fn resource_denies_hold_without_routes_and_behind_escapes() {
    check_under(
        "mode: full-control
extensions:
  fetch: {permissions: {allow: [{}], deny: [{methods: [DELETE]}]}}
  stripe: {permissions: {allow: [{}], deny: [{resources: [customers.balance_transactions]}]}}
  docs:
    permissions:",
        "fetch net(DELETE:https://a.test/) => deny resources
         fetch net(GET:https://a.test/) => allow mode
         stripe net(GET:https://api.stripe.com/v1/customers/a%2Fbalance_transactions) => deny resources
         stripe net(api.stripe.com:443) => deny resources
         docs docs_search_docs(x) => deny resources",
    );
}

#[test]
fn routes_take_a_base_path_and_partly_fixed_segments() {
    let templates = [
        "/repos/{repo}/compare/{base}...{head}",
        "/repos/{repo}/{kind}/{id}",
        "/items/{id}.json",
        "/{any}/x",
    ];
    let routes = Routes::new(
        &"https://a.test/api/v3/".parse().unwrap(),
        templates.map(String::from),
    );
    let resource = |path: &str| {
        routes.resource(&NetAction::request("GET", &format!("https://a.test{path}")).unwrap())
    };
    assert_eq!(
        resource("/api/v3/repos/r/compare/a...b"),
        Some("repos.compare")
    );
    assert_eq!(resource("/api/v3/repos/r/compare/a"), Some("repos"));
    assert_eq!(resource("/api/v3/items/1.json"), Some("items"));
    assert_eq!(resource("/api/v3/items/x"), Some("x"));
    assert_eq!(resource("/items/1.json"), None);
}

#[test]
fn many_wildcards_do_not_backtrack() {
    let global = format!(
        "rules: {{deny: [fs({}b), fs({}b)]}}",
        "*a".repeat(100),
        "**/a/".repeat(100)
    );
    check_under(
        &global,
        &format!(
            "files fs(read:./{}{}) => allow mode",
            "a/".repeat(500),
            "a".repeat(255)
        ),
    );
}
