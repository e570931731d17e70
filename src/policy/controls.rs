//! Takes the controls of a record, and says what each means for the exit code.

use std::collections::HashSet;

use crate::model::{
    Check, ControlRecord, ControlSpan, ControlState, FailOn, HostControl, HostRecord, Record,
    Status,
};

/// A violation anywhere in the period counts, and so does any time at which the value is not known.
pub fn control_check(fail_on: FailOn, control: &ControlRecord, host: &HostControl) -> Check {
    let counts = |span: &ControlSpan| {
        let own = control.policy_of(span).and_then(|it| it.about.severity);
        (fail_on.severity).is_some_and(|least| own.is_none_or(|own| own >= least))
    };
    let checks = host
        .spans
        .iter()
        .filter_map(|span| match span.result.state {
            ControlState::Violated if counts(span) => Some(Check::Found),
            ControlState::Violated | ControlState::Waived | ControlState::Covered => {
                Some(Check::Passed)
            }
            ControlState::Unobserved | ControlState::Unknown | ControlState::Sampled => {
                Some(Check::Unchecked)
            }
            ControlState::NotApplicable => Some(Check::Skipped),
            ControlState::Pending => None,
        });
    checks.max().unwrap_or(Check::Unchecked)
}

/// The hosts for which no control is listed.
pub fn hosts_without_controls(record: &Record) -> Vec<&HostRecord> {
    let mut listed = HashSet::new();
    for control in record.controls.iter().flatten() {
        if listed.len() < record.hosts.len() {
            listed.extend(control.hosts.load().iter().map(|it| it.host.clone()));
        }
    }
    let hosts = record.hosts.iter();
    hosts.filter(|it| !listed.contains(&it.host)).collect()
}

/// Whether no scan read the host, so that it is not known which controls it should have had.
pub fn was_never_read(host: &HostRecord) -> bool {
    host.observed.is_none() && host.status != Status::Skipped
}

pub(super) fn checks(record: &Record) -> Vec<Check> {
    let of_controls = record.controls.iter().flatten().filter_map(|control| {
        let check = |host: &HostControl| control_check(record.fail_on, control, host);
        control.hosts.load().iter().map(check).max()
    });
    let is_incomplete =
        record.is_incomplete() || (hosts_without_controls(record).into_iter()).any(was_never_read);
    (of_controls.chain(is_incomplete.then_some(Check::Unchecked))).collect()
}
