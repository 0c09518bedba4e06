use itertools::Itertools;
use quorate_base::error::Result;

use crate::host::Fields;
use crate::system::program::{Program, ask};
use crate::system::shared::{STATE, echo, joined, operand, single_line, wants_absent, write_or_remove};
use crate::{Attributes, HostFile, Module, ModuleContext, ModuleResult, Parameter};

pub static MODPROBE: Module = Module::new("modprobe", PARAMETERS, |call| Box::pin(run(call))).partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required(),
    STATE,
    Parameter::text("params").default(""),
    Parameter::text("persistent").choices(&["disabled", "present"]),
];

/// The kernel spells a module's name with underscores, and its file may have dashes.
const SURVEY: &str = r#"
read -r release </proc/sys/kernel/osrelease
printf '\0loaded\0'
cut -d ' ' -f 1 /proc/modules 2>/dev/null
sed 's|.*/||; s|\.ko.*||; s|-|_|g' "/lib/modules/$release/modules.builtin" 2>/dev/null
printf '\0boot\0'
cat /etc/modules-load.d/*.conf /etc/modprobe.d/*.conf 2>/dev/null || :"#;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let (name, options) = (operand(call, "name")?, single_line("params", call.parameters.required("params")?)?);
    let printed = ask(call, SURVEY, &[]).await?;
    let [loaded, boot] = ["loaded", "boot"].map(|field| Fields::parse(&printed).line(field).unwrap_or_default());
    let mut outcome =
        ModuleResult::new(loaded.lines().contains(&name.replace('-', "_").as_str()) == wants_absent(call));
    if outcome.changed {
        let modprobe = Program::new("modprobe").switch("-n", call.check).switch("-r", wants_absent(call)).words([name]);
        let modprobe = modprobe.words(if wants_absent(call) { Vec::new() } else { crate::call::words(options)? });
        let output = modprobe.output(call).await?;
        if !output.success() {
            return Ok(modprobe.failure(&output));
        }
    }
    if call.parameters.text("persistent") == Some("present") {
        let settings = options.split_whitespace().map(|option| format!("options {name} {option}")).collect_vec();
        for (folder, lines) in [("modules-load.d", vec![name.to_owned()]), ("modprobe.d", settings)] {
            if !lines.iter().all(|wanted| boot.lines().any(|line| line.trim() == wanted)) {
                let file = HostFile::read(call, &format!("/etc/{folder}/{name}.conf")).await?;
                outcome.absorb(write_or_remove(call, &file, &joined(&lines), Attributes::default()).await?);
            }
        }
    }
    Ok(echo(call, outcome, &["name", "params", "state"]))
}
