//! `uri`.

use std::time::Instant;

use itertools::Itertools;
use minijinja::value::{Serde, ValueKind};
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use quorate_template as template;

use super::http::{self, Request, Response, without_password};
use crate::call::lossy;
use crate::host::{Content, HostFile, Save, Source, path, with_scratch};
use crate::source::LocalFile;
use crate::{Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[
    Parameter::text("method").default("GET"),
    Parameter::raw("body"),
    Parameter::text("body_format").choices(&["form-urlencoded", "json", "raw"]).default("raw"),
    Parameter::text("src"),
    Parameter::flag("remote_src"),
    Parameter::path("dest"),
    Parameter::path("creates"),
    Parameter::path("removes"),
    Parameter::list("status_code").default("200"),
    Parameter::flag("return_content"),
    Parameter::text("follow_redirects").choices(&["all", "no", "none", "safe", "urllib2", "yes"]).default("safe"),
    Parameter::integer("timeout").default("30"),
    Parameter::path("ca_path"),
    Parameter::path("unix_socket"),
];

pub static URI: Module = Module::new("uri", PARAMETERS, |call| Box::pin(run(call)))
    .sharing(http::PARAMETERS)
    .file_attributes()
    .exclusive(&[&["body", "src"]])
    .without_check_mode();

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let not_a_status = |text: &String| Error::input(format!("status_code: `{text}` is not a number"));
    let expected = parameters.texts("status_code");
    let expected: Vec<i32> =
        expected.iter().map(|text| text.trim().parse().map_err(|_| not_a_status(text))).try_collect()?;
    for (name, skips_if_present, reason) in [("creates", true, "exists"), ("removes", false, "does not exist")] {
        if let Some(path) = parameters.text(name)
            && HostFile::inspect(call, path, true, Content::Ignore).await?.exists() == skips_if_present
        {
            return Ok(ModuleResult::new(false).with("stdout", format!("skipped, since '{path}' {reason}")));
        }
    }

    let mut request = request(call)?;
    let body = encoded_body(call, &mut request)?;
    let src = parameters.text("src");
    let local = src.filter(|_| !parameters.flag("remote_src")).map(|src| LocalFile::find(call, src)).transpose()?;
    let source = local.as_ref().map(LocalFile::source).or(src.map(Source::Remote));
    if let Some(source) = source.or(body.as_ref().map(|body| Source::Bytes(body.as_bytes()))) {
        request.body(source);
    }

    let started = Instant::now();
    let (response, stored) = match parameters.text("dest") {
        Some(dest) => with_scratch(call, "", |scratch| store(call, request, dest, scratch, &expected)).await?,
        None => (request.send(None).await?, ModuleResult::new(false)),
    };
    let outcome = report(call, &response, stored).with("elapsed", started.elapsed().as_secs());
    match response.status.filter(|status| !expected.contains(status)) {
        Some(status) => {
            Ok(outcome.fail(format!("Status code was {status} and not {expected:?}: {}", response.message)))
        }
        None => Ok(outcome),
    }
}

fn request(call: &ModuleContext) -> Result<Request<'_>> {
    let method = call.parameters.required("method")?.to_ascii_uppercase();
    if method.is_empty() || !method.chars().all(|letter| letter.is_ascii_uppercase()) {
        return Err(Error::input("Parameter 'method' needs to be a single word in uppercase, like GET or POST."));
    }
    let mut request = Request::new(call, call.parameters.required("url")?)?;
    let has_body = call.parameters.has("body") || call.parameters.has("src");
    match method.as_str() {
        "HEAD" => request.switch("head"),
        // Left unnamed, a POST becomes a GET after a redirection, as it should.
        "POST" if has_body => {}
        "GET" if !has_body => {}
        _ => request.option("request", &method),
    }
    if !has_body && ["POST", "PUT", "PATCH"].contains(&method.as_str()) {
        request.default_header("Content-Length", "0");
    }
    let follows = match call.parameters.required("follow_redirects")? {
        "no" | "none" => false,
        "safe" => ["GET", "HEAD"].contains(&method.as_str()),
        _ => true,
    };
    if follows {
        request.switch("location");
    }
    Ok(request)
}

fn encoded_body(call: &ModuleContext, request: &mut Request) -> Result<Option<String>> {
    let format = call.parameters.required("body_format")?;
    match format {
        "json" => request.default_header("Content-Type", "application/json"),
        "form-urlencoded" => request.default_header("Content-Type", "application/x-www-form-urlencoded"),
        _ => {}
    }
    let Some(body) = call.parameters.value("body") else { return Ok(None) };
    Ok(Some(match (body.as_str(), format) {
        (Some(text), _) => text.to_owned(),
        (None, "json") => template::to_json(body, None, false),
        (None, "form-urlencoded") => form(body)?,
        (None, _) if body.is_number() => template::text(body),
        (None, _) => return Err(Error::input("a body that is not text needs body_format: json or form-urlencoded")),
    }))
}

