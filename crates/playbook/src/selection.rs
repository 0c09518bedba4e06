//! Which tasks `--tags` and `--skip-tags` leave.

#[derive(Clone, Default)]
pub struct Tags {
    /// Empty stands for `all`.
    pub only: Vec<String>,
    pub skip: Vec<String>,
}

impl Tags {
    pub fn selects(&self, tags: &[String]) -> bool {
        let has = |list: &[String], wanted: &str| list.iter().any(|tag| tag == wanted);
        let named_in = |list: &[String]| match tags {
            [] => has(list, "untagged"),
            _ => tags.iter().any(|tag| has(list, tag)),
        };
        let (always, never) = (has(tags, "always"), has(tags, "never"));
        let by_class =
            self.only.is_empty() || has(&self.only, "all") || (has(&self.only, "tagged") && !tags.is_empty());
        let wanted = always || named_in(&self.only) || (by_class && !never);
        let skipped = if has(&self.skip, "all") {
            !always || has(&self.skip, "always")
        } else {
            named_in(&self.skip) || (has(&self.skip, "tagged") && !tags.is_empty())
        };
        wanted && !skipped
    }
}
