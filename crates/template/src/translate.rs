//! Rewrites a parsed template so that minijinja runs it with Ansible's meaning.
//!
//! minijinja keeps the statements: loops, macros, includes and scoping. Each expression becomes calls to the few
//! filters in `runtime`, which supply Python's operators and an undefined that is strict yet chains. So
//! `{{ a.b | default(1) }}` becomes `{{ a|get("a", "b")|filter("default", 1)|emit }}`. Lines keep their numbers.

use itertools::Itertools;
use minijinja::machinery::ast::{BinOpKind, Call, CallArg, CompareOpKind, Expr, Macro, Stmt, UnaryOpKind};

use super::call::Builtin;
use super::error::{Outcome, TemplateError};
use super::program::Kind;
use super::python::mutable::is_mutating;
use super::syntax::quoted;
use super::{filters, functions, jinja_tests, lookups};

/// Each assignment can nest a variable deeper than the last. Measuring takes time, and so few cannot exhaust the stack.
const UNMEASURED_ASSIGNMENTS: usize = 50;

/// minijinja has no `varargs`, so a macro that uses them gets this many more parameters.
const MOST_VARARGS: usize = 32;

pub fn builtin(kind: Kind, name: &str) -> Outcome<&'static Builtin> {
    match kind {
        Kind::Filter => filters::find(name),
        Kind::Test => jinja_tests::find(name),
        Kind::Lookup => lookups::find(name),
    }
}

#[derive(Default)]
pub struct Translation {
    pub source: String,
    /// It calls `append` or the like, so its variables must be mutable.
    pub mutates: bool,
    /// It has macros, includes or recursive loops, which can nest deeply.
    pub recurses: bool,
    pub loops: bool,
    /// The filters, tests and lookups that are not built in, with their lines.
    pub unknown: Vec<(usize, Kind, String, TemplateError)>,
}

#[derive(Default)]
struct Translator<'a> {
    translation: Translation,
    newline: &'a str,
    /// Whether output is wanted as text, rather than as values of their own types.
    textual: bool,
    macros: Vec<String>,
    assignments: usize,
    line: usize,
}

pub fn template(root: &Stmt<'_>, newline: &str, textual: bool) -> Translation {
    let mut translator = Translator { newline, textual, line: 1, ..Translator::default() };
    translator.statement(root);
    translator.translation
}

pub fn expression(root: &Expr<'_>) -> Translation {
    let mut translator = Translator::default();
    let expression = translator.expression(root);
    Translation { source: format!("{{{{ {expression}|emit }}}}"), ..translator.translation }
}

