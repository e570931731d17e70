//! The keys under `live` in a probe file: checks of what the process does now against the disk.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Globs, Pattern};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Live {
    /// The TCP sockets that it listens on.
    pub listeners: Option<Listeners>,
    /// The certificates that it serves.
    pub certificates: Option<Certificates>,
    /// The banner, algorithms and login methods that it offers, against a dump like `sshd -T`.
    #[serde(default)]
    pub ssh_offer: bool,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Listeners {
    /// The setting whose first value is `PORT`, `ADDRESS:PORT` or `ADDRESS`.
    pub setting: String,
    /// Read it from the dump instead of the files.
    #[serde(default)]
    pub from_dump: bool,
    /// Values that are no TCP socket.
    pub except: Option<Pattern>,
    /// The port of a bare `ADDRESS`.
    pub default_port: Option<u16>,
    /// Ports that it may open with no such setting.
    #[serde(default)]
    pub implicit_ports: Vec<u16>,
    /// All settings that choose the sockets. Under socket activation the check runs only if the
    /// files have one of them.
    #[serde(default)]
    pub chosen_by: Globs,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Certificates {
    /// The setting that names a certificate's file.
    pub setting: String,
    /// The setting beside it that names the server, to be sent as SNI.
    pub server_name: Option<String>,
    /// Matches the values of those `listeners` that speak TLS from the first byte.
    pub tls: Pattern,
    /// Matches those among them that cannot be asked.
    pub except: Option<Pattern>,
    /// Settings with which the certificate is chosen at run time, so that the check is not run.
    #[serde(default)]
    pub unless: Globs,
}
