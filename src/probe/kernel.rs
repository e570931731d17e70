//! The keys of the checks of what the kernel holds: its variables, its rules and mapped code.

use schemars::JsonSchema;
use serde::Deserialize;

use super::globs::Globs;

/// The variables in `/proc/sys` against `files` in the dialect `sysctl`. A file hides those of its
/// name in later folders, and the rest apply in the order of their names.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KernelVariables {
    /// The unit that applies the files at boot.
    pub applied_by: Option<String>,
    /// A file that is applied last, and only by hand, unless one of the others links to it.
    pub last: Option<String>,
    /// Variables that do not read back as they were written.
    #[serde(default)]
    pub ignore: Globs,
    /// Variables in which a distribution's default gives way to whichever daemon sets them.
    #[serde(default)]
    pub yielding: Globs,
}

/// The kernel's nftables ruleset against what the first of `files` gives in an empty network
/// namespace.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Ruleset {
    /// Names of tables, chains, sets and interfaces that other software manages. They, and rules
    /// that mention them, count only where the file has them too.
    #[serde(default)]
    pub others: Globs,
}

/// Executables and libraries that were replaced on disk and are still mapped, for each unit.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Libraries {
    /// Paths of code that programs make and delete by themselves.
    #[serde(default)]
    pub except: Globs,
    /// Units whose restart would end sessions or break other services, so a reboot is advised.
    #[serde(default)]
    pub needs_reboot: Globs,
    /// The starts of the paths of installed kernels, each followed by a release.
    #[serde(default)]
    pub kernels: Vec<String>,
}
