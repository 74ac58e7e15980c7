//! What confinement adds to starting `true`, beside what bubblewrap adds, and what it adds to opening a file.
//!
//! `cargo bench --bench programs`, with `bwrap` on `PATH`. Portcullis's time is a whole `shell_run` call.

use std::process::Command;
use std::time::Instant;

use portcullis::{Home, Host};
use serde_json::json;

const ROUNDS: usize = 300;
const BUBBLEWRAP: &str =
    "--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-all --die-with-parent /bin/true";

fn run(command: &mut Command) {
    assert!(
        command
            .output()
            .expect("the program should be installed")
            .status
            .success()
    );
}

async fn milliseconds(work: impl AsyncFnOnce()) -> f64 {
    let start = Instant::now();
    work().await;
    start.elapsed().as_secs_f64() * 1e3
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    for files in [10, 100_000] {
        let top = tempfile::tempdir()?;
        let project = top.path().join("project");
        for file in 0..files {
            let folder = project.join(format!("src/{}", file / 100));
            std::fs::create_dir_all(&folder)?;
            std::fs::write(folder.join(format!("{file}.txt")), "")?;
        }
        std::fs::write(project.join(".env"), "")?;
        let host = Host::builder()
            .home(Home::at(top.path().join("home"))?)
            .project(&project);
        let host = host
            .settings("rules: {allow: [exec]}")
            .built_in_plugins()
            .build()?;
        let shell = async |line: &str| {
            drop(
                host.call("shell_run", json!({"command": line}))
                    .await
                    .unwrap(),
            )
        };
        shell("true").await;

        // Taking turns spreads the machine's other work over all three.
        let mut times = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            times[0].push(milliseconds(async || run(&mut Command::new("/bin/true"))).await);
            times[1].push(milliseconds(async || shell("/bin/true").await).await);
            times[2].push(
                milliseconds(async || run(Command::new("bwrap").args(BUBBLEWRAP.split(' ')))).await,
            );
        }
        let [bare, ours, theirs] =
            times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        let (ours, theirs) = (ours - bare, theirs - bare);
        println!(
            "{files:>7} files: bare {bare:.2} ms, Portcullis adds {ours:.2} ms, bubblewrap adds {theirs:.2} ms ({:.2} of it)",
            ours / theirs
        );

        if files > ROUNDS {
            let read_all = "find src -type f -exec cat {} +";
            let bare = milliseconds(async || {
                run(Command::new("sh")
                    .args(["-c", read_all])
                    .current_dir(&project))
            })
            .await;
            let ours = milliseconds(async || shell(&format!("sh -c '{read_all}'")).await).await;
            println!(
                "reading them all: bare {bare:.0} ms, confined {ours:.0} ms, {:.0} µs more a file",
                (ours - bare) * 1e3 / files as f64
            );
        }
    }
    Ok(())
}
