//! Running programs, and what they printed.

use std::fmt;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// A program that runs for longer is taken to hang.
const LONGEST_RUN: Duration = Duration::from_secs(800);

#[derive(Clone, Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub took: Duration,
    command: String,
}

impl Finished {
    #[track_caller]
    pub fn assert_code(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code} from {self}");
        self
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn assert_says(self, text: &str) -> Self {
        assert!(self.says(text), "expected {text:?} from {self}");
        self
    }

    pub fn says(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("expected JSON ({error}) from {self}"))
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Finished { command, code, stdout, stderr, took } = self;
        let end = code.map_or("was killed".to_owned(), |code| format!("exited {code}"));
        write!(formatter, "`{command}`, which {end} after {took:.1?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// A program under way. Dropping it kills it.
pub struct Running {
    child: Child,
    command: String,
    behind_nsenter: bool,
    began: Instant,
    stdout: Option<JoinHandle<Vec<u8>>>,
    lines: Receiver<String>,
    stderr: String,
}

impl Running {
    /// Starts `command` in a process group of its own, with `input` as all of its stdin.
    pub fn start(command: &mut Command, input: &[u8]) -> Running {
        let words: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
        let behind_nsenter = command.get_program() == "nsenter";
        let description = match words.iter().position(|word| word == "--") {
            Some(end) if behind_nsenter => words[end + 1..].join(" "),
            _ => format!("{} {}", command.get_program().display(), words.join(" ")),
        };
        command.stdin(if input.is_empty() { Stdio::null() } else { Stdio::piped() });
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let began = Instant::now();
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot start `{description}`: {error}"));

        if let Some(mut stdin) = child.stdin.take() {
            let input = input.to_vec();
            thread::spawn(move || stdin.write_all(&input));
        }
        let mut pipe = child.stdout.take().expect("piped");
        let stdout = thread::spawn(move || {
            let mut bytes = Vec::new();
            let _ = pipe.read_to_end(&mut bytes);
            bytes
        });
        let (sender, lines) = channel();
        let pipe = BufReader::new(child.stderr.take().expect("piped"));
        thread::spawn(move || {
            let mut lines = pipe.split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Running {
            child,
            command: description,
            behind_nsenter,
            began,
            stdout: Some(stdout),
            lines,
            stderr: String::new(),
        }
    }

    /// Waits for the next line on stderr that `wanted` accepts. `None` if the program ends first.
    pub fn wait_for_line(&mut self, mut wanted: impl FnMut(&str) -> bool) -> Option<String> {
        loop {
            match self.lines.recv_timeout(LONGEST_RUN.saturating_sub(self.began.elapsed())) {
                Ok(line) => {
                    self.stderr.push_str(&line);
                    self.stderr.push('\n');
                    if wanted(&line) {
                        return Some(line);
                    }
                }
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => panic!("`{}` hangs, having printed:\n{}", self.command, self.stderr),
            }
        }
    }

    /// The program's own process ID.
    pub fn pid(&self) -> u32 {
        if !self.behind_nsenter {
            return self.child.id();
        }
        crate::wait_for("the program runs", || children(self.child.id()).first().copied().ok_or("it has no process"))
    }

    /// As Ctrl-C does.
    pub fn interrupt(&self) {
        signal(self.pid(), Signal::INT);
    }

    /// Freezes the program, as closing a laptop does.
    pub fn pause(&self) {
        signal(self.pid(), Signal::STOP);
    }

    pub fn resume(&self) {
        // nsenter stops itself when its child stops.
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::CONT);
    }

    /// Sends SIGKILL to the program and all that it started.
    pub fn kill(self) -> Finished {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        self.wait()
    }

    pub fn wait(mut self) -> Finished {
        self.wait_for_line(|_| false);
        let stdout = self.stdout.take().expect("waited for once").join().expect("reading does not panic");
        Finished {
            code: self.child.wait().expect("the process is our child").code(),
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: std::mem::take(&mut self.stderr),
            took: self.began.elapsed(),
            command: std::mem::take(&mut self.command),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

pub(crate) fn run(command: &mut Command, input: &[u8]) -> Finished {
    Running::start(command, input).wait()
}

/// Starts a process that lives until its host or lab ends.
pub(crate) fn start_daemon(command: &mut Command, log: &std::path::Path) -> Child {
    let log = fs::File::create(log).expect("the lab's folder is writable");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).process_group(0).spawn().expect("the daemon starts")
}

pub(crate) fn children(pid: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    list.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

pub(crate) fn signal(pid: u32, signal: Signal) {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw).expect("a process ID");
    // It may have just ended.
    let _ = kill_process(pid, signal);
}
