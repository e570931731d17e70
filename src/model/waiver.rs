//! What decides whether a finding fails a run: waivers and the gate.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::severity::Severity;
use super::time::Time;

/// A finding that somebody has accepted for a time.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    /// An Ansible host pattern.
    pub hosts: String,
    pub probe: Option<String>,
    pub instance: Option<String>,
    /// Where any are given, every changed file must match one.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Where any are given, every setting that differs must match one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<String>,
    pub reason: String,
    pub owner: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket: Option<String>,
    /// The last moment at which the waiver applies.
    pub expires: Time,
}

impl Waiver {
    /// Such as ` (approved by carol, ticket SEC-7)`, or nothing.
    pub fn approval(&self) -> String {
        let by = self
            .approved_by
            .iter()
            .map(|it| format!("approved by {it}"));
        let ticket = self.ticket.iter().map(|it| format!("ticket {it}"));
        let parts = Vec::from_iter(by.chain(ticket));
        match parts.is_empty() {
            true => String::new(),
            false => format!(" ({})", parts.join(", ")),
        }
    }

    /// Describes what the waiver covers, such as `nginx /etc/nginx/ssl/* on web`.
    pub fn scope(&self) -> String {
        let what = self.probe.iter().chain(&self.instance).chain(&self.paths);
        let what: Vec<&str> = what.chain(&self.settings).map(String::as_str).collect();
        format!("{} on {}", what.join(" "), self.hosts)
    }
}

/// The waiver file as one run found it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Waivers {
    pub in_force: Vec<Waiver>,
    pub expired: Vec<Waiver>,
    /// Waivers in force that matched no finding, although everything they cover was checked.
    pub unused: Vec<Waiver>,
}

/// Which findings fail a run, or cause an alert.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FailOn {
    /// The lowest severity that counts. Null if only the kinds below count.
    pub severity: Option<Severity>,
    /// Findings of the kind `library` count too, whatever their severity.
    pub library: bool,
    /// So do services that have failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// So do services whose config on disk would not load.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fix_config: bool,
}

impl Default for FailOn {
    fn default() -> Self {
        Self {
            severity: Some(Severity::Low),
            library: false,
            failed: false,
            fix_config: false,
        }
    }
}

impl FailOn {
    /// Such as `severity high and above, and failed services`.
    pub fn describe(&self) -> String {
        let severity = self.severity.map(|it| format!("severity {it} and above"));
        let kinds = [
            self.library.then_some("libraries"),
            self.failed.then_some("failed services"),
            self.fix_config.then_some("config that would not load"),
        ];
        let parts = severity.as_deref().into_iter();
        Vec::from_iter(parts.chain(kinds.into_iter().flatten())).join(", and ")
    }
}

impl std::str::FromStr for FailOn {
    type Err = String;

    /// Parses a comma-separated list, such as `high,failed`.
    fn from_str(words: &str) -> Result<Self, String> {
        let (mut severity, mut all) = (None, Self::default());
        for word in words.split(',').map(|word| word.trim().to_lowercase()) {
            match (word.parse::<Severity>(), &*word) {
                (Ok(named), _) if severity.is_none() => severity = Some(named),
                (Ok(_), _) => return Err("expected one severity: the lowest that counts".into()),
                (_, "library" | "libraries") => all.library = true,
                (_, "failed") => all.failed = true,
                (_, "fix-config") => all.fix_config = true,
                _ => return Err("expected low, medium, high, library, failed or fix-config".into()),
            }
        }
        // `low` includes both of these, so naming one of them must mean something narrower.
        if severity.is_some() || all.failed || all.fix_config {
            all.severity = severity;
        }
        Ok(all)
    }
}

impl std::fmt::Display for FailOn {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words = [
            self.severity.map(Severity::as_str),
            self.library.then_some("library"),
            self.failed.then_some("failed"),
            self.fix_config.then_some("fix-config"),
        ];
        f.write_str(&Vec::from_iter(words.into_iter().flatten()).join(","))
    }
}
