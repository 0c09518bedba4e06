//! Text for any bytes, so that a host's file can be edited as a string and written back with no byte changed.

/// Bytes that are not UTF-8 are held as the 256 private-use characters from here on.
const FIRST_STAND_IN: u32 = 0x10_FE00;

fn stood_for(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(FIRST_STAND_IN)?).ok()
}

/// Text from which [`encode`] gives back exactly these bytes.
pub fn decode(bytes: &[u8]) -> String {
    let stand_in = |byte: u8| char::from_u32(FIRST_STAND_IN + u32::from(byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match stood_for(character) {
                Some(_) => text.extend(character.to_string().bytes().filter_map(stand_in)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().copied().filter_map(stand_in));
    }
    text
}

pub fn encode(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match stood_for(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn no_byte_is_lost(front: Vec<u8>, text: String) {
            let bytes = [&front, text.as_bytes(), "\u{10FE41}é".as_bytes()].concat();
            assert_eq!(encode(&decode(&bytes)), bytes);
        }
    }
}
