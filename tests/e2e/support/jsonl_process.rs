//! A child process with a line-based request and reply protocol.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::TEST_TIMEOUT;

/// A child process that replies to each line of stdin with one line of JSON on stdout.
pub struct JsonlProcess {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl JsonlProcess {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self { child, stdout }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes `line` and returns the reply.
    pub fn send_request(&mut self, line: &str) -> Value {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
        self.read_reply()
    }

    pub fn read_reply(&mut self) -> Value {
        let mut reply = String::new();
        self.stdout.read_line(&mut reply).unwrap();
        serde_json::from_str(&reply).unwrap()
    }

    /// Sends `line` repeatedly until a reply satisfies `predicate`.
    pub fn poll_until(&mut self, line: &str, predicate: impl Fn(&Value) -> bool) {
        let start = Instant::now();
        while !predicate(&self.send_request(line)) {
            assert!(
                start.elapsed() < TEST_TIMEOUT,
                "no reply to {line:?} satisfied `predicate` in {TEST_TIMEOUT:?}"
            );
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Sends SIGTERM and waits for the process to exit.
    pub fn terminate(&mut self) {
        Command::new("sh").args(["-c", &format!("kill {}", self.id())]).status().unwrap();
        // `wait` would close stdin, and the process could then exit on EOF before the signal.
        let _stdin = self.child.stdin.take();
        self.child.wait().unwrap();
    }
}

impl Drop for JsonlProcess {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.child.kill().unwrap();
        }
        self.child.wait().unwrap();
    }
}
