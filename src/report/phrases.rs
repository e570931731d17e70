//! Turns findings and windows into the sentences that all formats share.

use std::borrow::Cow;

use chrono::TimeDelta;

use crate::model::{
    ChangeKind, Confidence, Difference, Evidence, Exposure, Finding, Kind, LOGGED, Period, Remedy,
    Runbook, Severity, Time, Verdict, Waiver, Waivers, Window, WindowChange, WindowRecord,
    expected_of, span_text,
};

/// The text for a value, or an empty text if there is no value.
pub fn optional<T>(value: Option<T>, text: impl FnOnce(T) -> String) -> String {
    value.map(text).unwrap_or_default()
}

/// `1 host`, `2 hosts`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Whether the service is stale or has failed.
pub fn is_found(finding: &Finding) -> bool {
    finding.failed || finding.verdict == Verdict::Stale
}

/// The state to show: `failed`, or else the verdict.
pub fn state(finding: &Finding) -> &'static str {
    match finding.failed {
        true => "failed",
        false => finding.verdict.as_str(),
    }
}

/// Says what is wrong. The text follows the name of the service.
pub fn problem(kind: Kind) -> &'static str {
    match kind {
        Kind::Config => "is not running the config on disk",
        Kind::Runtime => "runs with settings that were never saved to disk",
        Kind::Library => "runs code that has been replaced on disk",
        Kind::Expectation => "does not meet an expectation",
        Kind::Baseline => "differs from the baseline",
    }
}

/// Splits an expectation's label, such as `sshd expects port`, into the service and the setting.
pub fn service_and_setting(label: &str) -> Option<(&str, &str)> {
    let service = expected_of(label)?;
    let (_, setting) = label[service.len()..].trim_start().split_once(' ')?;
    Some((service, setting))
}

/// The subject and the predicate of a headline. An expectation's setting moves from the label to
/// the predicate.
pub fn clause<'a>(label: &'a str, predicate: &'a str) -> (&'a str, Cow<'a, str>) {
    let Some((service, setting)) = service_and_setting(label) else {
        return (label, predicate.into());
    };
    let text = match predicate.strip_suffix(" an expectation") {
        Some(verb) => format!("{verb} the expectation for {setting}"),
        None if predicate == IN_SYNC => format!("meets the expectation for {setting}"),
        None => format!("{predicate} against the expectation for {setting}"),
    };
    (service, text.into())
}

/// `sshd on web1 has failed`. `place` is a host, or a number of hosts.
pub fn headline(label: &str, place: &str, predicate: &str) -> String {
    let (service, predicate) = clause(label, predicate);
    format!("{service} on {place} {predicate}")
}

pub const IN_SYNC: &str = "is in sync with the disk";

pub fn change(kind: ChangeKind, path: &str, ctime_only: bool) -> String {
    match ctime_only {
        true => format!("{kind} {path} (ctime only: may be just a chmod)"),
        false => format!("{kind} {path}"),
    }
}

/// The files of a window, with how they changed where a scan saw that.
pub fn changes(record: &WindowRecord) -> Vec<String> {
    let seen = record.changes.iter();
    let seen = seen.map(|change| described_change(change, record.kind, &record.evidence));
    let paths = record.window.paths.iter();
    let others = paths.filter(|&path| record.changes.iter().all(|c| *c.path != **path));
    seen.chain(others.map(|path| format!("changed {path}")))
        .collect()
}

pub const NOTHING_OBSERVED: &str =
    "Nothing was observed in this period, so nothing is known about it.";
const NEVER_SEEN_OPEN: &str =
    "No scan saw it while it was open, so its effect on security is unknown.";
const SEEN_BEFORE_AND_AFTER: &str =
    "No scan saw it while it was open. The scans before and after it show what changed.";
pub const CHANGED_EARLIER: &str = "older than --changed-since, so it does not fail this run";
pub const IN_GRACE: &str = "within the grace period, so it does not fail the run yet";

/// The note for a window that no scan saw open. It has a severity if its content is known.
pub fn unseen(severity: Option<Severity>, was_used: bool) -> &'static str {
    match severity {
        Some(_) => SEEN_BEFORE_AND_AFTER,
        None if was_used => "No scan saw it while it was open, so it may have exposed more.",
        None => NEVER_SEEN_OPEN,
    }
}

