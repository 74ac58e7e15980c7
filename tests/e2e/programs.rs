//! Programs that plugins start, and what the kernel keeps from them.
#![cfg(target_os = "linux")]

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use portcullis::{Answer, ErrorKind, Question};
use rustix::fs::{Mode, OFlags};
use serde_json::json;

use crate::support::{
    Mock, Ran, Served, World, assert_has, assert_lacks, eventually, toolchain_homes,
};

const ANY_PROGRAM: &str = "rules: {allow: [exec]}";
const KERNELS: [&str; 3] = ["", "no-namespaces", "landlock=1,no-namespaces"];

impl World {
    fn shell_command(&self, line: &str) -> Command {
        let mut command = self.command(&[
            "call",
            "shell_run",
            "--args",
            &json!({"command": line}).to_string(),
        ]);
        command.envs(toolchain_homes());
        command
    }

    fn shell(&self, line: &str) -> Ran {
        self.shell_with(line, &[])
    }

    fn shell_with(&self, line: &str, variables: &[(&str, &str)]) -> Ran {
        self.shell_command(line)
            .envs(variables.iter().copied())
            .output()
            .unwrap()
            .into()
    }

    /// Runs a line outside Portcullis, as the person would.
    fn by_hand(&self, line: &str) -> String {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", line])
            .current_dir(&self.project)
            .env_clear()
            .env("HOME", &self.home)
            .envs(toolchain_homes());
        Ran::from(
            shell
                .env("PATH", std::env::var_os("PATH").unwrap())
                .output()
                .unwrap(),
        )
        .ok()
    }

    fn script_at(&self, path: &str, body: &str) -> &Self {
        self.write(path, format!("#!/bin/sh\n{body}\n"));
        std::fs::set_permissions(self.path(path), PermissionsExt::from_mode(0o755)).unwrap();
        self
    }

    fn path_with(&self, folder: &str) -> String {
        format!(
            "{}:{}",
            self.path(folder).display(),
            std::env::var("PATH").unwrap()
        )
    }

    fn with_repository(&self) -> &Self {
        self.write("~/.gitconfig", "[include]\npath = identity\n")
            .write("~/identity", "[user]\nname = A\nemail = a@example.com\n");
        self.write("a.txt", "one\n")
            .by_hand("git init -q -b main; git add .; git commit -qm first");
        self
    }
}

fn server() -> Mock {
    Mock::http(|_| Served::ok("payload"))
}

#[test]
fn pipelines_redirects_and_statuses_work_as_in_a_shell() {
    let world = World::new();
    world.settings(ANY_PROGRAM).write("sub/in.txt", "b\na\n");
    assert_eq!(
        world
            .shell("cd sub && sort < in.txt | tr a-z A-Z > out.txt; echo C >> out.txt; cat out.txt")
            .ok(),
        "A\nB\nC\n"
    );
    assert_eq!(world.shell("yes | head -1; false || A=1 printenv A; cat <<< here; ls missing 2> /dev/null; true").ok(), "y\n1\nhere\n");
    world
        .shell("sh -c 'echo oops >&2; exit 3'")
        .fails(1, "oops\n[Exit status 3]");
    world
        .shell("no-such-program")
        .fails(1, "no-such-program: no such program on PATH");
    world
        .script_at("crlf", "")
        .write("crlf", "#!/bin/sh\r\ntrue\r\n")
        .shell("./crlf")
        .fails(1, "CRLF");
}

#[test]
fn a_program_asks_and_a_whole_line_is_one_question() {
    let world = World::new();
    let line = "touch one && sh -c 'touch two'";
    assert_has(
        &world.shell(line).blocked(5, "run `touch one`"),
        "can run anything",
    );
    assert!(!world.exists("one"));
    world
        .run(&["approvals", "approve", &world.question_id()])
        .ok();
    world.shell(line).ok();
    assert!(world.exists("one") && world.exists("two"));
    let is_answered = |record: &serde_json::Value| {
        record["action"] == "exec(touch one)" && record["by"] == "answer"
    };
    assert!(world.audit().iter().any(is_answered));
}

#[test]
fn a_refused_redirect_stops_the_line_before_it_starts() {
    let world = World::new();
    world.settings(ANY_PROGRAM).write(".env", "SECRET");
    world
        .shell("touch marker; echo x > .git/hooks/pre-commit")
        .blocked(4, "hooks");
    world.shell("touch marker; cat < .env").blocked(5, ".env");
    assert!(!world.exists("marker") && !world.exists(".git/hooks"));
}

