//! Portcullis beside its peers, and beside itself at ten times the size. docs/performance.md has the method.

mod client;
mod contender;
mod peers;
mod rows;
mod site;
mod table;
mod timing;
mod web;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use peers::Peers;
use rows::CASES;
use timing::Rounds;

#[derive(Parser)]
#[command(bin_name = "cargo bench --bench compare --")]
struct Options {
    /// Run only the cases whose names hold one of these
    filters: Vec<String>,
    /// Take few rounds on smaller inputs, to see that it all works
    #[arg(long)]
    quick: bool,
    /// Print the cases' names
    #[arg(long)]
    list: bool,
    /// The program to measure
    #[arg(long, env = "PORTCULLIS_BIN", default_value = env!("CARGO_BIN_EXE_portcullis"))]
    program: PathBuf,
    /// Given by `cargo bench` and not by `cargo test`, which must not install peers
    #[arg(long, hide = true)]
    bench: bool,
}

/// What every case works with.
struct Bench {
    program: PathBuf,
    peers: Peers,
    quick: bool,
}

impl Bench {
    fn rounds(&self, turns: usize, per_turn: usize) -> Rounds {
        Rounds {
            turns: if self.quick { 2 } else { turns },
            per_turn: self.size(per_turn),
        }
    }

    fn size(&self, full: usize) -> usize {
        if self.quick { full.div_ceil(10) } else { full }
    }
}

fn main() -> Result<ExitCode> {
    #[expect(unsafe_code, reason = "Extism is configured through the environment")]
    // SAFETY: no other thread has started.
    unsafe {
        peers::Extism::keep_no_cache();
    }
    let options = Options::parse();
    let names = || CASES.iter().map(|(name, _)| *name).collect::<Vec<_>>();
    if options.list {
        println!("{}", names().join("\n"));
        return Ok(ExitCode::SUCCESS);
    }
    if !options.bench {
        eprintln!("Nothing is measured without --bench: run `cargo bench --bench compare`.");
        return Ok(ExitCode::SUCCESS);
    }
    for filter in &options.filters {
        ensure!(
            names().iter().any(|name| name.contains(filter)),
            "no case is named like `{filter}`. The cases are {}",
            names().join(", ")
        );
    }
    // Cargo starts a benchmark in its package's folder, which is not where the person stands.
    let program = peers::repository().join(&options.program);
    let bench = Bench {
        program: program
            .canonicalize()
            .with_context(|| format!("cannot find {}", program.display()))?,
        peers: Peers::default(),
        quick: options.quick,
    };

    let (mut rows, heading) = (Vec::new(), table::Heading::now(&bench)?);
    for (name, case) in CASES {
        if options.filters.is_empty() || options.filters.iter().any(|part| name.contains(part)) {
            eprintln!("{name}");
            let measured =
                case(&bench).unwrap_or_else(|error| vec![table::Row::failed(name, error)]);
            measured.iter().for_each(|row| eprintln!("  {row}"));
            rows.extend(measured);
        }
    }
    table::print(&heading, &bench.peers.versions(), &rows);
    Ok(ExitCode::from(u8::from(
        rows.iter().any(table::Row::has_failed),
    )))
}
