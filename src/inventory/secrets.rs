//! Takes a variable's text, and masks the passwords and private keys inside it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::redact::private_key;

pub const MASK: &str = "********";

/// Masks a private key, and the password in a URL, in a `password=` or after `sshpass -p`.
pub fn mask_within(text: &str) -> Cow<'_, str> {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        let word = r#"(?:'[^']*'|"[^"]*"|[^ \t\n]+)"#;
        let lead = "sshpass +-p *|(?i-u:password|passwd|secret|token)[=:] *|--password +";
        Regex::new(&format!("({lead}){word}|(://[^/:@ ]*:)[^ ]+(@)")).expect("a valid pattern")
    });
    if private_key::starts_in(text) {
        return MASK.into();
    }
    if !text.contains([' ', ':', '=']) {
        return text.into();
    }
    PASSWORD.replace_all(text, "${1}${2}********${3}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redact::is_secret_name;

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
