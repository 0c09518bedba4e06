//! Lets the operator edit a secret, and leaves no plain text behind.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use quorate_base::error::{Error, Result};
use quorate_inventory::Config;
use tokio::signal::unix::{SignalKind, signal};
use zeroize::Zeroizing;

/// The file has a private directory, in memory if possible, so that the editor's swap and backup files go with it.
pub async fn edit(config: &Config, file: &Path, text: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
    let editor = config.get("defaults", "editor", &["EDITOR", "ANSIBLE_EDITOR"]).filter(|name| !name.is_empty());
    let editor = editor.as_deref().unwrap_or("vi");
    let in_memory = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).into_iter().chain(["/dev/shm".into()]);
    let parent = in_memory.into_iter().find(|folder| folder.is_dir()).unwrap_or_else(std::env::temp_dir);
    let session = async {
        // Ctrl-C and Ctrl-\ are for the editor.
        let _ignored = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
        let (mut terminated, mut hung_up) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        let directory = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
        let copy = directory.path().join(file.file_name().unwrap_or("secret".as_ref()));
        std::fs::write(&copy, text)?;
        let mut command = tokio::process::Command::new("/bin/sh");
        command.args(["-c", &format!("exec {editor} \"$0\"")]).arg(&copy).kill_on_drop(true);
        let status = tokio::select! {
            status = command.status() => status?,
            _ = terminated.recv() => return Err(io::ErrorKind::Interrupted.into()),
            _ = hung_up.recv() => return Err(io::ErrorKind::Interrupted.into()),
        };
        if status.success() { std::fs::read(&copy) } else { Err(io::Error::other(status.to_string())) }
    };
    let failure = |cause| Error::failed(format!("the editor `{editor}`: {cause}; {} is unchanged", file.display()));
    session.await.map(Zeroizing::new).map_err(failure)
}
