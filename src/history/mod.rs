//! Stores each host as it finishes, and joins scans into windows. See docs/history.md.

mod incidents;
mod of_scan;
mod record;

pub use of_scan::{record_of, select_from};
pub use record::{HostFilter, Query};
