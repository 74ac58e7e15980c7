//! Real programs, confined by this kernel and by each weaker one that it can stand in for.

use std::ffi::OsStr;
use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use portcullis_policy::Access;

use super::*;

const KERNELS: [&str; 4] = [
    "",
    "landlock=3",
    "no-namespaces",
    "landlock=1,no-namespaces",
];

/// Opens the project, apart from its `.env` files and its hooks.
struct Project(PathBuf);

impl Grants for Project {
    fn file(&self, path: &Path, access: Access) -> Standing {
        let is_hook = path.ancestors().any(|above| above.ends_with(".git/hooks"));
        match () {
            () if path.ends_with(".env") || (is_hook && access > Access::Read) => Standing::Closed,
            () if path.starts_with(&self.0) => Standing::Allowed,
            () => Standing::Ungranted,
        }
    }

    fn answered(&self, _: &Path, _: Access) -> bool {
        false
    }

    fn shelters_closed_names(&self, path: &Path) -> bool {
        path.ends_with(".git")
    }

    fn denies_program(&self, name: &OsStr) -> bool {
        name == "tee"
    }

    fn roots(&self) -> Vec<PathBuf> {
        vec![self.0.clone()]
    }
}

struct Scene {
    top: tempfile::TempDir,
    project: PathBuf,
    confinement: Confinement,
    proxy: ProxyConnections,
}

fn on_each_kernel(test: impl Fn(&mut Scene)) {
    for limits in KERNELS {
        println!("kernel limits: {limits:?}");
        let kernel = Kernel::detect().limited(limits);
        assert_eq!(kernel.why_unconfined(), None);
        let top = tempfile::tempdir().unwrap();
        let project = top.path().canonicalize().unwrap().join("project");
        fs::create_dir_all(project.join("app")).unwrap();
        fs::write(project.join("app/.env"), "secret").unwrap();
        fs::write(top.path().join("outside"), "secret").unwrap();
        let variables = [("PATH", "/usr/bin:/bin:."), ("API_TOKEN", "secret")]
            .map(|(name, value)| (name.into(), value.into()));
        let toolchains = Arc::new(Toolchains::new(top.path(), variables));
        let grants = Box::new(Project(project.clone()));
        let (confinement, proxy) =
            Confinement::new(kernel, toolchains, grants, Some(&top.path().join("caches"))).unwrap();
        test(&mut Scene {
            top,
            project,
            confinement,
            proxy,
        });
    }
}

impl Scene {
    fn start(&self, program: &str, script: &str) -> (Child, io::PipeReader) {
        let (output, writer) = io::pipe().unwrap();
        let stdio = [
            fs::File::open("/dev/null").unwrap().into(),
            writer.try_clone().unwrap().into(),
            writer.into(),
        ];
        let args = [program, "-c", script].map(OsString::from).into();
        let command = Command {
            program: program.into(),
            args,
            env: Vec::new(),
            cwd: self.project.clone(),
            stdio,
        };
        (self.confinement.spawn(command).unwrap(), output)
    }

    /// The output ends only when every process that holds it is gone.
    fn run(&self, script: &str) -> (i32, String) {
        let (child, output) = self.start("/bin/bash", script);
        let text = io::read_to_string(output).unwrap();
        (finish(child).unwrap(), text)
    }

    fn prints(&self, script: &str) -> String {
        let (status, text) = self.run(&format!("set -e; {script}"));
        assert_eq!(status, 0, "{script}: {text}");
        text
    }

    fn refuses(&self, scripts: &[&str]) {
        for script in scripts {
            let (status, text) = self.run(script);
            assert!(status != 0 && !text.contains("secret"), "{script}: {text}");
        }
    }

    fn has(&self, name: &str) -> bool {
        self.project.join(name).symlink_metadata().is_ok()
    }
}

fn finish(child: Child) -> io::Result<i32> {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(child.wait())
}

#[test]
fn ordinary_file_work_behaves_as_it_does_unconfined() {
    let script = "umask 027; mkdir -p a/b/; echo one > a/b/f; echo two >> a/b/f; mv a c; ln -s c/b link; ln link/f hard
        cat link/../b/f; ln -s made dangling; echo three > dangling; cat made; stat -c %a made c
        chmod +x made; touch -d @1000 made; touch -h -d @2000 link; stat -c '%a %Y' made link; cp -a c d; ls d/b
        truncate -s 3 hard; cat c/b/f; (set -C; echo > made); rmdir c; mkdir c; cat made/; rm link/; ln -s loop loop; cat loop
        mv d c/b; rm -r c link hard made dangling loop; cat <(echo four); echo five > /dev/stderr; cat /dev/stdin <<< six
        mkfifo fifo; echo seven > fifo & cat fifo; rm fifo; head -1 /proc/self/status; ls";
    on_each_kernel(|scene| {
        let mut bare = std::process::Command::new("/bin/bash");
        bare.args(["-c", &format!("exec 2>&1; {script}")])
            .env_clear()
            .env("PATH", "/usr/bin:/bin");
        let expected =
            String::from_utf8(bare.current_dir(&scene.project).output().unwrap().stdout).unwrap();
        assert!(expected.contains("seven"));
        assert_eq!(scene.run(script).1, expected);
    });
}

