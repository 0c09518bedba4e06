//! Password hashes, as `/etc/shadow` and `htpasswd` hold them.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use md5::{Digest, Md5};
use sha_crypt::{Params, sha256_crypt, sha512_crypt};

use crate::call::{Builtin, strict, string};
use crate::error::{Outcome, TemplateError, fail};
use crate::python::random::Random;

const SALT_ALPHABET: &[u8] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub static FILTERS: &[Builtin] = &[strict("password_hash", "hashtype salt salt_size rounds ident", |subject, call| {
    let (password, scheme, rounds) = (string(subject)?, call.text_or("hashtype", "sha512")?, call.integer("rounds")?);
    let salt = |usual| call.text_or("salt", &random_salt(call.count("salt_size")?.unwrap_or(usual)));
    match scheme.as_str() {
        "bcrypt" | "blowfish" => bcrypt(password, &salt(22)?, rounds.unwrap_or(12), &call.text_or("ident", "2b")?),
        _ => crypt(password, &scheme, &salt(if scheme.starts_with("md5") { 8 } else { 16 })?, rounds),
    }
})];

fn bcrypt(password: &str, salt: &str, cost: i64, ident: &str) -> Outcome {
    let version = match ident {
        "2a" => bcrypt::Version::TwoA,
        "2b" => bcrypt::Version::TwoB,
        "2y" => bcrypt::Version::TwoY,
        _ => return fail("ident must be 2a, 2b or 2y"),
    };
    let lenient = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let decoder = GeneralPurpose::new(
        &base64::alphabet::BCRYPT,
        lenient.with_decode_padding_mode(DecodePaddingMode::RequireNone),
    );
    let salt = decoder.decode(salt).ok().and_then(|bytes| bytes.try_into().ok());
    let salt = salt.ok_or_else(|| TemplateError::new("the salt must be 22 letters, digits, dots and slashes"))?;
    let hash = bcrypt::hash_with_salt(password, cost.try_into().map_err(TemplateError::new)?, salt);
    Ok(hash.map_err(TemplateError::new)?.format_for_version(version).into())
}

fn md5_crypt(password: &[u8], salt: &[u8]) -> String {
    let alternate = Md5::digest([password, salt, password].concat());
    let mut input = [password, b"$1$", salt].concat();
    input.extend(alternate.iter().cycle().take(password.len()));
    let lengths =
        std::iter::successors(Some(password.len()), |length| Some(length >> 1)).take_while(|length| *length > 0);
    input.extend(lengths.map(|length| if length & 1 == 1 { 0 } else { password[0] }));
    let digest = (0..1000).fold(Md5::digest(input), |digest, round| {
        let (first, last) = if round % 2 == 1 { (password, &digest[..]) } else { (&digest[..], password) };
        let unless = |divisor: i32, part| if round % divisor == 0 { &[][..] } else { part };
        Md5::digest([first, unless(3, salt), unless(7, password), last].concat())
    });
    let order = [12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11].map(|at| digest[at]);
    order.chunks(3).flat_map(|group| letters(group.to_vec())).collect()
}

pub fn random_salt(length: usize) -> String {
    let mut random = Random::new(None);
    (0..length).map(|_| char::from(SALT_ALPHABET[random.index(SALT_ALPHABET.len())])).collect()
}

/// A hash for `/etc/shadow`.
pub fn crypt(password: &str, scheme: &str, salt: &str, rounds: Option<i64>) -> Outcome {
    if salt.len() > 16 || !salt.bytes().all(|letter| SALT_ALPHABET.contains(&letter)) {
        return fail("the salt must be at most 16 letters, digits, dots and slashes");
    }
    let scheme = scheme.trim_end_matches("_crypt");
    if scheme == "md5" {
        let salt = &salt[..salt.len().min(8)];
        return Ok(format!("$1${salt}${}", md5_crypt(password.as_bytes(), salt.as_bytes())).into());
    }
    let rounds = rounds.unwrap_or(if scheme == "sha256" { 535_000 } else { 656_000 });
    let cost = u32::try_from(rounds).ok().and_then(|rounds| Params::new(rounds).ok());
    let cost = cost.ok_or_else(|| TemplateError::new("rounds must be from 1000 to 999999999"))?;
    let (id, digest) = match scheme {
        "sha256" => (5, spell_digest(&sha256_crypt(password.as_bytes(), salt.as_bytes(), cost), <[u8]>::rotate_left)),
        "sha512" => (6, spell_digest(&sha512_crypt(password.as_bytes(), salt.as_bytes(), cost), <[u8]>::rotate_right)),
        _ => return fail(format_args!("'{scheme}' is not supported: use sha512, sha256, md5 or bcrypt")),
    };
    let rounds = if rounds == 5000 { String::new() } else { format!("rounds={rounds}$") };
    Ok(format!("${id}${rounds}{salt}${digest}").into())
}

/// crypt's base64, in which the lowest bits come first.
fn letters(bytes: Vec<u8>) -> impl Iterator<Item = char> {
    let bits = bytes.iter().rfold(0, |bits, byte| bits << 8 | usize::from(*byte));
    (0..=bytes.len()).map(move |index| char::from(SALT_ALPHABET[bits >> (6 * index) & 63]))
}

/// Takes each group's bytes from the three thirds of the digest in rotation.
fn spell_digest(digest: &[u8], rotate: fn(&mut [u8], usize)) -> String {
    let third = digest.len() / 3;
    let group = |at: usize| {
        let mut bytes = vec![digest[at + 2 * third], digest[at + third], digest[at]];
        rotate(&mut bytes, at % 3);
        bytes
    };
    (0..third).map(group).chain([digest[3 * third..].to_vec()]).flat_map(letters).collect()
}
