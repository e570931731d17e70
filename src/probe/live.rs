//! The keys under `live` in a probe file: checks of what the process does now against the disk.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::globs::Globs;
use super::pattern::Pattern;
use super::system_files::Chroot;
use super::values::{LoadReport, MysqlVariables, RedisConfig, Values};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Live {
    /// The TCP sockets that it listens on.
    pub listeners: Option<Listeners>,
    /// Running values compared with those on disk, each from a command, a file or an HTTP endpoint.
    #[serde(default)]
    pub values: Vec<Values>,
    /// What it says of its own last load.
    pub load_report: Option<LoadReport>,
    /// PostgreSQL's settings, load time, access rules and TLS files, through `psql`.
    #[serde(default)]
    pub postgresql_settings: bool,
    /// Redis's settings and users, against files of the dialect `redis`.
    pub redis_config: Option<RedisConfig>,
    /// MySQL's global variables, against files of the dialect `mysql`.
    pub mysql_variables: Option<MysqlVariables>,
    /// The kernel's variables.
    pub kernel_variables: Option<super::kernel::KernelVariables>,
    /// The kernel's nftables ruleset.
    pub ruleset: Option<super::kernel::Ruleset>,
    /// The certificates that it serves.
    pub certificates: Option<Certificates>,
    /// The copies of system files in its chroot, against their originals.
    pub chroot: Option<Chroot>,
    /// Where to find a Unix socket that answers one-line commands. The first one found is used,
    /// for `resolves.running` and the `entries` of a reference pattern.
    #[serde(default)]
    pub admin_socket: Vec<AdminSocket>,
    /// Among the log's `needs-restart` lines, those that name a setting which a load left as it
    /// was. The group `key` is the setting; `running` and `disk` may give its values.
    pub ignored: Option<Pattern>,
    /// The banner, algorithms and login methods that it offers, against a dump like `sshd -T`.
    #[serde(default)]
    pub ssh_offer: bool,
    /// Settings that the checks above may miss, in files that they otherwise cover. If one may have
    /// changed since the last load and no check has read it, the verdict is unknown.
    #[serde(default)]
    pub unread: Globs,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Listeners {
    /// The setting whose first value is `PORT`, `ADDRESS:PORT` or `ADDRESS`, or several with commas.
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
    /// Only the last such setting of each block counts.
    #[serde(default)]
    pub one_per_block: bool,
    /// Names that stand for ports.
    #[serde(default)]
    pub port_names: IndexMap<String, u16>,
    /// Where a bare `PORT` listens, if not everywhere.
    pub addresses: Option<Addresses>,
    /// Matches a setting and its values that open or close sockets in another way, so that the
    /// check is not run.
    pub unless: Option<Pattern>,
}

/// A list of addresses that is read at start only.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Addresses {
    pub setting: String,
    /// Words that stand for addresses.
    #[serde(default)]
    pub words: IndexMap<String, Vec<std::net::IpAddr>>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Certificates {
    /// The setting that names a certificate's file, or the `name` of a reference pattern.
    pub setting: String,
    /// The setting beside it that names the server, to be sent as SNI. Without it, the
    /// certificate's common name is sent.
    pub server_name: Option<String>,
    /// Matches the values of those `listeners` that speak TLS from the first byte.
    pub tls: Option<Pattern>,
    /// The setting that gives the TLS port, for a probe without `listeners`. The port is asked only
    /// if the certificate has changed since the start.
    pub port: Option<String>,
    /// The certificate can be loaded without a reload, so a newer file is no change while its
    /// whole chain is served.
    #[serde(default)]
    pub set_at_runtime: bool,
    /// With `set-at-runtime`, the setting that names the key. The default is `CERTIFICATE.key`.
    pub key: Option<String>,
    /// The kind of block whose header gives the addresses of the certificate inside it.
    pub block: Option<String>,
    /// Matches those among them that cannot be asked.
    pub except: Option<Pattern>,
    /// Settings with which the certificate is chosen at run time, so that the check is not run.
    #[serde(default)]
    pub unless: Globs,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct AdminSocket {
    /// Its first group, in a line of the config, is the socket's path.
    #[serde(rename = "match")]
    pub pattern: Pattern,
    /// Match the values of this flag instead of the config.
    pub flag: Option<String>,
    /// Text to send before each command.
    #[serde(default)]
    pub prefix: String,
}
