//! Reads the `run` command of docker, podman and nerdctl, and Flatcar's wrapper around it.

use std::net::IpAddr;

use super::command_line::{Context, Walk};
use super::container::{Container, Mount, PublishedPort, UNREACHABLE};
use super::host::{absolute, file_name};
use super::syntax::spanned::{Spanned, UNKNOWN};
use super::syntax::{Variable, Word, env_file};

pub const ENGINES: &[&str] = &["docker", "nerdctl", "podman"];

/// The options of `run` that take no value. All others do.
const SWITCHES: &str = "detach disable-content-trust env-host help http-proxy init interactive no-healthcheck \
    no-hostname no-hosts oom-kill-disable passwd privileged publish-all quiet read-only read-only-tmpfs replace rm rmi \
    rootfs sig-proxy tls-verify tty unsetenv-all use-api-socket";
const SHORT_SWITCHES: [char; 5] = ['d', 'i', 't', 'P', 'q'];

/// A `run` command, as far as it has been read.
pub struct Run {
    pub container: Container,
    /// The environment inside the container.
    pub context: Context,
    pub entrypoint: Option<Word>,
    /// `-e` beats `--env-file`, whatever their order.
    assignments: Vec<(String, Variable)>,
}

impl Run {
    /// `outer` is that of the engine's own process.
    pub fn new(engine: &str, outer: &Context) -> Self {
        // Each user has a store and user IDs of their own, which root's podman does not share.
        let is_rootless =
            file_name(engine) == "podman" && outer.user.as_ref().is_some_and(|user| user != "root" && user != "0");
        let engine = if is_rootless { "rootless podman" } else { engine };
        Self {
            container: Container { engine: engine.to_owned(), ports: Some(Vec::new()), ..Container::default() },
            context: Context { directory: "/".to_owned(), ..Context::default() },
            entrypoint: None,
            assignments: Vec::new(),
        }
    }
}

