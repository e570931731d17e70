//! Reads and judges hosts in parallel, each within its deadline and within the controller's limits.

pub mod judging;
pub mod limits;
pub mod reading;
mod size;
pub mod turns;
pub mod workers;
