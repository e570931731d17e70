//! Writes a scan's failures, incomplete checks, warnings and notes. Each text appears once, with
//! the hosts that it applies to.

use std::hash::Hash;
use std::io;

use indexmap::{IndexMap, IndexSet};

use super::common::hosts_label;
use crate::model::{Failure, Finding, Gap, HostReport, Stage, Verdict};
use crate::report::names;
use crate::report::options::Options;
use crate::report::page::{BOLD, PLAIN, Page, YELLOW};
use crate::report::phrases::{count, is_found, is_rejection};

/// How many values of one setting are shown for hosts that fail in the same way.
const MAX_VALUES: usize = 3;

/// A reason why a check is incomplete, and its hint.
type GapKey = (String, Option<String>);

/// Collects the remarks of a scan. It keeps each text once, and of each host only its name.
#[derive(Default)]
pub struct Remarks<'a> {
    failures: IndexMap<(Stage, String), AlikeFailures<'a>>,
    gaps: Places<'a, GapKey>,
    /// Those about services, and then those about whole hosts.
    warnings: [Places<'a, String>; 2],
    notes: [Places<'a, String>; 2],
    /// The warnings that need `-v`, and their services.
    hidden: (IndexSet<String>, IndexSet<String>),
}

/// Every scan repeats the warnings about a service that has no finding, so they need `-v`. A config
/// that would not load is always shown.
fn is_shown(warning: &str, finding: &Finding, options: &Options) -> bool {
    options.is_verbose() || is_found(finding) || is_rejection(warning)
}

impl<'a> Remarks<'a> {
    pub fn add(&mut self, host: &'a str, report: &HostReport, options: &Options) {
        let (mut warnings, mut notes) = (Vec::new(), Vec::new());
        for finding in &report.services {
            for warning in &finding.warnings {
                if is_shown(warning, finding, options) {
                    warnings.push((warning.clone(), Some(finding.label())));
                } else {
                    self.hidden.0.insert(warning.clone());
                    self.hidden.1.insert(finding.label());
                }
            }
            if finding.verdict == Verdict::NotRunning && !is_found(finding) && options.is_verbose()
            {
                let text = "installed and not running".to_owned();
                notes.push((text, Some(finding.label())));
            }
        }
        self.warnings[0].add(host, warnings);
        self.notes[0].add(host, notes);
        let of_host = |texts: &[String]| Vec::from_iter(texts.iter().map(|it| (it.clone(), None)));
        self.warnings[1].add(host, of_host(&report.warnings));
        let mut notes = of_host(&report.notes);
        match &report.error {
            Some(failure) if failure.stage == Stage::Skipped => {
                notes.push((failure.message.clone(), Some("skipped".to_owned())));
            }
            Some(failure) => {
                let key = (failure.stage, failure.message.clone());
                self.failures.entry(key).or_default().add(host, failure);
            }
            None => {}
        }
        self.notes[1].add(host, notes);
        self.gaps.add(host, gaps(report));
    }

    /// Writes the hosts and services that could not be checked.
    pub fn write_unchecked(&self, page: &mut Page) -> io::Result<()> {
        if !self.failures.is_empty() || !self.gaps.0.is_empty() {
            page.heading("Could not be checked")?;
        }
        let mut failures = Vec::from_iter(&self.failures);
        failures.sort_by_key(|((stage, _), _)| *stage);
        for ((stage, message), alike) in failures {
            alike.write(page, *stage, message)?;
        }
        for ((reason, hint), places) in &self.gaps.0 {
            write_places(page, places)?;
            page.hanging(4, "cause: ", YELLOW, reason)?;
            hint.iter()
                .try_for_each(|hint| page.hanging(4, "fix:   ", PLAIN, hint))?;
        }
        Ok(())
    }

    /// Writes one line in place of the warnings that need `-v`.
    pub fn count_hidden(&self, page: &mut Page) -> io::Result<()> {
        let (texts, services) = &self.hidden;
        if texts.is_empty() {
            return Ok(());
        }
        let (warnings, services) = (count(texts.len(), "warning"), first_few(services));
        let text = format!("Add -v to see {warnings} about {services}.");
        page.text(0, YELLOW, &text)
    }

    /// Writes the warnings and the notes.
    pub fn write(&self, page: &mut Page) -> io::Result<()> {
        for (heading, remarks) in [("Warnings", &self.warnings), ("Notes", &self.notes)] {
            for (n, (text, places)) in remarks.iter().flat_map(|it| &it.0).enumerate() {
                if n == 0 {
                    page.heading(heading)?;
                }
                write_places(page, places)?;
                page.text(4, PLAIN, text)?;
            }
        }
        Ok(())
    }
}

/// The hosts that one remark concerns, by the services that it concerns on them.
type HostsByServices<'a> = IndexMap<Vec<String>, Vec<&'a str>>;

#[derive(Default)]
struct Places<'a, K>(IndexMap<K, HostsByServices<'a>>);