impl Translator<'_> {
    fn statement(&mut self, statement: &Stmt<'_>) {
        self.translation.recurses |= match statement {
            Stmt::ForLoop(each) => each.recursive,
            Stmt::Macro(_) | Stmt::Include(_) | Stmt::Import(_) | Stmt::FromImport(_) | Stmt::Extends(_) => true,
            _ => false,
        };
        match statement {
            Stmt::Template(template) => self.statements(&template.children),
            Stmt::EmitRaw(text) => {
                let (text, filter) =
                    (text.raw.replace('\n', self.newline), if self.textual { "" } else { "|verbatim" });
                self.translation.source += &format!("{{{{ {}{filter} }}}}", quoted(&text));
            }
            Stmt::EmitExpr(emit) => {
                let (value, filter) = (self.expression(&emit.expr), if self.textual { "show" } else { "emit" });
                let padding = self.advance(emit.span().start_line);
                self.translation.source += &format!("{{{{{padding} {value}|{filter} }}}}");
            }
            Stmt::ForLoop(each) => {
                self.translation.loops = true;
                let mut head = format!("for {} in {}|each", target(&each.target), self.expression(&each.iter));
                if let Some(condition) = &each.filter_expr {
                    head += &format!(" if {}|need", self.expression(condition));
                }
                self.tag(each.span().start_line, &(head + if each.recursive { " recursive" } else { "" }));
                self.branches(&each.body, &each.else_body, "endfor");
            }
            Stmt::IfCond(choice) => {
                let head = format!("if {}|need", self.expression(&choice.expr));
                self.tag(choice.span().start_line, &head);
                // An `elif` is parsed as an `if` inside an `else`, and minijinja limits how deep those may be written.
                let mut choice = choice;
                while let [Stmt::IfCond(next)] = &choice.false_body[..] {
                    self.statements(&choice.true_body);
                    let head = format!("elif {}|need", self.expression(&next.expr));
                    self.tag(next.span().start_line, &head);
                    choice = next;
                }
                self.branches(&choice.true_body, &choice.false_body, "endif");
            }
            Stmt::WithBlock(with) => {
                let pairs = with.assignments.iter().map(|(name, value)| self.assignment(name, value)).join(", ");
                self.tag(with.span().start_line, &format!("with {pairs}"));
                self.branches(&with.body, &[], "endwith");
            }
            Stmt::Set(set) => {
                let assignment = self.assignment(&set.target, &set.expr);
                self.tag(set.span().start_line, &format!("set {assignment}"));
            }
            Stmt::SetBlock(set) => {
                let filters = set.filter.as_ref().map(|chain| self.expression(chain)).unwrap_or_default();
                self.captured(set.span().start_line, &format!("set {}{filters}", target(&set.target)), &set.body);
            }
            Stmt::Do(call) => {
                let call_text = self.call(&call.call);
                self.tag(call.span().start_line, &format!("set __ = {call_text}|need"));
            }
            Stmt::Macro(definition) => {
                self.macros.push(definition.name.to_owned());
                let head = format!("macro {}({})", definition.name, self.parameters(definition));
                let start = self.translation.source.len();
                self.captured(definition.span().start_line, &head, &definition.body);
                self.add_varargs(start, &head);
            }
            Stmt::Import(import) => {
                let head = format!("import {}|locate as {}", self.expression(&import.expr), target(&import.name));
                self.tag(import.span().start_line, &head);
            }
            Stmt::FromImport(import) => {
                let names = import.names.iter().map(|(name, alias)| (name, alias.as_ref().unwrap_or(name)));
                self.macros.extend(names.clone().map(|(_, alias)| target(alias)));
                let names = names.map(|(name, alias)| format!("{} as {}", target(name), target(alias))).join(", ");
                let head = format!("from {}|locate import {names}", self.expression(&import.expr));
                self.tag(import.span().start_line, &head);
            }
            Stmt::Continue(_) => self.tag(0, "continue"),
            Stmt::Break(_) => self.tag(0, "break"),
            // The rest write text straight to the output, where native types have to catch it as one value.
            _ if !self.textual => self.captured(0, "filter emit", std::slice::from_ref(statement)),
            Stmt::AutoEscape(block) => {
                let head = format!("filter escape_if({}|need)", self.expression(&block.enabled));
                self.captured(block.span().start_line, &head, &block.body);
            }
            Stmt::FilterBlock(block) => {
                let head = format!("filter need{}|show", self.expression(&block.filter));
                self.captured(block.span().start_line, &head, &block.body);
            }
            Stmt::Block(block) => self.captured(block.span().start_line, &format!("block {}", block.name), &block.body),
            Stmt::Extends(extends) => {
                let head = format!("extends {}|locate", self.expression(&extends.name));
                self.tag(extends.span().start_line, &head);
            }
            Stmt::Include(include) => {
                let tail = if include.ignore_missing { "(true) ignore missing" } else { "" };
                let head = format!("include {}|locate{tail}", self.expression(&include.name));
                self.tag(include.span().start_line, &head);
            }
            Stmt::CallBlock(block) => {
                let (parameters, arguments) = (self.parameters(&block.macro_decl), self.arguments(&block.call.args));
                let head = format!("call({parameters}) {}({})", target(&block.call.expr), arguments.join(", "));
                self.captured(block.span().start_line, &head, &block.macro_decl.body);
            }
        }
    }

    fn statements(&mut self, statements: &[Stmt<'_>]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn branches(&mut self, body: &[Stmt<'_>], otherwise: &[Stmt<'_>], end: &str) {
        self.statements(body);
        if !otherwise.is_empty() {
            self.tag(0, "else");
            self.statements(otherwise);
        }
        self.tag(0, end);
    }

    /// A block whose body becomes text.
    fn captured(&mut self, line: u16, head: &str, body: &[Stmt<'_>]) {
        self.tag(line, head);
        let textual = std::mem::replace(&mut self.textual, true);
        self.branches(body, &[], &format!("end{}", head.split([' ', '(']).next().unwrap_or_default()));
        self.textual = textual;
    }

    /// Amends the macro that was just written from `start` on, if it reads `varargs`.
    fn add_varargs(&mut self, start: usize, head: &str) {
        let source = &mut self.translation.source;
        let Some(at) = source[start..].find(head).filter(|_| source[start..].contains("varargs|get(")) else { return };
        let names = || (0..MOST_VARARGS).map(|index| format!("__{index}"));
        let (comma, parameters) =
            (if head.ends_with("()") { "" } else { ", " }, names().map(|name| name + "=__").join(", "));
        let end = start + at + head.len() - 1;
        source.insert_str(end, &format!("{comma}{parameters}) %}}{{% set varargs = [{}]|given(", names().join(", ")));
    }

    fn tag(&mut self, line: u16, content: &str) {
        let padding = self.advance(line);
        self.translation.source += &format!("{{%{padding} {content} %}}");
    }

    fn advance(&mut self, line: u16) -> String {
        let missing = usize::from(line).saturating_sub(self.line);
        self.line += missing;
        "\n".repeat(missing)
    }

    fn assignment(&mut self, name: &Expr<'_>, value: &Expr<'_>) -> String {
        let check = if matches!(name, Expr::List(_)) { "|each" } else { "" };
        let admissions = namespaces(name).iter().map(|namespace| format!("|admit({namespace})")).join("");
        self.assignments += 1;
        let measure = if self.assignments > UNMEASURED_ASSIGNMENTS { "|measure" } else { "" };
        format!("{} = {}{check}{measure}|store{admissions}", target(name), self.expression(value))
    }

    fn parameters(&mut self, definition: &Macro<'_>) -> String {
        let required = definition.args.len() - definition.defaults.len();
        let parameter = |(index, name): (usize, _)| match index.checked_sub(required) {
            Some(default) => format!("{}={}", target(name), self.expression(&definition.defaults[default])),
            None => target(name),
        };
        definition.args.iter().enumerate().map(parameter).join(", ")
    }

    /// The result can always take a further `|filter` without parentheses.
    fn expression(&mut self, expression: &Expr<'_>) -> String {
        match expression {
            Expr::Const(constant) => constant.value.as_str().map_or_else(|| format!("{:?}", constant.value), quoted),
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => self.path(expression, Vec::new()),
            Expr::Slice(slice) => {
                let bounds = [&slice.start, &slice.stop, &slice.step];
                let bounds = bounds.map(|bound| bound.as_ref().map_or("none".into(), |bound| self.expression(bound)));
                format!("{}|slice({})", self.expression(&slice.expr), bounds.join(", "))
            }
            Expr::UnaryOp(unary) => match unary.op {
                UnaryOpKind::Not => format!("(not {}|need)", self.expression(&unary.expr)),
                UnaryOpKind::Neg => format!("{}|negate", self.expression(&unary.expr)),
            },
            Expr::BinOp(binary) => {
                let (left, right) = (self.expression(&binary.left), self.expression(&binary.right));
                match operator(binary.op) {
                    // A chain shares one pair of parentheses, since minijinja limits how deep those nest.
                    word @ ("and" | "or") if matches!(&binary.left, Expr::BinOp(left) if operator(left.op) == word) => {
                        format!("{}|need {word} {right})", left.strip_suffix(')').unwrap_or(&left))
                    }
                    word @ ("and" | "or") => format!("({left}|need {word} {right})"),
                    symbol => format!("{left}|operate(\"{symbol}\", {right})"),
                }
            }
            Expr::Compare(chain) => {
                let operands = chain.ops.iter().map(|link| &link.expr);
                let operands =
                    [&chain.expr].into_iter().chain(operands).map(|each| self.expression(each)).collect_vec();
                let links = chain.ops.iter().zip(operands.iter().tuple_windows());
                let mut links =
                    links.map(|(link, (left, right))| format!("{left}|operate({:?}, {right})", comparison(link.op)));
                format!("({})", links.join(" and "))
            }
            Expr::IfExpr(choice) => {
                let otherwise =
                    choice.false_expr.as_ref().map_or("none|no_else".into(), |other| self.expression(other));
                let (value, test) = (self.expression(&choice.true_expr), self.expression(&choice.test_expr));
                format!("({value} if {test}|need else {otherwise})")
            }
            Expr::Filter(filter) => {
                let subject = filter.expr.as_ref().map(|subject| self.expression(subject)).unwrap_or_default();
                self.check_filter(expression, filter.name, &filter.args);
                self.apply(&subject, "filter", filter.name, &filter.args)
            }
            Expr::Test(test) => {
                let subject = self.expression(&test.expr);
                self.note(expression, Kind::Test, Some(test.name));
                self.apply(&subject, "test", test.name, &test.args)
            }
            Expr::Call(call) => self.call(call),
            Expr::List(list) => format!("[{}]", list.items.iter().map(|item| self.expression(item)).join(", ")),
            Expr::Tuple(tuple) => format!("({})", tuple.items.iter().map(|item| self.expression(item) + ",").join("")),
            Expr::Map(map) => {
                let pair = |(key, value)| format!("{}|need: {}", self.expression(key), self.expression(value));
                format!("({{{}}})", map.keys.iter().zip(&map.values).map(pair).join(", "))
            }
        }
    }

    /// `a.b[c]` is one call, so that only the part of `a` that it names is templated.
    fn path(&mut self, expression: &Expr<'_>, mut keys: Vec<String>) -> String {
        let (base, name) = match expression {
            Expr::GetAttr(attribute) => {
                keys.push(quoted(attribute.name));
                return self.path(&attribute.expr, keys);
            }
            Expr::GetItem(item) => {
                keys.push(self.expression(&item.subscript_expr));
                return self.path(&item.expr, keys);
            }
            Expr::Var(variable) => (variable.id.to_owned(), quoted(variable.id)),
            other => (self.expression(other), "none".to_owned()),
        };
        format!("{base}|get({})", [&name].into_iter().chain(keys.iter().rev()).join(", "))
    }

    fn call(&mut self, call: &Call<'_>) -> String {
        let callee = match &call.expr {
            Expr::Var(function)
                if functions::exists(function.id) && !self.macros.iter().any(|own| own == function.id) =>
            {
                if let ("lookup" | "query" | "q", Some(name)) = (function.id, constant(&call.args, 0)) {
                    self.note(&call.expr, Kind::Lookup, Some(name));
                }
                return self.apply("none", "function", function.id, &call.args);
            }
            Expr::Var(function) => function.id.to_owned(),
            Expr::GetAttr(method) if target(&method.expr) == "self" => target(&call.expr),
            Expr::GetAttr(method) => {
                self.translation.mutates |= is_mutating(method.name);
                let subject = self.expression(&method.expr);
                return self.apply(&subject, "method", method.name, &call.args);
            }
            other => format!("({}|need)", self.expression(other)),
        };
        format!("{callee}({})", self.arguments(&call.args).join(", "))
    }

    fn apply(&mut self, subject: &str, kind: &str, name: &str, arguments: &[CallArg<'_>]) -> String {
        format!("{subject}|{kind}({})", [quoted(name)].into_iter().chain(self.arguments(arguments)).join(", "))
    }

    fn arguments(&mut self, arguments: &[CallArg<'_>]) -> Vec<String> {
        let argument = |argument: &CallArg<'_>| match argument {
            CallArg::Pos(value) => self.expression(value),
            CallArg::Kwarg(name, value) => format!("{name}={}", self.expression(value)),
            CallArg::PosSplat(values) => format!("*{}|each", self.expression(values)),
            CallArg::KwargSplat(values) => format!("**{}|need", self.expression(values)),
        };
        arguments.iter().map(argument).collect()
    }

    fn check_filter(&mut self, place: &Expr<'_>, name: &str, arguments: &[CallArg<'_>]) {
        self.note(place, Kind::Filter, Some(name));
        match name {
            "map" => self.note(place, Kind::Filter, constant(arguments, 0)),
            "select" | "reject" => self.note(place, Kind::Test, constant(arguments, 0)),
            "selectattr" | "rejectattr" => self.note(place, Kind::Test, constant(arguments, 1)),
            _ => {}
        }
    }

    fn note(&mut self, place: &Expr<'_>, kind: Kind, name: Option<&str>) {
        if let Some((name, Err(error))) = name.map(|name| (name, builtin(kind, name))) {
            self.translation.unknown.push((place.span().start_line.into(), kind, name.to_owned(), error));
        }
    }
}

fn constant<'a>(arguments: &'a [CallArg<'_>], position: usize) -> Option<&'a str> {
    match arguments.get(position)? {
        CallArg::Pos(Expr::Const(constant)) => constant.value.as_str(),
        _ => None,
    }
}

/// A name, a dotted name or a tuple of them, as it was written.
fn target(expression: &Expr<'_>) -> String {
    match expression {
        Expr::Var(variable) => variable.id.to_owned(),
        Expr::GetAttr(attribute) => format!("{}.{}", target(&attribute.expr), attribute.name),
        Expr::List(names) => format!("({})", names.items.iter().map(|name| target(name) + ",").join("")),
        _ => String::new(),
    }
}

/// The namespaces whose attributes an assignment sets.
fn namespaces(assigned: &Expr<'_>) -> Vec<String> {
    match assigned {
        Expr::GetAttr(attribute) => vec![target(&attribute.expr)],
        Expr::List(names) => names.items.iter().flat_map(namespaces).collect(),
        _ => Vec::new(),
    }
}

fn operator(kind: BinOpKind) -> &'static str {
    match kind {
        BinOpKind::Eq => "==",
        BinOpKind::Ne => "!=",
        BinOpKind::Lt => "<",
        BinOpKind::Lte => "<=",
        BinOpKind::Gt => ">",
        BinOpKind::Gte => ">=",
        BinOpKind::ScAnd => "and",
        BinOpKind::ScOr => "or",
        BinOpKind::Add => "+",
        BinOpKind::Sub => "-",
        BinOpKind::Mul => "*",
        BinOpKind::Div => "/",
        BinOpKind::FloorDiv => "//",
        BinOpKind::Rem => "%",
        BinOpKind::Pow => "**",
        BinOpKind::Concat => "~",
        BinOpKind::In => "in",
    }
}

fn comparison(kind: CompareOpKind) -> &'static str {
    match kind {
        CompareOpKind::Eq => "==",
        CompareOpKind::Ne => "!=",
        CompareOpKind::Lt => "<",
        CompareOpKind::Lte => "<=",
        CompareOpKind::Gt => ">",
        CompareOpKind::Gte => ">=",
        CompareOpKind::In => "in",
        CompareOpKind::NotIn => "not in",
    }
}
