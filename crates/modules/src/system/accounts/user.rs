use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use quorate_base::error::{Error, Result};

use super::{Account, Group, home, login_defaults};
use crate::host::{Fields, path, switch};
use crate::system::program::{Program, probe};
use crate::system::shared::{STATE, echo, only_off, single_line, wants_absent};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static USER: Module = Module::new("user", PARAMETERS, |call| Box::pin(run(call))).probing_first();

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required().aliases(&["user"]),
    STATE,
    Parameter::integer("uid"),
    Parameter::integer("uid_min"),
    Parameter::integer("uid_max"),
    Parameter::flag("non_unique"),
    Parameter::flag("system").default("no"),
    Parameter::text("group"),
    Parameter::list("groups"),
    Parameter::flag("append").default("no"),
    Parameter::text("comment"),
    Parameter::path("shell"),
    Parameter::path("home"),
    Parameter::flag("create_home").aliases(&["createhome"]).default("yes"),
    Parameter::flag("move_home").default("no"),
    Parameter::text("skeleton"),
    Parameter::text("umask"),
    Parameter::text("seuser"),
    Parameter::text("password"),
    Parameter::text("update_password").choices(&["always", "on_create"]).default("always"),
    Parameter::flag("password_lock"),
    Parameter::text("expires"),
    Parameter::integer("password_expire_min"),
    Parameter::integer("password_expire_max"),
    Parameter::integer("password_expire_warn"),
    Parameter::integer("password_expire_account_disable"),
    Parameter::flag("force").default("no"),
    Parameter::flag("remove").default("no"),
    Parameter::flag("generate_ssh_key"),
    Parameter::text("ssh_key_type").default("rsa"),
    Parameter::integer("ssh_key_bits"),
    Parameter::path("ssh_key_file"),
    Parameter::text("ssh_key_comment"),
    only_off("local"),
];

/// Each parameter with its field in the shadow entry and its option of `chage`.
const AGEING: [(&str, usize, &str); 4] = [
    ("password_expire_min", 3, "-m"),
    ("password_expire_max", 4, "-M"),
    ("password_expire_warn", 5, "-W"),
    ("password_expire_account_disable", 6, "-I"),
];
const EXPIRY_FIELD: usize = 7;

/// What the host says of the user and of the groups that the task names.
struct Survey {
    account: Option<Account>,
    has_home: bool,
    shadow: Vec<String>,
    memberships: BTreeSet<String>,
    /// By the name or number that the task used.
    groups: HashMap<String, Group>,
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let name = call.parameters.required("name")?;
    let mut survey = Survey::take(call, name).await?;
    let existed = survey.account.is_some();
    if wants_absent(call) {
        return remove(call, name, existed).await;
    }
    if call.check && !existed {
        return Ok(ModuleResult::new(true));
    }
    let mut changes = match &survey.account {
        Some(account) => Vec::from_iter(modification(call, &survey, account)?),
        None => creation(call, &survey, name)?,
    };
    changes.extend(password(call, &survey, name)?);
    changes.extend(ageing(call, &survey, name)?);
    for change in &changes {
        change.change(call).await?;
    }
    if !changes.is_empty() && !call.check {
        survey = Survey::take(call, name).await?;
    }
    let account =
        survey.account.ok_or_else(|| Error::failed(format!("the user {name} cannot be found after being added")))?;

    let mut outcome = report(call, &account, existed);
    outcome.changed = !changes.is_empty();
    if !survey.has_home && call.parameters.flag("create_home") {
        outcome.changed = true;
        home::create(call, &account).await?;
    }
    if call.parameters.flag("generate_ssh_key") { home::ensure_key(call, &account, outcome).await } else { Ok(outcome) }
}

