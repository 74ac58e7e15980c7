//! A small disk and read-only folders, in a mount namespace that nothing else sees.

use std::ffi::CString;
use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, mount_remount, unmount};

use crate::support::{World, can_isolate};

const INSIDE: &str = "PORTCULLIS_TEST_OWNS_ITS_MOUNTS";

/// Runs the calling test again in a namespace of its own, which a process with threads cannot enter.
pub fn with_private_mounts(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    if can_isolate() {
        let again = Command::new("unshare")
            .args(["--map-root-user", "--mount"])
            .arg(std::env::current_exe().unwrap())
            .args([
                "--exact",
                "--nocapture",
                std::thread::current().name().unwrap(),
            ])
            .env(INSIDE, "1")
            .output()
            .unwrap();
        let printed = String::from_utf8([again.stdout, again.stderr].concat()).unwrap();
        assert!(printed.contains("ok. 1 passed"), "{printed}");
        print!("{printed}");
    }
}

/// Moves a new world's home folder, project and all, to a disk of its own.
pub fn give_a_disk(world: &World) {
    let cache = world.state.join("compiled").read_link();
    mount(
        "tmpfs",
        &world.home,
        "tmpfs",
        MountFlags::empty(),
        c"size=256m,nr_inodes=100000",
    )
    .unwrap();
    fs::create_dir_all(world.path(".git")).unwrap();
    fs::create_dir(&world.state).unwrap();
    if let Ok(cache) = cache {
        world.link("~/.portcullis/compiled", cache);
    }
}

/// Runs `work` with room for only so many more pages and files.
pub fn with_room<T>(disk: &Path, pages: u64, files: u64, work: impl FnOnce() -> T) -> T {
    let resize = |pages: u64, files: u64| {
        let options = CString::new(format!("nr_blocks={pages},nr_inodes={files}")).unwrap();
        mount_remount(disk, MountFlags::empty(), options).unwrap();
    };
    let now = rustix::fs::statvfs(disk).unwrap();
    resize(
        now.f_blocks - now.f_bfree + pages,
        now.f_files - now.f_ffree + files,
    );
    let result = work();
    resize(now.f_blocks, now.f_files);
    result
}

pub fn while_read_only<T>(folder: &Path, work: impl FnOnce() -> T) -> T {
    fs::create_dir_all(folder).unwrap();
    mount_bind(folder, folder).unwrap();
    mount_remount(folder, MountFlags::BIND | MountFlags::RDONLY, c"").unwrap();
    let result = work();
    take_away(folder);
    result
}

pub fn take_away(mounted: &Path) {
    unmount(mounted, UnmountFlags::DETACH).unwrap();
}
