//! Takes questions about a host's files and processes, and gives the answers. It sends many
//! questions in one shell script, and knows nothing about services.

pub mod batch;
pub mod bytes;
pub mod fs;
pub mod phase;
pub mod revalidate;
pub mod rounds;
pub mod stat;
pub mod system;
pub mod trace;
mod trailer;
pub mod view;
