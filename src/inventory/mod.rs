//! Ansible's sources, variables and patterns, to a list of hosts.

mod address;
mod config;
mod document;
mod extra_vars;
mod fleet;
mod graph;
mod listing;
mod paths;
mod pattern;
mod range;
mod secrets;
mod source;
mod template;
mod value;
mod vars;
mod vars_files;
mod vault;

pub use config::find as ansible_config;
pub use fleet::{Fleet, GroupMembers, Inventory, Request};
pub use listing::{Secrets, ShownVars};
pub use pattern::Pattern;
pub use vault::VaultOptions;

/// Reports something that Ansible, too, only warns about.
fn warn(message: impl std::fmt::Display) {
    tracing::warn!("{}", crate::text::printable(&message.to_string()));
}
