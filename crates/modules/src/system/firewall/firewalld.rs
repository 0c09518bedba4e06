use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_template as template;

use crate::system::program::Program;
use crate::{Module, ModuleContext, ModuleResult, Parameter, values};

pub static FIREWALLD: Module = Module::new("firewalld", PARAMETERS, |call| Box::pin(run(call))).exclusive(&[SUBJECTS]);

const PARAMETERS: &[Parameter] = &[
    Parameter::text("state").required().choices(&["enabled", "disabled", "present", "absent"]),
    Parameter::text("zone"),
    Parameter::flag("permanent"),
    Parameter::flag("immediate"),
    Parameter::flag("offline"),
    Parameter::integer("timeout"),
    Parameter::text("service"),
    Parameter::text("protocol"),
    Parameter::text("port"),
    Parameter::list("port_forward"),
    Parameter::text("rich_rule"),
    Parameter::text("source"),
    Parameter::text("interface"),
    Parameter::text("icmp_block"),
    Parameter::flag("icmp_block_inversion"),
    Parameter::flag("forward"),
    Parameter::flag("masquerade"),
    Parameter::text("target").choices(&["default", "ACCEPT", "DROP", "%%REJECT%%"]),
];

/// What a task may change in a zone. With none of these, it makes or deletes the zone itself.
const SUBJECTS: &[&str] = &[
    "service",
    "protocol",
    "port",
    "port_forward",
    "rich_rule",
    "source",
    "interface",
    "icmp_block",
    "icmp_block_inversion",
    "forward",
    "masquerade",
    "target",
];

/// Which of firewalld's two configurations a command acts on, and through which program.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Configuration {
    Runtime,
    Permanent,
    /// The permanent one, while the daemon does not run.
    Offline,
}

impl Configuration {
    fn program(self) -> Program {
        match self {
            Self::Runtime => Program::new("firewall-cmd"),
            Self::Permanent => Program::new("firewall-cmd").words(["--permanent"]),
            Self::Offline => Program::new("firewall-offline-cmd"),
        }
    }

    fn in_zone(self, call: &ModuleContext) -> Program {
        self.program().words(call.parameters.text("zone").map(|zone| format!("--zone={zone}")))
    }
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let (parameters, state) = (&call.parameters, call.parameters.required("state")?);
    let subject = SUBJECTS.iter().copied().find(|name| parameters.has(name));
    let is_zone_operation = matches!(subject, None | Some("target"));
    let (permanent, immediate) = (parameters.flag("permanent"), parameters.flag("immediate"));
    if is_zone_operation && (!permanent || immediate) {
        return Err(Error::input("a zone and its target can only be changed with permanent, and without immediate"));
    } else if !is_zone_operation && matches!(state, "present" | "absent") {
        return Err(Error::input("the states present and absent are only for zones; use enabled or disabled"));
    } else if (is_zone_operation || subject == Some("interface")) && !parameters.has("zone") {
        return Err(Error::input("missing required arguments: zone"));
    }
    let is_wanted = matches!(state, "enabled" | "present");
    let mut changed = false;
    for configuration in configurations(call).await? {
        let change = match subject {
            None => zone(call, configuration, is_wanted).await?,
            Some("target") => target(call, configuration, is_wanted).await?,
            Some(subject) => entry(call, configuration, subject, is_wanted).await?,
        };
        if let Some(change) = change {
            change.change(call).await?;
            changed = true;
        }
    }
    Ok(ModuleResult::new(changed))
}

