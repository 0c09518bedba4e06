//! Reads how a StatefulSet's pod runs etcd, and says when it is unsafe to stop or start one.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_base::error::{Error, Result};

use super::command_line::{CommandLine, Context, Walk};
use super::config::EtcdConfig;
use super::container::{Container, Mount};
use super::host::{Host, file_name};
use super::manifest::expand;
use super::syntax::spanned::{Spanned, UNKNOWN};
use super::syntax::{Variable, Variables, Word};
use super::{Live, Overrides, RunState, Service, Supervisor, version_of_image};
use crate::observation::Asked;
use crate::statefulset::{ContainerSpec, EnvValue, POD_ADDRESS, Pod, Program, Volume};
use crate::version::Version;

/// Stands until etcd itself says, where the image's tag does not.
const ASSUMED_VERSION: Version = Version::new(3, 5, 0);
/// The data directory that Bitnami's image sets, where the chart does not.
const BITNAMI_DATA_DIR: &str = "/bitnami/etcd/data";
/// A program with one of these manages members by itself.
const MEMBER_COMMANDS: [&str; 2] = ["member add", "member remove"];
/// One of these may replace the data as the pod starts. In a sidecar they more likely deal with backups.
const DATA_COMMANDS: [&str; 2] = ["rm -", "snapshot restore"];

impl Service {
    /// `running` is the container of the pod that exists now. `files` has the texts of the mounted ConfigMaps and
    /// Secrets, by path.
    pub fn of_pod(
        pod: Pod,
        running: Option<&ContainerSpec>,
        state: RunState,
        files: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut host = Host { name: pod.name.clone(), ..Host::default() };
        files.iter().for_each(|(path, text)| host.write(path, Some(text)));
        let config = read(&host, &pod.template)?;
        let live = running.map(|running| read(&host, running)).transpose()?;
        let version = version_of_image(&pod.template.image);
        let (user, group) = match running.unwrap_or(&pod.template).user {
            None | Some((0, _)) => ("root".to_owned(), String::new()),
            Some((user, group)) => (user.to_string(), group.to_string()),
        };
        let mut service = Self {
            state,
            enabled: true,
            binary: pod.template.image.clone(),
            version: version.unwrap_or(ASSUMED_VERSION),
            is_version_assumed: version.is_none(),
            user,
            group,
            guarded: false,
            dependents: Vec::new(),
            host: Arc::new(host),
            unit: None,
            overrides: Arc::default(),
            config: Arc::new(config),
            live: live.map(|config| Arc::new(Live { config, address: None })),
            unwritten: Vec::new(),
            supervisor: Supervisor::StatefulSet(Box::new(pod)),
        };
        service.guarded = service.finds_guard();
        Ok(service)
    }

    pub fn pod(&self) -> Option<&Pod> {
        if let Supervisor::StatefulSet(pod) = &self.supervisor { Some(pod) } else { None }
    }

    /// The user and password that the pod's own variables give to etcdctl, or to Bitnami's scripts.
    pub fn pod_login(&self) -> Option<(String, String)> {
        let in_file = |path| Some(self.host.text(path)?.trim_end_matches(['\r', '\n']));
        let root = self.ctl("ETCD_ROOT_PASSWORD").or_else(|| in_file(self.ctl("ETCD_ROOT_PASSWORD_FILE")?));
        let user = self.ctl("ETCDCTL_USER");
        let given = user.zip(self.ctl("ETCDCTL_PASSWORD")).or_else(|| user?.split_once(':'));
        let (user, password) = root.map(|password| ("root", password)).or(given)?;
        Some((user.to_owned(), password.to_owned()))
    }

