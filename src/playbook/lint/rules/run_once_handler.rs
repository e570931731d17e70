//! A handler with `run_once` runs on one of the hosts that notified it.

use crate::model::Severity;
use crate::playbook::lint::{Edit, Finding, Likelihood, Rule};
use crate::playbook::source::Play;
use crate::probe::Catalog;

pub const RULE: Rule = Rule {
    name: "run-once-handler",
    summary: "A handler has `run_once`",
    check,
};

fn check(play: &Play, _: &Catalog) -> Vec<Finding> {
    let handlers = play.handlers.iter().chain(&play.handler_parts);
    let findings = handlers
        .filter(|h| !h.keywords.delegated && !play.local)
        .filter_map(|handler| {
            let place = handler.keywords.run_once.as_ref()?;
            let name = handler.label().to_lowercase();
            let confidence = match ["restart", "reload"] {
                _ if handler.is_service() => Likelihood::High,
                verbs
                    if verbs
                        .iter()
                        .any(|v| handler.does(v) || (handler.is_command() && name.contains(v))) =>
                {
                    Likelihood::Medium
                }
                _ => Likelihood::Low,
            };
            let message = format!(
                "\"{}\" runs on one host, and the others keep their old config",
                handler.label()
            );
            let help = "remove `run_once`; to take one host at a time, use `throttle: 1`";
            let finding = Finding::new(handler, place, message).rated(Severity::High, confidence);
            Some(finding.help(help, Edit::remove_keyword(place, "run_once")))
        });
    findings.collect()
}
