//! Stores each host as it finishes, and joins scans into windows. See docs/history.md.

mod archive;
mod coverage;
mod credit;
mod database;
mod export;
mod fleet;
mod handle;
mod hosts;
mod incidents;
mod join;
mod key;
mod memory;
mod moment;
mod of_history;
mod of_scan;
mod record;
mod schema;
mod shards;
mod shelf;
mod sql;
mod sqlite;
mod sweeps;
mod texts;
mod timeline;
mod upkeep;
mod values;
mod windows;

pub use archive::{Archive, FleetSummary};
pub use fleet::default_fleet;
pub use handle::{History, default_path};
pub use incidents::Arrivals;
pub use moment::Moment;
pub use of_scan::{record_of, select_from};
pub use record::{HostFilter, Query};
pub use shelf::{Edit, Shelf};
pub use upkeep::{Pruned, Pruning};
