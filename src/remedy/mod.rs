//! The rolling remedy: the only code that changes a host. See docs/fix.md.
//!
//! `plan` decides what may be done, and `rollout` in what order. Neither does I/O: `rollout` acts
//! through a [`rollout::World`], which `live` makes of real hosts.

pub mod auto;
pub mod firewall;
pub mod hooks;
pub mod journal;
pub mod live;
pub mod lockout;
pub mod plan;
pub mod reconcile;
pub mod rollout;
pub mod shell;
