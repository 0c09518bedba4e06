//! File modes in the forms that playbooks write them.

use quorate_base::error::{Error, Result};
use quorate_inventory::Value;

const ALL_BITS: u32 = 0o7777;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    Bits(u32),
    Symbolic(Vec<Clause>),
    /// The mode of the file that is being copied.
    Preserve,
}

/// One step of a symbolic mode, such as `go-w`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clause {
    /// The bits that the named users own; `None` when none is named, and the umask decides.
    users: Option<u32>,
    operator: char,
    permissions: String,
}

impl Mode {
    /// An integer is the bits themselves, since YAML has already read `0644` as octal. Text is octal or symbolic.
    pub fn parse(value: &Value) -> Result<Self> {
        let text = value.to_string();
        let digits = text.trim().strip_prefix("0o").unwrap_or(text.trim());
        let radix = if value.is_integer() { 10 } else { 8 };
        let mode = match u32::from_str_radix(digits, radix) {
            Ok(bits) => (bits <= ALL_BITS).then_some(Self::Bits(bits)),
            Err(_) if text == "preserve" => Some(Self::Preserve),
            Err(_) => text.split(',').map(clauses).collect::<Option<Vec<_>>>().map(|all| Self::Symbolic(all.concat())),
        };
        mode.ok_or_else(|| Error::input(format!("`{text}` is not a file mode")).hint("write \"0644\" or u=rw,go=r"))
    }

    /// The bits of a file that now has `current`.
    pub fn applied_to(&self, current: u32, is_directory: bool, umask: u32) -> u32 {
        match self {
            Self::Bits(bits) => *bits,
            Self::Preserve => current,
            Self::Symbolic(clauses) => {
                clauses.iter().fold(current, |bits, it| it.applied_to(bits, is_directory, umask))
            }
        }
    }
}

fn clauses(text: &str) -> Option<Vec<Clause>> {
    const OPERATORS: [char; 3] = ['+', '-', '='];
    let (names, actions) = text.split_at(text.find(OPERATORS)?);
    let mut users = None;
    for name in names.chars() {
        let owned = match name {
            'u' => 0o4700,
            'g' => 0o2070,
            'o' => 0o1007,
            'a' => ALL_BITS,
            _ => return None,
        };
        users = Some(users.unwrap_or(0) | owned);
    }
    let operators = actions.chars().filter(|character| OPERATORS.contains(character));
    let clause = |(operator, permissions): (char, &str)| {
        let known = permissions.chars().all(|permission| "rwxXstugo".contains(permission));
        known.then(|| Clause { users, operator, permissions: permissions.to_owned() })
    };
    operators.zip(actions.split(OPERATORS).skip(1)).map(clause).collect()
}

impl Clause {
    fn applied_to(&self, current: u32, is_directory: bool, umask: u32) -> u32 {
        let for_everyone = |permission| match permission {
            'r' => 0o444,
            'w' => 0o222,
            'x' => 0o111,
            'X' if is_directory || current & 0o111 != 0 => 0o111,
            's' => 0o6000,
            't' => 0o1000,
            'u' => (current >> 6 & 7) * 0o111,
            'g' => (current >> 3 & 7) * 0o111,
            'o' => (current & 7) * 0o111,
            _ => 0,
        };
        let named = self.permissions.chars().map(for_everyone).fold(0, |all, bits| all | bits);
        let bits = named & self.users.unwrap_or(ALL_BITS & !umask);
        match self.operator {
            '+' => current | bits,
            '-' => current & !bits,
            _ => current & !self.users.unwrap_or(ALL_BITS) | bits,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bits(mode: impl Into<Value>, current: u32, is_directory: bool) -> u32 {
        Mode::parse(&mode.into()).unwrap().applied_to(current, is_directory, 0o022)
    }

    #[test]
    fn integers_are_bits_and_text_is_octal() {
        assert_eq!(bits(0o644, 0, false), 0o644);
        assert_eq!(bits(755, 0, false), 0o1363);
        assert_eq!(bits("755", 0, false), 0o755);
        assert_eq!(bits("2775", 0, false), 0o2775);
        assert_eq!(bits("0o600", 0, false), 0o600);
    }

    #[test]
    fn symbolic_modes_follow_chmod() {
        assert_eq!(bits("u=rwx,g=rx,o=rx", 0o4600, false), 0o755);
        assert_eq!(bits("u=rwX,go=rX", 0o600, false), 0o644);
        assert_eq!(bits("u=rwX,go=rX", 0o600, true), 0o755);
        assert_eq!(bits("g=u-w,o=", 0o704, false), 0o750);
        assert_eq!(bits("+w", 0o444, false), 0o644);
        assert_eq!(bits("g+s,o+t,a-w", 0o777, true), 0o3555);
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "rwx", "0999", "17777", "z=r", "u=q", "u=r,", "-1"] {
            assert!(Mode::parse(&text.into()).is_err(), "{text}");
        }
    }
}
