//! Reads what `ansible-playbook` prints, today and in 1.9, and so what quorate prints.

use std::collections::BTreeMap;

use lab::Finished;
use regex::Regex;
use serde_json::Value;

/// A run without what may differ by chance: the order of hosts within a task.
#[derive(Default)]
pub struct Transcript {
    /// Tasks that printed a result, in order, each with its lines by host.
    tasks: Vec<(String, BTreeMap<String, Vec<String>>)>,
    recap: Vec<String>,
}

impl Transcript {
    #[track_caller]
    pub fn assert_same(quorate: &Finished, ansible: &Finished) {
        let is_legacy = ansible.stdout.contains("\nTASK: [");
        let [ours, theirs] = [quorate, ansible].map(|run| Self::read(&run.stdout, is_legacy).text(run.code));
        let diff =
            similar::TextDiff::from_lines(&theirs, &ours).unified_diff().header("ansible", "quorate").to_string();
        let complaints = |run: &Finished| {
            let failures = run
                .stdout
                .lines()
                .filter(|line| ["fatal:", "failed:", "msg:"].iter().any(|word| line.starts_with(word)));
            failures
                .chain(run.stderr.lines().filter(|line| line.to_lowercase().contains("error")))
                .collect::<Vec<_>>()
                .join("\n")
        };
        assert!(
            diff.is_empty(),
            "the runs differ:\n{diff}\nquorate said:\n{}\nAnsible said:\n{}",
            complaints(quorate),
            complaints(ansible)
        );
    }

    pub fn read(printed: &str, is_legacy: bool) -> Self {
        let pattern = |text| Regex::new(text).expect("the pattern is valid");
        let banner = pattern(r"^(?:(?:TASK:?|RUNNING HANDLER|NOTIFIED:) \[(.*)\]|GATHERING FACTS) \*+ *$");
        let result = pattern(r"^(ok|changed|skipping|fatal|failed): \[([^\] ]+)( -> [^\]( ]+)?[^\]]*\](.*)$");
        let item = pattern(r"\(item=(.*?)\)(?: +=> \{.*| *)$");
        let included = pattern(r"^included: (?:.*/)?(\S+) for (.*?)( => .*)?$");
        let retrying = pattern(r"^FAILED - RETRYING: \[([^\] ]+).*(\(\d+ retries left\))");
        let recap = pattern(r"^\S+ +: ok=");

        let mut transcript = Self::default();
        let mut lines = printed.lines();
        while let Some(line) = lines.next() {
            if let Some(found) = banner.captures(line) {
                let title = found.get(1).map_or("Gathering Facts", |title| title.as_str());
                transcript
                    .tasks
                    .push((if is_legacy { title.replace(" | ", " : ") } else { title.to_owned() }, BTreeMap::new()));
            } else if let Some(found) = result.captures(line) {
                let rest = &found[4];
                let label = item
                    .captures(rest)
                    .map(|label| format!(" item={}", if is_legacy { plain(&label[1]) } else { label[1].to_owned() }));
                let status = match &found[1] {
                    "fatal" if rest.starts_with(": UNREACHABLE") => "unreachable",
                    "fatal" => "failed",
                    other => other,
                };
                let delegate = found.get(3).filter(|_| !is_legacy && status != "skipping").map_or("", |it| it.as_str());
                let shown = if rest.ends_with("=> {") { shown(&mut lines) } else { String::new() };
                let shown = if status == "failed" { "" } else { &shown };
                transcript.add(&found[2], format!("{status}{delegate}{} {shown}", label.unwrap_or_default()));
            } else if let Some(found) = included.captures(line) {
                let label = found.get(3).map_or("", |label| label.as_str());
                found[2].split(", ").for_each(|host| transcript.add(host, format!("included {}{label}", &found[1])));
            } else if let Some(found) = retrying.captures(line).filter(|_| !is_legacy) {
                transcript.add(&found[1], found[2].to_owned());
            } else if recap.is_match(line) {
                let words = line.split_whitespace().take(if is_legacy { 6 } else { usize::MAX });
                transcript.recap.push(words.collect::<Vec<_>>().join(" "));
            }
        }
        transcript
    }

    fn add(&mut self, host: &str, line: String) {
        self.tasks.last_mut().expect("a banner comes first").1.entry(host.to_owned()).or_default().push(line);
    }

    pub fn text(&self, code: Option<i32>) -> String {
        let mut text = String::new();
        for (title, hosts) in &self.tasks {
            for (host, lines) in hosts {
                text.extend(lines.iter().map(|line| format!("[{title}] {host}: {line}\n")));
            }
        }
        format!("{text}{}\nexit {code:?}\n", self.recap.join("\n"))
    }
}

/// Python 2 marks its strings, and 1.9 loops over tuples where later releases have lists.
fn plain(label: &str) -> String {
    label.replace("u'", "'").replace('(', "[").replace(')', "]")
}

/// The rest of an indented JSON object, on one line, less what only repeats the loop's item.
fn shown<'a>(lines: &mut impl Iterator<Item = &'a str>) -> String {
    let json = format!("{{{}}}", lines.take_while(|line| *line != "}").collect::<String>());
    let Ok(Value::Object(mut fields)) = serde_json::from_str(&json) else { return json };
    if fields.contains_key("msg") {
        fields.retain(|name, _| name == "msg");
    }
    let mut value = Value::Object(fields);
    value.sort_all_objects();
    value.to_string()
}
