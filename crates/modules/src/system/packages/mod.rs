//! Installing and removing packages.

pub mod apk;
pub mod apt;
mod apt_cache;
pub mod apt_key;
pub mod apt_repository;
mod apt_selection;
pub mod deb822_repository;
pub mod dpkg;
pub mod facts;
mod names;
mod openpgp;
pub mod pacman;
pub mod pip;
pub mod rpm;
pub mod rpm_key;
pub mod yum_repository;
pub mod zypper;
pub mod zypper_repository;

use quorate_base::error::{Error, Result};

use super::program::ask;
use crate::call::lossy;
use crate::{Module, ModuleContext, ModuleResult, Parameter};

/// Its other parameters go to the host's package manager, which refuses those that it does not know.
pub static PACKAGE: Module =
    Module::new("package", &[Parameter::text("use").default("auto")], |call| Box::pin(run(call))).open();

/// By their databases, since a host can have another family's tools installed.
const DETECT: &str = r#"
if [ -s /var/lib/dpkg/status ] && command -v apt-get >/dev/null; then printf apt
elif [ -s /lib/apk/db/installed ]; then printf apk
elif [ -d /var/lib/pacman/local ]; then printf pacman
elif [ -d /etc/products.d ] && command -v zypper >/dev/null; then printf zypper
elif command -v dnf >/dev/null; then printf dnf
elif command -v yum >/dev/null; then printf yum
fi"#;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let manager = match call.parameters.required("use")? {
        "auto" => lossy(&ask(call, DETECT, &[]).await?),
        named => named.to_owned(),
    };
    let module = match manager.rsplit('.').next() {
        Some("apt") => &apt::APT,
        Some("dnf" | "dnf5") => &rpm::DNF,
        Some("yum") => &rpm::YUM,
        Some("apk") => &apk::APK,
        Some("pacman") => &pacman::PACMAN,
        Some("zypper") => &zypper::ZYPPER,
        _ => return Err(Error::failed("package works with apt, dnf, yum, zypper, pacman and apk only")),
    };
    let mut given = call.parameters.all().clone();
    given.shift_remove("use");
    module.run(ModuleContext { parameters: module.bind(given)?, ..call.clone() }).await
}
