use quorate_base::error::{Error, Result};
use quorate_template as template;

use crate::call::lossy;
use crate::system::program::Program;
use crate::system::shared::{STATE, echo, operand, wants_absent};
use crate::{Module, ModuleContext, ModuleResult, Parameter, Parameters, values};

pub static IPTABLES: Module =
    Module::new("iptables", PARAMETERS, |call| Box::pin(run(call))).exclusive(&[&["flush", "policy"]]).partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::text("table").choices(&["filter", "nat", "mangle", "raw", "security"]).default("filter"),
    STATE,
    Parameter::text("action").choices(&["append", "insert"]).default("append"),
    Parameter::text("ip_version").choices(&["ipv4", "ipv6", "both"]).default("ipv4"),
    Parameter::text("policy").choices(&["ACCEPT", "DROP", "QUEUE", "RETURN"]),
    Parameter::text("syn").choices(&["ignore", "match", "negate"]),
    Parameter::map("tcp_flags"),
    Parameter::list("match"),
    Parameter::list("ctstate"),
    Parameter::list("destination_ports"),
    Parameter::flag("flush"),
    Parameter::flag("chain_management"),
    Parameter::flag("numeric"),
    Parameter::text("chain"),
    Parameter::text("rule_num"),
    Parameter::text("wait"),
    Parameter::text("protocol"),
    Parameter::text("source"),
    Parameter::text("destination"),
    Parameter::text("jump"),
    Parameter::text("goto"),
    Parameter::text("log_prefix"),
    Parameter::text("log_level"),
    Parameter::text("in_interface"),
    Parameter::text("out_interface"),
    Parameter::text("source_port"),
    Parameter::text("destination_port"),
    Parameter::text("to_ports"),
    Parameter::text("to_source"),
    Parameter::text("to_destination"),
    Parameter::text("src_range"),
    Parameter::text("dst_range"),
    Parameter::text("match_set"),
    Parameter::text("match_set_flags"),
    Parameter::text("limit"),
    Parameter::text("limit_burst"),
    Parameter::text("uid_owner"),
    Parameter::text("gid_owner"),
    Parameter::text("reject_with"),
    Parameter::text("icmp_type"),
    Parameter::text("comment"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let programs: &[&str] = match call.parameters.required("ip_version")? {
        "both" => &["iptables", "ip6tables"],
        "ipv6" => &["ip6tables"],
        _ => &["iptables"],
    };
    let (mut outcome, mut shown) = (ModuleResult::new(false), String::new());
    for program in programs {
        let rule = rule(&call.parameters, *program == "ip6tables")?;
        outcome.changed |= converge(call, program, &rule).await?;
        shown = rule.join(" ");
    }
    Ok(echo(call, outcome.with("rule", shown), &["chain", "table", "state", "ip_version"]))
}

/// Gives whether it changed anything.
async fn converge(call: &ModuleContext, program: &str, rule: &[String]) -> Result<bool> {
    let parameters = &call.parameters;
    let tool = Program::new(program).option("-t", parameters.text("table")).option("-w", parameters.text("wait"));
    if parameters.flag("flush") {
        return tool.words(["-F"]).words(parameters.text("chain")).change(call).await.map(|()| true);
    }
    let chain = operand(call, "chain")?;
    let on_chain = |command: &str| tool.clone().words([command, chain]);
    let change = if let Some(policy) = parameters.text("policy") {
        let is_set = on_chain("-S").text(call).await?.lines().any(|line| line == format!("-P {chain} {policy}"));
        (!is_set).then(|| on_chain("-P").words([policy]))
    } else if rule.is_empty() {
        let is_wrong = succeeds(call, &on_chain("-S")).await? == wants_absent(call);
        (is_wrong && parameters.flag("chain_management"))
            .then(|| on_chain(if wants_absent(call) { "-X" } else { "-N" }))
    } else {
        let command = match parameters.required("action")? {
            _ if wants_absent(call) => on_chain("-D"),
            "insert" => on_chain("-I").words(parameters.text("rule_num")),
            _ => on_chain("-A"),
        };
        (succeeds(call, &on_chain("-C").words(rule)).await? == wants_absent(call)).then(|| command.words(rule))
    };
    let Some(change) = change else { return Ok(false) };
    change.change(call).await.map(|()| true)
}

