//! Names and topics are one namespace, so notifying a handler also runs whatever listens to its name.

use crate::model::Severity;
use crate::playbook::lint::{Finding, Likelihood, Rule};
use crate::playbook::source::Play;
use crate::probe::Catalog;

pub const RULE: Rule = Rule {
    name: "listen-captures-name",
    summary: "A handler listens to another handler's name",
    check,
};

fn check(play: &Play, _: &Catalog) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (listener, topic) in play
        .handlers
        .iter()
        .flat_map(|h| h.listen.iter().map(move |t| (h, t)))
    {
        let Some(&named) = play.named(&topic.name).first() else {
            continue;
        };
        if named.name == listener.name {
            continue;
        }
        // Within one file this is the usual way to add a step to a handler.
        let on_purpose = named.place.same_file(&listener.place) || named.same_action(listener);
        let acts = listener.does("restart") || listener.does("reload");
        let confidence = if acts && !on_purpose {
            Likelihood::Medium
        } else {
            Likelihood::Low
        };
        let message = format!(
            "notifying the handler \"{}\" also runs \"{}\"",
            topic.name,
            listener.label()
        );
        let finding =
            Finding::new(listener, &topic.place, message).rated(Severity::Medium, confidence);
        let finding = finding.see(&named.place, "the handler of that name");
        findings.push(finding.help(
            "listen to a topic that is no handler's name, such as \"app changed\"",
            None,
        ));
    }
    findings
}
