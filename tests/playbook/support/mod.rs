//! Runs one playbook under quorate and under real Ansible, and compares what they did.
//!
//! A playbook shows a value to the comparison with `debug`. Failure messages are not compared.

mod transcript;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use lab::{Finished, Lab, Running};
use tempfile::TempDir;
pub use transcript::Transcript;

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const INVENTORY: &str = "[web]\na\nb\n[db]\nc\n[all:vars]\nansible_connection=local\n";

/// An operator's folder, whose hosts are all this machine.
///
/// Unless it has its own `inventory`, they are `a` and `b` in the group `web`, and `c` in `db`.
pub struct Project {
    folder: TempDir,
}

/// What a run printed, and what it left in `work/`.
pub struct Run {
    pub finished: Finished,
    files: BTreeMap<PathBuf, (u32, String)>,
}

impl Run {
    /// Leaves out the files' modes, which depend on the umask.
    pub fn summary(&self, is_legacy: bool) -> String {
        let files = self.files.iter().map(|(path, (_, content))| format!("{}: {content}\n", path.display()));
        [Transcript::read(&self.finished.stdout, is_legacy).text(self.finished.code)].into_iter().chain(files).collect()
    }
}

impl Project {
    /// Each file of `archive` follows a line `-- PATH --`. What comes before the first such line is `site.yml`.
    pub fn new(archive: &str) -> Self {
        let project = Self { folder: TempDir::new().expect("a temporary folder") };
        for (name, content) in [("inventory", INVENTORY.to_owned())].into_iter().chain(unpack(archive)) {
            let path = project.path(name);
            fs::create_dir_all(path.parent().expect("inside the project")).expect("the project is writable");
            fs::write(path, content).expect("the project is writable");
        }
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `quorate playbook -i inventory site.yml ARGUMENTS`.
    pub fn quorate(&self, arguments: &[&str]) -> Finished {
        self.run(Command::new(Lab::quorate_binary()).arg("playbook"), arguments)
    }

    /// `quorate ARGUMENTS`, with only `PATH` and these variables set.
    pub fn command(&self, arguments: &[&str], variables: &[(&str, &str)], input: &[u8]) -> Finished {
        let mut command = Command::new(Lab::quorate_binary());
        command.current_dir(self.folder.path()).env_clear().env("PATH", SYSTEM_PATH).envs(variables.iter().copied());
        Running::start(command.args(arguments), input).wait()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect("the file is there")
    }

    /// Asserts that quorate gives the same results, recap and exit code as the `ansible-playbook` in `programs`, and
    /// leaves the same files in `work/`, which each finds empty. Gives Ansible's run.
    ///
    /// `programs` is `lab::assets::ansible()` or `lab::assets::ansible_1_9()`.
    #[track_caller]
    pub fn agrees(&self, programs: &Path, arguments: &[&str]) -> Run {
        let theirs = self.in_empty_work(|| self.run(&mut Command::new(programs.join("ansible-playbook")), arguments));
        let ours = self.in_empty_work(|| self.quorate(arguments));
        Transcript::assert_same(&ours.finished, &theirs.finished);
        assert_eq!(ours.files, theirs.files, "quorate's files (left) differ from Ansible's (right)");
        theirs
    }

    pub fn in_empty_work(&self, run: impl FnOnce() -> Finished) -> Run {
        let work = self.path("work");
        let _ = fs::remove_dir_all(&work);
        fs::create_dir(&work).expect("the project is writable");
        Run { finished: run(), files: files(&work) }
    }

    fn run(&self, command: &mut Command, arguments: &[&str]) -> Finished {
        // Ansible's modules run under its own Python, which is beside its programs.
        let python = Path::new(command.get_program()).with_file_name("python");
        command.current_dir(self.folder.path()).env_clear().env("HOME", self.folder.path()).env("LANG", "C.UTF-8");
        command.env("PATH", format!("{SYSTEM_PATH}:{}", python.with_file_name("").display()));
        command.env("ANSIBLE_ASYNC_DIR", self.path(".ansible_async"));
        command.env("ANSIBLE_PIPELINING", "1").args(["-i", "inventory", "site.yml"]).args(arguments);
        if python.exists() {
            command.arg("-e").arg(format!("ansible_python_interpreter={}", python.display()));
        }
        Running::start(command, b"").wait()
    }
}

/// The files of an archive, as [`Project::new`] reads it.
pub fn unpack(archive: &str) -> Vec<(&str, String)> {
    let mut files = vec![("site.yml", String::new())];
    for line in archive.split_inclusive('\n') {
        match line.trim_end().strip_prefix("-- ").and_then(|rest| rest.strip_suffix(" --")) {
            Some(name) => files.push((name, String::new())),
            None => files.last_mut().expect("never empty").1.push_str(line),
        }
    }
    files
}

/// Each path's mode, and its content or target.
fn files(folder: &Path) -> BTreeMap<PathBuf, (u32, String)> {
    let describe = |entry: walkdir::DirEntry| {
        let mode = fs::symlink_metadata(entry.path()).expect("it exists").permissions().mode();
        let content = match fs::read_link(entry.path()) {
            Ok(target) => target.display().to_string(),
            Err(_) if entry.file_type().is_file() => {
                fs::read(entry.path()).expect("readable").escape_ascii().to_string()
            }
            Err(_) => String::new(),
        };
        (entry.into_path(), (mode, content))
    };
    walkdir::WalkDir::new(folder).into_iter().flatten().map(describe).collect()
}
