//! Host patterns and `--limit`.

use std::sync::Arc;

use indexmap::IndexSet;
use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::fnmatch;
use quorate_base::text;

use super::Inventory;
use super::address;
use super::hosts::{Limit, is_localhost};

type Selection = IndexSet<Arc<str>>;

impl Inventory {
    /// The hosts that a pattern names, within `--limit`. A name that matches nothing is a warning.
    pub fn select(&self, pattern: &str) -> Result<Vec<Arc<str>>> {
        let mut hosts = self.evaluate(&split(pattern), &|term| self.warn_unmatched(term))?;
        if let Some(limit) = &self.limit {
            let allowed = self.evaluate(&limit.terms, &|_| ())?;
            hosts.retain(|host| allowed.contains(host));
        }
        Ok(hosts.into_iter().collect())
    }

    /// The hosts that a pattern names, whatever `--limit` says, and with no warnings.
    pub fn matching(&self, pattern: &str) -> Result<Vec<Arc<str>>> {
        Ok(self.evaluate(&split(pattern), &|_| ())?.into_iter().collect())
    }

    pub fn within_limit(&self, host: &str) -> bool {
        self.limit.as_ref().is_none_or(|limit| limit.hosts.contains(host))
    }

    pub(super) fn set_limit(&mut self, pattern: &str) -> Result<()> {
        let mut terms = Vec::new();
        for term in split(pattern) {
            match term.strip_prefix('@') {
                Some(file) => {
                    let lines = text::read(&text::expand_path(file))?;
                    terms.extend(lines.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
                }
                None => terms.push(term),
            }
        }
        // Ansible takes this for every host, so an unset shell variable widens a run to the whole fleet.
        if terms.is_empty() {
            return Err(Error::input("--limit is empty").hint("to use every host, leave --limit out"));
        }
        let hosts = self.evaluate(&terms, &|term| self.warn_unmatched(term))?;
        if hosts.is_empty() {
            return Err(Error::input(format!("--limit `{pattern}` matches no host"))
                .hint("`quorate inventory --graph` lists the groups and hosts"));
        }
        self.limit = Some(Limit { terms, hosts: Arc::new(hosts.into_iter().collect()) });
        Ok(())
    }

    fn warn_unmatched(&self, term: &str) {
        self.ask.warn(&format!("no host or group matches `{term}`"));
    }

    /// Unions come first, then intersections, then exclusions, in whatever order they were written.
    fn evaluate(&self, terms: &[String], unmatched: &dyn Fn(&str)) -> Result<Selection> {
        let (filters, unions): (Vec<_>, Vec<_>) = terms.iter().partition(|term| term.starts_with(['&', '!']));
        let mut hosts = Selection::new();
        if unions.is_empty() && !filters.is_empty() {
            hosts.extend(self.hosts());
        }
        for term in unions {
            match self.hosts.get_key_value(term.as_str()) {
                Some((host, _)) => hosts.extend([host.clone()]),
                None => hosts.extend(self.term(term, unmatched)?),
            }
        }
        for filter in filters {
            let named = self.term(&filter[1..], unmatched)?;
            hosts.retain(|host| named.contains(host) == filter.starts_with('&'));
        }
        Ok(hosts)
    }

    fn term(&self, term: &str, unmatched: &dyn Fn(&str)) -> Result<Selection> {
        let (name, subscript) = Subscript::split(term);
        let matcher = Matcher::new(name)?;
        let groups = matcher.positions(&self.groups);
        let mut hosts: Selection = groups.iter().flat_map(|&group| self.names(self.members(group))).collect();
        if groups.is_empty() || name.starts_with('~') || name.contains(['.', '?', '*', '[']) {
            hosts.extend(self.names(matcher.positions(&self.hosts)));
        }
        if hosts.is_empty() && is_localhost(name) {
            let listed = self.hosts.keys().find(|host| is_localhost(host));
            hosts.insert(listed.cloned().unwrap_or_else(|| name.into()));
        }
        if hosts.is_empty() && groups.is_empty() {
            unmatched(name);
        }
        Ok(match subscript {
            Some(subscript) => subscript.apply(&hosts),
            None => hosts,
        })
    }
}

/// Commas separate terms. Without one, so do colons and spaces, except in an address or between brackets.
fn split(pattern: &str) -> Vec<String> {
    let mut bracketed = false;
    let is_separator = |character: char| {
        bracketed = character == '[' || (bracketed && character != ']');
        !bracketed && (character == ':' || character.is_whitespace())
    };
    let terms = if pattern.contains(',') {
        pattern.split(',').collect_vec()
    } else if address::parse(pattern).is_some() {
        vec![pattern]
    } else {
        pattern.split(is_separator).collect_vec()
    };
    terms.into_iter().map(str::trim).filter(|term| !term.is_empty()).map(str::to_owned).collect()
}

enum Matcher<'a> {
    Exact(&'a str),
    Expression(fancy_regex::Regex),
}

impl<'a> Matcher<'a> {
    fn new(name: &'a str) -> Result<Self> {
        let expression = match name.strip_prefix('~') {
            Some(expression) => format!("^(?:{expression})"),
            None if name.contains(['*', '?', '[']) => format!("^{}$", fnmatch::to_regex(name)),
            None => return Ok(Self::Exact(name)),
        };
        let invalid = |cause| Error::input(format!("invalid host pattern `{name}`: {cause}"));
        fancy_regex::Regex::new(&expression).map(Self::Expression).map_err(invalid)
    }

    fn positions<T>(&self, items: &indexmap::IndexMap<Arc<str>, T>) -> Vec<usize> {
        match self {
            Self::Exact(name) => items.get_index_of(*name).into_iter().collect(),
            Self::Expression(regex) => {
                items.keys().positions(|name| regex.is_match(&**name).unwrap_or(false)).collect()
            }
        }
    }
}

enum Subscript {
    /// Counts from the end when negative.
    One(isize),
    /// Includes both ends.
    Range(usize, usize),
}

impl Subscript {
    fn split(term: &str) -> (&str, Option<Self>) {
        let parts = term.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        let parts = parts.filter(|(name, _)| !name.is_empty() && !name.starts_with('~'));
        parts.and_then(|(name, inside)| Some((name, Some(Self::parse(inside)?)))).unwrap_or((term, None))
    }

    fn parse(inside: &str) -> Option<Self> {
        inside.parse().ok().map(Self::One).or_else(|| {
            let (first, last) = inside.split_once([':', '-'])?;
            Some(Self::Range(first.parse().ok()?, if last.is_empty() { usize::MAX } else { last.parse().ok()? }))
        })
    }

    fn apply(&self, hosts: &Selection) -> Selection {
        let (first, last) = match *self {
            Self::Range(first, last) => (first, last),
            Self::One(index) => {
                let position = usize::try_from(index).ok().or_else(|| hosts.len().checked_add_signed(index));
                position.map_or((1, 0), |position| (position, position))
            }
        };
        hosts.iter().take(last.saturating_add(1)).skip(first).cloned().collect()
    }
}
