//! Masks what looks like a secret in free text, such as a module's error message.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

const SECRET_NAME: &str =
    r"[\w.-]*(?:pass(?:w(?:or)?d|phrase)?|pwd|secret|token|[_-]key|apikey|credentials?)";
const VALUE: &str = r#"\\?"(?:[^"\\]|\\.)*"?|'[^']*'?|[^\s"']\S*"#;

/// In each pattern the groups stay and the rest is masked. ASCII classes are quicker to compile.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    [
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).*".to_owned(),
        r"(://[^\s/:@]*:)\S+(@)".to_owned(),
        r"(?i)(\bauthorization\W{1,4}(?:basic |bearer |token )?|\bbearer )\S+".to_owned(),
        format!(r#"(?i)({SECRET_NAME}(?:_\w+)?\\?["']?[ \t]*(?:=>|[=:])[ \t]*)(?:{VALUE})"#),
        format!(r"(?i)((?:--{SECRET_NAME}|\b(?:requirepass|masterauth))[ \t]+)(?:{VALUE})"),
        r#"(?i)(\b(?:password|identified by) )(?:'[^']*'?|"[^"]*"?)"#.to_owned(),
        r"(\b(?:mysql\w*|mariadb\S*) (?:.* )?-p|\bsshpass -p ?|\bredis-cli (?:.* )?-a )\S+"
            .to_owned(),
        r"(\s(?:-u|--user) ?[^\s:]+:)\S+".to_owned(),
        r"\b(AKIA|gh[pousr]_|github_pat_|glpat-|xox[abps]-|hvs\.|eyJ)[\w.-]{12,}".to_owned(),
    ]
    .iter()
    .map(|pattern| {
        RegexBuilder::new(pattern)
            .unicode(false)
            .build()
            .expect("a fixed pattern")
    })
    .collect()
});

pub fn redact(text: &str) -> String {
    let masked = PATTERNS
        .iter()
        .fold(text.as_bytes().to_vec(), |text, pattern| {
            pattern
                .replace_all(&text, b"${1}[redacted]${2}")
                .into_owned()
        });
    String::from_utf8_lossy(&masked).into_owned()
}

/// `text` redacted, on one line, and cut to a length that a report can carry.
pub fn excerpt(text: &str) -> String {
    const MOST: usize = 400;
    let line = redact(text)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    match line.char_indices().nth(MOST) {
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
            "mysql -u root -phunter2",
            "curl -u admin:hunter2 x",
            "ALTER ROLE a PASSWORD 'hunter2'",
            ">>> 'requirepass hunter2 x'",
            "-----BEGIN RSA PRIVATE KEY-----\nhunter2",
        ] {
            assert!(!excerpt(text).contains("hunter2"), "{}", excerpt(text));
        }
    }

    #[test]
    fn ordinary_errors_stay() {
        for text in [
            "Missing sudo password",
            "unknown directive \"proxy_pas\" in /etc/nginx/nginx.conf:12",
            "connect to host web1 port 22: Connection refused",
        ] {
            assert_eq!(excerpt(text), text);
        }
    }
}