#[test]
fn the_end_of_a_background_job_interrupts_no_file_call() {
    let script = "i=0; while [ $i -lt 100 ]; do /bin/true & true & set -- ap*; [ $1 = app ] || echo missed; i=$((i+1)); done; wait";
    on_each_kernel(|scene| assert_eq!(scene.prints(&format!("sh -c '{script}'")), ""));
}

#[test]
fn closed_and_ungranted_files_cannot_be_read() {
    on_each_kernel(|scene| {
        scene.refuses(&[
            "cat ../outside",
            "ls ..",
            "ln -s app/.env link; cat link",
            "cat /proc/self/cwd/app/.env",
        ]);
        scene.refuses(&["cat app/.env"]);
        assert_eq!(
            scene.confinement.obstacles().pop(),
            Some(Obstacle::File(scene.project.join("app/.env"), Access::Read))
        );
        assert_eq!(scene.prints("ls -A app"), ".env\n");
    });
}

#[test]
fn a_file_made_while_the_program_runs_is_closed() {
    on_each_kernel(|scene| {
        let (child, mut output) = scene.start(
            "/bin/bash",
            "echo; until [ -s .env ]; do sleep 0.01; done; cat .env",
        );
        output.read_exact(&mut [0]).unwrap();
        fs::write(scene.project.join(".env"), "secret").unwrap();
        assert_eq!(
            io::read_to_string(output).unwrap(),
            "cat: .env: Permission denied\n"
        );
        assert_eq!(finish(child).unwrap(), 1);
    });
}

#[test]
fn closed_and_ungranted_files_cannot_be_changed() {
    on_each_kernel(|scene| {
        for file in [
            scene.project.join("app/.env"),
            scene.top.path().join("outside"),
        ] {
            let state = || {
                file.metadata()
                    .map(|found| (found.permissions(), found.modified().unwrap()))
                    .unwrap()
            };
            let before = state();
            for change in [
                "echo >",
                "echo >>",
                "rm -f",
                "chmod 777",
                "touch -d @5",
                "truncate -s 0",
                "echo > new; mv new",
            ] {
                scene.refuses(&[&format!("{change} {}", file.display())]);
            }
            assert_eq!(
                (state(), fs::read_to_string(&file).unwrap()),
                (before, "secret".into())
            );
        }
        scene.refuses(&[
            "echo > ../new",
            "mkdir ../new",
            "ln -s ../new dangling; echo > dangling",
        ]);
        assert!(!scene.has("../new"));
    });
}

#[test]
fn a_closed_file_is_not_carried_out_by_a_move_or_a_link() {
    on_each_kernel(|scene| {
        scene.refuses(&[
            "mv app moved",
            "mv app/.env moved",
            "ln app/.env moved",
            "ln ../outside moved",
            "mv app $TMPDIR",
        ]);
        assert!(scene.has("app/.env") && !scene.has("moved"));
    });
}

#[test]
fn a_closed_name_that_does_not_exist_cannot_be_made() {
    on_each_kernel(|scene| {
        scene.prints("mkdir -p staged/hooks; echo > staged/hooks/pre-commit");
        scene.refuses(&[
            "mv staged .git",
            "ln -s staged .git",
            "ln -s staged link; mv link .git",
            "echo > .env",
        ]);
        assert!(!scene.has(".git") && !scene.has(".env"));
        scene.refuses(&[
            "mkdir -p .git/hooks",
            "mv staged/hooks .git",
            "ln -s ../staged/hooks .git/hooks",
        ]);
        assert!(!scene.has(".git/hooks"));
    });
}

#[test]
fn a_denied_program_does_not_run_under_any_name() {
    on_each_kernel(|scene| {
        scene.refuses(&[
            "tee marker",
            "env tee marker",
            "ln -s /usr/bin/tee other; ./other marker",
            "cp /usr/bin/tee copy && ./copy marker",
            "echo '#!/usr/bin/tee marker' > script; chmod +x script; ./script",
        ]);
        assert!(!scene.has("marker"));
        assert_eq!(
            scene.prints("cp /bin/echo mine; ./mine runs; echo data > tee; cat tee"),
            "runs\ndata\n"
        );
    });
}

#[test]
fn the_environment_is_built_and_its_folders_are_writable() {
    on_each_kernel(|scene| {
        assert!(!scene.prints("env").contains("secret"));
        assert_eq!(scene.prints("echo $PATH"), "/usr/bin:/bin\n");
        scene.prints("mkdir -p $npm_config_cache $CARGO_HOME/registry; echo > $TMPDIR/.env");
        scene.refuses(&["rm -r $CARGO_HOME", "mkdir ~/.cargo"]);
        assert!(scene.has("../caches/cargo") && !scene.has("../.cargo"));
    });
}

