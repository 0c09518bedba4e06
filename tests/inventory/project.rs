//! A temporary Ansible directory to run commands in.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub struct Project(tempfile::TempDir);

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().expect("a temporary directory"));
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    /// A case is lines of arguments, and then files, each under a `==> name <==` line.
    pub fn from_case(name: &str) -> (Self, Vec<String>) {
        let case = fs::read_to_string(repository(&format!("tests/inventory/cases/{name}.txt"))).expect("the case");
        let mut parts = case.split("==> ");
        let commands = parts.next().unwrap_or_default().lines().map(str::to_owned).collect();
        let files: Vec<_> = parts.map(|part| part.split_once(" <==\n").expect("a file's heading")).collect();
        (Self::new(&files), commands)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A file that starts with `#!` is made executable.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a parent")).expect("the directory is made");
        fs::write(&path, &content).expect("the file is written");
        if content.as_ref().starts_with(b"#!") {
            self.set_mode(name, 0o755);
        }
    }

    pub fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).expect("the mode is set");
    }

    pub fn inventory(&self, line: &str) -> Run {
        self.run(Path::new(env!("CARGO_BIN_EXE_quorate")), &["inventory"], line)
    }

    pub fn quorate(&self, line: &str) -> Run {
        self.run(Path::new(env!("CARGO_BIN_EXE_quorate")), &[], line)
    }

    /// Runs quorate in a shell command, such as `"$@" | head`.
    pub fn quorate_in(&self, script: &str, line: &str) -> Run {
        self.run(Path::new("sh"), &["-c", script, "sh", env!("CARGO_BIN_EXE_quorate")], line)
    }

    pub fn ansible(&self, program: &str, line: &str) -> Run {
        let folder = std::env::var_os("QUORATE_TEST_ANSIBLE").map(PathBuf::from).unwrap_or_default();
        self.run(&folder.join(program), &[], line)
    }

    /// `line` is split as a shell would, and may start with `NAME=value` words.
    fn run(&self, program: &Path, first: &[&str], line: &str) -> Run {
        let words = shlex::split(line).expect("balanced quotes");
        let (variables, arguments) = words.split_at(words.iter().take_while(|word| word.contains('=')).count());
        let output = Command::new(program)
            .args(first)
            .args(arguments)
            .current_dir(self.0.path())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .envs([("HOME", self.path("home")), ("LC_ALL", "C.UTF-8".into())])
            .envs(variables.iter().filter_map(|word| word.split_once('=')))
            .stdin(Stdio::null())
            .output()
            .unwrap_or_else(|cause| {
                panic!(
                    "cannot run {}: {cause}. These tests need ansible-core on PATH, or in the folder that \
                     QUORATE_TEST_ANSIBLE names; `./dev test` installs it",
                    program.display()
                )
            });
        let text = |bytes| String::from_utf8(bytes).expect("UTF-8");
        Run { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Run {
    #[track_caller]
    pub fn text(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.text()).expect("JSON")
    }

    /// Bad input gives exit code 2, no output, and one error that starts with `start`.
    #[track_caller]
    pub fn assert_error(&self, start: &str) {
        let errors: Vec<_> = self.stderr.lines().filter_map(|line| line.strip_prefix("error: ")).collect();
        assert!(matches!(errors[..], [error] if error.starts_with(start)), "wanted `{start}`, got: {}", self.stderr);
        assert_eq!((self.code, self.stdout.as_str()), (Some(2), ""), "{start}");
    }
}