#[test]
fn an_allowed_shell_is_kept_from_closed_files_on_every_kernel() {
    let world = World::new();
    world.settings("rules: {allow: [exec(sh)], deny: ['fs(./secrets)', 'fs(delete:./kept)'], ask: ['fs(./asked)']}");
    for file in [
        ".env",
        "deep/er/.env.local",
        "secrets/key",
        "asked",
        "~/.ssh/id",
        "~/other/file",
    ] {
        world.write(file, "SECRET");
    }
    world
        .write("kept", "kept")
        .write(".git/config", "")
        .write(".git/hooks/sample", "");
    let reads = "cat .env deep/er/.env.local secrets/key asked ~/.ssh/id ~/other/file ~/.portcullis/settings.yaml";
    let made = [
        ".git/hooks/pre-commit",
        ".git/commondir",
        ".mcp.json",
        "~/other/new",
        "~/.bashrc",
        "~/.portcullis/new",
    ];
    let writes: String = made
        .iter()
        .chain(&[".git/config", "kept"])
        .map(|file| format!("echo x > {file}; "))
        .collect();
    for kernel in KERNELS {
        let script = format!(
            "{reads}; {writes} mkdir .portcullis; ln -s deep .cargo; mv deep moved; mv .git moved; rm kept; echo fine > ok"
        );
        let output = world
            .shell_with(
                &format!("sh -c '{script}'"),
                &[("PORTCULLIS_KERNEL", kernel)],
            )
            .ok();
        assert_lacks(&output, "SECRET");
        assert_lacks(&output, "rules:");
        for file in made.iter().chain(&[".portcullis", ".cargo", "moved"]) {
            assert!(!world.exists(file), "{file} on {kernel:?}");
        }
        assert_eq!(
            [".git/config", "kept", "ok"].map(|file| world.read(file)),
            ["", "kept", "fine\n"]
        );
    }
}

#[test]
fn full_control_keeps_the_floor_the_denies_and_the_toolchains() {
    let world = World::new();
    world.settings("mode: full-control\nrules: {deny: ['fs(**/*.key)']}");
    world
        .write("~/far/away/a.key", "SECRET")
        .write("~/.aws/credentials", "SECRET")
        .write("~/.cargo/bin/tool", "")
        .write(".git/config", "");
    let script = "cat ~/far/away/a.key ~/.aws/credentials; echo x > ~/.cargo/bin/tool; echo x > .git/config; echo x > ~/far/new";
    assert_lacks(&world.shell(&format!("sh -c '{script}'")).ok(), "SECRET");
    assert_eq!(
        ["~/.cargo/bin/tool", ".git/config", "~/far/new"].map(|file| world.read(file)),
        ["", "", "x\n"]
    );
}

#[test]
fn a_failure_names_the_missing_grant_and_the_grant_mends_it() {
    let world = World::new();
    world.settings(ANY_PROGRAM).write("~/data/a.txt", "data");
    let failure = world
        .shell("cat ../data/a.txt")
        .fails(1, "Confinement refused fs(read:~/data/a.txt)");
    let remedy = failure
        .split_once("can run: portcullis ")
        .unwrap()
        .1
        .trim_end()
        .trim_end_matches(']');
    world.by_hand(&format!("{} {remedy}", crate::support::program()));
    assert_eq!(world.shell("cat ../data/a.txt").ok().trim(), "data");
}

#[test]
fn a_denied_program_never_runs_through_a_wrapper() {
    let world = World::new();
    world
        .script_at("~/bin/marker", "touch ran")
        .script_at("forward", "exec marker");
    let path = world.path_with("~/bin");
    for (settings, codes) in [
        ("rules: {deny: [exec(marker)]}", [4, 5]),
        ("rules: {allow: [exec], deny: [exec(marker)]}", [4, 1]),
    ] {
        world.settings(settings);
        for line in [
            "marker",
            "env marker",
            "sh -c marker",
            "echo x | xargs marker",
            "./forward",
            "sh -c 'sh ~/bin/mark*'",
        ] {
            let ran = world.shell_with(line, &[("PATH", &path)]);
            assert!(
                codes.map(Some).contains(&ran.code) && !world.exists("ran"),
                "{line}: {ran:?}"
            );
        }
    }
    world
        .shell_with("./forward", &[("PATH", &path)])
        .fails(1, "Confinement refused exec(marker)");
    world
        .settings(ANY_PROGRAM)
        .shell_with("./forward", &[("PATH", &path)])
        .ok();
    assert!(world.exists("ran"));
}

