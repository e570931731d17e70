//! Stores what each scan found of each expectation, and gives the spans of a period for
//! `report --controls`. See docs/controls.md.

mod pages;
mod read;
mod runs;
mod samples;
mod spans;
mod withdrawn;

pub use read::{ControlReader, of_scan};
pub use runs::{first_checked, record};
pub use withdrawn::end_withdrawn;