    /// Refuses a pod whose data a helper pod cannot mount.
    pub fn check_pod_storage(&self) -> Result<()> {
        let Some(pod) = self.pod() else { return Ok(()) };
        for path in [self.data_dir(), self.wal_dir()] {
            let place = match pod.template.volume_of(&path) {
                Some((_, Volume::Claim(_))) => continue,
                Some((_, Volume::EmptyDir)) => "an emptyDir volume, which goes with the pod".to_owned(),
                Some((_, Volume::Other(kind))) => format!("a {kind} volume, and not on a claim of its own"),
                None => "no volume, and goes with the container".to_owned(),
            };
            return Err(Error::refused(format!("its data in {path} is on {place}"))
                .hint("save a snapshot, and restore it into a StatefulSet that has volumeClaimTemplates"));
        }
        Ok(())
    }

    /// Refuses a pod that runs something which may add or remove members, or delete data, as it starts or stops.
    pub fn check_pod_scripts(&self) -> Result<()> {
        let Some(Pod { template, .. }) = self.pod() else { return Ok(()) };
        let directly = "have the template run etcd directly, with its settings as flags or variables";
        let is_followed = !follow(&self.host, template, &Overrides::default()).command_lines.is_empty();
        let decisive = ["name", "data-dir", "wal-dir", "initial-advertise-peer-urls"];
        let (cause, hint) = if is_bitnami(template) && !runs_etcd_directly(template) {
            (
                "Bitnami's start script adds and removes members, and can delete the data directory".to_owned(),
                "pause the script with the chart's values command=[etcd] and removeMemberOnContainerTermination=false, \
                 and turn disasterRecovery off",
            )
        } else if let Some(cause) = template.programs.iter().find_map(unsafe_command) {
            (cause, "take that out of the template, so that nothing but etcd changes the members or the data")
        } else if !is_followed || self.config.opaque.is_some() {
            ("quorate cannot follow its start script to etcd's settings".to_owned(), directly)
        } else if let Some(key) = decisive.into_iter().find(|key| self.config.computed.contains_key(*key)) {
            (format!("its {key} is worked out at each start"), directly)
        } else if let Some(hook) = template.stop_hook.as_ref().filter(|hook| !only_sleeps(hook)) {
            (
                format!("its preStop hook runs `{hook}`, which may remove the member"),
                "take the hook out of the template",
            )
        } else {
            return Ok(());
        };
        Err(Error::refused(cause).hint(hint))
    }

    /// Refuses a pod that quorate could not safely stop, give new data, and start.
    pub(super) fn check_pod(&self, pod: &Pod) -> Result<()> {
        pod.set.check_owner().and(self.check_pod_scripts()).and(self.check_pod_storage())?;
        if self.get("initial-advertise-peer-urls").is_some_and(|urls| urls.contains(POD_ADDRESS)) {
            return Err(Error::refused("its peer URL has the pod's IP address, which a new pod would not have")
                .hint("advertise the pod's name under the headless Service"));
        }
        check_rollout(pod)?;
        for claim in pod.template.claims() {
            if claim.is_being_deleted {
                return Err(Error::refused(format!(
                    "the claim {} is being deleted, and goes with its pod",
                    claim.name
                ))
                .hint("if the volume is to be kept, set its reclaim policy to Retain; then delete the pod"));
            }
            if claim.is_exclusive {
                return Err(Error::refused(format!(
                    "the claim {} is ReadWriteOncePod, so no helper pod can mount it beside etcd",
                    claim.name
                ))
                .hint("use ReadWriteOnce claims"));
            }
        }
        Ok(())
    }
}

/// A pod that is started again comes from the template, which must not change etcd's release on the side.
fn check_rollout(pod: &Pod) -> Result<()> {
    let versions = pod.current_image.as_deref().and_then(version_of_image).zip(version_of_image(&pod.template.image));
    match versions {
        _ if pod.is_below_partition => {
            Err(Error::refused("the rolling update's partition keeps it on an older template")
                .hint("finish the rollout, or undo it with `kubectl rollout undo`"))
        }
        Some((now, next)) if (now.major, now.minor) != (next.major, next.minor) => {
            Err(Error::refused(format!("it has etcd {now}, and would come back with the template's {next}"))
                .hint("put the template's image back, or delete the pod yourself if it is to change"))
        }
        _ => Ok(()),
    }
}

