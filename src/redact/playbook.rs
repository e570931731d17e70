//! Takes a line of a playbook or a message from an Ansible log, and masks what looks like a secret.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::names::is_secret_name;
use super::private_key;

const MAX_EXCERPT_CHARS: usize = 400;

/// A name with the `=`, `:`, `=>` or spaces after it.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"([\w.-]+)(?:\\?["']?[ \t]*(=>|[=:])[ \t]*|[ \t]+)"#));
static VALUE: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"^(?:\\?"(?:[^"\\]|\\.)*"?|'[^']*'?|[^\s"']\S*)"#));

/// Secrets that are known by their form. The groups of a match stay, and the rest is masked.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    [
        &format!("(?s)({}).*", private_key::START.replace('(', "(?:")),
        r"(://[^\s/:@]*:)\S+(@)",
        r"(?i)(\bauthorization\W{1,4}(?:basic |bearer |token )?|\bbearer )\S+",
        r#"(?i)(\b(?:password|identified by) )(?:'[^']*'?|"[^"]*"?)"#,
        r"(\b(?:mysql\w*|mariadb\S*) (?:.* )?-p|\bsshpass -p ?|\bredis-cli (?:.* )?-a )\S+",
        r"(\s(?:-u|--user) ?[^\s:]+:)\S+",
        r"\b(AKIA|gh[pousr]_|github_pat_|glpat-|xox[abps]-|hvs\.|eyJ)[\w.-]{12,}",
    ]
    .map(compile)
    .into()
});

/// ASCII classes are quicker to compile than Unicode ones.
fn compile(pattern: &str) -> Regex {
    let regex = RegexBuilder::new(pattern).unicode(false).build();
    regex.expect("a fixed pattern")
}

pub fn mask_secrets(text: &str) -> String {
    let mut text = text.as_bytes().to_vec();
    for pattern in &*PATTERNS {
        text = pattern
            .replace_all(&text, b"${1}[redacted]${2}")
            .into_owned();
    }
    let (mut masked, mut copied) = (Vec::new(), 0);
    for found in NAME.captures_iter(&text) {
        let name = String::from_utf8_lossy(&found[1]);
        let takes_value = found.get(2).is_some()
            || name.starts_with("--")
            || ["requirepass", "masterauth"].contains(&&*name.to_lowercase());
        let start = found.get_match().end();
        if start > copied
            && takes_value
            && introduces_secret(&name)
            && let Some(value) = VALUE.find(&text[start..])
        {
            masked.extend(text[copied..start].iter().chain(b"[redacted]"));
            copied = start + value.end();
        }
    }
    masked.extend(&text[copied..]);
    String::from_utf8_lossy(&masked).into_owned()
}

/// A name may have a suffix, as `ssh_key_data` does. A bare `key` is how Ansible labels the items
/// of a dictionary.
fn introduces_secret(name: &str) -> bool {
    let stems = name.match_indices('_').take(16).map(|(at, _)| &name[..at]);
    stems
        .chain([name])
        .any(|name| name != "key" && is_secret_name(name))
}

/// Masks `text`, joins its lines, and cuts it to a length that fits in a report.
pub fn excerpt(text: &str) -> String {
    let line = mask_secrets(text)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    match line.char_indices().nth(MAX_EXCERPT_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked() {
        for text in [
            "DB_PASSWORD=hunter2 failed",
            r#"{"api_key": "a hunter2"}"#,
            r#"body {\"token\": \"hunter2\"}"#,
            "postgres://app:p@hunter2@db/app",
            "Authorization: Basic hunter2",
            "tool --client-secret hunter2",
            "msg: wifi_psk=hunter2 pin: hunter2 'salt' => 'hunter2'",
            "tool --psk hunter2 --sim-pin hunter2 ssh_key_data=hunter2 dbpwd=hunter2",
            "mysql -u root -phunter2",
            "curl -u admin:hunter2 x",
            "ALTER ROLE a PASSWORD 'hunter2'",
            ">>> 'requirepass hunter2 x'",
        ]
        .into_iter()
        .chain(private_key::EXAMPLES)
        {
            assert!(!excerpt(text).contains("hunter2"), "{}", excerpt(text));
        }
    }

    #[test]
    fn ordinary_errors_stay() {
        for text in [
            "Missing sudo password",
            "ping: no item {'key': 'web'}",
            "unknown directive \"proxy_pas\" in /etc/nginx/nginx.conf:12",
            "connect to host web1 port 22: Connection refused",
        ] {
            assert_eq!(excerpt(text), text);
        }
    }
}
