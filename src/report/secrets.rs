//! Keeps vaulted values out of everything that is printed.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use quorate_inventory::Vault;
use serde::Serialize;
use serde_json::Value;

static VAULT: OnceLock<Vault> = OnceLock::new();
static HAS_MASKED_RESULT: AtomicBool = AtomicBool::new(false);

/// From now on, whatever this vault has decrypted, or decrypts later, is masked.
pub fn hide_secrets_of(vault: &Vault) {
    VAULT.get_or_init(|| vault.clone());
}

/// Every printed line is masked anyway. Call this for a progress bar, and before wrapping or shortening text.
pub fn mask(text: &str) -> Cow<'_, str> {
    VAULT.get().map_or(Cow::Borrowed(text), |vault| vault.mask(text))
}

/// Whether a secret was taken out of what went to stdout.
pub fn has_masked_result() -> bool {
    HAS_MASKED_RESULT.load(Ordering::Relaxed)
}

pub(super) fn mask_result(text: &str) -> Cow<'_, str> {
    let masked = mask(text);
    HAS_MASKED_RESULT.fetch_or(matches!(masked, Cow::Owned(_)), Ordering::Relaxed);
    masked
}

/// Only strings are masked, so the document stays valid and keeps its keys and types.
pub(super) fn masked_json(value: &impl Serialize) -> serde_json::Result<String> {
    let text = serde_json::to_string_pretty(value)?;
    if matches!(mask(&text), Cow::Borrowed(_)) {
        return Ok(text);
    }
    let mut document = serde_json::to_value(value)?;
    mask_strings(&mut document);
    serde_json::to_string_pretty(&document)
}

fn mask_strings(value: &mut Value) {
    match value {
        Value::String(text) => *text = mask_result(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(mask_strings),
        Value::Object(fields) => fields.values_mut().for_each(mask_strings),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
