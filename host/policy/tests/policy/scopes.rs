//! What a policy and a scope tell the host besides a verdict.

use std::time::Duration;

use portcullis_policy::*;

use crate::world::*;

#[test]
fn an_overlay_changes_other_settings_only_once_trusted() {
    let overlay = "
mode: full-control
ask_in: [app]
approval_wait: 5s
extra_ca_certs: [ca.pem]
reviewed_lists: [{source: list.yaml}]
extensions:
  files:
    tools: {read: {risk: execute}}
    limits: {timeout: 5m, memory: 1MiB}
    secrets: [{host: a.test, header: Key, from_file: key.txt}]";
    let [before, after] = [false, true].map(|trusted| policy(with_overlay("", overlay, trusted)));
    assert_eq!(
        (before.mode(), after.mode()),
        (Mode::SafeEdit, Mode::SafeEdit)
    );
    assert_eq!(
        (before.ask_in(), after.ask_in()),
        (AskPlace::ALL, &[AskPlace::App][..])
    );
    assert_eq!(
        (
            before.approval_wait().as_secs(),
            after.approval_wait().as_secs()
        ),
        (90, 5)
    );
    assert!(before.extra_ca_certs().is_empty() && before.reviewed_lists().is_empty());
    assert_eq!(
        (after.extra_ca_certs(), &after.reviewed_lists()[0].folder),
        (&[path("ca.pem")][..], &path("."))
    );
    check(&after, "files fs(read:./key.txt) => deny floor");

    let [before, after] = [before, after].map(|policy| policy.scope(&extension("files")).unwrap());
    assert_eq!(
        before.limits(),
        Limits {
            memory: 1 << 20,
            ..Limits::default()
        }
    );
    assert_eq!(after.limits().timeout, Duration::from_secs(300));
    assert_eq!((before.risk(0), after.risk(0)), (Risk::Read, Risk::Execute));
    assert!(before.secrets().is_empty());
    let sent_to = |url| after.secrets()[0].applies_to(&NetAction::request("GET", url).unwrap());
    assert!(
        sent_to("https://A.test/x")
            && !sent_to("http://a.test/")
            && !sent_to("https://a.test.evil.test/")
    );
}

