//! An ssh-agent, shared by every login.

use std::path::{Path, PathBuf};
use std::time::Duration;

use russh::keys::HashAlg;
use russh::keys::agent::client::AgentClient;
use russh::keys::agent::{AgentIdentity, AgentSessionBinding};
use tokio::sync::{OnceCell, Semaphore};

const LIST_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Agent {
    socket: PathBuf,
    identities: OnceCell<Vec<AgentIdentity>>,
    /// An agent refuses connections beyond its short backlog.
    turns: Semaphore,
}

impl Agent {
    pub fn new(socket: &Path) -> Self {
        Self {
            socket: socket.into(),
            identities: OnceCell::new(),
            turns: Semaphore::new(4),
        }
    }

    /// An agent that does not answer has no keys, and is asked only once.
    pub async fn identities(&self) -> &[AgentIdentity] {
        let list = async {
            let mut client = AgentClient::connect_uds(&self.socket).await?;
            client.request_identities().await
        };
        let list = async {
            let listed = tokio::time::timeout(LIST_TIMEOUT, list).await;
            listed.ok().and_then(Result::ok).unwrap_or_else(|| {
                tracing::info!("the ssh-agent at {:?} does not answer", self.socket);
                Vec::new()
            })
        };
        self.identities.get_or_init(|| list).await
    }
}

/// Why a key that the server would take gave no signature.
#[derive(Debug, PartialEq)]
pub enum Unsigned {
    Declined,
    Disconnected,
}

impl From<russh::SendError> for Unsigned {
    fn from(_: russh::SendError) -> Self {
        Self::Disconnected
    }
}

/// Signs through an agent. Without one it only finds out whether the server would take a key.
pub struct Signer<'a> {
    pub agent: Option<&'a Agent>,
    pub binding: Option<AgentSessionBinding>,
}

impl russh::Signer for Signer<'_> {
    type Error = Unsigned;

    async fn auth_sign(
        &mut self,
        key: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, Unsigned> {
        let agent = self.agent.ok_or(Unsigned::Declined)?;
        let _turn = agent.turns.acquire().await;
        let connected = AgentClient::connect_uds(&agent.socket).await;
        let mut client = connected.map_err(|_| Unsigned::Declined)?;
        if let Some(binding) = &self.binding {
            // Keys that are restricted to some hosts need this. Older agents refuse it.
            let _ = client.bind_session(binding, false).await;
        }
        let signed = client.sign_request(key, hash, data).await;
        signed.map_err(|_| Unsigned::Declined)
    }
}
