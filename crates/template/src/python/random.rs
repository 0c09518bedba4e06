//! The Mersenne Twister, seeded and drawn from as Python does it, so that `60 | random(seed=inventory_hostname)`
//! keeps each host's cron minute where Ansible put it.

use minijinja::Value;
use sha2::{Digest, Sha512};

use super::{as_integer, text};

const WORDS: usize = 624;

pub struct Random {
    /// `None` draws from the system's generator.
    state: Option<Box<[u32; WORDS]>>,
    position: usize,
}

impl Random {
    pub fn new(seed: Option<Value>) -> Self {
        Self { state: seed.map(|seed| initial_state(&key(&seed))), position: 0 }
    }

    /// Uniform in `0..length`, which must not be empty.
    pub fn index(&mut self, length: usize) -> usize {
        let bits = usize::BITS - length.leading_zeros();
        loop {
            let drawn = match bits.checked_sub(33) {
                None => u64::from(self.word() >> (32 - bits)),
                Some(excess) => u64::from(self.word()) | u64::from(self.word() >> (31 - excess)) << 32,
            };
            if let Some(index) = usize::try_from(drawn).ok().filter(|index| *index < length) {
                return index;
            }
        }
    }

    fn word(&mut self) -> u32 {
        let Some(state) = &mut self.state else { return rand::random() };
        let at = self.position;
        self.position = (at + 1) % WORDS;
        let joined = (state[at] & 0x8000_0000) | (state[self.position] & 0x7fff_ffff);
        state[at] = state[(at + 397) % WORDS] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        let mut word = state[at];
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }
}

/// The seed as a big number's words, lowest first. Text is followed by its SHA-512.
fn key(seed: &Value) -> Vec<u32> {
    let bytes = match as_integer(seed) {
        Some(number) => number.unsigned_abs().to_be_bytes().to_vec(),
        None => [text(seed).as_bytes(), &Sha512::digest(text(seed))].concat(),
    };
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, byte| word << 8 | u32::from(*byte));
    let mut words: Vec<u32> = bytes.rchunks(4).map(word).collect();
    words.truncate(words.iter().rposition(|word| *word != 0).map_or(1, |last| last + 1));
    words
}

fn initial_state(key: &[u32]) -> Box<[u32; WORDS]> {
    let spread = |word: u32, factor: u32| (word ^ (word >> 30)).wrapping_mul(factor);
    let mut state = Box::new([19_650_218; WORDS]);
    for at in 1..WORDS {
        state[at] = spread(state[at - 1], 1_812_433_253).wrapping_add(at as u32);
    }
    let keyed_rounds = WORDS.max(key.len());
    for (round, at) in (1..WORDS).cycle().take(keyed_rounds + WORDS - 1).enumerate() {
        state[at] = if round < keyed_rounds {
            let part = round % key.len();
            (state[at] ^ spread(state[at - 1], 1_664_525)).wrapping_add(key[part]).wrapping_add(part as u32)
        } else {
            (state[at] ^ spread(state[at - 1], 1_566_083_941)).wrapping_sub(at as u32)
        };
        if at == WORDS - 1 {
            state[0] = state[at];
        }
    }
    state[0] = 0x8000_0000;
    state
}
