//! OpenSSH's command line and config files, read as `ssh` reads them.
//!
//! `ssh -G` would do this at the price of a process per host, and cannot tell where a value came
//! from. What is not understood here is marked as foreign, and left to the real `ssh`.

mod arguments;
mod endpoint;
mod file;
mod keywords;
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
