//! Takes an `ssh` command line, reads OpenSSH's config files, and gives the route to a server.
//!
//! `ssh -G` would cost a process per host, and cannot tell where a value came from. A setting that
//! is not understood here marks the route as one that needs the real `ssh`.

mod arguments;
mod endpoint;
mod file;
mod keywords;
mod named_blocks;
mod options;
mod pattern;
mod route;
mod tokens;

pub use endpoint::{Endpoint, duration};
pub use file::{ConfigFiles, read_text, user_shell};
pub use options::Options;
pub use pattern::{matches, matches_list};
pub use route::{Route, Via, resolve};
pub use tokens::local_user;
