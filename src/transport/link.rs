//! A way to run commands on a host, before any shell is started.

use std::net::SocketAddr;

use async_trait::async_trait;

use super::Stream;
use crate::model::{Failure, SshOffer, Stage};

#[async_trait]
pub trait Link: Send {
    /// Has the login shell run `command`. The stream is its input and its output.
    async fn exec(&mut self, command: &str, terminal: bool) -> Result<Box<dyn Stream>, Failure>;

    /// Why the last command's output ended, where the link and not the command is to blame.
    async fn fault(&mut self) -> Option<Failure> {
        None
    }

    async fn open_tcp(&mut self, address: SocketAddr) -> Result<Box<dyn Stream>, String>;

    fn offer(&self) -> Option<&SshOffer> {
        None
    }

    async fn close(self: Box<Self>);
}

pub fn no_terminal() -> Failure {
    let message = "become needs a terminal, and the server grants none";
    Failure::new(Stage::Become, message)
        .hint("see PermitTTY in sshd_config and no-pty in authorized_keys")
}
