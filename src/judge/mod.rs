//! Turns facts and the last known state into findings. It does no I/O and reads no clock.

pub mod activity;
mod carry;
mod case;
mod clock;
mod clock_step;
mod compare;
pub mod conditions;
mod container;
mod ctime_only;
mod daemon_reload;
mod dated;
mod divergence;
mod evidence;
mod expectations;
mod hidden_load;
mod libraries;
mod loads;
mod open_window;
mod picked_up;
mod probe_change;
mod reboot;
mod remedy;
mod running_value;
mod security;
mod suspects;
mod timestamps;
mod unseen;
mod verdict;
mod watched;
mod windows;

use std::collections::BTreeMap;

use chrono::TimeDelta;

use crate::model::{
    Facts, Finding, Gap, HostReport, Kind, LastKnownService, LastKnownState, Status, Verdict,
    expectation_instance,
};
use crate::probe::Catalog;

/// Gives the host's report and the state for the next scan. A service that could not be judged
/// keeps its earlier state.
pub fn judge(
    host: &str,
    groups: &[String],
    facts: &Facts,
    catalog: &Catalog,
    prior: &LastKnownState,
) -> (HostReport, LastKnownState) {
    let mut memory = LastKnownState {
        key_id: facts.key_id.clone(),
        services: prior.services.clone(),
        texts: BTreeMap::new(),
    };
    if prior.key_id != facts.key_id {
        for service in &mut memory.services {
            (service.at_start, service.at_load) = Default::default();
        }
    }
    for service in &mut memory.services {
        clock::align(service, facts);
    }
    let clock = clock::note(facts, &memory.services);
    // A scan that ran at the same time may have read the host later and been stored first.
    let is_newer =
        |m: &LastKnownService| m.seen_at > facts.now && m.seen_at < facts.now + TimeDelta::hours(1);
    let mut findings = Vec::new();
    for own in &facts.services {
        let Some(file) = catalog.get(&own.probe) else {
            findings.push(without_probe(&own.probe, &own.instance));
            continue;
        };
        let last_known = |instance: &str| {
            let mut known = memory.services.iter();
            known.find(|m| m.probe == own.probe && m.instance == instance && !is_newer(m))
        };
        let by_container_id = || last_known(own.container.as_ref()?.instance_by_id.as_ref()?);
        let case = case::Case {
            host,
            facts,
            own,
            probe: &file.probe,
            prior: last_known(&own.instance).or_else(by_container_id),
            texts: &prior.texts,
        };
        let mut judged = vec![case.judge()];
        for expected in &own.expected {
            let prior = last_known(&expectation_instance(&own.instance, &expected.key));
            judged.push(expectations::judge(&case, &judged[0].0, expected, prior));
        }
        for (mut finding, next) in judged {
            if let Some(own) = &own.container {
                container::describe(own, &mut finding);
            }
            findings.push(finding);
            if let Some(next) = next {
                let same =
                    |m: &LastKnownService| m.probe == next.probe && m.instance == next.instance;
                memory
                    .services
                    .retain(|earlier| !same(earlier) || is_newer(earlier));
                if !memory.services.iter().any(same) {
                    memory.services.push(next);
                }
            }
        }
    }
    container::share_recreation(&mut findings);
    for code in &facts.code {
        let known = &mut memory.services;
        findings.extend(match catalog.get(&code.probe) {
            Some(file) => libraries::judge(host, facts, code, &file.probe, known),
            None => vec![without_probe(&code.probe, &code.probe)],
        });
    }
    reboot::replace_restarts(&mut findings, facts, catalog);
    for service in memory.services.iter_mut().filter(|m| m.clock.is_none()) {
        service.clock = clock.clone().filter(|_| service.seen_at == facts.now);
    }
    memory.texts = texts(&memory, facts, prior);

    let mut gaps = facts.gaps.clone();
    let unrecorded = catalog.probes().filter(|probe| {
        !facts.probes.contains(&probe.name) && !facts.disabled.contains(&probe.name)
    });
    gaps.extend(unrecorded.map(|probe| {
        Gap::new(
            format!("the recording lacks the probe {}", probe.name),
            "make a new recording",
        )
    }));
    let report = HostReport {
        host: host.to_owned(),
        groups: groups.to_vec(),
        status: status(&findings, &gaps),
        scanned_at: facts.now,
        clock_offset_ms: Some(facts.clock_offset_ms),
        system: Some(facts.system.clone()),
        error: None,
        gaps,
        services: findings,
        notes: facts.notes.clone(),
        warnings: Vec::new(),
        disabled_probes: facts.disabled.clone(),
        controls: Vec::new(),
        baseline: None,
        reused: facts.reused.clone(),
    };
    (report, memory)
}

/// Facts whose probe is not loaded cannot be judged, so they are reported as unknown.
fn without_probe(probe: &str, instance: &str) -> Finding {
    let reason = format!("the probe {probe} is not loaded");
    Finding {
        gaps: vec![Gap::new(reason, "name its folder with --probe-dir")],
        ..Finding::unknown(probe, instance)
    }
}

pub fn status(findings: &[Finding], gaps: &[Gap]) -> Status {
    let any = |verdict: Verdict| {
        findings.iter().any(|f| {
            f.verdict == verdict && !(f.kind == Kind::Library && verdict == Verdict::Stale)
        })
    };
    if findings.iter().any(|finding| finding.failed) {
        Status::Failed
    } else if any(Verdict::Stale) {
        Status::Stale
    } else if any(Verdict::Unknown) || !gaps.is_empty() {
        Status::Unknown
    } else {
        Status::InSync
    }
}

/// The redacted text of every file in the snapshots, by digest.
fn texts(
    memory: &LastKnownState,
    facts: &Facts,
    prior: &LastKnownState,
) -> BTreeMap<String, String> {
    let files = facts.services.iter().flat_map(|service| &service.files);
    let fresh =
        files.filter_map(|file| Some((&file.content.as_ref()?.digest, file.text.as_ref()?)));
    let known: BTreeMap<&String, &String> = prior.texts.iter().chain(fresh).collect();
    let snapshots = memory
        .services
        .iter()
        .flat_map(|s| [&s.at_start, &s.at_load]);
    let digests = snapshots.flat_map(|snapshot| snapshot.files.values().map(|c| &c.digest));
    digests
        .filter_map(|d| Some((d.clone(), known.get(d)?.to_string())))
        .collect()
}
