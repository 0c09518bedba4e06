//! Facts as the collectors give them.

/// Facts without their `ansible_` prefix.
pub type Facts = serde_json::Map<String, serde_json::Value>;

/// Adds the entries of one JSON object to another.
pub fn merged(
    base: serde_json::Value,
    more: impl IntoIterator<Item = (String, serde_json::Value)>,
) -> serde_json::Value {
    let mut facts = if let serde_json::Value::Object(facts) = base { facts } else { Facts::new() };
    facts.extend(more);
    facts.into()
}
