//! INI values, which Ansible reads as Python literals, and as text where they are none.

use itertools::Itertools;

use crate::Value;

/// Anything deeper stays text.
const MAX_DEPTH: usize = 100;

pub fn parse(text: &str) -> Value {
    let mut cursor = Cursor { rest: text, depth: 0 };
    let value = cursor.tuple().filter(|_| cursor.at_end());
    value.unwrap_or_else(|| Value::from(text))
}

struct Cursor<'a> {
    rest: &'a str,
    depth: usize,
}

impl Cursor<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start_matches([' ', '\t']);
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn at_end(&self) -> bool {
        self.rest.trim_start().chars().next().is_none_or(|next| next == '#')
    }

    fn at_close(&self) -> bool {
        self.at_end() || self.rest.trim_start().starts_with([')', ']', '}'])
    }

    /// One value, or a list if a comma follows it.
    fn tuple(&mut self) -> Option<Value> {
        let first = self.value()?;
        if self.eat(",") {
            Some([first].into_iter().chain(self.separated(Self::value)?).collect())
        } else {
            Some(first)
        }
    }

    fn separated<T>(&mut self, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.at_close() {
            items.push(item(self)?);
            if !self.eat(",") {
                break;
            }
        }
        Some(items)
    }

    fn value(&mut self) -> Option<Value> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        let value = if self.eat("[") {
            self.separated(Self::value).filter(|_| self.eat("]")).map(Value::from)
        } else if self.eat("(") {
            let inside = if self.at_close() { Some(Value::from(Vec::<Value>::new())) } else { self.tuple() };
            inside.filter(|_| self.eat(")"))
        } else if self.eat("{") {
            self.separated(Self::entry).filter(|_| self.eat("}")).and_then(mapping_or_set)
        } else {
            self.strings().or_else(|| self.word())
        };
        self.depth -= 1;
        value
    }

    fn entry(&mut self) -> Option<(Value, Option<Value>)> {
        let key = self.value().filter(|key| key.as_object().is_none())?;
        Some((key, if self.eat(":") { Some(self.value()?) } else { None }))
    }

    /// Strings side by side are one string.
    fn strings(&mut self) -> Option<Value> {
        std::iter::from_fn(|| self.string()).reduce(|joined, next| joined + &next).map(Value::from)
    }

    fn string(&mut self) -> Option<String> {
        let text = self.rest.trim_start();
        let quoted = text.strip_prefix(['r', 'R', 'u', 'U', 'b', 'B']).unwrap_or(text);
        let quote = ["'''", "\"\"\"", "'", "\""].into_iter().find(|quote| quoted.starts_with(quote))?;
        let body = &quoted[quote.len()..];
        let mut escaped = false;
        let (end, _) = body.char_indices().find(|&(position, character)| {
            let closes = !escaped && body[position..].starts_with(quote);
            escaped = !escaped && character == '\\';
            closes
        })?;
        self.rest = &body[end + quote.len()..];
        Some(if text.starts_with(['r', 'R']) { body[..end].to_owned() } else { unescape(&body[..end]) })
    }

    fn word(&mut self) -> Option<Value> {
        let negative = self.eat("-");
        let signed = negative || self.eat("+");
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find([',', ':', ')', ']', '}', '#', ' ', '\t']).unwrap_or(text.len()));
        self.rest = rest;
        match word {
            "True" | "False" if !signed => Some(Value::from(word == "True")),
            "None" if !signed => Some(Value::from(())),
            _ => number(word, if negative { -1 } else { 1 }),
        }
    }
}

/// A set becomes a list.
fn mapping_or_set(entries: Vec<(Value, Option<Value>)>) -> Option<Value> {
    if !entries.is_empty() && entries.iter().all(|(_, value)| value.is_none()) {
        return Some(entries.into_iter().map(|(key, _)| key).unique().collect());
    }
    entries.into_iter().map(|(key, value)| Some((key, value?))).collect::<Option<Vec<_>>>().map(Value::from_pairs)
}

fn number(word: &str, sign: i8) -> Option<Value> {
    if !word.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
        return None;
    }
    let word = word.to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(prefix, _)| word.starts_with(prefix));
    let (body, radix) = prefixed.map_or((&*word, 10), |(_, radix)| (word[2..].trim_start_matches('_'), radix));
    let is_digit = |character: char| character.is_digit(radix);
    if body.match_indices('_').any(|(at, _)| !body[..at].ends_with(is_digit) || !body[at + 1..].starts_with(is_digit)) {
        return None;
    }
    let digits = body.replace('_', "");
    if !digits.chars().all(is_digit) {
        return digits.parse::<f64>().ok().filter(|_| radix == 10).map(|float| Value::from(float * f64::from(sign)));
    }
    let integer = i128::from_str_radix(&digits, radix).ok()? * i128::from(sign);
    // Python 3 has no `0644`, so it stays text.
    let leading_zero = radix == 10 && digits.starts_with('0') && integer != 0;
    (!leading_zero).then(|| i64::try_from(integer).map_or_else(|_| Value::from(integer), Value::from))
}

/// Python's backslash escapes. One that means nothing is kept as written.
pub fn unescape(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, after)) = text.split_once('\\') {
        let (character, length) = escape(after).unwrap_or(('\\', 0));
        plain.push_str(before);
        plain.push(character);
        text = &after[length..];
    }
    plain + text
}

fn escape(text: &str) -> Option<(char, usize)> {
    let code = |start: usize, end: usize, radix| {
        let digits = text.get(start..end).filter(|digits| !digits.starts_with('+'))?;
        Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, end))
    };
    match text.chars().next()? {
        'x' => code(1, 3, 16),
        'u' => code(1, 5, 16),
        'U' => code(1, 9, 16),
        '0'..='7' => (1..=3).rev().find_map(|end| code(0, end, 8)),
        letter => Some(("\\'\"\x07\x08\x0c\n\r\t\x0b".chars().nth("\\'\"abfnrtv".find(letter)?)?, 1)),
    }
}
