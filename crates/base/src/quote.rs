//! Text as one word of a POSIX shell.

use std::fmt::Write;

/// Makes one word that the shell takes literally, wherever in a command it stands.
pub fn quote(text: &str) -> String {
    // `=` is left out: first in a command, `a=b` would be an assignment.
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./:,@%+".contains(&byte);
    if !text.is_empty() && text.bytes().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Makes a quoted format with which `printf` writes exactly these bytes. `printf` is built into the shell, so they
/// appear in no process's arguments.
pub fn printf_format(bytes: &[u8]) -> String {
    let mut format = String::with_capacity(bytes.len() + 16);
    format.push('\'');
    for (index, &byte) in bytes.iter().enumerate() {
        let looks_like_option = index == 0 && byte == b'-';
        if matches!(byte, b' '..=b'~' | b'\n') && !b"%\\'".contains(&byte) && !looks_like_option {
            format.push(char::from(byte));
        } else {
            let _ = write!(format, "\\{byte:03o}");
        }
    }
    format.push('\'');
    format
}
