//! Sides that take turns, so that the machine's drift hits all of them.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::table::{Figure, Measured};

#[derive(Clone, Copy)]
pub struct Rounds {
    pub turns: usize,
    /// Short work runs many times in a turn, or each side would meet only the other's caches.
    pub per_turn: usize,
}

/// Does its work so many times, checks the results, and gives the time of each.
pub type Side<'a> = Box<dyn FnMut(usize) -> Result<Vec<Duration>> + 'a>;

/// A side whose work is timed and checked one piece at a time.
pub fn each<'a>(mut work: impl FnMut() -> Result<Duration> + 'a) -> Side<'a> {
    Box::new(move |count| (0..count).map(|_| work()).collect())
}

pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let start = Instant::now();
    let result = work()?;
    Ok((start.elapsed(), result))
}

/// The first turn warms up and is not counted. A side that fails drops out, and the others go on.
pub fn interleave<const N: usize>(rounds: Rounds, sides: [Result<Side<'_>>; N]) -> [Times; N] {
    let mut sides = sides.map(|side| side.map(|side| (side, Vec::new())));
    for turn in 0..=rounds.turns {
        for place in 0..N {
            let entry = &mut sides[(turn + place) % N];
            let Ok((side, times)) = entry else { continue };
            match side(rounds.per_turn) {
                Ok(_) if turn == 0 => {}
                Ok(more) => times.extend(more),
                Err(error) => *entry = Err(error),
            }
        }
    }
    sides.map(|side| {
        Times(
            side.map_err(|error| format!("{error:#}"))
                .map(|(_, mut times)| {
                    times.sort();
                    times
                }),
        )
    })
}

/// One side's times in order, or why it has none.
pub struct Times(Result<Vec<Duration>, String>);

impl Times {
    fn seconds(&self, percentile: usize) -> Result<f64, String> {
        let times = self.0.as_ref()?;
        Ok(times[times.len() * percentile / 100].as_secs_f64())
    }

    pub fn median(&self) -> Measured {
        self.seconds(50).map(Figure::Seconds)
    }

    pub fn p99(&self) -> Measured {
        self.seconds(99).map(Figure::Seconds)
    }

    pub fn per_second(&self) -> Measured {
        Ok(Figure::PerSecond(self.seconds(50)?.recip()))
    }

    /// How much longer this takes than `base`.
    pub fn added_to(&self, base: &Self) -> Measured {
        Ok(Figure::Seconds(self.seconds(50)? - base.seconds(50)?))
    }
}

/// Keeps this thread, and every thread and process that `work` starts, on one CPU.
pub fn on_one_cpu<T>(work: impl FnOnce() -> T) -> Result<T> {
    let (all, mut one) = (sched_getaffinity(None)?, CpuSet::new());
    one.set(sched_getcpu());
    sched_setaffinity(None, &one)?;
    let result = work();
    sched_setaffinity(None, &all)?;
    Ok(result)
}
