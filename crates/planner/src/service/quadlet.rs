//! Reads a Quadlet `.container` file. podman generates the unit from it at each reload, so edits must go to this file.

use super::command_line::{Context, Walk};
use super::container_run::Run;
use super::syntax::Word;
use super::syntax::spanned::Spanned;
use super::syntax::unit::{self, Specifiers};

impl Walk<'_> {
    /// `files` are the `.container` file and its drop-ins. `outer` has the variables of their `[Service]` sections.
    pub fn quadlet(&mut self, files: &[String], specifiers: &Specifiers, outer: &Context) {
        let systemd = self.host.systemd;
        let directory = files.first().and_then(|file| file.rsplit_once('/')).map_or("/", |(directory, _)| directory);
        let outer = Context { directory: directory.to_owned(), ..outer.clone() };
        let expanded = |words: Vec<Word>| {
            let resolve = |word: Word| Word { value: specifiers.resolve(&word.value), ..word };
            unit::expand(words.into_iter().map(resolve).collect(), &outer.variables)
        };
        let whole = |value: &Spanned| expanded(vec![Word { value: value.clone(), written: value.span() }]).pop();

        let (mut run, mut image, mut command) = (Run::new("podman", &outer), None, Vec::new());
        run.container.name = Some(format!("systemd-{}", specifiers.unit.trim_end_matches(".service")));
        let files: Vec<_> = files.iter().filter_map(|path| self.read(path)).collect();
        let mut group = None;
        for (key, value) in files.iter().flat_map(|file| unit::directives(file, "[Container]", systemd, &mut |_| None))
        {
            let Some(word) = whole(&value) else { continue };
            match key.as_str() {
                "Image" => image = Some(word),
                "Exec" => command = expanded(unit::command_words(&value, systemd)),
                "Group" => group = word.text().parse().ok(),
                "PodmanArgs" => {
                    self.run_options(&mut run, &expanded(unit::command_words(&value, systemd)), &outer);
                }
                "Environment" => {
                    for word in expanded(unit::environment_words(&value, systemd)) {
                        self.run_option(&mut run, "env", &word, &outer);
                    }
                }
                "Volume" => self.run_option(&mut run, "volume", &with_podmans_volume_name(word), &outer),
                key => self.run_option(&mut run, option_of(key), &word, &outer),
            }
        }
        run.container.user = run.container.user.map(|(user, own)| (user, group.unwrap_or(own)));
        if let Some(image) = image {
            self.run_image(run, &image, &command);
        }
    }
}

/// The option of `podman run` that a key stands for, or nothing for a key that does not matter to etcd.
fn option_of(key: &str) -> &'static str {
    match key {
        "ContainerName" => "name",
        "Entrypoint" => "entrypoint",
        "EnvironmentFile" => "env-file",
        "Mount" => "mount",
        "Network" => "network",
        "PublishPort" => "publish",
        "User" => "user",
        "WorkingDir" => "workdir",
        _ => "",
    }
}

fn with_podmans_volume_name(word: Word) -> Word {
    match word.text().split_once(".volume:") {
        Some((name, rest)) if !name.contains('/') => Word::untraced(&format!("systemd-{name}:{rest}")),
        _ => word,
    }
}