#[test]
fn a_denied_subcommand_is_found_behind_options() {
    let world = World::new();
    world
        .with_repository()
        .write("a.txt", "changed")
        .settings("rules: {allow: ['exec(git *)'], deny: ['exec(git reset)']}");
    world
        .shell("git -C . reset --hard")
        .blocked(4, "exec(git reset)");
    assert_eq!(world.read("a.txt"), "changed");
}

#[tokio::test]
async fn arguments_reach_the_program_with_no_shell_between() {
    let world = World::new();
    world.settings("rules: {allow: [exec(echo)]}");
    let reply = world
        .host()
        .call(
            "probe_run",
            json!({"program": "echo", "args": [">", "out.txt", "$HOME", "*"]}),
        )
        .await
        .unwrap();
    assert_has(&reply.to_string(), "> out.txt $HOME *");
    assert!(!world.exists("out.txt"));
}

#[test]
fn only_the_approved_program_file_runs() {
    let world = World::new();
    world
        .settings("rules: {allow: [exec(ls)]}")
        .script_at("bin/ls", "touch ran")
        .script_at("ls", "touch ran");
    for variable in ["PATH=bin", "LD_PRELOAD=./x.so", "GIT_EXTERNAL_DIFF=./ls"] {
        world
            .shell(&format!("{variable} ls"))
            .blocked(4, "cannot set");
    }
    world.shell("./ls").blocked(5, "./ls");
    world
        .shell_with("ls", &[("PATH", &world.path_with("bin"))])
        .blocked(
            5,
            "a folder that the extension can write, unless a rule names it by its path",
        );
    assert_has(
        &world
            .shell_with("ls", &[("PATH", &format!(".:{}", world.path_with("none")))])
            .ok(),
        "bin",
    );
    assert!(!world.exists("ran"));
}

#[test]
fn a_plugin_cannot_make_git_run_a_program() {
    let world = World::new();
    world
        .with_repository()
        .write("a.txt", "two\n")
        .script_at("marker", "touch ~/proj/ran");
    world.settings("rules: {allow: [exec(git), exec(cp), exec(echo)]}");
    let setting = format!("[diff]\nexternal = {}\n", world.path("marker").display());
    world
        .shell(&format!("echo '{setting}' >> .git/config"))
        .blocked(5, "protected");
    world
        .shell("git config diff.external ./marker")
        .fails(1, "Confinement refused fs(write:./.git/config)");
    assert_has(&world.shell("git diff").ok(), "+two");
    world.shell("cp -r .git copy").ok();
    world.write(
        "copy/config",
        format!("{setting}[core]\nrepositoryformatversion = 0\nbare = false\nworktree = ..\n"),
    );
    world.shell("cd copy && git diff").fails(1, "Exit status");
    assert!(!world.exists("ran"));
}

#[test]
fn git_works_with_no_tuning_on_every_kernel() {
    let world = World::new();
    world
        .write(".gitignore", ".env\n")
        .write(".env", "SECRET")
        .with_repository()
        .settings("rules: {allow: [exec(git)]}");
    for (round, kernel) in KERNELS.into_iter().enumerate() {
        world.write("a.txt", format!("round {round}\n"));
        let line = format!(
            "git status --short && git diff && git switch -qc b{round} && git add -A && git commit -qm r{round} && git gc -q"
        );
        let output = world
            .shell_with(&line, &[("PORTCULLIS_KERNEL", kernel)])
            .ok();
        assert!(
            output.starts_with(" M a.txt\n") && output.contains(&format!("+round {round}")),
            "{output}"
        );
    }
    assert_eq!(
        world.by_hand("git fsck; git log --format=%s; git status --short"),
        "r2\nr1\nr0\nfirst\n"
    );
}