/// Says that a service failed. A required service that was stopped counts as failed too.
pub fn failure(evidence: &[Evidence]) -> &'static str {
    match crate::model::is_required_and_stopped(evidence) {
        true => "is not running",
        false => "has failed",
    }
}

pub fn waiver(waiver: &Waiver) -> String {
    let (owner, until) = (&waiver.owner, waiver.expires.readable());
    let (reason, approval) = (&waiver.reason, waiver.approval());
    format!("waived by {owner} until {until}: {reason}{approval}")
}

/// One line for each waiver that has expired or matches nothing.
pub fn expired_or_unused_waivers(waivers: &Waivers) -> Vec<String> {
    let line = |why: &str, w: &Waiver| format!("{why}: {} ({}: {})", w.scope(), w.owner, w.reason);
    let expired = |w: &Waiver| line(&format!("expired {}", w.expires.readable()), w);
    let unused = waivers.unused.iter().map(|w| line("unused", w));
    waivers.expired.iter().map(expired).chain(unused).collect()
}

/// Keeps at most `most` lines. The last line then counts those that were left out.
pub fn truncated(mut lines: Vec<String>, most: usize, noun: &str) -> Vec<String> {
    if lines.len() > most {
        let more = lines.split_off(most - 1).len();
        lines.push(format!("and {}", count(more, &format!("more {noun}"))));
    }
    lines
}

/// Lists what a security finding exposed, and says so if the changed lines are unknown.
pub fn exposure(exposure: &Exposure) -> Vec<String> {
    let mut lines = exposure.exposed.clone();
    if !exposure.content_known && !lines.iter().any(|line| line.ends_with("not known")) {
        lines.push("which lines changed is not known".to_owned());
    }
    lines
}

/// The lines of [`exposure`], each after the label of its severity.
pub fn labelled_exposure(security: Option<&Exposure>, severity: Option<Severity>) -> Vec<String> {
    let lines = security.into_iter().flat_map(exposure);
    Vec::from_iter(lines.map(|line| format!("{}: {line}", security_label(severity))))
}

/// The differences that the exposure does not already state. A failed expectation is given in the
/// words of its evidence, which also name the file and the block.
pub fn other_differences(
    differences: &[Difference],
    security: Option<&Exposure>,
    evidence: &[Evidence],
) -> Vec<String> {
    let exposed = security.map_or(&[][..], |security| &security.exposed);
    let lines = differences.iter().flat_map(|difference| {
        let Some((key, wanted)) = difference.key.split_once(" (expected ") else {
            return vec![difference.to_string()];
        };
        let start = format!(
            "{key}: expected {}, ",
            wanted.strip_suffix(')').unwrap_or(wanted)
        );
        let texts = evidence.iter().map(|step| &step.text);
        let stated = Vec::from_iter(texts.filter(|text| text.starts_with(&start)).cloned());
        match stated.is_empty() {
            true => vec![difference.to_string()],
            false => stated,
        }
    });
    lines.filter(|text| !exposed.contains(text)).collect()
}

/// The evidence that neither the exposure nor the differences already state.
pub fn other_evidence<'a>(
    differences: &[Difference],
    security: Option<&Exposure>,
    evidence: &'a [Evidence],
) -> Vec<&'a Evidence> {
    let mut stated = other_differences(differences, security, evidence);
    stated.extend(security.iter().flat_map(|it| &it.exposed).cloned());
    let is_new = |step: &&Evidence| step.at.is_some() || !stated.contains(&step.text);
    evidence.iter().filter(is_new).collect()
}

/// Whether the sentence holds the service's own words about a config that it would not load.
pub fn is_rejection(text: &str) -> bool {
    text.contains("` rejects the config on disk: ")
}

/// The service's own error: what its validator said, or else what it logged when it refused the
/// config or failed.
pub fn own_error(evidence: &[Evidence]) -> Option<String> {
    let texts = || evidence.iter().map(|step| &step.text);
    let is_logged =
        |text: &&String| text.starts_with(LOGGED) || text.starts_with("the new config was refused");
    let rejection = texts().find(|text| is_rejection(text));
    rejection.or_else(|| texts().find(is_logged)).cloned()
}

