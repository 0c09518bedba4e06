//! `when`, `until`, `failed_when` and the like, in today's dialect and in that of 1.9.
//!
//! 1.9 pasted values into a condition and evaluated the result, so a host could run code on the operator's machine.
//! Here only the operator's own text is ever evaluated.

use minijinja::Value;
use minijinja::machinery::ast::{BinOpKind, Expr};
use minijinja::machinery::parse_expr;
use minijinja::syntax::SyntaxConfig;

use super::chains;
use super::context::{Context, on_deep_stack};
use super::data::{is_list, items, settle};
use super::error::{Outcome, fail};
use super::is_template;
use super::python::{repr, truth};
use super::render::{self, Piece, show};
use super::syntax::quoted;

pub fn holds(context: &Context, condition: &Value) -> Outcome<bool> {
    if is_list(condition) {
        return items(condition)?.iter().try_fold(true, |all, one| Ok(all && holds(context, one)?));
    }
    let Some(source) = condition.as_str().map(str::trim) else {
        return match condition.as_object() {
            Some(_) => fail("a condition must be a string or a boolean; quote it if it contains ': '"),
            None => Ok(condition.is_none() || condition.is_true()),
        };
    };
    // Data from a host that one condition reads must not restrict the other conditions of its list.
    let context = &context.untainted();
    if source.is_empty() {
        Ok(true)
    } else if !is_template(source) {
        let value = render::expression(context, source)?;
        if is_name(source) { indirect(context, source, &value) } else { Ok(value.is_true()) }
    } else {
        match render::pieces(context, source)?.as_slice() {
            [Piece::Computed(value)] => indirect(context, source, value),
            pieces => Ok(render::expression(context, &splice(context, pieces)?)?.is_true()),
        }
    }
}

/// A variable that is the whole condition may itself hold a condition, or a boolean's name.
fn indirect(context: &Context, source: &str, value: &Value) -> Outcome<bool> {
    let Some(inner) = value.as_str().map(str::trim) else { return Ok(value.is_true()) };
    if let Some(truth) = truth(value) {
        Ok(truth)
    } else if !is_condition(context, inner)? {
        Ok(value.is_true())
    } else if context.is_tainted() {
        fail(format_args!("'{source}' holds an expression that may come from a host, so it is not evaluated"))
    } else {
        Ok(context.nested(source, &quoted(inner).into(), |context| render::expression(context, inner))?.is_true())
    }
}

fn is_name(source: &str) -> bool {
    source.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

/// Tells `role == 'control'` from text such as `eu-west-1`, which parses too.
fn is_condition(context: &Context, source: &str) -> Outcome<bool> {
    match chains::check(source, true, SyntaxConfig::default()) {
        Ok(false) => Ok(decides(source)),
        Ok(true) => on_deep_stack(|| Ok(decides(source))),
        // Long output from a host is only text.
        Err(_) if context.is_tainted() => Ok(false),
        Err((error, _)) => Err(error),
    }
}

fn decides(source: &str) -> bool {
    use BinOpKind::{Eq, Gt, Gte, In, Lt, Lte, Ne, ScAnd, ScOr};
    match parse_expr(source) {
        Ok(Expr::BinOp(binary)) => matches!(binary.op, Eq | Ne | Lt | Lte | Gt | Gte | In | ScAnd | ScOr),
        Ok(Expr::UnaryOp(_)) => !source.starts_with('-'),
        Ok(Expr::Compare(_) | Expr::Test(_) | Expr::Filter(_)) => true,
        _ => false,
    }
}

/// Joins the pieces of `'{{ a }}' in {{ b }}` into an expression in which the values stay data.
fn splice(context: &Context, pieces: &[Piece]) -> Outcome<String> {
    let (mut expression, mut quote) = (String::new(), None);
    for piece in pieces {
        expression += &match piece {
            Piece::Verbatim(text) => {
                let text = show(text)?;
                quote = open_quote(quote, &text);
                text
            }
            Piece::Computed(value) if quote.is_some() => {
                show(value)?.replace('\\', "\\\\").replace('\'', "\\'").replace('"', "\\\"")
            }
            Piece::Computed(value) => match value.as_str() {
                Some(code) if !context.is_tainted() || is_word(code) => {
                    quote = open_quote(quote, code);
                    code.to_owned()
                }
                Some(_) => {
                    return fail(
                        "text that may come from a host is not evaluated: remove the {{ }} from the condition",
                    );
                }
                None => repr(&settle(value)?),
            },
        };
    }
    Ok(expression)
}

/// A number or a variable's name, which cannot call anything.
fn is_word(text: &str) -> bool {
    text.parse::<f64>().is_ok() || (is_name(text) && !matches!(text, "lookup" | "query" | "q"))
}

fn open_quote(mut quote: Option<char>, text: &str) -> Option<char> {
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(_), '\\') => drop(characters.next()),
            (Some(open), _) if open == character => quote = None,
            (None, '\'' | '"') => quote = Some(character),
            _ => {}
        }
    }
    quote
}
