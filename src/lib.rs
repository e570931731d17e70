//! The parts of the `confgap` command.
//!
//! What confgap offers is its command line and its file formats. These modules are internal, and
//! are public only so that the tests and benchmarks can reach them.
#![doc(hidden)]

pub mod app;
pub mod baseline;
pub mod budget;
pub mod bundle;
pub mod cli;
pub mod collect;
pub mod container;
pub mod discover;
pub mod error;
pub mod history;
pub mod host;
pub mod input;
pub mod inventory;
pub mod judge;
pub mod live;
pub mod model;
pub mod notify;
pub mod playbook;
pub mod policy;
pub mod probe;
pub mod redact;
pub mod remedy;
pub mod remote;
pub mod report;
pub mod settings;
pub mod spool;
pub mod sweep;
pub mod text;
pub mod tls;
pub mod transport;
pub mod yaml;
