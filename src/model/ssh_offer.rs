//! What an SSH server shows a client before login.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SshOffer {
    /// The identification line, such as `SSH-2.0-OpenSSH_9.2p1 Debian-2`.
    pub version: String,
    /// The server's lists from its KEXINIT, whole and in its order.
    pub kex: Vec<String>,
    pub host_key_algorithms: Vec<String>,
    pub ciphers: Vec<String>,
    pub macs: Vec<String>,
    pub compression: Vec<String>,
    /// The host key that the server proved it holds, as `TYPE BASE64`.
    pub host_key: Option<String>,
    /// The user for whom `methods` and `banner` were asked.
    pub user: String,
    /// The login methods in its answer to the `none` method.
    pub methods: Option<Vec<String>>,
    /// The text of its `Banner`.
    pub banner: Option<String>,
}
