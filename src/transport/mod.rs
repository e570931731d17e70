//! A session on a host, over SSH or on this machine: become once, then many requests.
//!
//! `settings` turns a host's variables into the `ssh` command line that Ansible would run, and
//! `config` reads that as OpenSSH would. `ssh`, `openssh` and `local` each give a `link::Link`,
//! on which `shell` starts the one shell that a [`Session`] talks to.

mod cache;
mod conceal;
mod config;
mod connector;
mod link;
mod local;
mod openssh;
mod pace;
mod process;
mod session;
mod settings;
mod shell;
mod ssh;
mod wait;

/// For the fuzzer.
pub mod parsers {
    pub use super::config::{ConfigFiles, resolve};
    pub use super::settings::SshCommand;
    pub use super::ssh::KnownHosts;
}

pub use connector::Connector;
pub use session::{Session, Stream};
pub use settings::{Flags, Transport, parse_bool};
pub use ssh::read_offer;
