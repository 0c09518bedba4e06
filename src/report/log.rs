//! The lines that `-v` adds: our own `tracing` events, on stderr.
//!
//! `info` is for a login, script or etcd request that has ended, `debug` for starts and exit statuses, and `trace` for
//! sizes and tunnels. An event must never hold a script's text, a key's value or a password.

use std::fmt::{self, Write};
use std::time::Instant;

use console::style;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Shows one more level of events for each `-v`.
pub fn show_events(verbosity: u8) {
    let level = match verbosity {
        0 => return,
        1 => LevelFilter::INFO,
        2 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    // This fails only if a subscriber is set already, and then the first one stays.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(Log { level, began: Instant::now() }),
    );
}

struct Log {
    level: LevelFilter,
    began: Instant,
}

impl<S: Subscriber> Layer<S> for Log {
    /// Other crates' events stay off, since those of HTTP and gRPC can hold tokens.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        *metadata.level() <= self.level && metadata.target().starts_with("quorate")
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line::default();
        event.record(&mut line);
        let Line { host, message, details, elapsed } = line;
        let text = format!("{:7.3}s {host}{message}{details}{elapsed}", self.began.elapsed().as_secs_f32());
        super::note(style(super::mask(&text).replace(char::is_control, " ")).dim().for_stderr());
    }
}

#[derive(Default)]
struct Line {
    host: String,
    message: String,
    details: String,
    elapsed: String,
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "host" => write!(self.host, "{value:?}: "),
            "message" => write!(self.message, "{value:?}"),
            "elapsed_ms" => write!(self.elapsed, " ({value:?} ms)"),
            "request" | "label" => write!(self.details, " [{value:?}]"),
            name => write!(self.details, " {name}={value:?}"),
        };
    }
}
