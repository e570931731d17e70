//! Redacts the files that no service's dialect covers.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::collect::fs::file_name;
use crate::collect::redact::Redactor;
use crate::model::Syntax;
use crate::probe::Probe;
use crate::probe::dialect::{Dialect, environment};

/// What crypt(3), htpasswd and LDAP make of a password.
static HASH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"\$(?:[0-9][a-z]?|g?y|apr1|md5|sha1|argon2i?d?)\$[^\s:]{8,}|\{S?(?:SHA|MD5)\d*\}\S+",
    )
    .expect("a valid pattern")
});

/// The variables that tell cron and anacron how to run a job.
const OF_CRON: [&str; 8] = [
    "SHELL",
    "PATH",
    "HOME",
    "MAILTO",
    "MAILFROM",
    "CRON_TZ",
    "RANDOM_DELAY",
    "START_HOURS_RANGE",
];

pub fn redact(redactor: &Redactor, probe: &Probe, path: &str, syntax: Syntax, raw: &str) -> String {
    let names_user = path == "/etc/crontab" || path.starts_with("/etc/cron.d/");
    let dialect = match syntax {
        Syntax::Crontab => return commands(raw, |line| job(redactor, line, names_user)),
        Syntax::Script => return commands(raw, |line| command(redactor, line)),
        Syntax::Text | Syntax::Public if raw.starts_with("#!") => {
            return commands(raw, |line| command(redactor, line));
        }
        Syntax::Public if path.contains("cron") => {
            return commands(raw, |line| job(redactor, line, names_user));
        }
        Syntax::Config => probe.dialect,
        Syntax::Unit => Dialect::SystemdUnit,
        Syntax::Environment => Dialect::Environment,
        _ => dialect_of(path),
    };
    let raw = HASH.replace_all(raw, |found: &Captures<'_>| redactor.mask(&found[0]));
    redactor.file(&raw, dialect, &probe.secrets)
}

/// Going by its name, the dialect whose redaction fits a file best.
fn dialect_of(path: &str) -> Dialect {
    let name = file_name(path);
    let holds_variables = ["/etc/default/", "/etc/sysconfig/", "/etc/environment"];
    match name.rsplit('.').next().unwrap_or_default() {
        _ if holds_variables.iter().any(|start| path.starts_with(start)) => Dialect::Environment,
        _ if name.starts_with(".env") => Dialect::Environment,
        "env" => Dialect::Environment,
        "service" | "socket" => Dialect::SystemdUnit,
        _ if path.contains("/systemd/") => Dialect::SystemdUnit,
        "yml" | "yaml" | "json" => Dialect::Yaml,
        _ => Dialect::Plain,
    }
}

pub fn without_comments(raw: &str) -> impl Iterator<Item = &str> {
    let lines = raw.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Comments are left out, since one may be a command that was switched off.
fn commands(raw: &str, redact: impl Fn(&str) -> String) -> String {
    let whole = raw.replace("\\\n", " ");
    (without_comments(&whole).map(|line| redact(line) + "\n")).collect()
}

/// A line of a crontab.
fn job(redactor: &Redactor, line: &str, names_user: bool) -> String {
    let assignment = line.split_once('=');
    if let Some((name, value)) = assignment.filter(|(name, _)| environment::is_name(name.trim())) {
        return match OF_CRON.contains(&name.trim()) {
            true => line.to_owned(),
            false => format!("{name}={}", redactor.mask(value)),
        };
    }
    let words: Vec<&str> = line.split_whitespace().collect();
    let is_time = |word: &&&str| {
        word.len() <= 60
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "*/,-~@".contains(c))
    };
    let times = match line.chars().next() {
        Some('@') => 1,
        Some('*' | '-' | '~' | '0'..='9') => words.iter().take(5).take_while(is_time).count(),
        _ => 0,
    };
    let has_user = names_user && times > 0;
    let (when, what) = words.split_at((times + usize::from(has_user)).min(words.len()));
    let line = format!("{} {}", when.join(" "), command(redactor, &what.join(" ")));
    line.trim().to_owned()
}

/// A line of shell, of which only programs, the shell's own words, options and paths are shown.
fn command(redactor: &Redactor, line: &str) -> String {
    const LEADING: [&str; 12] = [
        "&&", "||", "|", ";", "{", "!", "if", "then", "elif", "else", "do", "exec",
    ];
    let is_syntax = |word: &str| {
        let is_sign = word.len() <= 2 && word.chars().all(|c| c.is_ascii_punctuation());
        is_sign || ["2>&1", "/dev/null", ">/dev/null", "2>/dev/null"].contains(&word)
    };
    let is_program = |word: &str| {
        let is_plain = |c: char| c.is_ascii_lowercase() || "/._-".contains(c);
        word.chars().all(is_plain) || word.starts_with("/bin/") || word.starts_with("/sbin/")
    };
    let words: Vec<&str> = line.split_whitespace().collect();
    let masked = redactor.command(&format!("- {}", words.join(" ")));
    let pairs = words.iter().zip(masked.split(' ').skip(1)).enumerate();
    let shown = pairs.map(|(at, (&word, masked))| {
        let before = at.checked_sub(1).map(|at| words[at]);
        let starts = before.is_none_or(|before| LEADING.contains(&before) || before == "];");
        // A word alone on its line may be a line of a here-document.
        let is_alone = words.len() == 1 && !word.contains('/') && word.len() > 4;
        match is_syntax(word) || (starts && is_program(word) && !word.starts_with('-') && !is_alone)
        {
            true => word,
            false => masked,
        }
    });
    shown.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::DigestKey;
    use crate::probe::Catalog;

    fn shown(path: &str, syntax: Syntax, raw: &str) -> String {
        let catalog = Catalog::select(&[], &["paths".into()]).unwrap();
        let probe = catalog.probes().next().unwrap();
        redact(
            &Redactor::new(DigestKey::random()),
            probe,
            path,
            syntax,
            raw,
        )
    }

    #[test]
    fn a_job_keeps_its_schedule_and_loses_its_secrets() {
        let text = shown(
            "/etc/cron.d/backup",
            Syntax::Crontab,
            "MAILTO=ops\nDB = hunter1\n# 0 1 * * * root dump -phunter2\n\
             */5 2 * * mon-fri\troot /usr/bin/mysqldump -phunter3 db >/dev/null\n\
             @daily root TOKEN=hunter4 curl -u me:hunter5 https://ping.example/hunter6 && sync\n",
        );
        assert!(!text.contains("hunter"), "{text}");
        for kept in [
            "MAILTO=ops\n",
            "*/5 2 * * mon-fri root /usr/bin/mysqldump -p<redacted:",
            ">/dev/null\n@daily ",
            "&& sync\n",
        ] {
            assert!(text.contains(kept), "{kept} in {text}");
        }
    }

    #[test]
    fn a_listed_file_is_redacted_by_what_it_seems_to_be() {
        for (path, raw) in [
            ("/srv/app/.env.production", "DB=hunter2\n"),
            ("/srv/app/users", "bob:$apr1$hunter2.$a/b.c/d.e/f.g\n"),
            ("/srv/app/run", "#!/bin/sh\nsshpass -p hunter2 ssh db\n"),
            ("/srv/app/dump", "#!/bin/sh\nmysqldump \\\n -phunter db\n"),
            (
                "/srv/app/dump",
                "#!/bin/sh\nsshpass -p \\\n hunter ssh db\n",
            ),
            ("/srv/app/app.yml", "password:\n  hunter2\n"),
        ] {
            let text = shown(path, Syntax::Public, raw);
            assert!(
                !text.contains("hunter") && text.contains("<redacted:"),
                "{text}"
            );
        }
        assert_eq!(shown("/etc/motd", Syntax::Public, "Hello\n"), "Hello\n");
    }
}
