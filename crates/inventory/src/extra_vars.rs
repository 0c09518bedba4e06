//! `-e`: `key=value` words, JSON or YAML, or `@file`.

use std::path::Path;

use quorate_base::error::{Error, Result};
use quorate_base::text;

use super::config::unquote;
use super::source::literal;
use super::value::HashBehaviour;
use super::{Vars, Vault, yaml};

pub fn load(arguments: &[String], overlap: HashBehaviour, vault: &Vault) -> Result<Vars> {
    let mut vars = Vars::new();
    for argument in arguments {
        let newer = if let Some(file) = argument.strip_prefix('@') {
            yaml::load_vars(&text::expand_path(file), vault)?
        } else if argument.trim_start().starts_with(['{', '[']) {
            let place = Path::new("--extra-vars");
            yaml::parse(argument, place, vault)?.to_vars(place)?
        } else {
            key_values(argument).map_err(|error| error.within("--extra-vars"))?
        };
        overlap.extend(&mut vars, &newer);
    }
    Ok(vars)
}

/// Every value is text. Errors do not repeat the words, which may be part of a password.
fn key_values(argument: &str) -> Result<Vars> {
    let pair = |(word, position): (&str, usize)| match word.split_once('=').filter(|(key, _)| !key.is_empty()) {
        Some((key, value)) => Ok((key.into(), unquote(&literal::unescape(value)).into())),
        None => Err(Error::input(format!("word {position} is not key=value"))
            .hint("quote a value that has spaces, as in -e 'key=\"a b\"', and put @ before the name of a file")),
    };
    words(argument)?.into_iter().zip(1..).map(pair).collect()
}

/// Splits at spaces that are outside quotes and Jinja blocks.
fn words(argument: &str) -> Result<Vec<&str>> {
    let (mut quote, mut blocks, mut previous) = (None, 0_usize, ' ');
    let is_separator = |character: char| {
        let pair = (std::mem::replace(&mut previous, character), character);
        match pair {
            ('\\', _) => previous = ' ',
            (_, '"' | '\'') if quote.is_none() => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ if quote.is_some() => {}
            ('{', '{' | '%' | '#') => (blocks, previous) = (blocks + 1, ' '),
            ('}' | '%' | '#', '}') => (blocks, previous) = (blocks.saturating_sub(1), ' '),
            _ => return blocks == 0 && character.is_whitespace(),
        }
        false
    };
    let words = argument.split(is_separator).filter(|word| !word.is_empty()).collect();
    if quote.is_some() || blocks > 0 { Err(Error::input("a quote or a Jinja block is not closed")) } else { Ok(words) }
}
