//! A plan as text that can go into a change ticket, and as JSON.

use console::style;
use itertools::Itertools;
use quorate_planner::diagnose::QuorumStatus;
use quorate_planner::plan::{Action, Plan, Stage, Step};
use quorate_planner::service::FileEdit;
use serde_json::{Value, json};

use super::{quorum_json, quorum_text, wrap};

/// Notes are quorate's own bookkeeping, which tells the operator nothing about the cluster.
pub fn is_shown(step: &Step, is_verbose: bool) -> bool {
    is_verbose || !matches!(step.action, Action::WriteNotes(_) | Action::DropNotes(_))
}

pub fn text(plan: &Plan, is_verbose: bool) -> String {
    let mut lines = vec![format!("{} {}", style("Plan:").bold(), plan.title)];
    if plan.before.voters > 0 {
        lines.push(format!(
            "Now:  {}{}",
            plan.cluster.map(|id| format!("cluster {id}, ")).unwrap_or_default(),
            quorum_text(plan.before)
        ));
    }
    lines.extend(plan.reasons.iter().map(|reason| wrap("      ", reason)));
    if !plan.is_empty() {
        lines.extend([String::new(), wrap("", &plan.summary()), wrap("", &plan.risk())]);
    }
    let mut steps = Steps::new(plan, is_verbose);
    let stages = plan.stages.iter().filter(|stage| stage.steps.iter().any(|step| is_shown(step, is_verbose)));
    for (index, stage) in stages.enumerate() {
        if !stage.title.is_empty() {
            let is_shared = stage.at_once && stage.steps.iter().map(|step| &step.host).unique().count() > 1;
            lines.push(format!("\n{}{}", style(&stage.title).bold(), if is_shared { ", all at once" } else { "" }));
        } else if index == 0 {
            lines.push(String::new());
        }
        steps.write(stage, &mut lines);
    }
    lines.push(String::new());
    let warnings = plan.warnings.iter().filter(|warning| plan.is_empty() || !plan.losses.contains(warning));
    lines.extend(warnings.map(|warning| format!("{} {warning}", style("warning:").yellow().bold())));
    lines.extend(plan.advice.iter().map(|advice| format!("afterwards: {advice}")));
    match plan.is_empty() {
        true => lines.push("Nothing to do.".to_owned()),
        false => lines.extend([format!("Then: {}", quorum_text(plan.after())), format!("digest: {}", plan.digest())]),
    }
    lines.join("\n")
}

struct Steps<'a> {
    is_verbose: bool,
    number: usize,
    quorum_status: QuorumStatus,
    widths: (usize, usize, usize),
    /// Diffs already printed, with their step's number: a fleet shares most of them.
    shown: Vec<(&'a FileEdit, usize)>,
}

impl<'a> Steps<'a> {
    fn new(plan: &Plan, is_verbose: bool) -> Self {
        let shown = || plan.steps().filter(|step| is_shown(step, is_verbose));
        let widest = |width: fn(&Step) -> usize| shown().map(width).max().unwrap_or(0);
        let widths = (
            shown().count().to_string().len() + 1,
            widest(|step| step.host.chars().count()),
            widest(|step| step.action.name().len()),
        );
        Self { is_verbose, number: 0, quorum_status: plan.before, widths, shown: Vec::new() }
    }

    fn write(&mut self, stage: &'a Stage, lines: &mut Vec<String>) {
        let (number_width, host_width, name_width) = self.widths;
        let (first, indent) = (self.number + 1, " ".repeat(number_width + 4));
        let is_verbose = self.is_verbose;
        for Step { host, action, after, .. } in stage.steps.iter().filter(|step| is_shown(step, is_verbose)) {
            self.number += 1;
            lines.push(format!(
                "{:number_width$}. {host:host_width$}  {:name_width$}  {}",
                self.number,
                action.name(),
                action.detail()
            ));
            lines.extend(
                action
                    .edits()
                    .iter()
                    .flat_map(|edit| self.diff(edit))
                    .map(|line| format!("{indent}{line}").trim_end().to_owned()),
            );
            if std::mem::replace(&mut self.quorum_status, *after) != *after
                || matches!(action, Action::Add { .. } | Action::Remove { .. })
            {
                lines.push(format!("{indent}{}", style(format!("=> {}", quorum_text(*after))).cyan()));
            }
        }
        if !stage.rollback.is_empty() {
            let undo = stage
                .rollback
                .iter()
                .filter(|step| !matches!(step.action, Action::DropNotes(_)))
                .map(|step| step.action.name())
                .dedup()
                .join(", ");
            lines.push(format!("{indent}if any of steps {first} to {} fails, roll back: {undo}", self.number));
        }
    }

    fn diff(&mut self, edit: &'a FileEdit) -> Vec<String> {
        if edit.is_own_script() && !self.is_verbose {
            return vec![format!("{} {}", if edit.after.is_some() { "write" } else { "remove" }, edit.path)];
        }
        if let Some((_, number)) = self.shown.iter().find(|(shown, _)| *shown == edit) {
            return vec![format!("{}, as in step {number}", edit.path)];
        }
        self.shown.push((edit, self.number));
        let colour = |line: &str| match line.as_bytes().first() {
            Some(b'+') => style(line).green().to_string(),
            Some(b'-') => style(line).red().to_string(),
            _ => line.to_owned(),
        };
        edit.diff().lines().map(colour).collect()
    }
}

pub fn json(plan: &Plan) -> Value {
    let step = |step: &Step| {
        let initial_cluster = match &step.action {
            Action::Render { initial_cluster, .. } => Some(initial_cluster),
            _ => None,
        };
        json!({
            "host": step.host, "step": step.action.name(), "detail": step.action.detail(),
            "initial_cluster": initial_cluster, "edits": step.action.edits(), "after": quorum_json(step.after),
        })
    };
    json!({
        "title": plan.title, "summary": plan.summary(), "losses": plan.losses, "cluster": plan.cluster, "digest": plan.digest(),
        "before": quorum_json(plan.before), "after": quorum_json(plan.after()),
        "reasons": plan.reasons, "warnings": plan.warnings, "advice": plan.advice,
        "steps": plan.steps().map(step).collect_vec(),
    })
}
