//! Types for `report --controls`: what is known of each control on each host, span by span.

use std::sync::Arc;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::{Control, ValueSource};
use super::lazy_list::LazyList;
use super::time::Time;
use super::waiver::Waiver;
use super::words::words;

words! {
    /// What is known of a control in a span. The state that needs the most attention is first.
    ControlState {
        /// The value missed the expectation.
        Violated = "violated",
        /// The value missed the expectation, and a waiver covered that.
        Waived = "waived",
        /// No scan checked it.
        Unobserved = "unobserved",
        /// Scans checked it before and after, and the value between them is not known.
        Unknown = "unknown",
        /// It was met at each scan. The value can change without a load, so it is not known
        /// between the scans.
        Sampled = "sampled",
        /// It was met at each scan, and the service loaded nothing between them.
        Covered = "covered",
        /// The host did not run the service, or the service did not use the setting.
        NotApplicable = "not-applicable",
        /// The time since the last scan, while the next one is not yet late.
        Pending = "pending",
    }
}

/// One expectation over a period.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ControlRecord {
    /// `PROBE.SETTING`, with the setting in lower case.
    pub name: String,
    /// Each wording that was in force on some host in the period.
    pub policies: Vec<ControlPolicy>,
    /// The hosts for which it was stated, in the order of the record's `hosts`.
    #[schemars(with = "Vec<HostControl>")]
    pub hosts: LazyList<HostControl>,
}

/// What an expectation demanded, and what its author said about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ControlPolicy {
    /// Such as `no` or `at most 4`.
    pub expected: String,
    #[serde(flatten)]
    pub about: Control,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostControl {
    pub host: Arc<str>,
    /// Of the states of its spans, the one that needs the most attention.
    pub state: ControlState,
    /// They follow each other without a gap, from the start of the period to its end.
    pub spans: Vec<ControlSpan>,
}

/// Its times are on the controller's clock. Both are the same for what only one scan saw.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ControlSpan {
    pub from: Time,
    pub to: Time,
    /// A position in the control's `policies`, counted from 0. It is the policy of the last scan
    /// that compared the value, and null if there was none or the expectation was left out since.
    pub policy: Option<usize>,
    #[serde(flatten)]
    pub result: Arc<ControlResult>,
}

/// Values are redacted.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ControlResult {
    pub state: ControlState,
    /// The value in the process. Instances with different values are separated by `; `.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<String>,
    /// Where `running` came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<ValueSource>,
    /// The value can change without a load, so it is known only at the scans.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sampled: bool,
    /// The display names of the instances that have this state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<String>,
    /// Why the value is not known or does not apply, or the blocks in which it missed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The waiver that the scans applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiver: Option<Waiver>,
}

impl ControlResult {
    pub fn without_value(state: ControlState, reason: impl Into<String>) -> Self {
        Self {
            state,
            running: None,
            disk: None,
            source: None,
            sampled: false,
            services: Vec::new(),
            reason: Some(reason.into()),
            waiver: None,
        }
    }
}

impl ControlRecord {
    pub fn policy_of(&self, span: &ControlSpan) -> Option<&ControlPolicy> {
        self.policies.get(span.policy?)
    }
}

impl HostControl {
    /// The total length of the spans in this state. `None` if there is no such span.
    pub fn time_in(&self, state: ControlState) -> Option<TimeDelta> {
        let own = self.spans.iter().filter(|it| it.result.state == state);
        own.map(|it| it.to - it.from).reduce(|a, b| a + b)
    }
}