fn supplementary(call: &ModuleContext) -> Vec<String> {
    let names = call.parameters.texts("groups").join(",");
    names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

impl Survey {
    async fn take(call: &ModuleContext, name: &str) -> Result<Self> {
        let parameters = &call.parameters;
        let mut about_shadow =
            ["password", "password_lock", "expires"].into_iter().chain(AGEING.map(|(name, ..)| name));
        let wants_shadow = about_shadow.any(|name| parameters.has(name));
        let supplementary = supplementary(call);
        let named = parameters.text("group").into_iter().chain(supplementary.iter().map(String::as_str)).collect_vec();
        let questions =
            [name, switch(wants_shadow), switch(parameters.has("groups")), parameters.text("home").unwrap_or_default()];
        let printed = probe(call, include_str!("user.sh"), &[&questions[..], &named].concat()).await?;

        let fields = Fields::parse(&printed);
        let line = |field: &str| fields.line(field).unwrap_or_default();
        let all_groups = line("groups");
        let memberships = all_groups
            .lines()
            .filter_map(Group::parse)
            .filter(|group| group.members.iter().any(|member| member == name));
        let group = |key: &str| Some((key.to_owned(), Group::parse(&line(&format!("group {key}")))?));
        Ok(Self {
            account: Account::parse(&line("passwd"), name),
            has_home: fields.has("home"),
            shadow: line("shadow").split(':').map(str::to_owned).collect(),
            memberships: memberships.map(|group| group.name).collect(),
            groups: named.into_iter().chain([name]).filter_map(group).collect(),
        })
    }

    fn group(&self, key: &str) -> Result<&Group> {
        self.groups.get(key).ok_or_else(|| Error::failed(format!("Group {key} does not exist")))
    }

    fn primary_gid(&self, call: &ModuleContext) -> Result<Option<i64>> {
        call.parameters.text("group").map(|key| Ok(self.group(key)?.gid)).transpose()
    }

    fn wanted_memberships(&self, call: &ModuleContext) -> Result<BTreeSet<String>> {
        supplementary(call).iter().map(|key| Ok(self.group(key)?.name.clone())).collect()
    }

    /// -1 for a field that is not set, as `chage` has it.
    fn shadow_number(&self, field: usize) -> i64 {
        self.shadow.get(field).and_then(|number| number.parse().ok()).unwrap_or(-1)
    }
}

async fn remove(call: &ModuleContext, name: &str, exists: bool) -> Result<ModuleResult> {
    let outcome = ModuleResult::new(exists);
    if !exists {
        return Ok(echo(call, outcome, &["name", "state"]));
    }
    if call.check {
        return Ok(outcome);
    }
    let userdel = Program::new("userdel")
        .switch("-f", call.parameters.flag("force"))
        .switch("-r", call.parameters.flag("remove"));
    userdel.words(["--", name]).run(call).await?;
    Ok(echo(call, outcome, &["name", "state", "force", "remove"]))
}

fn creation(call: &ModuleContext, survey: &Survey, name: &str) -> Result<Vec<Program>> {
    let parameters = &call.parameters;
    let (gid, memberships) = (survey.primary_gid(call)?, survey.wanted_memberships(call)?);
    let useradd = Program::new("useradd")
        .option("-u", parameters.integer("uid"))
        .switch("-o", parameters.has("uid") && parameters.flag("non_unique"))
        .option("-g", gid)
        .switch("-N", gid.is_none() && survey.groups.contains_key(name))
        .option("-G", (!memberships.is_empty()).then(|| memberships.iter().join(",")))
        .option("-c", parameters.text("comment"))
        .option("-d", parameters.text("home"))
        .option("-s", parameters.text("shell"))
        .option("-Z", parameters.text("seuser"))
        .switch("-r", parameters.flag("system"));
    let useradd = login_defaults(call, useradd, &["uid_min", "uid_max"]);
    if !parameters.flag("create_home") {
        return Ok(vec![useradd.words(["-M", "--", name])]);
    }
    let useradd = login_defaults(call, useradd.option("-k", parameters.text("skeleton")), &["umask"]);
    // Older versions of useradd make no parent directories.
    let parent = parameters.text("home").map(|home| Program::new("mkdir").words(["-p", "--", path::parent(home)]));
    Ok(parent.into_iter().chain([useradd.words(["-m", "--", name])]).collect())
}

fn modification(call: &ModuleContext, survey: &Survey, account: &Account) -> Result<Option<Program>> {
    let parameters = &call.parameters;
    let differing = |name: &str, current: &str| parameters.text(name).filter(|wanted| *wanted != current);
    let (uid, home) = (parameters.integer("uid").filter(|uid| *uid != account.uid), differing("home", &account.home));
    let (memberships, append) = (survey.wanted_memberships(call)?, parameters.flag("append"));
    let regroups = parameters.has("groups")
        && if append { !memberships.is_subset(&survey.memberships) } else { memberships != survey.memberships };
    let usermod = Program::new("usermod")
        .option("-u", uid)
        .switch("-o", uid.is_some() && parameters.flag("non_unique"))
        .option("-g", survey.primary_gid(call)?.filter(|gid| *gid != account.gid))
        .switch("-a", regroups && append)
        .option("-G", regroups.then(|| memberships.iter().join(",")))
        .option("-c", differing("comment", &account.comment))
        .option("-d", home)
        .switch("-m", home.is_some() && parameters.flag("move_home"))
        .option("-s", differing("shell", &account.shell));
    Ok(usermod.has_arguments().then(|| usermod.words(["--", &account.name])))
}

fn password(call: &ModuleContext, survey: &Survey, name: &str) -> Result<Option<Program>> {
    let (parameters, is_new) = (&call.parameters, survey.account.is_none());
    let (current, lock) = (survey.shadow.get(1).map_or("", String::as_str), parameters.optional_flag("password_lock"));
    let may_update = is_new || parameters.text("update_password") == Some("always");
    let differs = |hash: &&str| is_new || hash.trim_start_matches('!') != current.trim_start_matches('!');
    if let Some(hash) = parameters.text("password").filter(|_| may_update).filter(differs) {
        let (hash, mark) = (single_line("password", hash)?, if lock == Some(true) { "!" } else { "" });
        if hash.contains(':') {
            return Err(
                Error::input("password must be a hash, which has no colon").hint("see the password_hash filter")
            );
        }
        return Ok(Some(Program::new("chpasswd").words(["-e"]).input(format!("{name}:{mark}{hash}\n"))));
    }
    // usermod will not unlock an account into having no password at all.
    let lock = lock.filter(|lock| !is_new && *lock != current.starts_with('!') && current != "!");
    Ok(lock.map(|lock| Program::new("usermod").words([if lock { "-L" } else { "-U" }, "--", name])))
}

fn ageing(call: &ModuleContext, survey: &Survey, name: &str) -> Result<Option<Program>> {
    let day = |seconds: &str| match seconds.parse::<f64>() {
        Ok(seconds) => Ok(if seconds < 0.0 { -1 } else { (seconds / 86_400.0) as i64 }),
        Err(_) => Err(Error::input(format!("expires must be seconds since 1970, got: {seconds}"))),
    };
    let expiry = (call.parameters.text("expires").map(day).transpose()?, EXPIRY_FIELD, "-E");
    let settings = AGEING.map(|(name, field, option)| (call.parameters.integer(name), field, option));
    let chage = settings.into_iter().chain([expiry]).fold(Program::new("chage"), |chage, (wanted, field, option)| {
        chage.option(option, wanted.filter(|wanted| survey.account.is_none() || *wanted != survey.shadow_number(field)))
    });
    Ok(chage.has_arguments().then(|| chage.words(["--", name])))
}

fn report(call: &ModuleContext, account: &Account, existed: bool) -> ModuleResult {
    let outcome = echo(call, ModuleResult::default(), &["name", "state"]);
    let mut outcome = echo(call, outcome, if existed { &["append", "move_home"] } else { &["system", "create_home"] })
        .with("uid", account.uid)
        .with("group", account.gid)
        .with("comment", &account.comment)
        .with("home", &account.home)
        .with("shell", &account.shell);
    if call.parameters.has("groups") {
        outcome = outcome.with("groups", call.parameters.texts("groups").join(","));
    }
    if let Some(password) = call.parameters.text("password") {
        if !password.is_empty() && !password.starts_with(['$', '!', '*']) && password.len() != 13 {
            outcome
                .warnings
                .push("the password does not look like a hash, so nobody will be able to log in with it".into());
        }
        outcome = outcome.with("password", "NOT_LOGGING_PASSWORD");
    }
    outcome
}
