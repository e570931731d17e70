//! Takes moments at which files changed or a service loaded them, and gives who acted at each.

use chrono::TimeDelta;
use futures::future::join_all;
use futures::join;

use super::lines::{HostClock, LogLine};
use super::sources::{AUTH_LOGS, GENERAL_LOGS, Sources, seconds};
use super::{commands, records};
use crate::model::{Actor, ActorBasis, LogGapCause, Moment, MomentFacts, Time};

/// How long before a moment a shell or an editor may have been started.
const SUDO_BEFORE: TimeDelta = TimeDelta::hours(8);
const MODULE_BEFORE: TimeDelta = TimeDelta::minutes(2);
const AFTER: TimeDelta = TimeDelta::seconds(3);
/// Moments this close share their queries.
const TOGETHER: TimeDelta = TimeDelta::minutes(10);
/// How many such groups one scan reads. The next scan reads the older ones.
const MAX_GROUPS: usize = 8;
const MAX_ACTORS: usize = 3;
/// The programs whose older entries are read too. The journal has an index of these names.
const PROGRAMS: [&str; 5] = [
    "sudo",
    "sudoedit",
    "sudo-rs",
    "ansible-copy",
    "ansible-ansible.legacy.copy",
];
/// Where Python has systemd's bindings, Ansible logs under Python's name with this field.
const ANSIBLE: &str = "MODULE=basic.py";

fn texts<const N: usize>(texts: [&str; N]) -> [String; N] {
    texts.map(str::to_owned)
}

/// The newest moments, in groups. Each group is oldest first.
pub fn groups(moments: &[Moment]) -> Vec<Vec<&Moment>> {
    let mut sorted = Vec::from_iter(moments);
    sorted.sort_by_key(|moment| moment.at);
    let mut groups: Vec<Vec<&Moment>> = Vec::new();
    for moment in sorted {
        match groups.last_mut() {
            Some(group) if moment.at - group[0].at <= TOGETHER => group.push(moment),
            _ => groups.push(vec![moment]),
        }
    }
    groups.split_off(groups.len().saturating_sub(MAX_GROUPS))
}

/// `group` is not empty, and is oldest first.
pub async fn read(
    sources: &Sources<'_>,
    clock: impl Future<Output = HostClock>,
    group: &[&Moment],
) -> Vec<MomentFacts> {
    let (first, last) = (group[0].at, group[group.len() - 1].at + AFTER);
    let between = |from: Time| format!("-r --since @{} --until @{}", seconds(from), seconds(last));
    let since = group.iter().filter_map(|moment| moment.since);
    let since = since.fold(first - SUDO_BEFORE, Time::min);
    let programs = PROGRAMS.map(|it| format!("SYSLOG_IDENTIFIER={it}"));
    let sudo = format!("{} {} + {ANSIBLE}", between(since), programs.join(" "));
    let modules = between(first - MODULE_BEFORE) + " _UID=0";
    let sudo_texts = texts(["COMMAND=", "): session ", "Invoked with "]);
    let module_texts = texts(["Invoked with "]);
    let package_texts = texts(records::PACKAGE_TEXTS);
    let changes = group.iter().filter(|moment| !moment.paths.is_empty());
    let audit_seconds = changes.flat_map(|it| [-1, 0, 1].map(|n| seconds(it.at) + n));
    let audit_texts = Vec::from_iter(audit_seconds.map(|second| format!("audit({second}.")));
    let recent = first - MODULE_BEFORE;
    let packages = records::PACKAGE_LOGS.map(|log| sources.text_log(log.1, recent, &package_texts));
    let (clock, journal_start, (mut lines, is_whole), (modules, _), packages, audit, passwd) = join!(
        clock,
        sources.journal_start_by(first),
        sources.journal(&sudo, &sudo_texts),
        sources.journal(&modules, &module_texts),
        join_all(packages),
        sources.text_log(records::AUDIT_LOG, recent, &audit_texts),
        sources.passwd(),
    );
    let mut start = match (journal_start, lines.last()) {
        (Some(at), _) if is_whole => Some((at, LogGapCause::Rotated)),
        (Some(_), Some(oldest)) => Some((oldest.at, LogGapCause::Limit)),
        _ => None,
    };
    lines.reverse();
    lines.extend(modules);

    // Anyone can write to syslog's files, so they count only for the time before the journal.
    if start.is_none_or(|(at, _)| at > first) {
        let before = start.map_or(last, |(at, _)| at);
        let paths = AUTH_LOGS.into_iter().chain(GENERAL_LOGS);
        let logs = paths.map(|path| sources.text_log(path, since, &sudo_texts));
        let logs = join_all(logs).await;
        let found = logs.iter().flat_map(|log| log.lines());
        let found = found.filter_map(|line| clock.syslog_line(line));
        lines.extend(found.filter(|line| line.at < before));
        let has_sudo = logs.iter().enumerate().filter(|(n, log)| {
            *n < AUTH_LOGS.len() || log.lines().any(|line| line.contains("COMMAND="))
        });
        let starts = has_sudo.filter_map(|(_, log)| log.start(&clock));
        start = starts.chain(start).min();
    }
    lines.sort_by_key(|line| line.at);

    let users = commands::users(&passwd);
    let dated = |log: &super::sources::TextLog| -> Vec<LogLine> {
        log.lines().filter_map(|it| clock.plain_line(it)).collect()
    };
    let packages = Vec::from_iter(packages.iter().map(dated));
    let found = commands::actors(&lines, group, &users);
    let earlier = commands::earlier_changes(&lines, group, &users);
    let facts = |((moment, mut actors), earlier): ((&&Moment, Vec<Actor>), _)| {
        let logs = records::PACKAGE_LOGS.iter().zip(&packages);
        actors.extend(logs.filter_map(|(log, lines)| records::package_actor(log.0, lines, moment)));
        actors.extend(records::audit_actor(audit.lines(), moment, &users));
        MomentFacts {
            moment: (*moment).clone(),
            actors: best(actors),
            earlier,
            not_covered: match start {
                Some((at, cause)) => (at > moment.at).then_some(cause),
                None => Some(LogGapCause::Unreadable),
            },
        }
    };
    group.iter().zip(found).zip(earlier).map(facts).collect()
}

/// The latest records, or else the latest coincidences.
pub fn best(mut actors: Vec<Actor>) -> Vec<Actor> {
    if actors.iter().any(|actor| actor.basis == ActorBasis::Record) {
        actors.retain(|actor| actor.basis == ActorBasis::Record);
    }
    actors.sort_by_key(|actor| std::cmp::Reverse(actor.at));
    let mut seen = std::collections::HashSet::new();
    actors.retain(|actor| seen.insert(actor.name()));
    actors.truncate(MAX_ACTORS);
    actors.reverse();
    actors
}