fn unsafe_command(program: &Program) -> Option<String> {
    let text = match &program.text {
        Asked::Answered(text) => text,
        Asked::Unanswered(cause) => return Some(format!("{} could not be read: {cause}", program.place)),
    };
    // A new ext4 volume has this directory, which many templates clear away.
    let commands = || text.split(['\n', ';', '&', '|']).filter(|command| !command.trim_end().ends_with("lost+found"));
    let runs = |word: &str| {
        let mut found = commands().flat_map(|command| command.match_indices(word).map(|(at, _)| &command[..at]));
        found.any(|before| !before.ends_with(char::is_alphanumeric) && !before.trim_start().starts_with('#'))
    };
    let mut unsafe_words = MEMBER_COMMANDS.iter().chain(DATA_COMMANDS.iter().filter(|_| program.runs_at_start));
    let found = unsafe_words.find(|word| runs(word))?;
    Some(format!("{} runs `{}`", program.place, found.trim_end_matches(" -")))
}

fn is_bitnami(spec: &ContainerSpec) -> bool {
    spec.image.contains("bitnami") || spec.env.iter().any(|(name, _)| name.starts_with("BITNAMI_"))
}

fn runs_etcd_directly(spec: &ContainerSpec) -> bool {
    spec.command.first().is_some_and(|program| file_name(program) == "etcd")
}

fn only_sleeps(hook: &str) -> bool {
    let is_harmless = |word: &str| {
        ["sh", "bash", "-c", "sleep"].contains(&file_name(word)) || word.trim_end_matches('s').parse::<f32>().is_ok()
    };
    hook.split_whitespace().all(is_harmless)
}

/// Where nothing leads to etcd, as with an entry point of the image's own, the variables are taken to reach it.
pub(super) fn read(host: &Host, spec: &ContainerSpec) -> Result<EtcdConfig> {
    let overrides = Overrides::default();
    let mut walk = follow(host, spec, &overrides);
    if walk.command_lines.is_empty() {
        let (binary, container) = (spec.image.clone(), Some(container(spec)));
        walk.command_lines.push(CommandLine { binary, container, context: context(spec), ..CommandLine::default() });
    }
    EtcdConfig::of_walk(walk)
}

/// Each word of `command` and `args` counts as a file, named by its position, so that a flag's span says where it is.
fn follow<'a>(host: &'a Host, spec: &ContainerSpec, overrides: &'a Overrides) -> Walk<'a> {
    let context = context(spec);
    let word = |(position, text): (usize, &String)| {
        let value = Spanned::file(&word_name(position), text);
        expand(Word { written: value.span(), value }, &context.variables)
    };
    let words: Vec<_> = spec.command.iter().chain(&spec.args).enumerate().map(word).collect();
    let mut walk = Walk::new(host, overrides);
    walk.in_container(container(spec), &words, &context);
    walk
}

pub(super) fn word_name(position: usize) -> String {
    format!("word {} of the command", position + 1)
}

/// A helper pod mounts the volumes where etcd does, so paths need no translation.
fn container(spec: &ContainerSpec) -> Container {
    Container {
        image: Word::untraced(&spec.image),
        mounts: vec![Mount::new("/", "/")],
        ports: Some(Vec::new()),
        user: spec.user,
        ..Container::default()
    }
}

fn context(spec: &ContainerSpec) -> Context {
    let mut variables = Variables::new();
    if is_bitnami(spec) {
        variables.insert("ETCD_DATA_DIR".to_owned(), Variable::exported(Spanned::untraced(BITNAMI_DATA_DIR), None));
    }
    for (name, value) in &spec.env {
        let value = match value {
            EnvValue::Written(text) => expand(Word::untraced(text), &variables).value,
            EnvValue::Resolved(text) => Spanned::untraced(text),
            EnvValue::Unknown => Spanned::untraced(UNKNOWN),
        };
        variables.insert(name.clone(), Variable::exported(value, None));
    }
    Context { variables, directory: spec.working_dir.clone().unwrap_or_else(|| "/".to_owned()), ..Context::default() }
}
