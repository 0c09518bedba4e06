//! Bounds the chains of operators and of `elif` in a template, before it is parsed.
//!
//! minijinja limits how brackets and blocks nest, but not these. Each link is a level of the syntax tree, and so of
//! the stack of whatever reads that tree.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::error::TemplateError;
use super::limits::exceeded;

const LONGEST_CHAIN: usize = 1000;
/// A longer chain needs more stack than a worker thread has to spare.
const LONGEST_ON_CALLERS_STACK: usize = 32;

/// The item that is being read, in a tag or between brackets. A comma starts another.
#[derive(Default)]
struct Chain {
    links: usize,
    /// The longest chain in the item's own brackets.
    inner: usize,
    /// The longest chain among the items before it.
    earlier: usize,
}

impl Chain {
    fn longest(&self) -> usize {
        self.earlier.max(self.links + self.inner)
    }
}

/// Whether the template needs a deep stack. An error comes with its line. Syntax errors are left to the parser.
pub fn check(source: &str, is_expression: bool, syntax: SyntaxConfig) -> Result<bool, (TemplateError, usize)> {
    let (mut chain, mut outer) = (Chain::default(), Vec::new());
    // For each open `if`, how many `elif` were open before it.
    let (mut elifs, mut open_ifs) = (0, Vec::new());
    let (mut starts_block, mut is_deep) = (false, false);
    for (token, span) in tokenize(source, is_expression, syntax).map_while(Result::ok) {
        match token {
            Token::VariableEnd if is_expression => break,
            Token::VariableStart | Token::BlockStart => chain = Chain::default(),
            Token::Ident("if") if starts_block => open_ifs.push(elifs),
            Token::Ident("elif") if starts_block => elifs += 1,
            Token::Ident("endif") if starts_block => elifs = open_ifs.pop().unwrap_or(0),
            Token::Comma => chain = Chain { earlier: chain.longest(), ..Chain::default() },
            Token::BracketOpen | Token::ParenOpen | Token::BraceOpen => {
                chain.links += 1;
                outer.push(std::mem::take(&mut chain));
            }
            Token::BracketClose | Token::ParenClose | Token::BraceClose => {
                let inner = chain.longest();
                chain = outer.pop().unwrap_or_default();
                chain.inner = chain.inner.max(inner);
            }
            ref other => chain.links += usize::from(is_operator(other)),
        }
        starts_block = matches!(token, Token::BlockStart);
        let length = elifs + outer.len() + chain.longest();
        if length > LONGEST_CHAIN {
            let message = format!("more than the limit of {LONGEST_CHAIN} operators, filters or elifs are chained");
            return Err((exceeded(message), span.start_line.into()));
        }
        is_deep |= length > LONGEST_ON_CALLERS_STACK;
    }
    Ok(is_deep)
}

fn is_operator(token: &Token<'_>) -> bool {
    use Token::{Div, Dot, Eq, FloorDiv, Gt, Gte, Ident, Lt, Lte, Minus, Mod, Mul, Ne, Pipe, Plus, Pow, Tilde};
    matches!(token, Plus | Minus | Mul | Div | FloorDiv | Pow | Mod | Tilde | Dot | Pipe)
        || matches!(token, Eq | Ne | Gt | Gte | Lt | Lte | Ident("and" | "or" | "not" | "in" | "is" | "if"))
}
