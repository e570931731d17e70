//! The handlers that must follow a step's change.

use super::Certainty;
use super::bind::{Play, Step};
use super::infer::Guesses;
use crate::playbook::source::template::is_template;
use crate::playbook::source::{Place, Task};

#[derive(Clone)]
pub struct Want<'a> {
    /// `None` if any handler will do, since nothing says which.
    pub name: Option<String>,
    pub handler: Option<&'a Task>,
    pub confidence: Certainty,
    /// Why the playbook keeps this change from its handler.
    pub obstacle: Option<String>,
    /// The task may have changed the host even though it reports `ok`.
    pub unreported: bool,
}

impl<'a> Want<'a> {
    fn new(name: Option<&str>, confidence: Certainty) -> Self {
        Self {
            name: name.map(str::to_owned),
            handler: None,
            confidence,
            obstacle: None,
            unreported: false,
        }
    }

    fn handler(handler: &'a Task, confidence: Certainty) -> Self {
        Self {
            handler: Some(handler),
            ..Self::new(Some(&handler.label()), confidence)
        }
    }

    /// The handler that a step is.
    pub fn of_step(step: &Step<'a>) -> Self {
        Self {
            handler: step.task,
            ..Self::new(Some(&step.name), Certainty::Certain)
        }
    }

    fn blocked(self, obstacle: String) -> Self {
        Self {
            obstacle: Some(obstacle),
            ..self
        }
    }

    /// Whether `step` is the handler that is wanted.
    pub fn is(&self, step: &Step) -> bool {
        step.is_handler
            && match (self.handler, step.task) {
                (Some(a), Some(b)) => {
                    a.place == b.place || (a.label() == b.label() && a.same_action(b))
                }
                _ => self.name.as_ref().is_none_or(|name| *name == step.name),
            }
    }

    /// Whether `step` restarts the service that the handler is for, and so does its work.
    pub fn is_replaced_by(&self, step: &Step) -> bool {
        let Some(name) = self.name.as_deref().filter(|_| self.obstacle.is_none()) else {
            return false;
        };
        if let (Some(a), Some(b)) = (self.handler, step.task)
            && a.is_service()
            && b.is_service()
        {
            let unit = a.arg(&["name"]).filter(|unit| !is_template(unit));
            return b.does("restart") && unit.is_some() && unit == b.arg(&["name"]);
        }
        let ((own_role, own), (role, other)) = (subject(name), subject(&step.name));
        step.name.to_lowercase().contains("restart")
            && !own.is_empty()
            && own == other
            && (own_role == role || role.is_none())
    }

    /// Whether it restarts or reloads something, as opposed to checking or announcing.
    pub fn applies_config(&self) -> bool {
        let name = self.name.as_deref().unwrap_or_default().to_lowercase();
        let does = |verb| self.handler.is_some_and(|h| h.does(verb));
        let named = |verb| name.starts_with(verb) || name.contains(&format!(": {verb}"));
        ["restart", "reload"]
            .into_iter()
            .any(|verb| does(verb) || named(verb))
    }
}

/// The role in a handler's name, and the words that say what it acts on.
fn subject(name: &str) -> (Option<&str>, Vec<String>) {
    let (role, name) = name
        .split_once(" : ")
        .map_or((None, name), |(role, name)| (Some(role), name));
    let words = name.split([' ', '_', '-']).map(str::to_lowercase);
    let filler = ["restart", "reload", "the", "service", ""];
    (
        role,
        words
            .filter(|word| !filler.contains(&word.as_str()))
            .collect(),
    )
}

pub fn of<'a>(
    step: &'a Step,
    play: &'a Play,
    guesses: &Guesses<'a>,
    unnotified: &[Place],
) -> Vec<Want<'a>> {
    let (Some(task), Some(source)) = (step.task, play.source) else {
        return inferred(step, play, guesses, Certainty::Possible);
    };
    if unnotified.contains(&task.place) {
        let obstacle = format!(
            "the task at {} writes a config and has no notify",
            task.place
        );
        return vec![Want::new(None, Certainty::Likely).blocked(obstacle)];
    }
    let sure = if step.ambiguous {
        Certainty::Likely
    } else {
        Certainty::Certain
    };
    let mut wants = Vec::new();
    for notify in &task.notify {
        let handlers = source.notified_by(&notify.name);
        let named = source.named(&notify.name);
        let exact = !named.is_empty()
            || handlers
                .iter()
                .any(|h| h.listen.iter().any(|l| l.name == notify.name));
        if handlers.is_empty() && source.unread.is_empty() {
            let obstacle = format!("no handler answers to \"{}\"", notify.name);
            wants.push(Want::new(Some(&notify.name), sure).blocked(obstacle));
        } else if exact {
            wants.extend(handlers.iter().map(|handler| Want::handler(handler, sure)));
        } else if let [handler] = handlers[..]
            && !is_template(&notify.name)
        {
            wants.push(Want::handler(handler, Certainty::Likely));
        } else {
            wants.extend(inferred(step, play, guesses, Certainty::Likely));
        }
        if let [winner, others @ ..] = &named[..] {
            let meant = |h: &&&Task| {
                h.role == task.role && !h.keywords.conditional && !h.same_action(winner)
            };
            if let Some(handler) = others.iter().find(meant) {
                let obstacle = format!(
                    "the handler of the same name at {} runs in its place",
                    winner.place
                );
                let confidence = if winner.role == task.role {
                    Certainty::Possible
                } else {
                    Certainty::Likely
                };
                wants.push(Want::handler(handler, confidence).blocked(obstacle));
            }
        }
    }
    if let Some(place) = task.never_changes() {
        if !task.has_own("notify") && task.written_file().is_none() {
            return Vec::new();
        }
        for want in &mut wants {
            want.obstacle = Some(format!("`changed_when: false` at {place} hides any change"));
            (want.confidence, want.unreported) = (Certainty::Possible, true);
        }
    }
    wants
}

/// `unseen` is how sure it is that a task notifies something where the log could not show it.
fn inferred<'a>(
    step: &'a Step,
    play: &'a Play,
    guesses: &Guesses<'a>,
    unseen: Certainty,
) -> Vec<Want<'a>> {
    let name = play.log.name.as_deref();
    let guessed = guesses.of(name, &step.name);
    let mut wants: Vec<Want> = guessed
        .map(|(handler, sure)| Want::new(Some(handler), sure))
        .collect();
    if wants.is_empty() && !step.is_handler && !guesses.was_seen_through(name, &step.name) {
        wants.push(Want::new(None, unseen));
    } else if wants.is_empty()
        && step.task.is_none()
        && !step.is_handler
        && step.name.to_lowercase().contains("config")
    {
        wants.push(Want::new(None, unseen).blocked("the task seems to notify none".to_owned()));
    }
    wants
}
