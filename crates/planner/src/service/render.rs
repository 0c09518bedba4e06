//! Prints a host's settings in a form that can be pasted into another layout.

use itertools::Itertools;
use quorate_base::quote::quote;

use super::config::variable_name;
use super::edit::mask_secrets;
use super::quoting::{double_quoted, unit_word};
use super::{Service, text};

/// The form in which `render` prints the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// An environment file
    Env,
    /// Arguments for a shell command
    Flags,
    /// A systemd drop-in
    #[value(name = "dropin")]
    DropIn,
}

impl Service {
    pub fn render(&self, format: Format) -> String {
        let line = |(key, value): (&String, &String)| match format {
            Format::Env if text::is_plain(value) => format!("{}={value}", variable_name(key)),
            Format::Env => format!("{}={}", variable_name(key), double_quoted(value)),
            Format::Flags if text::is_plain(value) && !value.contains('[') => format!("--{key}={value}"),
            Format::Flags => format!("--{key}={}", quote(value)),
            Format::DropIn => format!("Environment={}", unit_word(&format!("{}={value}", variable_name(key)))),
        };
        let heading = if format == Format::DropIn { "[Service]\n" } else { "" };
        let separator = if format == Format::Flags { " \\\n" } else { "\n" };
        mask_secrets(&format!("{heading}{}\n", self.config.settings.iter().map(line).join(separator)))
    }
}