/// A drifted item's evidence says how it changed, as in `/etc/hosts: mode 0644 -> 0600`.
pub fn described_change(change: &WindowChange, of: Kind, evidence: &[Evidence]) -> String {
    let start = format!("{}: ", change.path);
    let mut texts = evidence.iter().map(|step| &step.text);
    match texts.find(|text| of == Kind::Baseline && text.starts_with(&start)) {
        Some(how) => format!("{} {how}", change.kind),
        None => self::change(change.kind, &change.path, change.ctime_only),
    }
}

pub fn security_label(severity: Option<Severity>) -> String {
    severity.map_or("security".to_owned(), |s| format!("security, {s}"))
}

pub fn confidence(confidence: Confidence) -> &'static str {
    match confidence {
        Confidence::Confirmed => "confirmed by behaviour, a log or recorded content",
        Confidence::Inferred => "inferred from times alone",
    }
}

pub fn remedy(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::None => "No action is needed.",
        Remedy::Reload => "Reload the service.",
        Remedy::Restart => "Restart the service.",
        Remedy::Manual => "It needs a decision or a step of your own.",
        Remedy::FixConfig => "Fix the config first: what is on disk would not load.",
    }
}

/// `from X to Y`, or `at X`.
pub fn period(period: Period) -> String {
    let (from, to) = (period.from.readable(), period.to.readable());
    match from == to {
        true => format!("at {to}"),
        false => format!("from {from} to {to}"),
    }
}

/// `at X`, or `between X and Y` where the bounds differ.
pub fn moment(earliest: Time, latest: Time) -> String {
    let (earliest, latest) = (earliest.readable(), latest.readable());
    match earliest == latest {
        true => format!("at {latest}"),
        false => format!("between {earliest} and {latest}"),
    }
}

/// Describes a window in two sentences. `seen` is the last time that it was seen open.
pub fn window(window: &Window, seen: Time, least: TimeDelta, most: TimeDelta) -> String {
    let began = moment(window.earliest_start, window.start);
    let (least, most) = (span_text(least), span_text(most));
    let length = match (least == most, window.end) {
        (true, Some(_)) => least,
        (true, None) => format!("at least {least}"),
        (false, _) => format!("at least {least}, at most {most}"),
    };
    let Some(end) = window.end else {
        let seen = seen.readable();
        return format!("Began {began}. Still open at {seen}, after {length}.");
    };
    let ended = moment(window.earliest_end.unwrap_or(end), end);
    let by = optional(window.ended_by, |by| format!(" ({by})"));
    format!("Began {began}. Ended {ended}{by}, after {length}.")
}

pub fn recorded_window(record: &WindowRecord) -> String {
    let seen = record.last_seen.unwrap_or(record.window.start);
    window(&record.window, seen, record.at_least(), record.at_most())
}

/// Says what is or was wrong during a window. The text follows the name of the service.
pub fn window_problem(record: &WindowRecord) -> &'static str {
    match record.is_open() {
        true => problem(record.kind),
        false => past_problem(record.kind),
    }
}

pub fn past_problem(kind: Kind) -> &'static str {
    match kind {
        Kind::Config => "was not running the config on disk",
        Kind::Runtime => "ran with settings that were not saved to disk",
        Kind::Library => "ran code that had been replaced on disk",
        Kind::Expectation => "did not meet an expectation",
        Kind::Baseline => "differed from the baseline",
    }
}

/// The three values that an administrator would compare in a manual check.
pub fn runbook(runbook: &Runbook) -> [String; 3] {
    let time = |at: Option<Time>| at.map_or("not known".to_owned(), Time::readable);
    let file = optional(runbook.config_path.as_ref(), |path| format!(" ({path})"));
    let dump = runbook.dump.as_deref().unwrap_or("none for this service");
    [
        format!("config mtime: {}{file}", time(runbook.config_mtime)),
        format!("service start: {}", time(runbook.service_start)),
        format!("config dump: {dump}"),
    ]
}