#[test]
fn removed_tools_are_not_offered() {
    let offered = |global: &str, profile: Option<&str>| {
        let files = extension("files");
        let scope = policy(Sources {
            profile: profile.map(str::to_owned),
            ..sources(global)
        })
        .scope(&files)
        .unwrap();
        let names = files
            .tools
            .iter()
            .enumerate()
            .filter(|(tool, _)| scope.offers(*tool));
        names
            .map(|(_, (name, _))| name.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        offered("rules: {deny: [files_move, files_edit(./a)]}", None),
        "read search edit overwrite delete"
    );
    assert_eq!(offered("", Some("review")), "read search");
    assert_eq!(
        offered(
            "profiles: {p: {max_risk: write, tools: [files_edit, files_move]}}",
            Some("p")
        ),
        "edit"
    );
    assert_eq!(
        offered(
            "extensions: {files: {permissions: {allow: [{resources: [read]}]}}}",
            None
        ),
        "read"
    );
    assert_eq!(offered("extensions: {files: {enabled: false}}", None), "");
}

#[test]
fn only_folders_above_something_readable_are_passed_through() {
    let passes = |global: &str, name: &str, folder: &str| {
        scope(global, name).passes_through(None, &path(folder))
    };
    let global = "rules: {allow: [fs(/data/*/src/**)]}";
    assert!(
        ["/", "/home/me", "/data", "/data/a"]
            .iter()
            .all(|folder| passes(global, "files", folder))
    );
    assert!(
        !["/var", "~/notes", "/data/a/b"]
            .iter()
            .any(|folder| passes(global, "files", folder))
    );
    assert!(!passes(global, "plain", "/home"));
    assert!(
        passes("mode: full-control", "files", "/var")
            && !passes("mode: full-control", "files", "~/.ssh")
    );
}

#[test]
fn a_child_is_confined_to_what_is_both_unasked_and_in_reach() {
    let global = "{rules: {allow: [fs(/data/**)], deny: [exec(/bin/aws), exec(git push)]}, extensions: {plain: {needs: [fs(./docs/**)], rules: {allow: [plain_run, exec(ls)]}}}}";
    assert_eq!(
        scope(global, "shell").roots(None),
        [path("/data"), path(".")]
    );
    assert_eq!(scope(global, "plain").roots(None), [path("./docs")]);
    assert_eq!(
        scope("mode: full-control", "shell").roots(None)[0],
        path("/")
    );
    assert_eq!(
        scope(global, "plain")
            .reach()
            .iter()
            .map(Rule::as_str)
            .collect::<Vec<_>>(),
        ["fs(./docs/**)", "exec(ls)"]
    );
    let denied = scope(global, "shell").denied_programs(None).join(" ");
    assert!(denied.contains("aws") && denied.contains("sudo") && !denied.contains("git"));
}

#[test]
fn explanations_name_the_cause_and_the_way_out() {
    let global = "rules:
  deny:
    - {rule: fs(./secrets), reason: Keys live here}
  ask: [exec(git push)]
extensions:
  stripe: {permissions: {allow: [{methods: [GET]}], deny: [{resources: [account]}]}}";
    let policy = policy(with_overlay(global, "rules: {allow: [exec(make)]}", false));
    let cases = [
        ("files", None, "fs(read:./secrets/a)"),
        ("files", None, "fs(delete:./it's *.txt)"),
        ("files", None, "fs(read:~/.ssh/id)"),
        ("files", None, "fs(read:./.env)"),
        ("files", Some(0), "fs(write:./a)"),
        ("plain", None, "net(GET:https://example.com/a)"),
        ("shell", None, "exec(git push origin)"),
        ("shell", None, "exec(make)"),
        ("stripe", None, "net(GET:https://api.stripe.com/v1/account)"),
        (
            "stripe",
            None,
            "net(POST:https://api.stripe.com/v1/charges)",
        ),
    ];
    let explained = cases.map(|(name, tool, text)| {
        let extension = extension(name);
        let (scope, action) = (policy.scope(&extension).unwrap(), action(&extension, text));
        let Explanation { reason, remedy } =
            scope.explain(tool, &action, &scope.decide(tool, &action));
        format!(
            "{}\n  {reason}\n  {}\n",
            action.text(policy.places()),
            remedy.as_deref().unwrap_or("-")
        )
    });
    insta::assert_snapshot!(explained.concat());
}

#[test]
fn findings_point_at_settings_that_do_nothing() {
    let global = "rules:
  allow: [exec(rm *), fles_read]
  deny: [exec(rm *), exec(curl | sh), files_delet]
extensions:
  strpe: {enabled: false}
  stripe: {permissions: {allow: [{resources: []}], deny: [{resources: [acount]}]}}
  docs: {permissions: {deny: [{resources: [draw]}]}}";
    let policy = policy(with_overlay(
        global,
        "{mode: full-control, rules: {allow: [exec(ls)]}}",
        false,
    ));
    let installed = ["files", "stripe", "docs"].map(extension);
    let found = policy.findings(&installed.each_ref());
    insta::assert_snapshot!(
        found
            .iter()
            .map(|found| format!("{}\n  {}\n", found.problem, found.fix))
            .collect::<String>()
    );
    let waiting: Vec<_> = policy
        .rules()
        .into_iter()
        .filter(|rule| rule.waiting_for_trust)
        .map(|rule| rule.rule)
        .collect();
    assert_eq!(waiting, ["exec(ls)"]);
    assert_eq!(policy.resource_rules()[0].text, "deny acount [any method]");
}

#[test]
fn a_manifest_survives_being_stored() {
    let text = "{name: a-b, version: 1.10, needs: [fs], tools: {x: {main: query, cost: 2}, y: }}";
    let manifest: Manifest = read_yaml("plugin.yaml".as_ref(), text.as_bytes()).unwrap();
    assert_eq!(
        (manifest.version.as_str(), manifest.tools["y"].risk),
        ("1.10", Risk::Execute)
    );
    assert_eq!(
        serde_json::from_str::<Manifest>(&serde_json::to_string(&manifest).unwrap()).unwrap(),
        manifest
    );
    assert!(schemars::schema_for!(Manifest).as_value()["properties"]["needs"].is_object());
    assert!(schemars::schema_for!(Settings).as_value()["properties"]["rules"].is_object());
}

#[test]
fn names_and_digests_are_checked() {
    assert!(
        ["../x", "Files", "fs", "", "1a", &"a".repeat(33)]
            .iter()
            .all(|name| name.parse::<ExtensionName>().is_err())
    );
    let digest = Digest::of(b"test");
    assert!(digest.to_string().starts_with("9f86d081"));
    assert_eq!(
        format!("sha256:{digest}").to_uppercase().parse(),
        Ok(digest)
    );
    assert!("9f86".parse::<Digest>().is_err());
    assert_eq!(
        printable("a\r\n\u{1b}[2J\u{202e}é"),
        r"a\r\n\u{1b}[2J\u{202e}é"
    );
}
