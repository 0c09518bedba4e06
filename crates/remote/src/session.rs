//! One `/bin/sh` that reads scripts from its stdin, one at a time.
//!
//! A script is sent as a quoted word and evaluated in a subshell, so neither its syntax nor its `exit` can harm the
//! shell. Its output comes back unencoded on the shell's own stdout and stderr, each ended by a random marker.

use std::io;
use std::sync::LazyLock;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::quote::{printf_format, quote};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Output;
use super::output_cap::{MOST_OUTPUT_BYTES, OutputCap};
use super::stream::{CopyError, Pipes, Scanner, Writer, marker};

/// Each block costs the host one `dd`.
const BLOCK_BYTES: u64 = 2 * 1024 * 1024;

static PRELUDE: LazyLock<String> = LazyLock::new(|| {
    let lines = include_str!("session.sh").lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).join("\n")
});

pub enum Input<'a> {
    /// Travels inside the request. Must fit in a pipe, as the script need not read it.
    Inline(&'a [u8]),
    /// Is sent after the request, which costs one more round trip.
    Stream(&'a mut (dyn AsyncRead + Send + Unpin)),
}

/// A script, and what is sent with it.
pub struct Request<'a> {
    pub script: &'a str,
    pub input: Input<'a>,
    pub most_stdout: usize,
    /// They run after the script, one after another, with `quorate_early` set. Streamed input rules them out.
    pub probes: &'a [String],
}

impl<'a> Request<'a> {
    pub fn of(script: &'a str) -> Self {
        Self { script, input: Input::Inline(&[]), most_stdout: MOST_OUTPUT_BYTES, probes: &[] }
    }

    fn commands(&self) -> Result<Vec<String>> {
        let own = evaluation(self.script)?;
        let mut commands = vec![match self.input {
            Input::Inline([]) => format!("({own}) </dev/null"),
            Input::Inline(bytes) => format!("printf {} 2>/dev/null | ({own})", printf_format(bytes)),
            Input::Stream(_) => format!("quorate_invite && {{ quorate_feed | ({own}); quorate_confirm_fed $?; }}"),
        }];
        let mut files = Vec::new();
        // One that cannot be sent is left for its own task to report.
        for probe in self.probes.iter().take_while(|probe| check_script(probe).is_ok()) {
            // Most differ only in the arguments before a script file, so each file is sent once.
            let (own, file) = probe.split_at(probe.find("# shellcheck shell=").unwrap_or(probe.len()));
            let known = files.iter().position(|known| *known == file);
            let variable = format!("quorate_file_{}", known.unwrap_or(files.len()));
            let definition = if known.is_none() { format!("{variable}={}; ", quote(file)) } else { String::new() };
            files.extend(known.is_none().then_some(file));
            commands.push(format!("{definition}(quorate_early=yes; {}\"${variable}\") </dev/null", evaluation(own)?));
        }
        Ok(commands)
    }
}

pub struct Session {
    pipes: Pipes,
    cap: OutputCap,
    marker: String,
    process_id: Option<i32>,
    /// False during a script, and after one that left a process on our streams.
    is_clean: bool,
    unread_probes: usize,
}

impl Session {
    pub fn new(pipes: Pipes) -> Self {
        let (pipes, cap) = OutputCap::around(pipes);
        Self { pipes, cap, marker: marker(), process_id: None, is_clean: true, unread_probes: 0 }
    }

    /// False after a script that was abandoned or left a process on our streams, and once the shell has gone.
    pub fn is_reusable(&mut self) -> bool {
        self.is_clean && self.unread_probes == 0 && self.pipes.stdout.is_quiet() && self.pipes.stderr.is_quiet()
    }

    pub fn has_overflowed(&self) -> bool {
        self.cap.is_reached()
    }

    pub fn unread_probes(&self) -> usize {
        self.unread_probes
    }

    /// Ends an idle shell, and returns once it has gone.
    pub async fn close(self) {
        let Pipes { stdin, mut stdout, .. } = self.pipes;
        drop(stdin);
        while stdout.line().await.is_ok() {}
    }

    /// A script for another session that kills whatever this one is running.
    pub fn kill_script(&self) -> Option<String> {
        self.process_id.map(|id| format!("quorate_kill_below {id}"))
    }

    /// Gives the script's status and stderr.
    pub async fn run(&mut self, request: Request<'_>, sink: &mut (impl AsyncWrite + Unpin)) -> Result<(i32, Vec<u8>)> {
        let commands = request.commands()?;
        self.unread_probes = commands.len() - 1;
        self.cap.allow(request.most_stdout);
        self.exchange(&self.request(&commands), request.input, sink).await
    }

