//! A playbook with its roles, includes and imports laid out flat, in the order they run.

mod load;
mod search;
mod task;
pub mod template;

use std::path::PathBuf;
use std::rc::Rc;

pub use load::load;
pub use search::SearchPaths;
pub use task::{Notify, Task};

pub struct File {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Clone)]
pub struct Place {
    pub file: Rc<File>,
    pub line: usize,
}

impl Place {
    /// Another line of the same file.
    pub fn at(&self, line: usize) -> Self {
        Self {
            file: self.file.clone(),
            line,
        }
    }

    pub fn text(&self) -> &str {
        let mut lines = self.file.text.lines();
        lines.nth(self.line.saturating_sub(1)).unwrap_or_default()
    }

    pub fn same_file(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.file, &other.file)
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.line == other.line && self.same_file(other)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file.path.display(), self.line)
    }
}

/// A role or file that the playbook uses and that could not be followed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Unread {
    pub path: String,
    pub line: usize,
    pub reason: String,
}

#[derive(Default)]
pub struct Play {
    /// As a log shows it: the name, or else the hosts.
    pub name: String,
    pub tasks: Vec<Task>,
    /// In the order they are loaded.
    pub handlers: Vec<Task>,
    /// The tasks that handlers include when they run.
    pub handler_parts: Vec<Task>,
    pub force_handlers: bool,
    pub serial: bool,
    /// All hosts finish a task before any starts the next, as under the linear strategy.
    pub lockstep: bool,
    /// Its hosts are the controller alone.
    pub local: bool,
    /// A role read without a playbook, which may bring more handlers.
    pub lone_role: bool,
    pub unread: Vec<Unread>,
}

impl Play {
    /// The handlers that bear this name. Only the first of them runs.
    ///
    /// Ansible looks through the lists of handlers from the last loaded to the first, and through
    /// each list from its top.
    pub fn named(&self, name: &str) -> Vec<&Task> {
        let mut found: Vec<&Task> = self
            .handlers
            .iter()
            .filter(|h| h.answers_to(name))
            .collect();
        found.sort_by_key(|handler| std::cmp::Reverse(handler.list));
        found
    }

    /// The handlers that run for a notification. Names with variables match where they could.
    pub fn notified_by(&self, name: &str) -> Vec<&Task> {
        let mut found: Vec<&Task> = self.named(name).into_iter().take(1).collect();
        let mut listeners: Vec<&Task> = self
            .handlers
            .iter()
            .filter(|h| h.listens_to(name))
            .collect();
        listeners.sort_by_key(|handler| std::cmp::Reverse(handler.list));
        let mut names = std::collections::HashSet::new();
        listeners.retain(|h| h.name.as_ref().is_none_or(|name| names.insert(name)));
        found.extend(listeners);
        if found.is_empty() {
            found.extend(self.handlers.iter().filter(|h| h.may_answer_to(name)));
        }
        found
    }

    /// The handlers that a task's change runs, with those that they notify in turn.
    pub fn reached_from(&self, task: &Task) -> Vec<&Task> {
        let mut found: Vec<&Task> = Vec::new();
        let mut names: Vec<&str> = task.notify.iter().map(|n| n.name.as_str()).collect();
        while let Some(name) = names.pop() {
            for handler in self.notified_by(name) {
                if !found.iter().any(|seen| std::ptr::eq(*seen, handler)) {
                    names.extend(handler.notify.iter().map(|n| n.name.as_str()));
                    found.push(handler);
                }
            }
        }
        found
    }

    /// Every task and handler.
    pub fn all(&self) -> impl Iterator<Item = &Task> {
        self.tasks
            .iter()
            .chain(&self.handlers)
            .chain(&self.handler_parts)
    }
}
