//! What a verdict is worth when the host's last known state could not be read.

use crate::model::{Confidence, Gap, HostReport, Status, Verdict};

/// Some changes show only against the last known state, so without it nothing is in sync.
pub fn doubt(report: &mut HostReport) {
    let gap = Gap::new(
        "the history could not be read, and it may know of a change that no longer shows",
        "scan again once the history is back, or with --no-history",
    );
    let findings = report.services.iter_mut();
    for finding in findings.filter(|finding| finding.verdict == Verdict::InSync) {
        (finding.verdict, finding.confidence) = (Verdict::Unknown, Confidence::Inferred);
        finding.gaps.insert(0, gap.clone());
    }
    if report.status == Status::InSync {
        report.status = Status::Unknown;
    }
    // The gap also keeps a later store from ending the windows that the judge did not know of.
    if !report.is_incomplete() || report.services.is_empty() {
        report.gaps.push(gap);
    }
}