impl<'a, K: Hash + Eq> Places<'a, K> {
    /// Takes all of one host's remarks, each with its service if it has one.
    fn add(&mut self, host: &'a str, remarks: Vec<(K, Option<String>)>) {
        for (remark, services) in names::grouped(remarks) {
            let services = Vec::from_iter(IndexSet::<_>::from_iter(services.into_iter().flatten()));
            let places = self.0.entry(remark).or_default();
            places.entry(services).or_default().push(host);
        }
    }
}

fn write_places(page: &mut Page, places: &HostsByServices) -> io::Result<()> {
    for (services, hosts) in places {
        let services = Vec::from_iter(services.iter().map(String::as_str));
        let text = match services.is_empty() {
            true => hosts_label(hosts),
            false => format!("{} ({})", hosts_label(hosts), names::list(&services)),
        };
        page.text(2, BOLD, &text)?;
    }
    Ok(())
}

/// The hosts that failed at the same stage with the same message.
#[derive(Default)]
struct AlikeFailures<'a> {
    hosts: Vec<&'a str>,
    /// One more than are shown, at most.
    hints: IndexSet<String>,
    /// By setting, its values and their origins.
    used: IndexMap<String, (IndexSet<String>, IndexSet<String>)>,
}

impl<'a> AlikeFailures<'a> {
    fn add(&mut self, host: &'a str, failure: &Failure) {
        self.hosts.push(host);
        if self.hints.len() <= MAX_VALUES {
            self.hints.extend(failure.hint.clone());
        }
        for setting in &failure.settings {
            let (values, origins) = self.used.entry(setting.name.clone()).or_default();
            values.insert(setting.value.clone());
            origins.insert(setting.origin.clone());
        }
    }

    fn write(&self, page: &mut Page, stage: Stage, message: &str) -> io::Result<()> {
        page.text(2, BOLD, &hosts_label(&self.hosts))?;
        page.hanging(4, "stage: ", PLAIN, &stage.to_string())?;
        page.hanging(4, "cause: ", YELLOW, message)?;
        for hint in self.hints.iter().take(MAX_VALUES) {
            page.hanging(4, "fix:   ", PLAIN, hint)?;
        }
        if self.hints.len() > MAX_VALUES {
            let text = "There are more. --format json has the fix for each host.";
            page.text(11, PLAIN, text)?;
        }
        for (n, (name, (values, origins))) in self.used.iter().enumerate() {
            let text = format!("{name} {} ({})", first_few(values), first_few(origins));
            page.hanging(4, if n == 0 { "used:  " } else { "       " }, PLAIN, &text)?;
        }
        Ok(())
    }
}

fn first_few(values: &IndexSet<String>) -> String {
    let shown = Vec::from_iter(values.iter().take(MAX_VALUES).map(String::as_str));
    match values.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Lists a host's incomplete checks, each with its service. The hint about root access is left out,
/// because the end of the page gives it once.
fn gaps(host: &HostReport) -> Vec<(GapKey, Option<String>)> {
    let key = |gap: &Gap| {
        let hint = gap.hint.clone().filter(|_| !gap.needs_become());
        (gap.reason.clone(), hint)
    };
    let mut all = Vec::from_iter(host.gaps.iter().map(|gap| (key(gap), None)));
    for finding in &host.services {
        let mut keys = Vec::from_iter(finding.gaps.iter().map(key));
        if keys.is_empty() && finding.verdict == Verdict::Unknown {
            let last = finding.evidence.last();
            let reason = last.map_or("no verdict was reached", |step| &step.text);
            keys.push((reason.to_owned(), None));
        }
        all.extend(keys.into_iter().map(|key| (key, Some(finding.label()))));
    }
    all
}
