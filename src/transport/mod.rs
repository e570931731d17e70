//! A session on a host, over SSH or on this machine: become once, then many requests.

mod session;

pub use session::{Session, Stream};