    /// Gives `None` after an error, or if a process that an earlier script left could have written into the output.
    pub async fn next_probe(&mut self) -> Option<Output> {
        self.unread_probes = self.unread_probes.checked_sub(1).filter(|_| self.is_clean)?;
        self.cap.allow(MOST_OUTPUT_BYTES);
        let mut stdout = Vec::new();
        let (status, stderr) = self.exchange("", Input::Inline(&[]), &mut stdout).await.ok()?;
        Some(Output { status, stdout, stderr })
    }

    /// Sends the request, and reads the output of one script.
    async fn exchange(
        &mut self,
        request: &str,
        input: Input<'_>,
        sink: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(i32, Vec<u8>)> {
        let is_first = self.process_id.is_none();
        self.is_clean = false;
        let Self { pipes: Pipes { stdin, stdout, stderr }, marker, process_id, .. } = self;
        let mut errors = Vec::new();
        let exchange = async {
            send(stdin, request.as_bytes()).await?;
            if is_first {
                *process_id = Some(receive(stdout, marker, &mut tokio::io::sink()).await?.0);
            }
            match input {
                Input::Inline(_) => receive(stdout, marker, sink).await,
                Input::Stream(source) => {
                    // The shell reads ahead, so the data must wait until it has stopped reading commands.
                    if stdout.line().await.map_err(lost)? != "yes" {
                        return Err(Error::failed(
                            "sending this much data needs a dd with iflag=fullblock on the host",
                        ));
                    }
                    Ok(tokio::try_join!(feed(stdin, source), receive(stdout, marker, sink))?.1)
                }
            }
        };
        let collect_errors = async {
            if is_first {
                stderr.copy_until(marker, &mut tokio::io::sink()).await?;
            }
            Ok(stderr.copy_until(marker, &mut errors).await?)
        };
        let ((status, clean), ()) = tokio::try_join!(exchange, collect_errors)?;
        self.is_clean = clean;
        Ok((status, errors))
    }

    /// One compound command, so that nothing runs of a request that is cut short.
    fn request(&self, commands: &[String]) -> String {
        let (front, back) = self.marker.split_at(self.marker.len() / 2);
        let commands = commands.iter().map(|command| format!("{command}; quorate_finish $? {front} {back};")).join(" ");
        let request = format!("{{ {commands} }}\n");
        match self.process_id {
            Some(_) => request,
            // The prelude ends as a script does, with the shell's process ID for a status.
            None => format!("{}\nquorate_finish $$ {front} {back}\n{request}", *PRELUDE),
        }
    }
}

/// Runs one script in a fresh shell, and lets it read the shell's stdin. The shell ends with the script.
pub async fn hand_over(mut pipes: Pipes, script: &str) -> Result<Pipes> {
    send(&mut pipes.stdin, format!("{{ echo; {}; exit; }}\n", evaluation(script)?).as_bytes()).await?;
    pipes.stdout.line().await.map_err(lost)?;
    Ok(pipes)
}

fn check_script(script: &str) -> Result<()> {
    if script.contains('\0') { Err(Error::input("a command cannot hold a NUL character")) } else { Ok(()) }
}

fn evaluation(script: &str) -> Result<String> {
    check_script(script)?;
    // The space keeps bash from taking a script that starts with a dash for an option.
    Ok(format!("eval ' '{}", quote(script)))
}

async fn send(stdin: &mut Writer, bytes: &[u8]) -> Result<()> {
    stdin.write_all(bytes).await.map_err(lost)
}

async fn feed(stdin: &mut Writer, source: &mut (dyn AsyncRead + Send + Unpin)) -> Result<()> {
    let mut block = Vec::new();
    loop {
        block.clear();
        let read = source.take(BLOCK_BYTES).read_to_end(&mut block).await;
        let size = read.map_err(|cause| Error::failed(cause).within("cannot read the data to send"))?;
        send(stdin, format!("{size}\n").as_bytes()).await?;
        if size == 0 {
            return Ok(());
        }
        send(stdin, &block).await?;
    }
}

/// Gives the status, and whether the shell still has its streams to itself.
async fn receive(stdout: &mut Scanner, marker: &str, sink: &mut (impl AsyncWrite + Unpin)) -> Result<(i32, bool)> {
    stdout.copy_until(marker, sink).await?;
    sink.flush().await.map_err(CopyError::Write)?;
    let trailer = stdout.line().await.map_err(lost)?;
    let (status, state) = trailer.split_once(' ').ok_or_else(garbled)?;
    Ok((status.parse().map_err(|_| garbled())?, state == "clean"))
}

pub fn lost(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe => Error::failed("the shell on the host ended"),
        _ => Error::failed(cause),
    }
}

fn garbled() -> Error {
    Error::failed("the shell on the host gave an answer that makes no sense")
}

impl From<CopyError> for Error {
    fn from(error: CopyError) -> Self {
        match error {
            CopyError::Read(cause) => lost(cause),
            CopyError::Write(cause) => Self::failed(cause).within("cannot store the command's output"),
        }
    }
}
