//! What `sshd -T` would say of the handshake and the ports, for a config simple enough to tell.
//!
//! The command loads every host key and is the dearest of a plain scan. A forecast only ever spares
//! it: where one cannot be made, or the server differs from it, the command runs and decides.

use crate::collect::config::Config;

/// These change the handshake or the ports in ways that are not worked out here.
const BEYOND: [&str; 7] = [
    "Match",
    "ListenAddress",
    "AddressFamily",
    "ChallengeResponseAuthentication",
    "SkeyAuthentication",
    "DSAAuthentication",
    "PAMAuthenticationViaKBDInt",
];

const DEFAULTS: [(&str, &str); 9] = [
    ("passwordauthentication", "yes"),
    ("pubkeyauthentication", "yes"),
    ("kbdinteractiveauthentication", "yes"),
    ("gssapiauthentication", "no"),
    ("hostbasedauthentication", "no"),
    ("authenticationmethods", "any"),
    ("compression", "yes"),
    ("versionaddendum", "none"),
    ("banner", "none"),
];

const LISTS: [&str; 4] = ["kexalgorithms", "ciphers", "macs", "hostkeyalgorithms"];

const MACS: &str = "umac-64-etm@openssh.com,umac-128-etm@openssh.com,\
    hmac-sha2-256-etm@openssh.com,hmac-sha2-512-etm@openssh.com,hmac-sha1-etm@openssh.com,\
    umac-64@openssh.com,umac-128@openssh.com,hmac-sha2-256,hmac-sha2-512,hmac-sha1";
/// Those of the default list that a plain host key uses.
const HOST_KEYS: &str = "ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,\
    rsa-sha2-512,rsa-sha2-256";

/// The defaults of [`LISTS`], which differ from build to build, as these builds print them.
const BUILDS: [(&str, [&str; 4]); 2] = [
    (
        "OpenSSH_9.2p1 Debian",
        [
            "sntrup761x25519-sha512,sntrup761x25519-sha512@openssh.com,curve25519-sha256,\
             curve25519-sha256@libssh.org,ecdh-sha2-nistp256,ecdh-sha2-nistp384,\
             ecdh-sha2-nistp521,diffie-hellman-group-exchange-sha256,\
             diffie-hellman-group16-sha512,diffie-hellman-group18-sha512,\
             diffie-hellman-group14-sha256",
            "chacha20-poly1305@openssh.com,aes128-ctr,aes192-ctr,aes256-ctr,\
             aes128-gcm@openssh.com,aes256-gcm@openssh.com",
            MACS,
            HOST_KEYS,
        ],
    ),
    (
        "OpenSSH_10.0p2 Debian",
        [
            "mlkem768x25519-sha256,sntrup761x25519-sha512,sntrup761x25519-sha512@openssh.com,\
             curve25519-sha256,curve25519-sha256@libssh.org,ecdh-sha2-nistp256,\
             ecdh-sha2-nistp384,ecdh-sha2-nistp521",
            "chacha20-poly1305@openssh.com,aes128-gcm@openssh.com,aes256-gcm@openssh.com,\
             aes128-ctr,aes192-ctr,aes256-ctr",
            MACS,
            HOST_KEYS,
        ],
    ),
];

/// Lines as the dump has them. `version` is the server's greeting.
pub fn dump(config: &Config, version: &str) -> Option<String> {
    if !config.complete || BEYOND.iter().any(|key| config.all(key).next().is_some()) {
        return None;
    }
    let stated = |key: &str| config.all(key).next().map(|placed| placed.setting.value());
    let build = BUILDS.iter().find(|(name, _)| version.contains(name));
    let mut lines = Vec::new();
    for (at, key) in LISTS.into_iter().enumerate() {
        let list = stated(key).or_else(|| Some(build?.1[at].to_owned()))?;
        if list.starts_with(['+', '-', '^']) {
            return None;
        }
        lines.push(format!("{key} {list}"));
    }
    for (key, default) in DEFAULTS {
        let value = match (stated(key), default) {
            (Some(value), "yes" | "no") => value.to_lowercase(),
            (value, _) => value.unwrap_or(default.to_owned()),
        };
        if matches!(default, "yes" | "no") && !matches!(&*value, "yes" | "no") {
            return None;
        }
        lines.push(format!("{key} {value}"));
    }
    let ports = config.all("Port").map(|p| p.setting.value().parse().ok());
    let mut ports: Vec<u16> = ports.collect::<Option<_>>()?;
    if ports.is_empty() {
        ports.push(22);
    }
    for port in ports {
        lines.extend(["[::]", "0.0.0.0"].map(|any| format!("listenaddress {any}:{port}")));
    }
    Some(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::config::Placed;
    use crate::probe::dialect::Dialect;

    const KNOWN: &str = "SSH-2.0-OpenSSH_9.2p1 Debian-2+deb12u7";

    fn forecast(text: &str, version: &str) -> Option<String> {
        let placed = |setting| Placed {
            setting,
            file: "sshd_config".into(),
        };
        let config = Config {
            settings: Dialect::Sshd.parse(text).into_iter().map(placed).collect(),
            complete: true,
            ..Config::default()
        };
        dump(&config, version)
    }

    #[test]
    fn the_first_statement_wins_and_ports_add_up() {
        let text = "passwordAuthentication NO\nPasswordAuthentication yes\nPort 1\nPort=2";
        let dump = forecast(text, KNOWN).unwrap();
        let lines: Vec<&str> = dump.lines().collect();
        assert!(lines.contains(&"passwordauthentication no"));
        assert!(lines.contains(&"pubkeyauthentication yes"));
        assert!(lines.contains(&"listenaddress 0.0.0.0:1"));
        assert!(lines.contains(&"listenaddress 0.0.0.0:2"));
        assert!(!dump.contains(":22"));
    }

    #[test]
    fn what_is_not_plain_has_no_forecast() {
        for text in [
            "Match User a",
            "ListenAddress ::1",
            "ChallengeResponseAuthentication no",
            "Ciphers -aes128-ctr",
            "Compression delayed",
            "Port ssh",
        ] {
            assert_eq!(forecast(text, KNOWN), None, "{text}");
        }
    }

    #[test]
    fn another_build_must_state_its_lists() {
        let version = "SSH-2.0-OpenSSH_8.7";
        let three = "Ciphers a\nMACs b\nKexAlgorithms c\n";
        assert_eq!(forecast(three, version), None);
        assert!(forecast(&format!("{three}HostKeyAlgorithms d"), version).is_some());
    }
}
