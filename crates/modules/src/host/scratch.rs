//! A private directory on the host that lasts for several scripts.

use quorate_base::error::Result;

use crate::ModuleContext;

/// `/tmp` is often too small for an archive.
const CREATE: &str = r#"exec mktemp -d -- "${1:-${TMPDIR:-/var/tmp}}/quorate.XXXXXXXX""#;

/// Removes the directory whether or not the work succeeds. `parent` may be empty.
pub async fn with_scratch<T, Work: Future<Output = Result<T>>>(
    call: &ModuleContext,
    parent: &str,
    work: impl FnOnce(String) -> Work,
) -> Result<T> {
    let directory = call.script(CREATE, &[parent]).await?.text()?.trim_end_matches('\n').to_owned();
    let result = work(directory.clone()).await;
    let removed = call.script("chmod -R u+rwX -- \"$1\"; exec rm -rf -- \"$1\"", &[&directory]).await;
    result.and_then(|value| removed.map(|_| value))
}
