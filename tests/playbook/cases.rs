//! The playbook language, against what Ansible was recorded to do with the files in `cases/`.
//!
//! `lab::language` runs the same cases under a real Ansible, and writes `recorded/` if `QUORATE_RECORD` is set.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Project, Run};

/// Makes a test of each case, which hands the case to `$check`.
macro_rules! each_case {
    ($check:path) => {
        each_case! { $check;
            loops_conditions_and_retries: "tasks" ["-u someone"],
            blocks_and_handlers: "blocks" [""],
            roles_includes_and_imports: "roles" [""],
            precedence_and_magic_variables: "variables" ["-e v_extra=extra --limit a,c,added"],
            forms_that_projects_use: "forms" ["", "--tags disks,always"],
            modules_for_files_and_repositories: "modules" [""],
            merged_mappings: "merge" [""],
            batches_and_failures: "failures" [
                "--tags serial", "--tags percentage", "--tags fatal", "--tags once", "--tags whole",
                "--tags ends,force,cleared"
            ],
            tags_and_starting_points: "tags" [
                "", "--tags red,inner --skip-tags blue", "--tags untagged -t rare --skip-tags always",
                "--tags tagged --check", "--start-at-task 'paint : *coat'"
            ],
            listings: "tags" ["--list-tasks --list-tags --list-hosts", "--syntax-check"],
            the_dialect_of_1_9: "legacy" ["", "--tags app"],
        }
    };
    ($check:path; $($name:ident: $file:literal $runs:expr,)*) => {$(
        #[test]
        fn $name() {
            $check(&$crate::cases::Case { name: stringify!($name), file: $file, runs: &$runs });
        }
    )*};
}

each_case!(agrees_with_recording);

pub struct Case {
    pub name: &'static str,
    pub file: &'static str,
    /// The arguments of each run.
    pub runs: &'static [&'static str],
}

impl Case {
    pub fn project(&self) -> Project {
        Project::new(&fs::read_to_string(here().join(format!("cases/{}.txt", self.file))).unwrap())
    }

    /// Whether it is written for Ansible 1.9.
    pub fn is_legacy(&self) -> bool {
        self.file == "legacy"
    }

    pub fn recording(&self) -> PathBuf {
        here().join(format!("recorded/{}.txt", self.name))
    }

    /// What each run did, in a form that holds nothing of this machine.
    pub fn summary(&self, project: &Project, mut run: impl FnMut(&[&str]) -> Run) -> String {
        let section = |line: &&str| {
            let words = shlex::split(line).unwrap();
            let done = run(&words.iter().map(String::as_str).collect::<Vec<_>>());
            let only_lists = line.starts_with("--list") || line.starts_with("--syntax");
            assert!(only_lists || done.finished.says("PLAY RECAP"), "{}", done.finished);
            let printed = if only_lists { done.finished.stdout.as_str() } else { "" };
            format!("$ ansible-playbook site.yml {line}\n{printed}{}\n", done.summary(self.is_legacy()))
        };
        let text: String = self.runs.iter().map(section).collect();
        let text = text.replace(project.path("").to_string_lossy().trim_end_matches('/'), "PROJECT");
        text.trim_end().lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
    }

    #[track_caller]
    pub fn assert_recorded(&self, program: &str, summary: &str) {
        let recorded = fs::read_to_string(self.recording()).unwrap();
        let diff = similar::TextDiff::from_lines(recorded.as_str(), summary);
        assert!(recorded == summary, "{}", diff.unified_diff().header("recorded", program));
    }
}

fn here() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/playbook")
}

fn agrees_with_recording(case: &Case) {
    let project = case.project();
    let summary = case.summary(&project, |arguments| project.in_empty_work(|| project.quorate(arguments)));
    case.assert_recorded("quorate", &summary);
}
