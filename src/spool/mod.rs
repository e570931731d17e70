//! Keeps a long list in a temporary file, so that memory does not grow with the fleet.

mod hosts;
mod list;

pub use hosts::{HostSpool, HostSummary, SpooledScan};
pub use list::Spool;
