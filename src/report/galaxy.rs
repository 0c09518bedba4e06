//! What `quorate galaxy` says.

use quorate_galaxy::Event;

use crate::report;

pub fn event(event: Event<'_>) {
    let titled = |name: &str, version: Option<&str>| match version {
        Some(version) => format!("{name} {version}").replace(char::is_control, " "),
        None => name.replace(char::is_control, " "),
    };
    match event {
        Event::Fetching { name } => report::note(format_args!("fetching {}", titled(name, None))),
        Event::Installed { name, version, folder } => {
            report::result(format_args!("installed {} in {}", titled(name, version), folder.display()));
        }
        Event::Kept { name, version } => report::result(format_args!("{} is already installed", titled(name, version))),
        Event::KeptOther { name, version, wanted } => report::warning(format_args!(
            "{} is installed, and stays; to replace it with {wanted}, add --force",
            titled(name, version)
        )),
    }
}
