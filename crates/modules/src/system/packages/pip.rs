use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_remote::quote;

use crate::call::{lossy, words};
use crate::host::{Fields, path};
use crate::system::program::{Program, ask};
use crate::system::shared::{echo, wants_absent};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static PIP: Module = Module::new("pip", PARAMETERS, |call| Box::pin(run(call)))
    .one_of(&[&["name", "requirements"]])
    .exclusive(&[&["name", "requirements"], &["executable", "virtualenv"]]);

const PARAMETERS: &[Parameter] = &[
    Parameter::list("name"),
    Parameter::text("version"),
    Parameter::text("requirements"),
    Parameter::text("state").choices(&["present", "absent", "latest", "forcereinstall"]).default("present"),
    Parameter::path("executable"),
    Parameter::path("virtualenv"),
    Parameter::text("virtualenv_command").default("virtualenv"),
    Parameter::text("virtualenv_python"),
    Parameter::flag("virtualenv_site_packages"),
    Parameter::text("extra_args"),
    Parameter::flag("editable"),
    Parameter::path("chdir"),
    Parameter::text("umask"),
    Parameter::flag("break_system_packages"),
];

const SURVEY: &str = r#"
[ ! -e "$1/bin/activate" ] || printf '\0environment\0'
printf '\0pip\0'
command -v pip3 || command -v pip || :"#;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let packages = packages(call)?;
    let environment = parameters.text("virtualenv").map(|directory| match parameters.text("chdir") {
        Some(base) => path::join(base, directory),
        _ => directory.to_owned(),
    });
    let printed = ask(call, SURVEY, &[environment.as_deref().unwrap_or_default()]).await?;
    let found = Fields::parse(&printed);
    let missing_environment = environment.as_deref().filter(|_| !found.has("environment"));
    if let Some(directory) = missing_environment {
        if call.check {
            return Ok(ModuleResult::new(true));
        }
        make_environment(call, directory).await?;
    }
    if packages.is_empty() && !parameters.has("requirements") {
        return Ok(ModuleResult {
            warnings: vec!["No valid name or requirements file found.".into()],
            ..ModuleResult::new(missing_environment.is_some())
        });
    }
    let pip = environment
        .as_deref()
        .map(|directory| path::join(directory, "bin/pip"))
        .or(parameters.text("executable").map(str::to_owned));
    let pip = program(
        call,
        &pip.or(found.line("pip")).ok_or_else(|| Error::failed("Unable to find any of pip3, pip to use"))?,
    )?;
    if call.check {
        return predict(call, &pip, &packages).await;
    }

    // pip reinstalls what comes from a repository or a directory every time, so its words are no guide there.
    let compares = parameters.has("requirements") || packages.iter().any(|package| package.contains("://"));
    let before = if compares { Some(freeze(call, &pip).await?) } else { None };
    let command = command(call, pip.clone(), &packages)?;
    let output = command.output(call).await?;
    let (said, complained) = (lossy(&output.stdout), lossy(&output.stderr));
    let was_absent = wants_absent(call) && [&said, &complained].iter().any(|text| text.contains("not installed"));
    if !output.success() && !was_absent {
        return Ok(command.failure(&output).with("cmd", command.command_line().to_vec()));
    }
    let changed = match before {
        Some(before) => before != freeze(call, &pip).await?,
        None => said.contains(if wants_absent(call) { "Successfully uninstalled" } else { "Successfully installed" }),
    };
    let outcome =
        ModuleResult::new(changed || missing_environment.is_some()).with("cmd", command.command_line().to_vec());
    Ok(echo(call, outcome, &["name", "version", "state", "requirements", "virtualenv"])
        .with("stdout", said)
        .with("stderr", complained))
}