/// iptables says no with 1, or with 2 for a target that does not exist yet. Any other failure is no answer.
async fn succeeds(call: &ModuleContext, question: &Program) -> Result<bool> {
    match question.output(call).await? {
        output if output.status <= 2 => Ok(output.success()),
        output => Err(Error::failed(lossy(&output.stderr).trim())),
    }
}

/// The order of matches is part of a rule. This is Ansible's, so that a rule which it added is found.
fn rule(parameters: &Parameters, is_ipv6: bool) -> Result<Vec<String>> {
    let mut rule = Rule { parameters, words: Vec::new() };
    rule.options(None, &[("protocol", "-p"), ("source", "-s"), ("destination", "-d")]);
    parameters.texts("match").iter().for_each(|name| rule.push(["-m", name]));
    if let Some(flags) = parameters.value("tcp_flags") {
        let [all, set] =
            ["flags", "flags_set"].map(|name| values::names(&flags.get_attr(name).unwrap_or_default()).join(","));
        rule.push(["--tcp-flags", &all, &set]);
    }
    if !parameters.has("jump") && (parameters.has("log_prefix") || parameters.has("log_level")) {
        rule.push(["-j", "LOG"]);
    }
    rule.options(None, &[("jump", "-j"), ("log_prefix", "--log-prefix"), ("log_level", "--log-level")]);
    rule.options(None, &[("to_destination", "--to-destination")]);
    rule.options(Some("multiport"), &[("destination_ports", "--dports")]);
    rule.options(
        None,
        &[("to_source", "--to-source"), ("goto", "-g"), ("in_interface", "-i"), ("out_interface", "-o")],
    );
    rule.options(None, &[("source_port", "--source-port"), ("destination_port", "--destination-port")]);
    rule.options(None, &[("to_ports", "--to-ports")]);
    match parameters.text("syn") {
        Some("match") => rule.push(["--syn"]),
        Some("negate") => rule.push(["!", "--syn"]),
        _ => {}
    }
    match rule.unless_listed("state").is_none() && rule.unless_listed("conntrack").is_some() {
        true => rule.options(None, &[("ctstate", "--state")]),
        false => rule.options(rule.unless_listed("conntrack"), &[("ctstate", "--ctstate")]),
    }
    rule.options(rule.unless_listed("iprange"), &[("src_range", "--src-range"), ("dst_range", "--dst-range")]);
    if parameters.has("match_set") {
        rule.options(rule.unless_listed("set"), &[("match_set", "--match-set")]);
        rule.push([parameters.required("match_set_flags")?]);
    }
    rule.options(Some("limit"), &[("limit", "--limit"), ("limit_burst", "--limit-burst")]);
    rule.options(Some("owner"), &[("uid_owner", "--uid-owner")]);
    rule.options(Some("owner"), &[("gid_owner", "--gid-owner")]);
    if parameters.has("reject_with") && !rule.words.iter().any(|word| word == "-j") {
        rule.push(["-j", "REJECT"]);
    }
    rule.options(
        None,
        &[("reject_with", "--reject-with"), ("icmp_type", if is_ipv6 { "--icmpv6-type" } else { "--icmp-type" })],
    );
    if let Some(comment) = parameters.text("comment").filter(|comment| !comment.is_empty()) {
        rule.push(["-m", "comment", "--comment", comment]);
    }
    Ok(rule.words)
}

struct Rule<'a> {
    parameters: &'a Parameters,
    words: Vec<String>,
}

impl Rule<'_> {
    fn push<const N: usize>(&mut self, words: [&str; N]) {
        self.words.extend(words.map(str::to_owned));
    }

    fn unless_listed(&self, extension: &'static str) -> Option<&'static str> {
        (!self.parameters.texts("match").iter().any(|listed| listed == extension)).then_some(extension)
    }

    /// Adds the options that were given, after the match extension that they need. A value may start with `!`.
    fn options(&mut self, mut extension: Option<&str>, options: &[(&str, &str)]) {
        for (name, option) in options {
            let items = self.parameters.value(name).map(values::list).unwrap_or_default();
            let value = items.iter().map(template::text).collect::<Vec<_>>().join(",");
            if value.is_empty() {
                continue;
            }
            if let Some(extension) = extension.take() {
                self.push(["-m", extension]);
            }
            match value.strip_prefix('!') {
                Some(negated) => self.push(["!", option, negated.trim_start()]),
                None => self.push([option, &value]),
            }
        }
    }
}
