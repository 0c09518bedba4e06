//! The operator's own account.

use std::process::Command;
use std::sync::LazyLock;

/// The name of the user that quorate runs as. `$USER` will not do: it can be stale after `su`, and is unset in
/// containers.
pub fn local_user() -> &'static str {
    static USER: LazyLock<String> = LazyLock::new(|| {
        if rustix::process::geteuid().is_root() {
            return "root".to_owned();
        }
        match Command::new("id").arg("-un").output() {
            Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout).trim().to_owned(),
            _ => std::env::var("USER").unwrap_or_default(),
        }
    });
    &USER
}