/// Puts together again what was split at the commas of `django>1.11,<2` and `celery[redis,auth]`.
fn packages(call: &ModuleContext) -> Result<Vec<String>> {
    let mut packages: Vec<String> = Vec::new();
    for part in call.parameters.texts("name").iter().map(|part| part.trim()).filter(|part| !part.is_empty()) {
        match packages.last_mut() {
            Some(last)
                if part.starts_with(['<', '>', '=', '!', '~'])
                    || last.matches('[').count() > last.matches(']').count() =>
            {
                last.extend([",", part])
            }
            _ => packages.push(part.to_owned()),
        }
    }
    match (call.parameters.text("version").filter(|version| !version.is_empty()), &mut packages[..]) {
        (None, _) => {}
        (Some(_), _) if call.parameters.text("state") == Some("latest") => {
            return Err(Error::input("version is incompatible with state=latest"));
        }
        (Some(version), [only]) if !only.contains(['<', '>', '=']) => {
            only.extend([if version.starts_with(|first: char| first.is_ascii_digit()) { "==" } else { "" }, version]);
        }
        _ => return Err(Error::input("version needs exactly one name, with no version of its own")),
    }
    Ok(packages)
}

fn program(call: &ModuleContext, name: &str) -> Result<Program> {
    let parameters = &call.parameters;
    let directory = parameters.text("chdir").map_or("\"${TMPDIR:-/tmp}\"".into(), quote);
    // Packages are built under this locale, and must be able to read their own files.
    let mut program = Program::new(name).after(&format!("unset LC_ALL; cd -- {directory} || exit"));
    if let Some(mask) = parameters.text("umask") {
        u32::from_str_radix(mask, 8).map_err(|_| Error::input("umask must be an octal integer"))?;
        program = program.after(&format!("umask {mask}"));
    }
    Ok(if parameters.flag("break_system_packages") {
        program.after("export PIP_BREAK_SYSTEM_PACKAGES=1")
    } else {
        program
    })
}

async fn make_environment(call: &ModuleContext, directory: &str) -> Result<()> {
    let command = words(call.parameters.required("virtualenv_command")?)?;
    let (name, arguments) = command.split_first().ok_or_else(|| Error::input("virtualenv_command is empty"))?;
    let maker = program(call, name)?.words(arguments).option("-p", call.parameters.text("virtualenv_python"));
    maker
        .switch("--system-site-packages", call.parameters.flag("virtualenv_site_packages"))
        .words([directory])
        .change(call)
        .await
}

fn command(call: &ModuleContext, pip: Program, packages: &[String]) -> Result<Program> {
    let parameters = &call.parameters;
    let action: &[&str] = match parameters.required("state")? {
        "absent" => &["uninstall", "-y"],
        "latest" => &["install", "-U"],
        "forcereinstall" => &["install", "-U", "--force-reinstall"],
        _ => &["install"],
    };
    let pip = pip.words(action.iter().copied()).words(words(parameters.text("extra_args").unwrap_or_default())?);
    let pip = packages.iter().fold(pip, |pip, package| pip.switch("-e", parameters.flag("editable")).words([package]));
    Ok(pip.option("-r", parameters.text("requirements")))
}

async fn freeze(call: &ModuleContext, pip: &Program) -> Result<String> {
    let listing = pip.clone().words(["list", "--format=freeze"]).output(call).await?;
    Ok(lossy(&if listing.success() { listing } else { pip.clone().words(["freeze"]).run(call).await? }.stdout))
}

/// What cannot be told from the list of installed packages counts as a change.
async fn predict(call: &ModuleContext, pip: &Program, packages: &[String]) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    if parameters.has("extra_args")
        || parameters.has("requirements")
        || matches!(parameters.required("state")?, "latest" | "forcereinstall")
    {
        return Ok(ModuleResult::new(true));
    }
    let canonical = |text: &str| text.to_lowercase().replace(['_', '.'], "-").replace(' ', "");
    let installed = freeze(call, pip).await?.lines().map(canonical).collect_vec();
    let is_installed = |package: &String| {
        installed.iter().any(|line| {
            [line.as_str(), line.split("==").next().unwrap_or_default()].contains(&canonical(package).as_str())
        })
    };
    Ok(ModuleResult::new(packages.iter().any(|package| is_installed(package) == wants_absent(call))))
}
