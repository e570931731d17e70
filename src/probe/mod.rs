//! Probe files: loading and checking them, and the config dialects that they can name.

pub mod activity;
mod catalog;
mod check;
pub mod dialect;
mod globs;
pub mod host_probes;
pub mod kernel;
pub mod live;
mod pattern;
pub mod quantity;
pub mod references;
pub mod schema;
pub mod state;
pub mod system_files;
pub mod template;
pub mod values;

pub use catalog::{Catalog, Claim, ProbeFile};
pub use globs::{Globs, file_glob, has_wildcard, is_excluded, name_matches};
pub use pattern::{Pattern, parse_built_in};
pub use schema::{Probe, ProbeKind};
