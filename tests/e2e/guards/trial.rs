//! Runs commands under one kind of fault, until enough of them have met it.

use std::collections::HashMap;

use fastrand::Rng;

use super::kill::{Ended, kill_after};
use super::{mounts, rounds};
use crate::support::{Ran, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    FullDisk,
    ReadOnlyHome,
}

pub struct Trial {
    pub world: World,
    pub random: Rng,
    fault: Fault,
    /// How many writes each kind of command made when it last ran to its end.
    lengths: HashMap<String, u64>,
    attempts: u64,
    stopped: u64,
}

impl Trial {
    pub fn run(fault: Fault, world: fn() -> World, work: fn(&mut Self)) {
        let run = || {
            let (world, random, lengths) = (world(), Rng::with_seed(9), HashMap::new());
            let mut trial = Self {
                world,
                random,
                fault,
                lengths,
                attempts: 0,
                stopped: 0,
            };
            if fault != Fault::Kill {
                mounts::give_a_disk(&trial.world);
            }
            work(&mut trial);
            println!(
                "{fault:?} stopped {} of {} commands",
                trial.stopped, trial.attempts
            );
            if fault != Fault::Kill {
                mounts::take_away(&trial.world.home);
            }
        };
        match fault {
            Fault::Kill => run(),
            _ => mounts::with_private_mounts(run),
        }
    }

    pub fn may_lack_copies(&self) -> bool {
        self.fault != Fault::Kill
    }

    pub fn goes_on(&self) -> bool {
        assert!(
            self.attempts < 40 + self.stopped * 20,
            "the fault stops nothing"
        );
        self.stopped < rounds(4, 200)
    }

    /// Returns whether the command said that it was done. Either way every store must open.
    pub fn attempt(&mut self, args: &[&str]) -> bool {
        let world = &self.world;
        let run = || {
            let ran = world.run(args);
            every_store_opens(world);
            ran
        };
        let done = match self.fault {
            Fault::Kill => self.kill(args),
            Fault::FullDisk => {
                let (plenty, scale) = (10_000, self.random.u32(..7));
                let (pages, files) = match self.random.u8(..4) {
                    0 => (plenty, self.random.u64(..5)),
                    _ => (self.random.u64(..1 << scale), plenty),
                };
                let ran = mounts::with_room(&world.home, pages, files, run);
                is_done_or_says(ran, &["No space left", "disk is full"])
            }
            Fault::ReadOnlyHome => {
                let part = self
                    .random
                    .choice(["", "", "", "audit", "undo", "store", "locks", "unused"]);
                let ran = mounts::while_read_only(&world.state.join(part.unwrap()), run);
                is_done_or_says(ran, &["Read-only file system"])
            }
        };
        self.attempts += 1;
        self.stopped += u64::from(!done);
        done
    }

    fn kill(&mut self, args: &[&str]) -> bool {
        let kind = args
            .iter()
            .take(2)
            .filter(|word| !word.contains(char::is_numeric));
        let kind: String = kind.copied().collect();
        let allowed = self
            .lengths
            .get(&kind)
            .map_or(u64::MAX, |length| self.random.u64(..=length + length / 4));
        let ended = kill_after(self.world.command(args), allowed);
        every_store_opens(&self.world);
        let Ended::Exited { code, writes } = ended else {
            return false;
        };
        assert_eq!(code, 0, "{args:?}");
        self.lengths.insert(kind, writes);
        true
    }
}

fn is_done_or_says(ran: Ran, causes: &[&str]) -> bool {
    let names_the_cause = causes.iter().any(|cause| ran.stderr.contains(cause));
    assert!(
        ran.code == Some(0) || (matches!(ran.code, Some(1..=5)) && names_the_cause),
        "{ran:#?}"
    );
    ran.code == Some(0)
}

fn every_store_opens(world: &World) {
    // Between them these read the settings, trust, answers, records, reviewed list, stored code and audit.
    for command in [
        &["permissions", "list"][..],
        &["verify"],
        &["permissions", "audit", "--tool", "fetch"],
    ] {
        world.run(command).ok();
    }
}