/// Encodes a mapping or a list of pairs. A value that is a list gives one field for each item.
fn form(body: &Value) -> Result<String> {
    let invalid = |_| Error::input("a form-urlencoded body must be a mapping or a list of pairs");
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    for entry in body.try_iter().map_err(invalid)? {
        let (name, value) = match body.kind() {
            ValueKind::Map => (entry.clone(), body.get_item(&entry).map_err(invalid)?),
            _ => (entry.get_item_by_index(0).map_err(invalid)?, entry.get_item_by_index(1).map_err(invalid)?),
        };
        let values =
            if value.kind() == ValueKind::Seq { value.try_iter().map_err(invalid)?.collect() } else { vec![value] };
        for value in values.iter().filter(|value| !value.is_none()) {
            form.append_pair(&template::text(&name), &template::text(value));
        }
    }
    Ok(form.finish())
}

async fn store(
    call: &ModuleContext,
    mut request: Request<'_>,
    dest: &str,
    scratch: String,
    expected: &[i32],
) -> Result<(Response, ModuleResult)> {
    let staged = path::join(&scratch, "answer");
    let mut file = HostFile::inspect(call, dest, true, Content::Checksum).await?;
    if file.checksum.is_some() && !call.parameters.flag("force") {
        request.unless_older_than(dest).await?;
    }
    let mut response = request.send(Some(&staged)).await?;
    let is_wanted = response.status.is_none_or(|status| expected.contains(&status) && ![-1, 304].contains(&status));
    if !is_wanted || call.parameters.flag("return_content") || is_json(&response) {
        response.content = HostFile::read(call, &staged).await?.content.unwrap_or_default();
    }
    if !is_wanted {
        return Ok((response, ModuleResult::new(false).with("path", dest).describing(file.status.as_ref())));
    }
    if file.leads_to_directory {
        file = HostFile::inspect(call, &path::join(dest, &response.file_name()), true, Content::Checksum).await?;
    }
    let (save, new) =
        (Save::requested(call)?, HostFile::inspect(call, &staged, true, Content::Checksum).await?.checksum);
    let (outcome, status) = match file.checksum == new {
        true => file.adjust(call, &save.attributes).await?,
        false => file.replace(call, Source::Remote(&staged), &save).await?,
    };
    Ok((response, outcome.with("path", &file.path).describing(status.as_ref())))
}

fn is_json(response: &Response) -> bool {
    let kind = response.headers.get("content-type").and_then(|kind| kind.split([';', ',']).next()).unwrap_or_default();
    ["/json", "+json", "/javascript"].iter().any(|ending| kind.trim().to_ascii_lowercase().ends_with(ending))
}

fn report(call: &ModuleContext, response: &Response, mut outcome: ModuleResult) -> ModuleResult {
    // The server's headers must not take the place of the task's own results.
    const OURS: [&str; 7] = ["changed", "failed", "skipped", "rc", "results", "warnings", "json"];
    for (name, value) in &response.headers {
        let name = name.replace('-', "_");
        if !OURS.contains(&name.as_str()) && !name.starts_with("ansible_") {
            outcome.values.entry(name.into()).or_insert_with(|| value.into());
        }
    }
    let location = response.headers.get("location").and_then(|to| url::Url::parse(&response.url).ok()?.join(to).ok());
    if let Some(location) = location {
        outcome = outcome.with("location", location.as_str());
    }
    if let Some(json) =
        serde_json::from_slice::<serde_json::Value>(&response.content).ok().filter(|_| is_json(response))
    {
        outcome = outcome.with("json", Serde(json));
    }
    if call.parameters.flag("return_content") {
        outcome = outcome.with("content", lossy(&response.content));
    }
    if response.status.is_none_or(|status| (200..300).contains(&status)) {
        let text = response.cookies.iter().map(|(name, value)| format!("{name}={value}")).join("; ");
        outcome = outcome.with("cookies", Value::from_pairs(&response.cookies)).with("cookies_string", text);
    }
    let url = if response.redirected { &response.url } else { call.parameters.text("url").unwrap_or_default() };
    outcome
        .with("status", response.status)
        .with("msg", &response.message)
        .with("url", without_password(url))
        .with("redirected", response.redirected)
}
