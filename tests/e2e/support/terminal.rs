//! The program on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::eventually;

pub struct Terminal {
    pub child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
    /// How much of the screen `expect` has passed.
    seen: usize,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let name = ptsname(&master, Vec::new()).unwrap();
        let end = || {
            rustix::fs::open(
                &name,
                OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .unwrap()
        };
        let child = command
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();
        let (keyboard, screen) = (File::from(master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        let reader = std::thread::spawn(move || {
            let mut block = [0; 4096];
            while let Ok(read @ 1..) = output.read(&mut block) {
                shown.lock().unwrap().extend(&block[..read]);
            }
        });
        Self {
            child,
            keyboard,
            screen,
            reader,
            seen: 0,
        }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).replace("\r\n", "\n")
    }

    /// Waits for text to appear after the last that was expected.
    pub fn expect(&mut self, text: &str) -> &mut Self {
        self.seen += eventually(text, || {
            let has_ended = self.reader.is_finished();
            let found = self.screen()[self.seen..].find(text);
            assert!(
                found.is_some() || !has_ended,
                "expected {text:?} in:\n{}",
                self.screen()
            );
            found
        }) + text.len();
        self
    }

    pub fn enter(&mut self, line: &str) -> &mut Self {
        self.keyboard
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
        self
    }

    /// Waits for the program to end with this code, and gives all that it showed.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> String {
        let status = eventually("the program to exit", || self.child.try_wait().unwrap());
        eventually("its last output", || {
            self.reader.is_finished().then_some(())
        });
        assert_eq!(status.code(), Some(code), "{}", self.screen());
        self.screen()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