impl Walk<'_> {
    /// Follows `ENGINE ... run OPTIONS IMAGE COMMAND`.
    pub fn engine_command(&mut self, engine: &Word, arguments: &[Word], outer: &Context) {
        let Some(start) = arguments.iter().position(|word| matches!(word.text(), "run" | "create")) else { return };
        // Only the engine's own options may come first, so this is not `volume create` or `exec NAME run`.
        let is_option = |index: usize| arguments[index].text().starts_with('-');
        let is_allowed = |index: usize| {
            let is_value = index > 0 && is_option(index - 1) && !arguments[index - 1].text().contains('=');
            is_option(index) || is_value || arguments[index].text() == "container"
        };
        if !(0..start).all(is_allowed) {
            return;
        }
        let mut run = Run::new(engine.text(), outer);
        let Some((image, command)) = self.run_options(&mut run, &arguments[start + 1..], outer).split_first() else {
            return;
        };
        run.container.takes_options = true;
        self.run_image(run, image, command);
    }

    /// Reads options into `run`, and gives the words after them.
    pub fn run_options<'w>(&mut self, run: &mut Run, mut words: &'w [Word], outer: &Context) -> &'w [Word] {
        while let Some((word, rest)) = words.split_first() {
            let text = word.text();
            let (option, attached) = match (text.strip_prefix("--"), text.strip_prefix('-')) {
                (Some(long), _) => long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value))),
                (None, Some(short)) => {
                    let short = short.trim_start_matches(SHORT_SWITCHES);
                    let (letter, value) = short.split_at(short.chars().next().map_or(0, char::len_utf8));
                    (letter, Some(value.trim_start_matches('=')).filter(|value| !value.is_empty()))
                }
                // A script works these options out, and they could set anything.
                (None, None) if text == UNKNOWN && !rest.is_empty() && rest[0].text().starts_with('-') => {
                    run.context.opaque.clone_from(&word.written);
                    ("", None)
                }
                (None, None) => break,
            };
            words = rest;
            let value = match (attached, words.split_first()) {
                _ if option.is_empty() || SWITCHES.split(' ').any(|switch| switch == option) => Word::default(),
                (Some(value), _) => Word { value: word.value.tail(text.len() - value.len()), ..word.clone() },
                (None, Some((value, rest))) => {
                    words = rest;
                    value.clone()
                }
                (None, None) => break,
            };
            self.run_option(run, option, &value, outer);
        }
        words
    }

    pub fn run_option(&mut self, run: &mut Run, option: &str, value: &Word, outer: &Context) {
        let (container, text) = (&mut run.container, value.text());
        match option {
            "e" | "env" => {
                let inherited = || outer.variables.get_key_value(text).filter(|(_, variable)| variable.exported);
                let inherited = || inherited().map(|(name, variable)| (name.clone(), variable.clone()));
                run.assignments.extend(value.assignment().or_else(inherited));
            }
            "env-host" => run.context.variables.extend(outer.variables.clone()),
            "env-file" if value.value.is_unknown() => run.context.opaque.clone_from(&value.written),
            "env-file" => {
                let path = absolute(&outer.directory, text);
                if let Some(file) = self.read(&path) {
                    env_file::read_as_docker(&file, &outer.variables, &mut run.context.variables);
                }
                self.env_files.push(path);
            }
            "v" | "volume" => {
                let mut parts = text.split(':');
                if let Some((source, inside)) = parts.next().zip(parts.next()) {
                    self.mount(container, source, inside, outer);
                }
            }
            "mount" => {
                let field = |names: &[&str]| {
                    let mut fields = text.split(',').filter_map(|field| field.split_once('='));
                    fields.find(|(name, _)| names.contains(name)).map(|(_, value)| value)
                };
                if let Some((source, inside)) = field(&["source", "src"]).zip(field(&["target", "destination", "dst"]))
                {
                    self.mount(container, source, inside, outer);
                }
            }
            "p" | "publish" => container.ports.iter_mut().for_each(|ports| ports.extend(published(text))),
            "net" | "network" if text == "host" => container.ports = None,
            "name" if !value.value.is_unknown() => container.name = Some(text.to_owned()),
            "u" | "user" => container.user = Container::parse_user(text),
            "w" | "workdir" => run.context.directory = text.to_owned(),
            "entrypoint" if !text.is_empty() => run.entrypoint = Some(Word { written: None, ..value.clone() }),
            _ => {}
        }
    }

    /// A source that is no path names a volume, and only the engine knows where that is.
    fn mount(&mut self, container: &mut Container, source: &str, inside: &str, outer: &Context) {
        let on_host = match source.starts_with(['/', '.']) {
            _ if source.contains(UNKNOWN) => None,
            true => Some(absolute(&outer.directory, source)),
            false => {
                self.read(&format!("volume:{source}:{}", container.engine)).map(|path| path.text().trim().to_owned())
            }
        };
        let on_host =
            on_host.filter(|path| !path.contains(UNKNOWN)).unwrap_or_else(|| format!("{UNREACHABLE}/{inside}"));
        container.mounts.push(Mount::new(&on_host, inside));
    }

    pub fn run_image(&mut self, mut run: Run, image: &Word, command: &[Word]) {
        run.context.variables.extend(run.assignments);
        let command: Vec<_> = run.entrypoint.into_iter().chain(command.iter().cloned()).collect();
        self.in_container(Container { image: image.clone(), ..run.container }, &command, &run.context);
    }

    /// The wrapper passes on its whole environment, and mounts two directories that it names.
    pub fn flatcar_wrapper(&mut self, wrapper: &Word, arguments: &[Word], outer: &Context) {
        const DATA: &str = "/var/lib/etcd";
        let variable = |name: &str| outer.variables.get(name).map(|variable| &variable.value);
        let or = |name: &str, default: &str| variable(name).cloned().unwrap_or_else(|| Spanned::untraced(default));
        let image = variable("ETCD_IMAGE").cloned().unwrap_or_else(|| {
            let mut image = Spanned::untraced(&format!("{}:", or("ETCD_IMAGE_URL", "quay.io/coreos/etcd").text()));
            image.push_expansion(&or("ETCD_IMAGE_TAG", "latest"), &Spanned::default());
            image
        });
        // Container Linux's wrapper ran rkt.
        let uses_docker = self.read(wrapper.text()).is_some_and(|script| script.text().contains("docker run"));
        let mut run = Run::new(if uses_docker { "docker" } else { "rkt" }, outer);
        run.context.variables.clone_from(&outer.variables);
        if arguments.iter().any(|word| word.text().trim_start_matches('-').split('=').next() == Some("name")) {
            run.context.variables.remove("ETCD_NAME");
        }
        let inside = Variable::exported(Spanned::untraced(DATA), None);
        run.context.variables.insert("ETCD_DATA_DIR".to_owned(), inside);
        run.container.mounts = vec![
            Mount::new(or("ETCD_DATA_DIR", DATA).text(), DATA),
            Mount::new(or("ETCD_SSL_DIR", "/etc/ssl/certs").text(), "/etc/ssl/certs"),
        ];
        (run.container.ports, run.container.name) = (None, Some("etcd-member".to_owned()));
        run.entrypoint =
            Some(Word { value: Spanned::untraced("/usr/local/bin/etcd"), written: wrapper.written.clone() });
        self.run_image(run, &Word { value: image, written: None }, arguments);
    }
}

pub fn is_flatcar_wrapper(program: &str) -> bool {
    ["/coreos/etcd-wrapper", "/flatcar/etcd-wrapper"].iter().any(|ending| program.ends_with(ending))
}

/// Whether quorate can run a program from an image with this engine.
pub fn is_supported(engine: &str) -> bool {
    ENGINES.contains(&file_name(engine))
}

/// Reads `[ADDRESS:]PORTS:PORTS[/tcp]`, where the ports may be a range. A port that the engine picks is left out.
fn published(text: &str) -> Vec<PublishedPort> {
    let range = |ports: &str| {
        let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
        Some(first.parse::<u16>().ok()?..=last.parse().ok()?)
    };
    let mut parts = text.trim_end_matches("/tcp").rsplitn(3, ':');
    let Some((inside, on_host)) = parts.next().and_then(range).zip(parts.next().and_then(range)) else {
        return Vec::new();
    };
    let address: Option<IpAddr> = parts.next().and_then(|address| address.trim_matches(['[', ']']).parse().ok());
    inside.zip(on_host).map(|(inside, on_host)| PublishedPort { address, on_host, inside }).collect()
}
