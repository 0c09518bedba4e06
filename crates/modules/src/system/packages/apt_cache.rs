//! apt's lists of available packages.

use std::time::Duration;

use quorate_base::error::{Error, Result};

use crate::call::lossy;
use crate::host::Fields;
use crate::system::program::{Program, ask};
use crate::{ModuleContext, Parameter};

pub const RETRIES: Parameter = Parameter::integer("update_cache_retries").default("5");
pub const RETRY_DELAY: Parameter = Parameter::integer("update_cache_retry_max_delay").default("12");

/// Prints the field `updated`: when the lists last changed.
pub const LAST_UPDATE: &str = r#"
printf '\0updated\0'
stamp=/var/lib/apt/periodic/update-success-stamp
[ -e $stamp ] || stamp=/var/lib/apt/lists
stat -c %.9Y $stamp 2>/dev/null || echo 0
"#;

/// In seconds since 1970.
pub fn time(fields: &Fields<'_>, name: &str) -> f64 {
    fields.line(name).and_then(|seconds| seconds.parse().ok()).unwrap_or_default()
}

/// Fetches the lists, and gives their new time.
pub async fn update(call: &ModuleContext) -> Result<f64> {
    let longest_delay = call.parameters.integer("update_cache_retry_max_delay").unwrap_or_default().unsigned_abs();
    let mut attempts_left = call.parameters.integer("update_cache_retries").unwrap_or_default();
    let mut delay = 1;
    loop {
        let output = Program::new("apt-get").words(["-q", "update"]).output(call).await?;
        let said = lossy(&output.stderr);
        // apt-get only warns of a source that it cannot reach.
        if output.success() && !said.contains("Failed to fetch") {
            return Ok(time(&Fields::parse(&ask(call, LAST_UPDATE, &[]).await?), "updated"));
        }
        attempts_left -= 1;
        if attempts_left <= 0 {
            return Err(Error::failed(format!("Failed to update apt cache: {}", said.trim())));
        }
        tokio::time::sleep(Duration::from_secs(delay.min(longest_delay))).await;
        delay = delay.saturating_mul(2);
    }
}
