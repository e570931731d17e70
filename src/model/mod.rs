//! The types that the other modules share. Nothing here depends on them.

mod ansible_config;
mod baseline;
mod code;
mod digest;
mod expectation;
mod facts;
mod failure;
mod finding;
mod host;
mod memory;
mod record;
mod scan;
mod shard;
mod ssh_offer;
mod time;
mod waiver;
mod window;
mod words;

pub use ansible_config::*;
pub use baseline::*;
pub use code::*;
pub use digest::*;
pub use expectation::*;
pub use facts::*;
pub use failure::*;
pub use finding::*;
pub use host::*;
pub use memory::*;
pub use record::*;
pub use scan::*;
pub use shard::*;
pub use ssh_offer::*;
pub use time::*;
pub use waiver::*;
pub use window::*;
pub(crate) use words::words;