#[test]
fn servers_outside_are_not_reached_directly() {
    on_each_kernel(|scene| {
        let (tcp, udp) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            UdpSocket::bind("127.0.0.1:0").unwrap(),
        );
        let local = UnixListener::bind(scene.project.join("server.sock")).unwrap();
        scene.refuses(&[&format!(
            "echo > /dev/tcp/127.0.0.1/{}",
            tcp.local_addr().unwrap().port()
        )]);
        assert_eq!(
            scene.confinement.obstacles().pop(),
            Some(Obstacle::Address(tcp.local_addr().unwrap()))
        );
        scene.run(&format!(
            "echo > /dev/udp/127.0.0.1/{}",
            udp.local_addr().unwrap().port()
        ));
        let connect = "curl -sS -m 5 --noproxy '*' http://mock.test --unix-socket";
        scene.refuses(&[
            &format!("{connect} server.sock"),
            "ln server.sock $TMPDIR/s",
            "mv server.sock $TMPDIR/s",
        ]);
        tcp.set_nonblocking(true)
            .and(udp.set_nonblocking(true))
            .and(local.set_nonblocking(true))
            .unwrap();
        let seen = [
            tcp.accept().map(drop),
            udp.recv(&mut [0]).map(drop),
            local.accept().map(drop),
        ];
        assert_eq!(
            seen.map(|seen| seen.unwrap_err().kind()),
            [ErrorKind::WouldBlock; 3]
        );
    });
}

#[test]
fn connections_to_the_proxy_arrive_at_the_host() {
    on_each_kernel(|scene| {
        let (child, output) = scene.start(
            "/bin/bash",
            "p=${http_proxy#http://}; cat < /dev/tcp/${p/://}",
        );
        scene
            .proxy
            .blocking_recv()
            .unwrap()
            .write_all(b"hello")
            .unwrap();
        assert_eq!(io::read_to_string(output).unwrap(), "hello");
        assert_eq!(finish(child).unwrap(), 0);
    });
}

#[test]
fn a_program_can_serve_itself_only_on_a_private_loopback() {
    let serve = |family, address| {
        format!("python3 -c \"import socket as s; a = s.socket({family}); a.bind({address}); a.listen()
b = s.socket({family}); b.connect(a.getsockname()); b.send(b'hi'); print(a.accept()[0].recv(2).decode())\"")
    };
    on_each_kernel(|scene| {
        assert_eq!(scene.prints(&serve("s.AF_UNIX", "'$TMPDIR/s'")), "hi\n");
        let (status, _) = scene.run(&serve("s.AF_INET", "('127.0.0.1', 0)"));
        assert_eq!(status == 0, scene.confinement.0.kernel.namespaces);
    });
}

#[test]
fn only_the_programs_own_tree_can_be_signalled_or_seen() {
    on_each_kernel(|scene| {
        let mut bystander = std::process::Command::new("sleep")
            .arg("600")
            .env_clear()
            .env("A", "secret")
            .spawn()
            .unwrap();
        scene.refuses(&[
            &format!("kill {}", bystander.id()),
            &format!("cat /proc/{}/environ", bystander.id()),
        ]);
        assert!(bystander.try_wait().unwrap().is_none());
        bystander.kill().and(bystander.wait()).unwrap();
        assert_eq!(scene.run("timeout 0.05 sleep 600").0, 124);
        assert_eq!(scene.run("kill -9 $$").0, 137);
    });
}

#[test]
fn nothing_outlives_the_program_or_its_handle() {
    let detach = "mkfifo $TMPDIR/$RANDOM.fifo; cat $TMPDIR/*.fifo & (setsid bash -c 'echo; sleep 600 & sleep 600' &); sleep 0.05";
    on_each_kernel(|scene| {
        assert_eq!(
            scene
                .run(&format!("{detach}; chmod 0 $TMPDIR/*.fifo; exit 3"))
                .0,
            3
        );
        let (child, mut output) = scene.start("/bin/bash", &format!("{detach}; sleep 600"));
        output.read_exact(&mut [0]).unwrap();
        drop(child);
        rustix::io::ioctl_fionbio(&output, true).unwrap();
        assert_eq!(output.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn a_program_that_cannot_start_is_an_error() {
    on_each_kernel(|scene| {
        assert_eq!(
            finish(scene.start("/usr/bin/no-such-program", "").0)
                .unwrap_err()
                .kind(),
            ErrorKind::NotFound
        );
        assert_eq!(
            finish(scene.start("/bin/bash", "a\0b").0)
                .unwrap_err()
                .kind(),
            ErrorKind::InvalidInput
        );
    });
}
