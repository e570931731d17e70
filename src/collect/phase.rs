//! The phases of reading a host. ARCHITECTURE.md has the table of their rounds.
//!
//! A phase can ask only when it has the answers of the phases before it. Phases of different
//! services share a round, and a phase whose answers are all cached takes none.

use crate::remote::phase::{self, Label, Position};

#[derive(Debug, Clone, Copy)]
pub enum Phase {
    /// The clock, the boot and the list of processes.
    System,
    /// With a fact cache: the times of its files beside the system, and then its live values.
    Cache,
    /// The units, containers, sockets and replaced libraries, the details of each process that a
    /// probe names, and the times of the files that the later phases will probably need.
    Find,
    /// A service's socket unit, the safety of its program, and the commands that name its files.
    Locate,
    /// The config, one level of includes in each round, with the unit files and discovered files.
    Files,
    /// The evidence of the last load: workers, pid files, mounts and logs.
    Loads,
    /// The mounts, image and definition of a service's container.
    Container,
    /// The service's own validator or dump.
    Validate,
    /// The running values, and the values that are expected.
    Live,
    /// The timers, sockets and enabled services that have no process.
    IdleUnits,
    /// The times of every file again, to show that nothing changed meanwhile.
    Recheck,
    /// What a baseline holds.
    State,
    /// The logs of the time in which a window was open.
    Activity,
}

impl Phase {
    /// Runs `work`. The debug log names this phase in each round in which `work` asks something.
    pub fn run<T>(self, work: impl Future<Output = T>) -> impl Future<Output = T> {
        let position = match self {
            Self::Loads | Self::Validate | Self::Live | Self::IdleUnits | Self::State => {
                Position::Late
            }
            Self::Recheck => Position::Recheck,
            _ => Position::Other,
        };
        let name = self.name();
        phase::labelled(Label { name, position }, work)
    }

    fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Cache => "cache",
            Self::Find => "find",
            Self::Locate => "locate",
            Self::Files => "files",
            Self::Loads => "loads",
            Self::Container => "container",
            Self::Validate => "validate",
            Self::Live => "live",
            Self::IdleUnits => "idle-units",
            Self::Recheck => "recheck",
            Self::State => "state",
            Self::Activity => "activity",
        }
    }
}
