//! Random passwords. `password` keeps its own in a file, so that every later run finds the same one.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use parking_lot::Mutex;
use quorate_base::effects::Effect;
use quorate_base::path::expand_home;

use super::{Term, each_term};
use crate::call::{Builtin, Call, strict};
use crate::data::{is_list, list, one_or_many};
use crate::error::{Outcome, TemplateError, fail};
use crate::filters::{crypt, random_salt};
use crate::python::random::Random;
use crate::python::text;

const SETTINGS: &str = "length chars encrypt seed";

pub static LOOKUPS: &[Builtin] = &[
    strict("password", SETTINGS, |terms, call| {
        each_term(terms, |term| Ok(vec![password(&Term::parse(term, call, SETTINGS)?, call)?]))
    }),
    strict("random_string", RANDOM_OPTIONS, |_, call| Ok(list([random_string(call)?]))),
];

const RANDOM_OPTIONS: &str = "length lower upper numbers special min_lower min_upper min_numeric min_special \
                              override_special override_all ignore_similar_chars similar_chars base64 seed";

fn random_string(call: &Call<'_>) -> Outcome {
    let similar =
        if call.flag("ignore_similar_chars")? { call.text_or("similar_chars", "il1LoO0")? } else { String::new() };
    let special = call.text_or("override_special", "punctuation")?;
    let classes = [
        ("lower", "min_lower", "ascii_lowercase"),
        ("upper", "min_upper", "ascii_uppercase"),
        ("numbers", "min_numeric", "digits"),
        ("special", "min_special", &special),
    ];
    let (mut random, mut chosen) = (Random::new(call.optional("seed")?), Vec::new());
    let mut draw = |from: &[char], count| match (from.len(), count) {
        (0, 1..) => fail("there are no characters to choose from"),
        (length, _) => Ok((0..count).map(|_| from[random.index(length)]).collect_vec()),
    };
    let mut alphabet = call.text_or("override_all", "")?.chars().collect_vec();
    for (switch, minimum, set) in if alphabet.is_empty() { &classes[..] } else { &[] } {
        let class = characters(set).into_iter().filter(|letter| !similar.contains(*letter)).collect_vec();
        chosen.extend(draw(&class, call.count(minimum)?.unwrap_or(0))?);
        alphabet.extend(if call.flag_or(switch, true)? { class } else { Vec::new() });
    }
    chosen.extend(draw(&alphabet, call.count("length")?.unwrap_or(8).saturating_sub(chosen.len()))?);
    (1..chosen.len()).rev().for_each(|last| chosen.swap(last, random.index(last + 1)));
    let text: String = chosen.into_iter().collect();
    Ok(if call.flag("base64")? { BASE64_STANDARD.encode(text) } else { text }.into())
}

fn password(term: &Term, call: &Call<'_>) -> Outcome {
    // Hosts ask at the same time, and must all get the password that the first one made.
    static FILES: Mutex<()> = Mutex::new(());
    let _turn = FILES.lock();

    let path = call.context.base_directory().join(expand_home(&term.subject));
    let is_kept = path != Path::new("/dev/null");
    let stored = (is_kept && path.exists()).then(|| call.context.engine.read_text(&path)).transpose()?;
    let mut line = stored.as_ref().map_or_else(|| generate(term), |stored| Ok(stored.trim_end().to_owned()))?;
    let scheme = term.get("encrypt").map(text);
    if scheme.is_some() && !line.contains(" salt=") {
        line += &format!(" salt={}", random_salt(16));
    }
    if is_kept && stored.as_deref().map(str::trim_end) != Some(&line) {
        let _effect = Effect::begin();
        save(&path, &line, stored.is_some()).map_err(|error| TemplateError::new(error).within(path.display()))?;
    }
    let (password, salt) = line.rsplit_once(" salt=").unwrap_or((&line, ""));
    match scheme {
        Some(scheme) => crypt(password, &scheme, salt.split(' ').next().unwrap_or(salt), None),
        None => Ok(password.into()),
    }
}

fn generate(term: &Term) -> Outcome<String> {
    let sets = match term.get("chars") {
        Some(sets) if is_list(sets) => one_or_many(sets).iter().map(text).collect_vec(),
        // Two commas stand for one.
        Some(sets) => {
            text(sets).contains(",,").then_some(",").into_iter().chain(text(sets).split(',')).map_into().collect()
        }
        None => vec!["ascii_letters".into(), "digits".into(), ".,:-_".into()],
    };
    let alphabet = sets.iter().flat_map(|set| characters(set)).collect_vec();
    let (length, mut random) = (term.number::<u16>("length")?.unwrap_or(20), Random::new(term.get("seed").cloned()));
    if alphabet.is_empty() {
        return fail("chars is empty");
    }
    Ok((0..length).map(|_| alphabet[random.index(alphabet.len())]).collect())
}

/// A constant of Python's `string` module, or else the characters themselves.
fn characters(set: &str) -> Vec<char> {
    match set {
        "ascii_lowercase" => ('a'..='z').collect(),
        "ascii_uppercase" => ('A'..='Z').collect(),
        "ascii_letters" => ('a'..='z').chain('A'..='Z').collect(),
        "digits" => ('0'..='9').collect(),
        "octdigits" => ('0'..='7').collect(),
        "hexdigits" => ('0'..='9').chain('a'..='f').chain('A'..='F').collect(),
        "punctuation" => ('!'..='~').filter(char::is_ascii_punctuation).collect(),
        _ => set.chars().collect(),
    }
}

/// Writes a private file, whole or not at all, and never over one that another run has just made.
fn save(path: &Path, line: &str, replace: bool) -> io::Result<()> {
    if replace && quorate_inventory::Vault::is_encrypted(&std::fs::read(path)?) {
        return Err(io::Error::other("a salt must be added, but the file is encrypted"));
    }
    let directory = path.parent().unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    writeln!(file, "{line}")?;
    file.as_file().sync_all()?;
    if replace { file.persist(path) } else { file.persist_noclobber(path) }?;
    Ok(())
}
