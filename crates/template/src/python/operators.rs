//! Python's operators. Mixing types is an error where it is one in Python: `'10' > 9` must not quietly be true.

use std::cmp::Ordering;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::format::interpolate;
use super::{as_float, as_integer, text, time, type_name};
use crate::call::integer;
use crate::data::{self, is_dictionary, is_list, items, iterate, settle, tuple};
use crate::error::{Outcome, TemplateError, fail, need};
use crate::limits::{MAX_ITEMS, check_items, check_text};

pub fn operate(left: &Value, symbol: &str, right: &Value) -> Outcome {
    let (left, right) = (&need(left.clone())?, &need(right.clone())?);
    let order = || compare(&settle(left)?, &settle(right)?);
    Ok(match symbol {
        "==" => (settle(left)? == settle(right)?).into(),
        "!=" => (settle(left)? != settle(right)?).into(),
        "<" => order()?.is_lt().into(),
        "<=" => order()?.is_le().into(),
        ">" => order()?.is_gt().into(),
        ">=" => order()?.is_ge().into(),
        "in" => contains(right, left)?.into(),
        "not in" => (!contains(right, left)?).into(),
        "~" => concatenate(&text(&settle(left)?), &text(&settle(right)?))?,
        _ => arithmetic(left, symbol, right)?.ok_or_else(|| {
            let (left, right) = (type_name(left), type_name(right));
            TemplateError::new(format_args!("unsupported operand types for {symbol}: '{left}' and '{right}'"))
        })?,
    })
}

pub fn negate(value: &Value) -> Outcome {
    match as_float(value) {
        Some(_) => operate(value, "*", &(-1).into()),
        None => fail(format_args!("bad operand type for unary -: '{}'", type_name(value))),
    }
}

pub fn compare(left: &Value, right: &Value) -> Outcome<Ordering> {
    if let (Some(left), Some(right)) = (as_integer(left), as_integer(right)) {
        Ok(left.cmp(&right))
    } else if let (Some(left), Some(right)) = (as_float(left), as_float(right)) {
        left.partial_cmp(&right).ok_or_else(|| TemplateError::new("cannot order nan"))
    } else if let (Some(left), Some(right)) = (left.as_str(), right.as_str()) {
        Ok(left.cmp(right))
    } else if let Some(order) = time::compare(left, right) {
        Ok(order)
    } else if is_list(left) && is_list(right) {
        let (left, right) = (items(left)?, items(right)?);
        let difference = left.iter().zip(&right).find(|(left, right)| left != right);
        difference.map_or(Ok(left.len().cmp(&right.len())), |(left, right)| compare(left, right))
    } else {
        fail(format_args!("cannot order '{}' and '{}'", type_name(left), type_name(right)))
    }
}

pub fn contains(container: &Value, wanted: &Value) -> Outcome<bool> {
    match (container.as_str(), wanted.as_str()) {
        (Some(text), Some(part)) => Ok(text.contains(part)),
        (Some(_), None) => fail(format_args!("'in <string>' needs a string on its left, not {}", type_name(wanted))),
        _ if is_dictionary(container) => Ok(data::item(container, wanted).is_some()),
        _ => {
            let (mut items, wanted) = (iterate(&settle(container)?)?, settle(wanted)?);
            Ok(items.any(|item| item == wanted))
        }
    }
}

fn arithmetic(left: &Value, symbol: &str, right: &Value) -> Outcome<Option<Value>> {
    if let (Some(left), Some(right)) = (as_integer(left), as_integer(right))
        && symbol != "/"
        && !(symbol == "**" && right < 0)
    {
        return integers(left, symbol, right).map(Some);
    }
    if let (Some(left), Some(right)) = (as_float(left), as_float(right)) {
        return floats(left, symbol, right).map(Some);
    }
    Ok(match (left.as_str(), symbol, right.as_str()) {
        (Some(left), "+", Some(right)) => Some(concatenate(left, right)?),
        (Some(pattern), "%", _) => {
            let right = settle(right)?;
            Some(interpolate(pattern, &if right.is_tuple() { items(&right)? } else { vec![right] })?)
        }
        (_, "+", _) if is_list(left) && is_list(right) => {
            check_items(left.len().unwrap_or(0) + right.len().unwrap_or(0))?;
            let (mut all, more) = (items(left)?, items(right)?);
            all.reserve_exact(more.len());
            all.extend(more);
            Some(like(left, all))
        }
        (_, "*", _) => match (as_integer(left), as_integer(right)) {
            (Some(times), _) => repeat(right, times)?,
            (_, Some(times)) => repeat(left, times)?,
            _ => None,
        },
        _ => time::arithmetic(left, symbol, right),
    })
}

