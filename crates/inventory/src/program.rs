//! The operator's own programs, which print an inventory or a password.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use quorate_base::error::{Error, Result};
use quorate_base::text;

/// The execute bit is not enough: on some mounts every file has it.
pub fn is_program(path: &Path) -> bool {
    const MACH_O: [[u8; 4]; 2] = [[0xcf, 0xfa, 0xed, 0xfe], [0xca, 0xfe, 0xba, 0xbe]];
    let mut start = [0; 4];
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start.starts_with(b"#!") || &start == b"\x7fELF" || MACH_O.contains(&start))
}

/// What a program prints, within the size limit of a file.
pub fn output(command: &mut Command, path: &Path) -> Result<Vec<u8>> {
    let cannot_run = |cause| {
        Error::input(format!("cannot run {}: {cause}", path.display()))
            .hint("check that its first line names an interpreter that exists, and does not end in CRLF")
    };
    let mut child = command.stdout(Stdio::piped()).spawn().map_err(cannot_run)?;
    let printed = child.stdout.take().map_or(Ok(Vec::new()), |stdout| text::read_all(stdout, path));
    if printed.is_err() {
        // It may have ended by itself already.
        let _ = child.kill();
    }
    let (status, printed) = (child.wait().map_err(cannot_run)?, printed?);
    if status.success() { Ok(printed) } else { Err(Error::input(format!("{} failed ({status})", path.display()))) }
}
