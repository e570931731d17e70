//! What `confgap inventory` masks, besides everything that comes from a vault.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

pub const MASK: &str = "********";

/// Whether a variable or key of this name probably holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    const PARTS: [&str; 10] = [
        "password",
        "passwd",
        "passphrase",
        "secret",
        "token",
        "credential",
        "apikey",
        "privatekey",
        "accesskey",
        "authorization",
    ];
    const WORDS: [&str; 8] = ["pass", "pw", "pwd", "psk", "pin", "salt", "vault", "auth"];
    let name = name.to_ascii_lowercase();
    let words = || name.split(|c: char| !c.is_ascii_alphabetic());
    let last = words().rfind(|word| !word.is_empty()).unwrap_or_default();
    PARTS.iter().any(|part| name.contains(part))
        || words().any(|word| WORDS.contains(&word))
        || ["key", "keys", "pass"]
            .iter()
            .any(|end| last.ends_with(end))
        || (name.contains("private_key") && !["file", "path"].contains(&last))
}

/// Masks a private key, and the password in a URL, in a `password=` or after `sshpass -p`.
pub fn mask_within(text: &str) -> Cow<'_, str> {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        let word = r#"(?:'[^']*'|"[^"]*"|[^ \t\n]+)"#;
        let lead = "sshpass +-p *|(?i-u:password|passwd|secret|token)[=:] *|--password +";
        Regex::new(&format!("({lead}){word}|(://[^/:@ ]*:)[^ ]+(@)")).expect("a valid pattern")
    });
    if !text.contains([' ', ':', '=']) {
        return text.into();
    }
    if text.contains("PRIVATE KEY-----") {
        return MASK.into();
    }
    PASSWORD.replace_all(text, "${1}${2}********${3}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_secrets_by_name() {
        for name in "ansible_ssh_pass ansible_private_key dbPassword API_KEY vault_x".split(' ') {
            assert!(is_secret_name(name), "{name}");
        }
        for name in "ansible_ssh_private_key_file ansible_host_key_checking passive".split(' ') {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn masks_passwords_inside_text() {
        assert_eq!(mask_within("pg://me:p@w@db/x"), "pg://me:********@db/x");
        assert_eq!(
            mask_within("sshpass -p 'a b' ssh"),
            "sshpass -p ******** ssh"
        );
        assert_eq!(mask_within("https://db:443/x"), "https://db:443/x");
    }
}
