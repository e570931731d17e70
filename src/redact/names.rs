//! The one list of names that mark a secret. Takes a name, and says whether to hide its value.

use std::sync::LazyLock;

use regex::Regex;

/// These mark a secret anywhere in a name.
const PARTS: [&str; 24] = [
    "bindpw",
    "rootpw",
    "community",
    "passw",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "api_key",
    "api-key",
    "privatekey",
    "accesskey",
    "authorization",
    "bearer",
    "requirepass",
    "masterauth",
    "primaryauth",
    "conninfo",
    "signature",
    "hmac",
    "set-header",
    "add-header",
    "requestheader",
];
static ANY_PART: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&PARTS.join("|")).expect("the parts are plain words"));
/// These mark a secret only as a whole word: `wifi_pin` does, and `ping` does not.
const WORDS: [&str; 7] = ["pass", "pw", "pwd", "psk", "pin", "salt", "auth"];
/// These mark a secret only as the last word: `api_key` does, and `key_size` does not.
const LAST_WORDS: [&str; 4] = ["key", "cookie", "dsn", "basic"];
/// Settings of well-known services that end like a secret's name and hold none.
const HARMLESS_SETTINGS: [&str; 13] = [
    "proxy_pass",
    "fastcgi_pass",
    "uwsgi_pass",
    "scgi_pass",
    "grpc_pass",
    "memcached_pass",
    "proxypass",
    "auth_basic",
    "server_tokens",
    "serversignature",
    "cache_key",
    "authentication",
    "password_encryption",
];

/// Whether a variable or key that a user named probably holds a secret.
///
/// Users name their variables freely, so a word counts wherever it stands in the name.
pub fn is_secret_name(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let words = || lower.split(|c: char| !c.is_ascii_alphabetic());
    let last = words().rfind(|word| !word.is_empty()).unwrap_or_default();
    is_listed(name, &lower)
        || words().any(|word| WORDS.contains(&word) || word == "vault")
        || ["key", "keys", "pass", "pwd"]
            .iter()
            .any(|end| last.ends_with(end))
        || (lower.contains("private_key") && !["file", "path"].contains(&last))
}

/// Whether the text after this word of a service's config file is probably a secret.
///
/// Only the last word of the name counts here, so that `auth_request` and the like stay readable.
pub fn is_secret_setting(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    (is_listed(name, &lower) || lower.contains("private"))
        && !HARMLESS_SETTINGS.iter().any(|end| lower.ends_with(end))
}

fn is_listed(name: &str, lower: &str) -> bool {
    let last = lower.rsplit(['_', '-', '.']).next().unwrap_or_default();
    let camel_case_last = name.rfind(char::is_uppercase).map_or("", |at| &lower[at..]);
    let mut words = WORDS.iter().chain(&LAST_WORDS);
    words.any(|&word| word == last || word == camel_case_last)
        || lower.ends_with("pass")
        || ANY_PART.is_match(lower)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_and_settings_share_the_list() {
        for name in
            "dbPassword API_KEY wifi_psk simPin hash-salt sentry_dsn bindpw rocommunity jwt_hmac"
                .split(' ')
        {
            assert!(is_secret_name(name) && is_secret_setting(name), "{name}");
        }
        for name in "ansible_host_key_checking passive ping mapping key_size".split(' ') {
            assert!(!is_secret_name(name) && !is_secret_setting(name), "{name}");
        }
    }

    #[test]
    fn variables_are_matched_more_widely_than_settings() {
        for name in "vault_x pin_code proxy_pass auth_request".split(' ') {
            assert!(is_secret_name(name) && !is_secret_setting(name), "{name}");
        }
        assert!(!is_secret_name("ansible_ssh_private_key_file") && !is_secret_name("private_ip"));
    }
}
