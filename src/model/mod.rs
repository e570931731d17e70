//! The types that the other modules share. Nothing here depends on them.

mod ansible_config;
mod failure;
mod host;
mod ssh_offer;

pub use ansible_config::*;
pub use failure::*;
pub use host::*;
pub use ssh_offer::*;
