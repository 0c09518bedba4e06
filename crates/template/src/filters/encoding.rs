//! Filters that encode, decode and hash.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use minijinja::Value;
use quorate_inventory::Vault;
use sha2::Digest;
use uuid::{Uuid, uuid};

use crate::call::{Builtin, Call, strict, string};
use crate::data::{finish, is_dictionary, is_list, items};
use crate::error::{Outcome, TemplateError, fail};
use crate::python::json::Style;
use crate::python::text;

const JSON_OPTIONS: &str = "indent sort_keys * ensure_ascii separators vault_to_text preprocess_unsafe";
const ANSIBLE_NAMESPACE: Uuid = uuid!("361e6d51-faec-444a-9079-341386da8e2e");

pub static FILTERS: &[Builtin] = &[
    strict("to_json", JSON_OPTIONS, |subject, call| Ok(to_json(subject, call, None, false)?.into())),
    strict("to_nice_json", JSON_OPTIONS, |subject, call| Ok(to_json(subject, call, Some(4), true)?.into())),
    strict("tojson", JSON_OPTIONS, |subject, call| {
        let escape = |json: String, letter: char| json.replace(letter, &format!("\\u{:04x}", u32::from(letter)));
        Ok("<>&'".chars().fold(to_json(subject, call, None, true)?, escape).into())
    }),
    strict("from_json", "", |subject, _| match is_list(subject) || is_dictionary(subject) {
        // JSON that a loop built as text has been read already.
        true => Ok(subject.clone()),
        false => serde_json::from_str(string(subject)?).map_err(TemplateError::new),
    }),
    strict("b64encode", "encoding", encode_base64),
    strict("b64decode", "encoding", decode_base64),
    strict("hash", "hashtype", |subject, call| hash(subject, &call.text_or("hashtype", "sha1")?)),
    strict("md5", "", |subject, _| hash(subject, "md5")),
    strict("sha1 checksum", "", |subject, _| hash(subject, "sha1")),
    strict("to_uuid", "namespace", |subject, call| {
        let namespace = call
            .optional("namespace")?
            .map(|namespace| text(&namespace).parse())
            .transpose()
            .map_err(TemplateError::new)?;
        Ok(Uuid::new_v5(&namespace.unwrap_or(ANSIBLE_NAMESPACE), text(subject).as_bytes()).to_string().into())
    }),
    strict("vault", "secret salt vault_id", |subject, call| {
        let (salt, label) =
            (call.optional("salt")?.map(|salt| text(&salt)), call.text_or("vault_id", "filter_default")?);
        Ok(Vault::seal(string(subject)?, &call.text("secret")?, salt.as_deref(), &label)?.into())
    }),
    strict("unvault", "secret vault_id", |subject, call| match string(subject)? {
        plain if !Vault::is_encrypted(plain.as_bytes()) => Ok(plain.into()),
        sealed => Ok(call.context.engine.vault().open_with(sealed, &call.text("secret")?)?.into()),
    }),
];

fn to_json(subject: &Value, call: &Call<'_>, width: Option<usize>, sort_keys: bool) -> Outcome<String> {
    let indent = match call.given("indent") {
        Some(margin) if margin.as_str().is_some() => Some(text(margin)),
        Some(_) => call.count("indent")?.map(|width| " ".repeat(width)),
        None => width.map(|width| " ".repeat(width)),
    };
    let mut style = Style::new(indent, call.flag_or("sort_keys", sort_keys)?);
    style.ensure_ascii = call.flag_or("ensure_ascii", true)?;
    if let Some(separators) = call.optional("separators")? {
        let [item, key] =
            items(&separators)?.try_into().map_err(|_| TemplateError::new("separators must be a pair"))?;
        (style.item_separator, style.key_separator) = (text(&item), text(&key));
    }
    Ok(style.dump(&finish(subject)?))
}

fn is_utf16(call: &Call<'_>) -> Outcome<bool> {
    match call.text_or("encoding", "utf-8")?.to_lowercase().replace(['-', '_'], "").as_str() {
        "utf8" | "ascii" => Ok(false),
        "utf16le" => Ok(true),
        _ => fail("the encoding must be utf-8 or utf-16-le"),
    }
}

fn bytes(subject: &Value) -> Vec<u8> {
    subject.as_bytes().map_or_else(|| text(subject).into_bytes(), Vec::from)
}

fn encode_base64(subject: &Value, call: &Call<'_>) -> Outcome {
    let wide = || text(subject).encode_utf16().flat_map(u16::to_le_bytes).collect();
    Ok(STANDARD.encode(if is_utf16(call)? { wide() } else { bytes(subject) }).into())
}

/// What is not text stays bytes, so that a key or an archive survives the trip.
fn decode_base64(subject: &Value, call: &Call<'_>) -> Outcome {
    let encoded = text(subject).replace(|letter: char| !letter.is_ascii_alphanumeric() && !"+/=".contains(letter), "");
    let decoded = STANDARD.decode(encoded).map_err(|_| TemplateError::new("this is not base64"))?;
    if is_utf16(call)? {
        let units: Vec<u16> = decoded.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
        return Ok(String::from_utf16(&units).map_err(TemplateError::new)?.into());
    }
    Ok(String::from_utf8(decoded).map_or_else(|error| Value::from_bytes(error.into_bytes()), Value::from))
}

fn hash(subject: &Value, algorithm: &str) -> Outcome {
    let bytes = bytes(subject);
    Ok(Value::from(match algorithm.to_lowercase().as_str() {
        "md5" => hex::encode(md5::Md5::digest(bytes)),
        "sha1" => hex::encode(sha1::Sha1::digest(bytes)),
        "sha224" => hex::encode(sha2::Sha224::digest(bytes)),
        "sha256" => hex::encode(sha2::Sha256::digest(bytes)),
        "sha384" => hex::encode(sha2::Sha384::digest(bytes)),
        "sha512" => hex::encode(sha2::Sha512::digest(bytes)),
        _ => {
            return fail(format_args!(
                "'{algorithm}' is not supported: use md5, sha1, sha224, sha256, sha384 or sha512"
            ));
        }
    }))
}
