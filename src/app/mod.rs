//! One file per job, each composed from the other modules.

pub mod inventory;
