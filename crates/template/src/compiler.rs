//! Compiles each distinct template once.

use std::collections::HashMap;
use std::error::Error as _;
use std::iter::successors;
use std::path::Path;
use std::sync::Arc;

use minijinja::machinery::{parse, parse_expr};
use minijinja::{AutoEscape, Environment, ErrorKind, Value};
use parking_lot::RwLock;

use super::chains;
use super::context::on_deep_stack;
use super::error::{Outcome, TemplateError};
use super::limits::{Output, exceeded};
use super::program::{Form, Program};
use super::runtime;
use super::syntax::{Syntax, protect_backslashes};
use super::translate::{self, Translation};

#[derive(Default)]
struct Programs {
    by_source: HashMap<Form, HashMap<Box<str>, Arc<Program>>>,
    all: Vec<Arc<Program>>,
}

impl Programs {
    fn named(&self, name: &str) -> Option<&Arc<Program>> {
        self.all.get(name.parse::<usize>().ok()?)
    }
}

pub struct Compiler {
    environment: Environment<'static>,
    programs: Arc<RwLock<Programs>>,
}

impl Compiler {
    pub fn new() -> Self {
        let programs = Arc::new(RwLock::new(Programs::default()));
        let mut environment = Environment::empty();
        environment.set_debug(false);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_loader({
            let programs = programs.clone();
            move |name: &str| {
                let programs = programs.read();
                Ok(programs.named(name).map(|program| program.translated.clone()))
            }
        });
        runtime::install(&mut environment);
        Self { environment, programs }
    }

    pub fn compile(&self, source: &str, form: &Form) -> Outcome<Arc<Program>> {
        let programs = self.programs.read();
        if let Some(program) = programs.by_source.get(form).and_then(|known| known.get(source)) {
            return Ok(program.clone());
        }
        drop(programs);

        let program = build(source, form)?;
        let mut programs = self.programs.write();
        let program = Arc::new(Program { name: programs.all.len().to_string(), ..program });
        programs.all.push(program.clone());
        programs.by_source.entry(form.clone()).or_default().insert(source.into(), program.clone());
        Ok(program)
    }

    pub fn execute(&self, program: &Program, root: Value) -> Outcome<String> {
        let (template, mut output) = (self.environment.get_template(&program.name), Output::default());
        let rendered = template.and_then(|template| template.render_captured_to(root, &mut output).map(drop));
        rendered.map_err(|error| match (error.kind(), error.source(), &program.path) {
            (ErrorKind::WriteFailure, Some(too_long), Some(path)) => exceeded(too_long).within(path.display()),
            _ => self.explain(&error),
        })?;
        String::from_utf8(output.0).map_err(TemplateError::new)
    }

    /// The innermost cause, at its place in the operator's file.
    fn explain(&self, error: &minijinja::Error) -> TemplateError {
        let chain = successors(Some(error), |&error| error.source()?.downcast_ref::<minijinja::Error>());
        let cause = chain.last().unwrap_or(error);
        let programs = self.programs.read();
        match cause.name().and_then(|name| programs.named(name)) {
            Some(program) => locate(cause.into(), program.path.as_deref(), program.header_lines, cause.line()),
            None => cause.into(),
        }
    }
}

fn build(source: &str, form: &Form) -> Outcome<Program> {
    let (path, mut syntax) = match form {
        Form::File(path, syntax) => (Some(path.as_path()), (**syntax).clone()),
        _ => (None, Syntax::default()),
    };
    let body = syntax.read_header(source).map_err(|error| locate(error, path, 0, None))?;
    let header_lines = usize::from(body.len() < source.len());
    let body = body.replace("\r\n", "\n");
    let trailing_newlines = body.len() - body.trim_end_matches('\n').len();
    let body = if *form == Form::Inline && body.contains('\\') { protect_backslashes(&body) } else { body };

    let configuration = syntax.configuration()?;
    let is_deep = chains::check(&body, *form == Form::Expression, configuration.clone())
        .map_err(|(error, line)| locate(error, path, header_lines, Some(line)))?;
    let read = || {
        let translation = match form {
            Form::Expression => parse_expr(&body).map(|root| translate::expression(&root)),
            _ => parse(&body, "", configuration)
                .map(|root| translate::template(&root, &syntax.newline_sequence, path.is_some())),
        };
        translation.map_err(|error| locate((&error).into(), path, header_lines, error.line()))
    };
    let Translation { source: translated, mutates, recurses, loops, unknown } =
        if is_deep { on_deep_stack(read) } else { read() }?;
    let unknown = unknown
        .into_iter()
        .map(|(line, kind, name, error)| (kind, name, locate(error, path, header_lines, Some(line))))
        .collect();
    let path = path.map(Path::to_owned);
    Ok(Program {
        name: String::new(),
        syntax,
        trailing_newlines,
        is_blank: trailing_newlines == body.len(),
        mutates,
        recurses: recurses || is_deep,
        loops,
        unknown,
        path,
        header_lines,
        translated,
    })
}

fn locate(error: TemplateError, path: Option<&Path>, header_lines: usize, line: Option<usize>) -> TemplateError {
    match path {
        Some(path) => error.within(format_args!("{}:{}", path.display(), header_lines + line.unwrap_or(1))),
        None => error,
    }
}
