//! Finds what in a playbook can leave a service on its old config.

mod rules;
mod service;

use std::collections::{BTreeSet, HashSet};

use super::source::{Place, Play, Task, Unread};
use crate::model::Severity;
use crate::probe::Catalog;
pub use rules::{MISSING_NOTIFY, RULES};

/// How likely it is that a finding is a real fault.
pub type Likelihood = Severity;

pub struct Rule {
    /// Also the name of its file, its test and its section in docs/lint.md.
    pub name: &'static str,
    pub summary: &'static str,
    check: fn(&Play, &Catalog) -> Vec<Finding>,
}

/// A change to one line that would mend a finding.
pub enum Edit {
    Remove(Place),
    /// The place, the text on that line, and what to put for it.
    Replace(Place, String, String),
    /// A line to add after the place.
    Add(Place, String),
}

pub struct Finding {
    pub rule: &'static str,
    /// How bad it is if it is real.
    pub severity: Severity,
    pub confidence: Likelihood,
    pub message: String,
    pub place: Place,
    /// The task or handler that it is about.
    pub task: Task,
    pub related: Vec<(Place, String)>,
    pub help: String,
    pub edit: Option<Edit>,
}

impl Finding {
    fn new(task: &Task, place: &Place, message: String) -> Self {
        Self {
            rule: "",
            severity: Severity::High,
            confidence: Likelihood::High,
            message,
            place: place.clone(),
            task: task.clone(),
            related: Vec::new(),
            help: String::new(),
            edit: None,
        }
    }

    fn rated(self, severity: Severity, confidence: Likelihood) -> Self {
        Self {
            severity,
            confidence,
            ..self
        }
    }

    fn see(mut self, place: &Place, label: impl Into<String>) -> Self {
        self.related.push((place.clone(), label.into()));
        self
    }

    fn help(self, help: impl Into<String>, edit: Option<Edit>) -> Self {
        Self {
            help: help.into(),
            edit,
            ..self
        }
    }

    /// A likely fault, as opposed to advice.
    pub fn is_fault(&self) -> bool {
        self.severity > Severity::Low && self.confidence > Likelihood::Low
    }

    /// Whether `# confgap: ignore[RULE]` stands on the marked line, in the task, or just above it.
    fn is_suppressed(&self) -> bool {
        let names_rule = |line: &str| {
            let comment = line
                .split_once("# confgap: ignore[")
                .and_then(|(_, rest)| rest.split_once(']'));
            comment.is_some_and(|(rules, _)| rules.split(',').any(|rule| rule.trim() == self.rule))
        };
        let (start, own) = (&self.task.place, self.task.lines());
        let above = start.at(start.line.saturating_sub(1));
        let mut lines = start
            .file
            .text
            .lines()
            .take(*own.end())
            .skip(own.start().saturating_sub(1));
        names_rule(self.place.text())
            || lines.any(names_rule)
            || (above.text().trim_start().starts_with('#') && names_rule(above.text()))
    }
}

impl Edit {
    /// Adds a keyword to the end of a task that is written as a block of lines.
    fn add_keyword(task: &Task, text: &str) -> Option<Self> {
        let before = task.place.text().chars().take(task.node.column);
        let indent = " ".repeat(task.node.column.saturating_sub(1));
        let last = task.place.at(*task.lines().end());
        (!before.collect::<String>().contains(['{', '*'])).then(|| Self::Add(last, indent + text))
    }

    /// Removes a line that holds `keyword`, its whole value and nothing else.
    fn remove_keyword(place: &Place, keyword: &str) -> Option<Self> {
        let value = place
            .text()
            .trim_start()
            .strip_prefix(keyword)?
            .strip_prefix(':')?;
        let value = value.split('#').next()?.trim();
        (!value.is_empty() && !value.contains([',', '}'])).then(|| Self::Remove(place.clone()))
    }

    fn replace(place: &Place, old: &str, new: &str) -> Option<Self> {
        place
            .text()
            .contains(old)
            .then(|| Self::Replace(place.clone(), old.into(), new.into()))
    }

    pub fn place(&self) -> &Place {
        let (Self::Remove(place) | Self::Replace(place, ..) | Self::Add(place, _)) = self;
        place
    }

    /// What stands for the line after the edit, each line with its line ending.
    pub fn result(&self) -> String {
        match self {
            Self::Remove(_) => String::new(),
            Self::Replace(place, old, new) => match place.text().rsplit_once(old.as_str()) {
                Some((before, after)) => format!("{before}{new}{after}\n"),
                None => format!("{}\n", place.text()),
            },
            Self::Add(place, line) => format!("{}\n{line}\n", place.text()),
        }
    }
}

#[derive(Default)]
pub struct Lint {
    /// In the order of their files and lines.
    pub findings: Vec<Finding>,
    pub unread: BTreeSet<Unread>,
    pub suppressed: usize,
    /// How much advice was found and not asked for.
    pub hidden_advice: usize,
    pub tasks: usize,
}

pub fn lint(plays: &[Play], catalog: &Catalog, with_advice: bool) -> Lint {
    let mut found = Vec::new();
    for play in plays {
        for rule in RULES {
            let findings = (rule.check)(play, catalog).into_iter();
            found.extend(findings.map(|finding| Finding {
                rule: rule.name,
                ..finding
            }));
        }
    }
    // A role that several plays use is reported once, at its worst.
    let key = |f: &Finding| {
        (
            f.place.file.path.clone(),
            f.place.line,
            f.rule,
            f.message.clone(),
        )
    };
    found.sort_by_cached_key(|f| (key(f), std::cmp::Reverse((f.confidence, f.severity))));
    found.dedup_by_key(|finding| key(finding));
    let tasks: HashSet<_> = plays
        .iter()
        .flat_map(Play::all)
        .map(|t| (&t.place.file.path, t.place.line))
        .collect();
    let mut lint = Lint {
        unread: plays.iter().flat_map(|play| play.unread.clone()).collect(),
        tasks: tasks.len(),
        ..Lint::default()
    };
    for finding in found {
        if finding.is_suppressed() {
            lint.suppressed += 1;
        } else if with_advice || finding.is_fault() {
            lint.findings.push(finding);
        } else {
            lint.hidden_advice += 1;
        }
    }
    lint
}
