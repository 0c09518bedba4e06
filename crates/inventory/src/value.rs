//! Variables and their values.

use std::fmt;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use minijinja::value::{Object, ObjectRepr, ValueKind};
use quorate_base::error::Result;

/// A plain string may hold templates. [`Unsafe`] and [`Vaulted`] text never does.
pub type Value = minijinja::Value;

pub type Vars = IndexMap<Arc<str>, Value>;

/// Text that must not be read as a template.
#[derive(Debug)]
pub struct Unsafe(pub Arc<str>);

impl Unsafe {
    pub const JSON_KEY: &str = "__ansible_unsafe";

    pub fn value(text: impl Into<Arc<str>>) -> Value {
        Value::from_object(Self(text.into()))
    }
}

impl Object for Unsafe {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        !self.0.is_empty()
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// A date or a time that YAML has without quotes, as it was written. Templates see it as Python's `date` or `datetime`.
#[derive(Debug)]
pub struct Timestamp(pub Arc<str>);

impl Object for Timestamp {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// A `!vault` scalar. It prints as its ciphertext, so only [`Vaulted::reveal`] can give the secret away.
pub struct Vaulted {
    ciphertext: Arc<str>,
    decrypt: Box<Decrypt>,
    plain: OnceLock<Result<Arc<str>>>,
}

type Decrypt = dyn Fn(&str) -> Result<String> + Send + Sync;

impl Vaulted {
    pub const JSON_KEY: &str = "__ansible_vault";

    /// `decrypt` is called once, when the value is first used.
    pub(crate) fn value(ciphertext: &str, decrypt: impl Fn(&str) -> Result<String> + Send + Sync + 'static) -> Value {
        Value::from_object(Self { ciphertext: ciphertext.into(), decrypt: Box::new(decrypt), plain: OnceLock::new() })
    }

    pub fn reveal(&self) -> Result<Arc<str>> {
        self.plain.get_or_init(|| (self.decrypt)(&self.ciphertext).map(Arc::from)).clone()
    }
}

impl fmt::Debug for Vaulted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.ciphertext)
    }
}

impl Object for Vaulted {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

/// The text of a plain, unsafe or vaulted string, decrypting the last.
pub fn text(value: &Value) -> Result<Option<Arc<str>>> {
    if let Some(vaulted) = value.downcast_object_ref::<Vaulted>() {
        return vaulted.reveal().map(Some);
    }
    Ok(value.downcast_object_ref::<Unsafe>().map(|text| text.0.clone()).or_else(|| value.to_str()))
}

/// The words that Ansible takes for true and false in settings and keywords.
pub fn boolean(word: &str) -> Option<bool> {
    match word.trim().to_lowercase().as_str() {
        "y" | "yes" | "on" | "1" | "1.0" | "true" | "t" => Some(true),
        "n" | "no" | "off" | "0" | "0.0" | "false" | "f" => Some(false),
        _ => None,
    }
}

/// The entries of a mapping, and none for any other value.
pub fn entries(value: &Value) -> impl Iterator<Item = (Value, Value)> + use<> {
    value.as_object().filter(|_| is_mapping(value)).and_then(|object| object.try_iter_pairs()).into_iter().flatten()
}

pub fn is_mapping(value: &Value) -> bool {
    value.kind() == ValueKind::Map
}

/// A mapping's key as a variable, host or group name.
pub fn name(key: &Value) -> Arc<str> {
    key.to_str().unwrap_or_else(|| key.to_string().into())
}

/// What happens when a variable is set again: Ansible's `hash_behaviour`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HashBehaviour {
    #[default]
    Replace,
    /// Mappings are merged, at every depth.
    Merge,
}

impl HashBehaviour {
    pub fn set(self, vars: &mut Vars, name: Arc<str>, value: Value) {
        let value = match self {
            Self::Merge if let Some(older) = vars.get(&name) => merge(older, value),
            _ => value,
        };
        vars.insert(name, value);
    }

    pub fn extend(self, vars: &mut Vars, newer: &Vars) {
        for (name, value) in newer {
            self.set(vars, name.clone(), value.clone());
        }
    }
}

fn merge(older: &Value, newer: Value) -> Value {
    if !is_mapping(older) || !is_mapping(&newer) {
        return newer;
    }
    let mut merged: IndexMap<Value, Value> = entries(older).collect();
    for (key, value) in entries(&newer) {
        let slot = merged.entry(key).or_default();
        *slot = merge(slot, value);
    }
    Value::from_pairs(merged)
}
