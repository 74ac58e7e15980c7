//! The results, as Markdown.

use std::fmt::{self, Display};
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::Bench;
use crate::peers::repository;
use crate::site::output;

#[derive(Clone, Copy)]
pub enum Figure {
    Seconds(f64),
    PerSecond(f64),
    Bytes(f64),
}

/// A figure, or why there is none.
pub type Measured = Result<Figure, String>;

impl Figure {
    fn value(self) -> f64 {
        let (Self::Seconds(value) | Self::PerSecond(value) | Self::Bytes(value)) = self;
        value
    }
}

impl Display for Figure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = match *self {
            Self::Seconds(seconds) if seconds.abs() < 1e-3 => (seconds * 1e6, " µs"),
            Self::Seconds(seconds) if seconds.abs() < 1.0 => (seconds * 1e3, " ms"),
            Self::Seconds(seconds) => (seconds, " s"),
            Self::PerSecond(rate) => (rate, "/s"),
            Self::Bytes(bytes) => (bytes / f64::from(1 << 20), " MiB"),
        };
        let decimals = usize::from(value.abs() < 100.0) + usize::from(value.abs() < 10.0);
        write!(out, "{value:.decimals$}{unit}")
    }
}

/// What our figure, divided by the other, should be.
#[derive(Clone, Copy)]
pub enum Goal {
    AtMost(f64),
    AtLeast(f64),
    None,
}

pub const HALF: Goal = Goal::AtMost(0.5);
pub const A_TENTH: Goal = Goal::AtMost(0.1);
/// For work that should not depend on the size.
pub const FLAT: Goal = Goal::AtMost(1.5);

pub struct Row {
    work: String,
    ours: Measured,
    against: String,
    theirs: Measured,
    goal: Goal,
}

impl Row {
    pub fn new(
        work: impl Display,
        against: impl Display,
        [ours, theirs]: [Measured; 2],
        goal: Goal,
    ) -> Self {
        Self {
            work: work.to_string(),
            ours,
            against: against.to_string(),
            theirs,
            goal,
        }
    }

    pub fn failed(case: &str, error: anyhow::Error) -> Self {
        Self::new(
            case,
            "",
            [Err(format!("{error:#}")), Err(String::new())],
            Goal::None,
        )
    }

    pub fn has_failed(&self) -> bool {
        self.ours.is_err()
    }
}

fn cell(measured: &Measured) -> String {
    const MAX_CHARS: usize = 600;
    match measured {
        Ok(figure) => figure.to_string(),
        Err(why) if why.is_empty() => String::new(),
        Err(why) => {
            let why = why.split_whitespace().collect::<Vec<_>>().join(" ");
            format!(
                "not measured: {}",
                format!("{why:.MAX_CHARS$}").replace('|', "\\|")
            )
        }
    }
}

impl Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ratio = match (&self.ours, &self.theirs) {
            (Ok(ours), Ok(theirs)) if theirs.value() > 0.0 => Some(ours.value() / theirs.value()),
            _ => None,
        };
        let (goal, met) = match self.goal {
            Goal::AtMost(most) => (format!("≤ {most}"), ratio.map(|ratio| ratio <= most)),
            Goal::AtLeast(least) => (format!("≥ {least}"), ratio.map(|ratio| ratio >= least)),
            Goal::None => (String::new(), None),
        };
        let cells: [&str; 7] = [
            &self.work,
            &cell(&self.ours),
            &self.against,
            &cell(&self.theirs),
            &ratio.map_or(String::new(), |ratio| format!("{ratio:.2}")),
            &goal,
            met.map_or("", |met| if met { "yes" } else { "**no**" }),
        ];
        write!(out, "| {} |", cells.join(" | "))
    }
}

/// What was measured, and on what. It is read before the run adds to the load.
pub struct Heading(String);

impl Heading {
    pub fn now(bench: &Bench) -> Result<Self> {
        let ask = |command: &mut Command| {
            output(command.current_dir(repository()))
                .map_or("unknown".into(), |text| text.trim().to_owned())
        };
        let kernel = |name: &str| fs::read_to_string(format!("/proc/{name}"));
        let mut text = format!(
            "- {}: {} at {}, {}\n- {} CPUs ({}), {:.0} GiB, Linux {}, load {:.4} at the start\n- Temporary files on {}",
            jiff::Zoned::now().date(),
            ask(Command::new(&bench.program).arg("--version")),
            ask(Command::new("git").args(["describe", "--always", "--dirty"])),
            ask(Command::new("rustc").arg("--version")),
            std::thread::available_parallelism()?,
            field(&kernel("cpuinfo")?, "model name").unwrap_or(std::env::consts::ARCH),
            bytes_in(&kernel("meminfo")?, "MemTotal")? / f64::from(1 << 30),
            kernel("sys/kernel/osrelease")?.trim(),
            kernel("loadavg")?,
            ask(Command::new("stat")
                .args(["--file-system", "--format=%T"])
                .arg(std::env::temp_dir())),
        );
        for (applies, caveat) in [
            (
                bench.quick,
                "**A quick run**, of few rounds on smaller inputs",
            ),
            (
                cfg!(debug_assertions),
                "**The client and the library are a debug build**",
            ),
            (
                bench.program != fs::canonicalize(env!("CARGO_BIN_EXE_portcullis"))?,
                "The program was given by `PORTCULLIS_BIN`, and may be of another commit",
            ),
        ] {
            if applies {
                text += &format!("\n- {caveat}");
            }
        }
        Ok(Self(text))
    }
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    Some(fields.find(|(key, _)| key.trim() == name)?.1.trim())
}

/// Reads a line such as `VmHWM: 1024 kB`.
pub fn bytes_in(text: &str, name: &str) -> Result<f64> {
    let size = field(text, name).with_context(|| format!("the kernel gives no {name}"))?;
    Ok(size.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
}

pub fn print(heading: &Heading, peers: &[String], rows: &[Row]) {
    println!("\n{}", heading.0);
    if !peers.is_empty() {
        println!("- Peers: {}", peers.join(", "));
    }
    println!("\n| Work | Portcullis | Against | Its figure | Ratio | Goal | Met |");
    println!("|---|--:|---|--:|--:|---|---|");
    rows.iter().for_each(|row| println!("{row}"));
}
