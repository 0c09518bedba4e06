//! Lookups that run a program.

use std::io::{self, Read, Write};
use std::process::{Command, Output, Stdio};

use minijinja::Value;
use quorate_base::effects::Effect;

use super::each_term;
use crate::blocking::blocking;
use crate::call::{Builtin, Call, strict};
use crate::data::entries;
use crate::error::{Outcome, TemplateError, fail};
use crate::limits::{MAX_TEXT, check_text};
use crate::python::text;
use crate::syntax::quoted;

pub static LOOKUPS: &[Builtin] = &[
    strict("pipe", "", |terms, call| each_term(terms, |script| Ok(vec![shell(script, call)?.trim_end().into()]))),
    strict("lines", "", |terms, call| {
        each_term(terms, |script| Ok(shell(script, call)?.lines().map(Value::from).collect()))
    }),
    strict(
        "url",
        "split_lines validate_certs use_proxy username password headers timeout ca_path http_agent",
        |terms, call| {
            each_term(terms, |url| {
                let body = download(url, call)?;
                Ok(if call.flag_or("split_lines", true)? {
                    body.lines().map(Value::from).collect()
                } else {
                    vec![body.into()]
                })
            })
        },
    ),
];

/// Runs in the playbook's directory.
fn shell(script: &str, call: &Call<'_>) -> Outcome<String> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).current_dir(call.context.base_directory());
    run(&mut command, "")
}

/// curl knows the machine's certificates and proxies. Its settings go over stdin, since they can hold a password.
fn download(url: &str, call: &Call<'_>) -> Outcome<String> {
    let mut settings = vec![("url", url.to_owned()), ("connect-timeout", call.text_or("timeout", "10")?)];
    if let Some(user) = call.optional("username")? {
        settings.push(("user", format!("{}:{}", text(&user), call.text_or("password", "")?)));
    }
    for (name, value) in call.optional("headers")?.as_ref().map(entries).transpose()?.unwrap_or_default() {
        settings.push(("header", format!("{}: {}", text(&name), text(&value))));
    }
    settings.extend(call.optional("ca_path")?.map(|path| ("cacert", text(&path))));
    settings.extend(call.optional("http_agent")?.map(|agent| ("user-agent", text(&agent))));
    settings.extend((!call.flag_or("use_proxy", true)?).then(|| ("noproxy", "*".to_owned())));
    let mut command = Command::new("curl");
    command.args(["--disable", "--silent", "--show-error", "--fail", "--location", "--globoff", "--config", "-"]);
    command.args(["--speed-limit", "1", "--speed-time", &call.text_or("timeout", "10")?]);
    command.args((!call.flag_or("validate_certs", true)?).then_some("--insecure"));
    run(&mut command, &settings.iter().map(|(name, value)| format!("{name} = {}\n", quoted(value))).collect::<String>())
}

/// Closes the pipe one byte past the limit, which ends a program that would write for ever.
fn read_to_limit(pipe: Option<impl Read>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.map(|pipe| pipe.take(MAX_TEXT as u64 + 1).read_to_end(&mut bytes)).transpose()?;
    Ok(bytes)
}

fn run(command: &mut Command, input: &str) -> Outcome<String> {
    let _effect = Effect::begin();
    let finish = || {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(input.as_bytes()))?;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let (stdout, stderr) = std::thread::scope(|threads| {
            let stderr = std::thread::Builder::new().spawn_scoped(threads, || read_to_limit(stderr))?;
            let stdout = read_to_limit(stdout)?;
            if stdout.len() > MAX_TEXT {
                child.kill()?;
            }
            io::Result::Ok((stdout, stderr.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?))
        })?;
        io::Result::Ok(Output { status: child.wait()?, stdout, stderr })
    };
    let output = blocking(finish)
        .map_err(|error| TemplateError::new(format_args!("cannot run {}: {error}", command.get_program().display())))?;
    check_text(output.stdout.len().max(output.stderr.len()))?;
    if !output.status.success() {
        return fail(
            format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr))
                .trim_end_matches(['\n', ' ', ':']),
        );
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