fn concatenate(left: &str, right: &str) -> Outcome {
    check_text(left.len() + right.len())?;
    Ok([left, right].concat().into())
}

fn integers(left: i128, symbol: &str, right: i128) -> Outcome {
    if right == 0 && matches!(symbol, "//" | "%") {
        return fail("division by zero");
    }
    // Python rounds towards minus infinity, so a remainder has the sign of the divisor.
    let remainder =
        || left.checked_rem(right).map(|rest| if rest != 0 && (rest < 0) != (right < 0) { rest + right } else { rest });
    let result = match symbol {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "%" => remainder(),
        "//" => remainder().and_then(|rest| left.checked_sub(rest)?.checked_div(right)),
        _ => u32::try_from(right).ok().and_then(|exponent| left.checked_pow(exponent)),
    };
    result.map(whole).ok_or_else(|| TemplateError::new("the integer is too large"))
}

/// An integer in the narrowest form, which is the one that every reader of values knows.
pub fn whole(number: i128) -> Value {
    i64::try_from(number).map_or_else(|_| number.into(), Value::from)
}

fn floats(left: f64, symbol: &str, right: f64) -> Outcome {
    Ok(Value::from(match symbol {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "**" => left.powf(right),
        _ if right == 0.0 => return fail("division by zero"),
        "/" => left / right,
        _ => {
            let rest = left % right;
            let rest = if rest != 0.0 && (rest < 0.0) != (right < 0.0) { rest + right } else { rest };
            if symbol == "%" { rest } else { ((left - rest) / right).round() }
        }
    }))
}

fn repeat(value: &Value, times: i128) -> Outcome<Option<Value>> {
    let Some(length) = value.len().filter(|_| !is_dictionary(value)) else { return Ok(None) };
    let times = usize::try_from(times.max(0)).unwrap_or(usize::MAX);
    if length.saturating_mul(times) > MAX_ITEMS {
        return fail("the result of * is too large");
    }
    Ok(Some(match value.as_str() {
        Some(text) => text.repeat(times).into(),
        None => like(value, items(value)?.into_iter().cycle().take(length * times).collect()),
    }))
}

fn like(original: &Value, items: Vec<Value>) -> Value {
    match original.as_str() {
        Some(_) => items.iter().map(text).collect::<String>().into(),
        None if original.is_tuple() => tuple(items),
        None => items.into(),
    }
}

pub fn slice(value: &Value, start: &Value, stop: &Value, step: &Value) -> Outcome {
    let bound = |bound: &Value| (!bound.is_none()).then(|| integer(&need(bound.clone())?)).transpose();
    // A list is read where it is, since a few lines may be wanted of millions.
    let all = if value.kind() == ValueKind::Seq { value.clone() } else { items(value)?.into() };
    let step = bound(step)?.unwrap_or(1);
    if step == 0 || is_dictionary(value) {
        return fail(if step == 0 { "a slice's step cannot be zero" } else { "cannot slice a dict" });
    }
    let length = i64::try_from(all.len().unwrap_or(0)).unwrap_or(i64::MAX);
    let (lowest, highest) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let clamp = |index: i64| if index < 0 { index + length } else { index }.clamp(lowest, highest);
    let (first, end) = if step > 0 { (lowest, highest) } else { (highest, lowest) };
    let (first, end) = (bound(start)?.map_or(first, clamp), bound(stop)?.map_or(end, clamp));
    let indices = std::iter::successors(Some(first), |index| index.checked_add(step));
    let indices = indices.take_while(|index| if step > 0 { *index < end } else { *index > end });
    Ok(like(value, indices.filter_map(|index| all.get_item(&index.into()).ok()).collect()))
}

/// Python's `range`.
pub fn steps(start: i128, stop: i128, step: i128) -> Outcome<impl Iterator<Item = i128>> {
    match (stop - start + step - step.signum()).checked_div(step) {
        None => fail("the step cannot be zero"),
        Some(count) if count > MAX_ITEMS as i128 => fail("the range is too large"),
        Some(count) => Ok((0..count).map(move |index| start + index * step)),
    }
}
