//! `template`.

use std::os::unix::fs::PermissionsExt;

use quorate_base::error::{Error, Result};
use quorate_template::Syntax;

use super::copy_file;
use super::copy_file::Item;
use crate::call::unreadable;
use crate::source::Payload;
use crate::{Behaviour, Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[
    Parameter::text("src").required(),
    Parameter::path("dest").required(),
    Parameter::flag("backup"),
    Parameter::flag("follow"),
    Parameter::flag("force").default("yes"),
    Parameter::text("validate"),
    Parameter::text("output_encoding").choices(&["utf-8", "utf8", "UTF-8"]),
    Parameter::text("newline_sequence").default("\n"),
    Parameter::flag("trim_blocks").default("yes"),
    Parameter::flag("lstrip_blocks"),
    Parameter::text("block_start_string"),
    Parameter::text("block_end_string"),
    Parameter::text("variable_start_string"),
    Parameter::text("variable_end_string"),
    Parameter::text("comment_start_string"),
    Parameter::text("comment_end_string"),
];

pub static TEMPLATE: Module = Module::new("template", PARAMETERS, |call| Box::pin(run(call)))
    .probing_first()
    .file_attributes()
    .behaving(Behaviour { template_parameter: Some("src"), ..Behaviour::USUAL });

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let dest = call.parameters.required("dest")?;
    let src = call.parameters.required("src")?;
    let path = call.scope.find_file("templates", src)?;
    let scope = call.scope.with_value("template_destpath", dest.into()).with_value("template_path", src.into());
    // The probe is the same for any text of a usual size.
    let text = if call.is_prediction() { String::new() } else { call.templar.file(&path, &syntax(call)?, &scope)? };
    let mode = path.metadata().map_err(unreadable(&path))?.permissions().mode() & 0o7777;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    copy_file::place(call, dest, Item { payload: Payload::of(text.as_bytes()), name: Some(&name), mode: Some(mode) })
        .await
}

fn syntax(call: &ModuleContext) -> Result<Syntax> {
    let newline = match call.parameters.required("newline_sequence")? {
        "\n" | r"\n" => "\n",
        "\r" | r"\r" => "\r",
        "\r\n" | r"\r\n" => "\r\n",
        _ => return Err(Error::input(r"newline_sequence needs to be one of: \n, \r or \r\n")),
    };
    let mut syntax = Syntax {
        newline_sequence: newline.into(),
        trim_blocks: call.parameters.flag("trim_blocks"),
        lstrip_blocks: call.parameters.flag("lstrip_blocks"),
        ..Syntax::default()
    };
    let delimiters = [
        ("block_start_string", &mut syntax.block_start_string),
        ("block_end_string", &mut syntax.block_end_string),
        ("variable_start_string", &mut syntax.variable_start_string),
        ("variable_end_string", &mut syntax.variable_end_string),
        ("comment_start_string", &mut syntax.comment_start_string),
        ("comment_end_string", &mut syntax.comment_end_string),
    ];
    for (name, delimiter) in delimiters {
        if let Some(text) = call.parameters.text(name) {
            *delimiter = text.into();
        }
    }
    Ok(syntax)
}
