//! How long loading and deciding take as the rules grow: `cargo bench -p portcullis-policy`.

use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use portcullis_policy::*;

/// The best of several rounds, which leaves out the machine's other work.
fn time<T>(runs: u32, mut run: impl FnMut() -> T) -> Duration {
    let round = |_| {
        let start = Instant::now();
        (0..runs).for_each(|_| drop(black_box(run())));
        start.elapsed() / runs
    };
    (0..15).map(round).min().unwrap_or_default()
}

fn settings(rules: usize) -> String {
    let list = |name: &str| {
        let rule = |n: usize| match n % 5 {
            0 => format!("    - fs(./{name}{n}/**)\n"),
            1 => format!("    - fs(*.{name}{n})\n"),
            2 => format!("    - fs(**/{name}{n}/*.rs)\n"),
            3 => format!("    - exec(git {name}{n} *)\n"),
            _ => format!("    - net(*.{name}{n}.example.com/v1/**)\n"),
        };
        format!(
            "  {name}:\n{}",
            (0..rules / 2).map(rule).collect::<String>()
        )
    };
    format!("mode: safe-edit\nrules:\n{}{}", list("allow"), list("deny"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let places = Places {
        home: Some("/home/me".into()),
        host_home: Some("/home/me/.portcullis".into()),
        project: Some("/home/me/proj".into()),
        cwd: "/home/me/proj".into(),
        ..Places::default()
    };
    let extension = Extension {
        name: "shell".parse()?,
        native: false,
        needs: vec!["fs".parse()?, "exec".parse()?, "net".parse()?],
        tools: vec![("run".into(), ToolTags::default())],
        routes: None,
    };
    let actions = [
        Action::Fs(FsAction {
            access: Access::Read,
            path: "/home/me/proj/src/gate/open.rs".into(),
            aliases: vec![],
        }),
        Action::Exec(ExecAction {
            name: "git".into(),
            program: "/usr/bin/git".into(),
            real: "/usr/bin/git".into(),
            on_path: true,
            args: vec!["log".into(), "--oneline".into()],
        }),
        Action::Net(NetAction::request(
            "GET",
            "https://api.example.com/v1/items",
        )?),
    ];
    println!(
        "{:>6} {:>10} {:>10} {:>10} {:>10}",
        "rules", "load", "fs", "exec", "net"
    );
    for rules in [0, 10, 1_000, 10_000] {
        let text = settings(rules);
        let load = || {
            let global = Arc::new(Settings::parse(
                Path::new("settings.yaml"),
                text.as_bytes(),
            )?);
            Policy::new(
                Sources {
                    places: places.clone(),
                    global,
                    ..Sources::default()
                },
                &|_| None,
            )?
            .scope(&extension)
        };
        let scope = load()?;
        print!(
            "{rules:>6} {:>10.1?}",
            time(if rules > 10 { 1 } else { 50 }, load)
        );
        for action in &actions {
            print!(
                " {:>10.0?}",
                time(5_000, || scope.decide(Some(0), black_box(action)))
            );
        }
        println!();
    }
    Ok(())
}
