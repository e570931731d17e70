//! A config that does not load waits on disk for the next restart.

use crate::model::Severity;
use crate::playbook::lint::service::claimed_file;
use crate::playbook::lint::{Finding, Likelihood, Rule};
use crate::playbook::source::{Play, Task};
use crate::probe::Catalog;

pub const RULE: Rule = Rule {
    name: "missing-validate",
    summary: "A service's config is written without a check",
    check,
};

fn check(play: &Play, catalog: &Catalog) -> Vec<Finding> {
    let findings = play.tasks.iter().enumerate().filter_map(|(at, task)| {
        let (path, claim) = claimed_file(task, catalog)?;
        let validator = claim.validator?;
        let program = validator.split(' ').next()?;
        let checks = |later: &Task| later.command().contains(program) && !later.does("restart") && !later.does("reload");
        let mut later = play.tasks[at..].iter().chain(play.reached_from(task));
        let takes_validate = !matches!(task.module.as_str(), "ini_file" | "xml");
        if !takes_validate || task.args.contains_key("validate") || later.any(checks) {
            return None;
        }
        let message = format!("{path} is written without a check that {} accepts it", claim.probe);
        let help = format!("add `validate:` with a command that checks the file `%s`; for a part of a config, run `{validator}` in a handler before the reload");
        Some(Finding::new(task, &task.place, message).rated(Severity::Low, Likelihood::Medium).help(help, None))
    });
    findings.collect()
}
