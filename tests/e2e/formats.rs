//! What an earlier release stored still opens whole. `tests/formats/make` made each sample, and none ever changes.

use std::fs;
use std::path::Path;

use crate::support::{Ran, World, assert_has, can_isolate};

#[test]
fn a_home_from_each_release_opens_whole() {
    if !can_isolate() {
        return;
    }
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/formats");
    let mut samples = Vec::from_iter(
        fs::read_dir(samples)
            .unwrap()
            .map(|file| file.unwrap().path()),
    );
    samples.retain(|file| file.extension().is_some_and(|extension| extension == "gz"));
    assert!(!samples.is_empty());
    for sample in samples {
        let world = World::cold("project");
        let packed = flate2::read::GzDecoder::new(fs::File::open(&sample).unwrap());
        let mut archive = tar::Archive::new(packed);
        archive.unpack(world.home.parent().unwrap()).unwrap();
        let run = |line: &str| -> Ran {
            let moved = "mount --bind ~/.. /mnt && export HOME=/mnt/home PATH=/usr/bin:/bin:$PATH && cd ~/project";
            let mut command = world.isolated(&format!("{moved} && portcullis {line}"));
            command.output().unwrap().into()
        };

        // Settings, trust and the audit.
        run("call files_read path=secrets/key").blocked(4, "Private");
        assert_eq!(run("call files_read path=../trusted.txt").ok(), "trusted\n");
        assert_has(
            &run("permissions audit --tool files_edit").ok(),
            "edited.txt",
        );

        // Undo comes before any new change, which would prune copies as old as these.
        run("undo").ok();
        run("undo").ok();
        assert_eq!(world.read("edited.txt"), "before\n");
        assert_eq!(world.read("old/first.txt"), "first\n");

        // A remembered answer names the code that it was given for, so it is listed even once `files` has changed.
        assert_has(&run("permissions list").ok(), "directly in old");
        run("approvals auto status").ok();

        // Installs of each kind, their state, the lists and the lock file.
        assert_has(&run("call probe_state_get key=colour").ok(), "blue");
        assert_has(&run("call pets_routes query=pets").ok(), "List the pets");
        assert_eq!(
            run("call notes_look op=read path=edited.txt").ok(),
            "before\n"
        );
        run("call echo_echo text=hi").blocked(4, "Withdrawn");
        let pinned = run("install");
        assert_has(&pinned.stderr, "last good copy of that list, serial 7");
        assert_has(&pinned.ok(), "probe");
    }
}
