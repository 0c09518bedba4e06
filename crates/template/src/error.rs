//! Why an expression has no value.
//!
//! An error travels in two ways: as an `Err`, and as a value in its own right, so that `a.b.c | default(x)` and a
//! list with one undefined item can be evaluated. It becomes an error as soon as anything needs the value.

use std::fmt::{self, Display};
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr};
use minijinja::{ErrorKind, Value};
use quorate_base::error::Error;

pub type Outcome<T = Value> = Result<T, TemplateError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// `default` and `is defined` catch this.
    Undefined,
    /// `x if false`, with no `else`: undefined to `default`, and empty to everything else.
    NoElse,
    /// Variables refer to each other in a circle. Nothing catches this, and the message already names them all.
    Recursion,
    /// Something has grown too large. Nothing catches this, and it fails the whole value that it is a part of.
    Limit,
    /// Nothing catches this.
    Broken,
}

#[derive(Clone, Debug)]
pub struct TemplateError {
    pub cause: Cause,
    pub message: String,
    /// Whether the message already says which variable's template failed.
    pub names_variable: bool,
}

impl TemplateError {
    pub fn with_cause(cause: Cause, message: impl Display) -> Self {
        Self { cause, message: message.to_string(), names_variable: false }
    }

    pub fn undefined(message: impl Display) -> Self {
        Self::with_cause(Cause::Undefined, message)
    }

    pub fn new(message: impl Display) -> Self {
        Self::with_cause(Cause::Broken, message)
    }

    pub fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub fn is_undefined(&self) -> bool {
        matches!(self.cause, Cause::Undefined | Cause::NoElse)
    }

    pub fn inside(value: &Value) -> Option<&Self> {
        value.downcast_object_ref()
    }
}

pub fn fail<T>(message: impl Display) -> Outcome<T> {
    Err(TemplateError::new(message))
}

/// The value, unless it stands for an error. Its items are not looked at.
pub fn need(value: Value) -> Outcome {
    match TemplateError::inside(&value) {
        Some(error) if error.cause == Cause::NoElse => Ok(Value::from("")),
        Some(error) => Err(error.clone()),
        None => Ok(value),
    }
}

/// `None` for an undefined value, while any other error stays an error.
pub fn if_defined<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(error) if error.is_undefined() => Ok(None),
        other => other.map(Some),
    }
}

/// Lets an undefined result flow on, to a `default` or to whatever needs it.
pub fn defer(outcome: Outcome) -> Outcome {
    outcome.or_else(|error| if error.is_undefined() { Ok(error.into()) } else { Err(error) })
}

pub fn is_defined(value: &Value) -> Outcome<bool> {
    match TemplateError::inside(value) {
        Some(error) if error.is_undefined() => Ok(false),
        Some(error) => Err(error.clone()),
        None => Ok(true),
    }
}

impl Display for TemplateError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for TemplateError {}

impl Object for TemplateError {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl From<TemplateError> for Value {
    fn from(error: TemplateError) -> Self {
        Self::from_object(error)
    }
}

impl From<TemplateError> for Error {
    fn from(error: TemplateError) -> Self {
        Self::input(error.message)
    }
}

impl From<Error> for TemplateError {
    fn from(error: Error) -> Self {
        match error.hint {
            Some(hint) => Self::new(format_args!("{} ({hint})", error.message)),
            None => Self::new(error.message),
        }
    }
}

impl From<TemplateError> for minijinja::Error {
    fn from(error: TemplateError) -> Self {
        let kind = if error.is_undefined() { ErrorKind::UndefinedError } else { ErrorKind::InvalidOperation };
        // Ours is kept as the source, so that its cause can be read back from minijinja's error.
        Self::new(kind, error.message.clone()).with_source(error)
    }
}

impl From<&minijinja::Error> for TemplateError {
    fn from(error: &minijinja::Error) -> Self {
        if let Some(ours) = std::error::Error::source(error).and_then(|source| source.downcast_ref::<Self>()) {
            return Self { cause: if ours.is_undefined() { Cause::Undefined } else { ours.cause }, ..ours.clone() };
        }
        match (error.kind(), error.detail()) {
            (ErrorKind::UndefinedError, Some(detail)) => Self::undefined(detail),
            (ErrorKind::InvalidOperation, Some(detail)) => Self::new(detail),
            (kind, Some(detail)) => Self::new(format_args!("{kind}: {detail}")),
            (kind, None) => Self::new(kind),
        }
    }
}

impl From<minijinja::Error> for TemplateError {
    fn from(error: minijinja::Error) -> Self {
        Self::from(&error)
    }
}
