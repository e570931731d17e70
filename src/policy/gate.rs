//! Whether one finding fails the run.

use chrono::TimeDelta;

use crate::model::{
    FailOn, Finding, Kind, Severity, Sweep, Time, Verdict, Window, WindowRecord, span_text,
};

/// A stale or failed service, from a scan or from the history.
#[derive(Debug, Clone)]
pub struct Case<'a> {
    pub probe: &'a str,
    pub instance: &'a str,
    pub kind: Kind,
    pub failed: bool,
    pub severity: Option<Severity>,
    /// A file with security settings changed, and nothing says which lines did.
    pub content_unknown: bool,
    pub window: Option<&'a Window>,
    /// The files that changed.
    pub paths: Vec<&'a str>,
}

impl<'a> Case<'a> {
    /// `None` for a service that is neither stale nor failed.
    pub fn of(finding: &'a Finding) -> Option<Self> {
        (finding.failed || finding.verdict == Verdict::Stale).then(|| Self {
            probe: &finding.probe,
            instance: &finding.instance,
            kind: finding.kind,
            failed: finding.failed,
            severity: finding.severity,
            content_unknown: finding.security.as_ref().is_some_and(|s| !s.content_known),
            window: finding.window.as_ref(),
            paths: finding.changes.iter().map(|c| &*c.path).collect(),
        })
    }

    pub fn of_window(record: &'a WindowRecord) -> Self {
        Self {
            probe: &record.probe,
            instance: &record.instance,
            kind: record.kind,
            failed: false,
            severity: record.severity,
            content_unknown: record.security.as_ref().is_some_and(|s| !s.content_known),
            window: Some(&record.window),
            paths: record.changes.iter().map(|c| &*c.path).collect(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It fails the run.
    Counts,
    Waived,
    /// It is under the severity that counts, or of a kind that was not asked for.
    Below,
    InGrace,
    /// It was first known to differ within the grace period, and may have differed before.
    MaybeOlder,
    /// It is under the severity that counts only as far as its content is known.
    MaybeWorse,
}

impl Standing {
    /// Nothing shows that it counts, and nothing shows that it does not.
    pub fn is_doubtful(self) -> bool {
        matches!(self, Self::MaybeOlder | Self::MaybeWorse)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Gate {
    pub fail_on: FailOn,
    pub grace: TimeDelta,
}

impl Gate {
    /// The gate under which a scan ran.
    pub fn of(sweep: &Sweep) -> Self {
        Self {
            fail_on: sweep.fail_on,
            grace: TimeDelta::milliseconds(sweep.grace_ms.max(0)),
        }
    }

    /// `None` for a service that is neither stale nor failed. `now` is on the host's clock.
    pub fn of_finding(&self, finding: &Finding, now: Time) -> Option<Standing> {
        Some(self.standing(&Case::of(finding)?, finding.waiver.is_some(), now))
    }

    pub fn standing(&self, case: &Case, waived: bool, now: Time) -> Standing {
        let is_library = case.kind == Kind::Library;
        let is_below = match is_library {
            true => !self.fail_on.library,
            false => case.severity.is_some_and(|s| s < self.fail_on.severity),
        };
        if waived {
            return Standing::Waived;
        }
        if is_below && (is_library || !case.content_unknown) {
            return Standing::Below;
        }
        match self.young_window(case, now) {
            Some(window) if now - window.earliest_start < self.grace => Standing::InGrace,
            _ if is_below => Standing::MaybeWorse,
            Some(_) => Standing::MaybeOlder,
            None => Standing::Counts,
        }
    }

    /// The window, if it was first known to differ within the grace period. A start far in the
    /// future comes from a clock that was set back, and earns no grace.
    pub fn young_window<'a>(&self, case: &Case<'a>, now: Time) -> Option<&'a Window> {
        (case.window).filter(|window| !case.failed && (now - window.start).abs() < self.grace)
    }

    /// Why a doubtful finding is neither counted nor cleared.
    pub fn doubt(&self, standing: Standing) -> Option<String> {
        match standing {
            Standing::MaybeOlder => Some(format!(
                "it may have been stale for longer than the grace period of {}",
                span_text(self.grace)
            )),
            Standing::MaybeWorse => Some(format!(
                "the content of the change is unknown, so its severity may be {}",
                self.fail_on.severity
            )),
            _ => None,
        }
    }
}
