//! A set that can hold lists and dictionaries too, as Ansible's set filters can.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use minijinja::Value;

use crate::data::{is_dictionary, is_list};

#[derive(Default)]
pub struct Set(HashSet<Member>);

impl Set {
    /// Whether the value is new.
    pub fn insert(&mut self, value: &Value) -> bool {
        self.0.insert(Member(value.clone()))
    }

    pub fn contains(&self, value: &Value) -> bool {
        self.0.contains(&Member(value.clone()))
    }
}

impl<'a> FromIterator<&'a Value> for Set {
    fn from_iter<T: IntoIterator<Item = &'a Value>>(values: T) -> Self {
        Self(values.into_iter().cloned().map(Member).collect())
    }
}

#[derive(PartialEq, Eq)]
struct Member(Value);

impl Hash for Member {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Some(object) = self.0.as_object() else { return self.0.hash(state) };
        if is_list(&self.0) {
            object.try_iter().into_iter().flatten().for_each(|item| Self(item).hash(state));
        } else if is_dictionary(&self.0) {
            // A sum does not depend on the order of the keys, as minijinja's own hash does and equality does not.
            let pair = |(key, item)| {
                let mut hasher = DefaultHasher::new();
                (Self(key), Self(item)).hash(&mut hasher);
                hasher.finish()
            };
            state.write_u64(object.try_iter_pairs().into_iter().flatten().map(pair).fold(0, u64::wrapping_add));
        }
    }
}