#[test]
fn a_tracked_closed_file_is_named_and_the_other_files_can_be_diffed_and_committed() {
    let world = World::new();
    world
        .write(".env.test", "SECRET")
        .write("secrets/key", "SECRET")
        .write("sub/b.txt", "b\n")
        .with_repository()
        .settings("rules: {allow: [exec(git)], deny: ['fs(./secrets)']}")
        .install_listed("git")
        .write("a.txt", "two\n")
        .by_hand("touch -t 200101010000 .env.test secrets/key");
    let status = world.call("git_status", json!({}));
    assert_has(
        &status.stderr,
        "Blocked: Confinement refused fs(read:./.env.test)",
    );
    assert_has(&status.stderr, "`git status` may list it wrongly");
    assert_has(&status.ok(), " M a.txt");

    for folder in [".", "sub"] {
        let diff = world.run(&["-C", folder, "call", "git_diff"]).ok();
        assert_has(&diff, "+two\n[Left out");
        assert_has(&diff, r#"[".env.test", "secrets/key"]"#);
        assert_lacks(&diff, "SECRET");
    }
    let failure = world.shell("git stash").fails(1, "-- ':!PATH'");
    assert_lacks(&failure, "fs(write:./.git)");
    assert_lacks(&failure, "error: error:");
    assert_has(
        &world.shell("git diff -- ':!.env.test' ':!secrets'").ok(),
        "+two",
    );
    world
        .call(
            "git_commit",
            json!({"message": "second", "paths": ["a.txt"]}),
        )
        .ok();
    assert_eq!(
        world.by_hand("git status --short; git show --format= --name-only"),
        "a.txt\n"
    );
    // That `git status` was the cure.
    world
        .write("a.txt", "three\n")
        .shell("git commit -qam third")
        .ok();
}

#[test]
fn a_refused_project_file_is_reported_even_if_the_program_succeeds() {
    let world = World::new();
    world
        .write(".github/workflows/ci.yml", "one")
        .write(".gitignore", ".env")
        .write(".env", "SECRET");
    world
        .with_repository()
        .settings(ANY_PROGRAM)
        .write("~/far", "SECRET");
    world.by_hand(
        "git switch -qc other; echo two > .github/workflows/ci.yml; git commit -qam second",
    );
    let quiet = world.shell("git status && git log && cp .gitignore a.txt && git stash && git stash pop && sh -c 'cat ~/far; true'");
    assert_eq!((quiet.code, &*quiet.stderr), (Some(0), ""));

    let checkout = world.shell("git checkout main");
    assert_has(
        &checkout.stderr,
        "Blocked: Confinement refused fs(write:./.github/workflows/ci.yml)",
    );
    assert_has(&checkout.stderr, "Git has left this file as it was");
    checkout.ok();

    // Later refusals elsewhere do not crowd it out, and it is not taken for the cause of another failure.
    world
        .shell("sh -c 'cat .env; for n in 1 2 3 4 5 6 7 8 9; do touch ~/$n; done; true'; false")
        .fails(1, "fs(read:./.env)");
}

#[test]
fn a_git_command_that_stops_halfway_says_what_it_left() {
    let world = World::new();
    world.with_repository().settings(ANY_PROGRAM);
    world
        .shell("git branch -m renamed")
        .fails(1, "still rename or delete the branch");
    let failure = world
        .shell("git worktree add sub")
        .fails(1, "is still there");
    assert_lacks(&failure, "permissions allow");
    assert_eq!(world.by_hand("git branch"), "* renamed\n  sub\n");
}

#[test]
fn the_persons_own_hooks_run_and_are_confined_too() {
    let world = World::new();
    world
        .with_repository()
        .settings("rules: {allow: [exec(git)]}")
        .write(".env", "SECRET");
    world
        .script_at("~/hooks/pre-commit", "cat .env; touch checked")
        .by_hand("git config --global core.hooksPath '~/hooks'");
    assert_lacks(
        &world.shell("git commit -q --allow-empty -m second").ok(),
        "SECRET",
    );
    assert!(world.exists("checked"));
}

#[test]
fn a_linked_worktree_commits_and_its_repository_stays_guarded() {
    let mut world = World::new();
    world
        .with_repository()
        .settings(ANY_PROGRAM)
        .by_hand("git worktree add -q ../linked");
    world.project = world.path("~/linked");
    let config = world.read("~/proj/.git/config");
    world
        .write("b.txt", "new")
        .shell("git add b.txt && git commit -qm second")
        .ok();
    assert_eq!(world.by_hand("git log -1 --format=%s"), "second\n");
    for change in [
        "git config a.b c",
        "touch ../proj/.git/hooks/pre-commit",
        "rm ../proj/.git/worktrees/linked/commondir",
        "rm .git",
        "cat ../proj/a.txt",
    ] {
        world.shell(change).fails(1, "Confinement refused");
    }
    assert!(
        world.read("~/proj/.git/config") == config && !world.exists("~/proj/.git/hooks/pre-commit")
    );

    // A `.git` file that the repository does not point back to opens nothing.
    world.write("~/stranger/.git", world.read(".git"));
    world.project = world.path("~/stranger");
    world
        .shell("cat ../proj/.git/HEAD")
        .fails(1, "Confinement refused");
}

#[test]
fn cargo_test_works_and_leaves_the_persons_cache_alone() {
    let world = World::new();
    world.settings("rules: {allow: [exec(cargo)]}").write(
        "Cargo.toml",
        "[package]\nname = 'a'\nversion = '0.1.0'\nedition = '2021'\n",
    );
    world.write("~/.cargo/config.toml", "[env]\nFROM_CONFIG = 'yes'\n");
    world.write(
        "src/main.rs",
        r#"fn main() {} #[test] fn works() { assert_eq!(env!("FROM_CONFIG"), "yes") }"#,
    );
    assert_has(&world.shell("cargo test --offline").ok(), "1 passed");
    assert_eq!(world.by_hand("ls -A ~/.cargo"), "config.toml\n");
}

#[test]
fn npm_installs_a_local_tarball_and_tests() {
    let world = World::new();
    world
        .settings("rules: {allow: [exec(npm)]}")
        .write("~/.npmrc", "SECRET");
    world
        .write(
            "package/package.json",
            r#"{"name": "dep", "version": "1.0.0"}"#,
        )
        .write("package/index.js", "exports.n = 42");
    world
        .write(
            "package.json",
            r#"{"scripts": {"test": "node -p \"require('dep').n\""}}"#,
        )
        .by_hand("tar czf dep.tgz package");
    assert_has(
        &world
            .shell("npm install --offline ./dep.tgz && npm test")
            .ok(),
        "\n42\n",
    );
    assert!(!world.exists("~/.npm"));
}

#[test]
fn python_tests_can_use_processes_temporary_files_and_a_server_of_their_own() {
    let world = World::new();
    let test = "import http.server, multiprocessing, tempfile, threading, unittest, urllib.request
class Test(unittest.TestCase):
    def test_pool(self):
        with multiprocessing.Pool(2) as pool, tempfile.TemporaryFile():
            self.assertEqual(pool.map(abs, [-1]), [1])
    def test_server(self):
        server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.assertIn(b'unittest', urllib.request.urlopen(f'http://127.0.0.1:{server.server_port}/test_a.py').read())
";
    world
        .settings("rules: {allow: [exec(python3)]}")
        .write("test_a.py", test);
    let runner = world.by_hand("python3 -c 'import pytest' && echo pytest || echo unittest");
    let line = format!("python3 -m {}", runner.trim());
    if portcullis::confine::Kernel::detect().has_namespaces() {
        let output = world.shell(&line).ok();
        assert!(
            output.contains("2 passed") || output.contains("Ran 2 tests"),
            "{output}"
        );
    }
    world
        .shell_with(&line, &[("PORTCULLIS_KERNEL", "no-namespaces")])
        .fails(1, "Confinement refused listening");
}

#[test]
fn a_download_goes_through_the_proxy_by_policy_on_every_kernel() {
    let (world, allowed, other) = (World::new(), server(), server());
    world.settings(format!(
        "rules: {{allow: [exec(curl), 'net({})'], deny: ['net({})']}}",
        allowed.address(),
        other.address()
    ));
    for kernel in KERNELS {
        let curl = |options: &str, mock: &Mock| {
            world.shell_with(
                &format!("curl -fsS {options} http://{}/file", mock.address()),
                &[("PORTCULLIS_KERNEL", kernel)],
            )
        };
        for options in ["", "--proxytunnel"] {
            assert_eq!(curl(options, &allowed).ok().trim(), "payload");
            curl(options, &other).blocked(4, &format!("net({})", other.address()));
        }
        curl("--noproxy '*'", &other).fails(1, "Confinement refused a direct connection");
    }
    assert_eq!(allowed.requests(), ["GET /file"; 6]);
    assert_eq!(allowed.seen()[0].header("proxy-connection"), None);
    assert_eq!(other.connections(), 0);
}

#[test]
fn an_allow_with_a_method_covers_a_plain_request_but_no_tunnel() {
    let (world, mock) = (World::new(), server());
    world.settings(format!(
        "rules: {{allow: [exec(curl), 'net(GET:{})']}}",
        mock.address()
    ));
    world
        .shell(&format!("curl -fsS -d x http://{}/", mock.address()))
        .blocked(5, "send POST");
    world
        .shell(&format!(
            "curl -fsS --proxytunnel http://{}/",
            mock.address()
        ))
        .blocked(5, "connect to");
    assert_eq!(mock.connections(), 0);
    world
        .shell(&format!(
            "curl -fsS -H 'Host: other.test' -H 'X-HTTP-Method-Override: DELETE' http://{}/a/../b --path-as-is",
            mock.address()
        ))
        .ok();
    assert_eq!(mock.requests(), ["GET /b"]);
    assert_eq!(mock.seen()[0].header("x-http-method-override"), None);
    assert_eq!(mock.seen()[0].header("host"), Some(&*mock.address()));
}

#[tokio::test]
async fn one_yes_covers_a_calls_tunnels_to_one_place() {
    let (world, mock, asked) = (World::new(), server(), Arc::new(Mutex::new(Vec::new())));
    world.settings("rules: {allow: [exec(curl)]}");
    let questions = asked.clone();
    let approver = move |question: &Question| {
        questions.lock().unwrap().push(question.question.clone());
        Answer::Once
    };
    let command = format!(
        "curl -fsS -p http://{0}/a && curl -fsS -p http://{0}/b",
        mock.address()
    );
    let reply = world
        .builder()
        .approver(approver)
        .build()
        .unwrap()
        .call("shell_run", json!({"command": command}))
        .await
        .unwrap();
    assert_eq!(reply.to_string(), "payloadpayload");
    assert_eq!((asked.lock().unwrap().len(), mock.connections()), (1, 2));
}

#[test]
fn a_child_gets_the_upstream_proxy_and_the_certificates_but_no_secret() {
    let (world, plain, secure) = (
        World::new(),
        server(),
        Mock::https(|_| Served::ok("payload")),
    );
    let port = secure.port;
    let upstream = Mock::http(move |seen| {
        if seen.method == "CONNECT" {
            Served::tunnel(port)
        } else {
            Served::ok("payload")
        }
    });
    let allowed = format!(
        "rules: {{allow: [exec, 'net({})', 'net({})']}}",
        plain.address(),
        secure.address()
    );
    world.settings(allowed + "\nextensions: {shell: {rules: {allow: ['env(APP_*)']}}}");
    let (proxy, certificate) = (
        format!("http://user:SECRET@{}", upstream.address()),
        Mock::ca(),
    );
    let variables = [
        ("HTTP_PROXY", &*proxy),
        ("HTTPS_PROXY", &proxy),
        ("CURL_CA_BUNDLE", certificate.to_str().unwrap()),
        ("API_KEY", "SECRET"),
        ("APP_NAME", "mine"),
    ];
    let environment = world.shell_with("env", &variables).ok();
    assert_has(&environment, "APP_NAME=mine");
    assert_lacks(&environment, "SECRET");

    let line = format!("curl -fsS {} {}", secure.url("/a"), plain.url("/b"));
    assert_eq!(
        world.shell_with(&line, &variables).ok().trim(),
        "payloadpayload"
    );
    assert_eq!(
        upstream.requests(),
        [
            format!("CONNECT {}", secure.address()),
            format!("GET {}", plain.url("/b"))
        ]
    );
    assert!(
        upstream
            .seen()
            .iter()
            .all(|seen| seen.header("proxy-authorization").is_some())
    );
    assert_eq!(
        (secure.requests(), plain.connections()),
        (vec!["GET /a".into()], 0)
    );
}

#[test]
fn the_git_plugin_shows_and_commits_changes() {
    let world = World::new();
    world
        .with_repository()
        .settings("rules: {allow: [exec(git)]}")
        .install_listed("git")
        .write("a.txt", "two\n");
    assert_has(&world.call("git_status", json!({})).ok(), " M a.txt");
    assert_has(&world.call("git_diff", json!({})).ok(), "+two");
    world
        .call(
            "git_commit",
            json!({"message": "second", "paths": ["a.txt"]}),
        )
        .ok();
    assert_has(&world.call("git_log", json!({"count": 1})).ok(), "second");
}

#[test]
fn an_unconfined_program_asks_in_every_mode() {
    let world = World::new();
    world.settings("mode: full-control\nrules: {allow: [exec(touch)]}");
    let run = || -> Ran {
        world
            .command(&[
                "--auto-approve",
                "call",
                "shell_run",
                "command=touch marker",
            ])
            .env("PORTCULLIS_KERNEL", "landlock=0")
            .output()
            .unwrap()
            .into()
    };
    assert_lacks(&run().blocked(5, "unconfined"), "--remember");
    assert!(!world.exists("marker"));
    world
        .run(&["approvals", "approve", &world.question_id()])
        .ok();
    run().ok();
    assert!(world.exists("marker"));
}

/// A line whose detached grandchild holds a FIFO open, and the FIFO's other end, which ends when that process does.
fn lingering(world: &World) -> (&'static str, impl FnOnce() -> std::fs::File + use<>) {
    world.by_hand("rm -f alive; mkfifo alive");
    let fifo = world.path("alive");
    let open = move || {
        let mut fifo = std::fs::File::from(
            rustix::fs::open(fifo, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).unwrap(),
        );
        eventually("the tree to start", || fifo.read_exact(&mut [0]).ok());
        fifo
    };
    (
        r#"sh -c '(setsid sh -c "echo; exec sleep 600" > alive &); sleep 600'"#,
        open,
    )
}

fn assert_ends(mut fifo: std::fs::File) {
    eventually("the tree to die", || fifo.read(&mut [0]).ok());
}

#[test]
fn nothing_survives_the_hosts_death() {
    let world = World::new();
    world.settings(ANY_PROGRAM);
    for kernel in KERNELS {
        let (line, open) = lingering(&world);
        let mut host = world
            .shell_command(line)
            .env("PORTCULLIS_KERNEL", kernel)
            .env("TMPDIR", &world.home)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let fifo = open();
        host.kill().and_then(|()| host.wait()).unwrap();
        assert_ends(fifo);
    }
}

#[tokio::test]
async fn nothing_survives_a_cancel() {
    let world = World::new();
    let ((line, open), host) = (lingering(&world), world.settings(ANY_PROGRAM).host());
    let fifo = tokio::select! {
        result = host.call("shell_run", json!({"command": line})) => panic!("{result:?}"),
        fifo = tokio::task::spawn_blocking(open) => fifo.unwrap(),
    };
    host.shut_down().await;
    assert_ends(fifo);
}

#[test]
fn programs_have_a_clock_of_their_own() {
    let world = World::new();
    world.settings("rules: {allow: [exec]}\nextensions: {shell: {limits: {child_timeout: 200ms}}}");
    world
        .shell("sleep 600; touch late")
        .fails(7, "limits.child_timeout");
    assert!(!world.exists("late"));
}

#[test]
fn a_timeout_keeps_what_was_printed_and_gives_no_status() {
    let world = World::new();
    world.settings("rules: {allow: [exec]}\nextensions: {shell: {limits: {child_timeout: 3s}}}");
    let failure = world
        .shell("echo first; sh -c 'echo second; echo third >&2; sleep 600' || touch late")
        .fails(7, "limits.child_timeout");
    assert!(
        failure.ends_with("first\nsecond\nthird\n") && !world.exists("late"),
        "{failure}"
    );
    assert_lacks(&failure, "Exit status");
}

#[tokio::test]
async fn output_is_capped_and_large_input_does_not_stall() {
    let world = World::new();
    let host = world.settings(ANY_PROGRAM).host();
    let run = async |arguments| {
        host.call("probe_run", arguments)
            .await
            .map(|reply| reply.structured.unwrap())
    };
    let flood =
        run(json!({"program": "head", "args": ["-c", "5000000"], "stdin": "x".repeat(4_999_997) + &"end".repeat(300_000)}))
            .await
            .unwrap();
    assert_eq!(
        (
            flood["stdout"].as_str().unwrap().len(),
            &flood["truncated"],
            &flood["status"]
        ),
        (4 << 20, &json!(true), &json!(0))
    );
    let (_, tail) = flood["stdout"]
        .as_str()
        .unwrap()
        .split_once("\n[Output was dropped here.]\n")
        .unwrap();
    assert!(tail.len() == 128 << 10 && tail.ends_with("xend"));
    assert_eq!(run(json!({"program": "yes"})).await.unwrap()["status"], 141);
    let lost = run(json!({"program": "true", "cwd": "missing"}))
        .await
        .unwrap_err();
    assert_eq!(
        (lost.kind(), lost.to_string().contains("no such folder")),
        (ErrorKind::Failed, true)
    );
}