async fn configurations(call: &ModuleContext) -> Result<Vec<Configuration>> {
    let parameters = &call.parameters;
    let permanent = parameters.flag("permanent");
    let immediate = parameters.flag("immediate") || !permanent;
    if parameters.flag("offline") && !permanent {
        return Err(Error::input("offline cannot be enabled unless permanent changes are allowed"));
    }
    let state = Program::new("firewall-cmd").words(["--state"]).output(call).await?;
    if state.success() {
        let wanted = [(permanent, Configuration::Permanent), (immediate, Configuration::Runtime)];
        Ok(wanted.into_iter().filter_map(|(is_wanted, configuration)| is_wanted.then_some(configuration)).collect())
    } else if state.status == 127 {
        Err(Error::failed("the host has no firewall-cmd").hint("install firewalld"))
    } else if immediate && !parameters.flag("offline") {
        Err(Error::failed("firewalld is not running, so only its permanent configuration can be changed"))
    } else {
        Ok(vec![Configuration::Offline])
    }
}

async fn zone(call: &ModuleContext, configuration: Configuration, is_wanted: bool) -> Result<Option<Program>> {
    let zone = call.parameters.required("zone")?;
    let exists = configuration.program().words(["--get-zones"]).text(call).await?.split_whitespace().contains(&zone);
    let option = format!("--{}-zone={zone}", if is_wanted { "new" } else { "delete" });
    Ok((exists != is_wanted).then(|| configuration.program().words([option])))
}

async fn target(call: &ModuleContext, configuration: Configuration, is_wanted: bool) -> Result<Option<Program>> {
    let target = call.parameters.required("target")?;
    let now = configuration.in_zone(call).words(["--get-target"]).text(call).await?;
    let option = format!("--set-target={}", if is_wanted { target } else { "default" });
    let differs =
        (now.trim_matches('%') == target.trim_matches('%')) != is_wanted && (is_wanted || target != "default");
    Ok(differs.then(|| configuration.in_zone(call).words([option])))
}

async fn entry(
    call: &ModuleContext,
    configuration: Configuration,
    subject: &str,
    is_wanted: bool,
) -> Result<Option<Program>> {
    let parameters = &call.parameters;
    let (name, value, is_wanted) = match (subject, parameters.text(subject)) {
        ("port_forward", _) => ("forward-port".to_owned(), format!("={}", forwarded_port(call)?), is_wanted),
        ("port", Some(port)) if !port.contains('/') => {
            return Err(Error::input(format!("the port `{port}` needs its protocol, as in 8080/tcp")));
        }
        (_, Some(text)) => (subject.replace('_', "-"), format!("={}", text.trim()), is_wanted),
        (_, None) => (subject.replace('_', "-"), String::new(), is_wanted == parameters.flag(subject)),
    };
    let query = configuration.in_zone(call).words([format!("--query-{name}{value}")]);
    if query.answer(call).await? == is_wanted {
        return Ok(None);
    }
    let option = match (is_wanted, subject) {
        // An interface is in one zone at a time.
        (true, "interface") => format!("--change-{name}{value}"),
        (true, _) => format!("--add-{name}{value}"),
        // firewall-offline-cmd keeps the shorter option for an older tool's syntax, which has no zones.
        (false, "service") if configuration == Configuration::Offline => format!("--remove-service-from-zone{value}"),
        (false, _) => format!("--remove-{name}{value}"),
    };
    let can_expire = is_wanted && configuration == Configuration::Runtime && !matches!(subject, "interface" | "source");
    let timeout = parameters.integer("timeout").filter(|seconds| can_expire && *seconds > 0);
    Ok(Some(configuration.in_zone(call).words([option]).option("--timeout", timeout)))
}

fn forwarded_port(call: &ModuleContext) -> Result<String> {
    let given = call.parameters.list("port_forward").iter().exactly_one().ok().and_then(values::mapping);
    let given = given.filter(|fields| ["port", "proto", "toport"].iter().all(|name| fields.contains_key(*name)));
    let given = given.ok_or_else(|| Error::input("port_forward takes one entry, with port, proto and toport"))?;
    let field = |name| Some(format!("{name}={}", template::text(given.get(name)?)));
    Ok(["port", "proto", "toport", "toaddr"].into_iter().filter_map(field).join(":"))
}
