//! Waiting for a program without stalling the hosts' connections.

use tokio::runtime::{Handle, RuntimeFlavor};

pub fn blocking<T>(wait: impl FnOnce() -> T) -> T {
    let is_worker = Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread);
    if is_worker { tokio::task::block_in_place(wait) } else { wait() }
}
