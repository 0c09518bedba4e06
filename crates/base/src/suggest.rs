//! "Did you mean".

/// The known name that is nearest to a mistyped one, if any is near. Up to two edits are allowed, or one for every
/// four characters of a long name, but never so many that half of the name is new.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let length = typed.chars().count();
    let most = length.div_ceil(4).max(2).min(length.saturating_sub(1) / 2).max(1);
    let distances = known.into_iter().map(|name| (strsim::damerau_levenshtein(typed, name), name));
    distances.filter(|(distance, _)| (1..=most).contains(distance)).min().map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_near_names_are_suggested() {
        let known = ["when", "web1", "web2", "become_user", "db"];
        for (typed, nearest) in [("wehn", "when"), ("web3", "web1"), ("becom_usr", "become_user"), ("d", "db")] {
            assert_eq!(suggest(typed, known), Some(nearest));
        }
        for typed in ["then2x", "what", "xy", "", "become_user"] {
            assert_eq!(suggest(typed, known), None, "{typed}");
        }
    }
}
