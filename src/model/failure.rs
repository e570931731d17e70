//! Why one host could not be scanned.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far the scan of a host got.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The host is of a kind that confgap does not scan, such as Windows.
    Skipped,
    /// Working out the connection settings, or the address of a name.
    Resolve,
    Connect,
    HostKey,
    Login,
    Become,
    Collect,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Skipped => "skipped",
            Self::Resolve => "resolve",
            Self::Connect => "connect",
            Self::HostKey => "host key",
            Self::Login => "login",
            Self::Become => "become",
            Self::Collect => "collect",
        })
    }
}

/// A connection setting that was in use. Never a secret's value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UsedSetting {
    pub name: String,
    pub value: String,
    pub origin: String,
}

impl UsedSetting {
    pub fn new(name: impl ToString, value: impl ToString, origin: impl ToString) -> Self {
        Self {
            name: name.to_string(),
            value: value.to_string(),
            origin: origin.to_string(),
        }
    }
}

impl fmt::Display for UsedSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} (from {})", self.name, self.value, self.origin)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub stage: Stage,
    /// The cause. It leaves out the host's name and address, so that hosts that fail alike group.
    pub message: String,
    /// What would mend it.
    pub hint: Option<String>,
    #[serde(default)]
    pub settings: Vec<UsedSetting>,
}

impl Failure {
    pub fn new(stage: Stage, message: impl fmt::Display) -> Self {
        Self {
            stage,
            message: message.to_string(),
            hint: None,
            settings: Vec::new(),
        }
    }

    pub fn hint(mut self, hint: impl fmt::Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }
}
