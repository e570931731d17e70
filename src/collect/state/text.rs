//! Takes the text of a file in a baseline, and gives it without its secrets.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::model::Syntax;
use crate::probe::Probe;
use crate::probe::dialect::{Dialect, environment};
use crate::redact::Redactor;
use crate::remote::fs::file_name;

/// A password hash of crypt(3), htpasswd or LDAP.
static HASH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"\$(?:[0-9][a-z]?|g?y|apr1|md5|sha1|argon2i?d?)\$[^\s:]{8,}|\{S?(?:SHA|MD5)\d*\}\S+",
    )
    .expect("a valid pattern")
});

/// A line of a `.pgpass`, whatever the file is called.
static PGPASS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^([^:\s]+:(?:\d+|\*):[^:\s]+:[^:\s]+:)((?:[^:\\\n]|\\.)+)$")
        .expect("a valid pattern")
});

/// The start of a here-document, and the word that ends it.
static HERE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:^|[^<])<<-?\s*["'\\]?([A-Za-z_!][\w.-]*)"#).expect("a valid pattern")
});

/// A longer number may be a password or a PIN.
const MAX_SHOWN_DIGITS: usize = 3;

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

/// The text to keep for a file. `None` if the probe shows no values and the syntax is unknown.
pub fn stored(
    redactor: &Redactor,
    probe: &Probe,
    path: &str,
    syntax: Syntax,
    raw: &str,
) -> Option<String> {
    match syntax {
        _ if probe.show_values => Some(redact(redactor, probe, path, syntax, raw)),
        Syntax::Unit | Syntax::Environment => Some(redact(redactor, probe, path, syntax, raw)),
        Syntax::Config => redactor.config(path, raw, probe.dialect, &probe.secrets),
        _ => redactor.keys_only(raw, Dialect::for_file(path)),
    }
}

fn redact(redactor: &Redactor, probe: &Probe, path: &str, syntax: Syntax, raw: &str) -> String {
    let names_user = path == "/etc/crontab" || path.starts_with("/etc/cron.d/");
    let jobs = || {
        redactor.cached(&format!("crontab {names_user}"), raw, |alone| {
            commands(raw, |line| job(alone, line, names_user))
        })
    };
    let script = || redactor.cached("script", raw, |alone| script(alone, raw));
    let dialect = match syntax {
        Syntax::Crontab => return jobs(),
        Syntax::Script => return script(),
        Syntax::Text | Syntax::Public if raw.starts_with("#!") => return script(),
        Syntax::Public if path.contains("cron") => return jobs(),
        Syntax::Config => probe.dialect,
        Syntax::Unit => Dialect::SystemdUnit,
        Syntax::Environment => Dialect::Environment,
        _ => (originals(path).map(dialect_of))
            .find(|dialect| !matches!(dialect, Dialect::Plain))
            .unwrap_or(Dialect::Plain),
    };
    let raw = HASH.replace_all(raw, |found: &Captures<'_>| redactor.mask(&found[0]));
    let raw = PGPASS.replace_all(&raw, |found: &Captures<'_>| {
        format!("{}{}", &found[1], redactor.mask(&found[2]))
    });
    redactor.file(&raw, dialect, &probe.secrets.listed())
}

/// A path, and those that it may be a copy of: `a.key.bak`, `a.key~` and `a.key2` are of `a.key`.
pub fn originals(path: &str) -> impl Iterator<Item = &str> {
    let name = path.len() - file_name(path).len();
    let cuts = path.rmatch_indices(|c: char| !c.is_alphabetic());
    let cuts = cuts.map(|(at, _)| at).take_while(move |at| *at > name);
    [path].into_iter().chain(cuts.map(|at| &path[..at]))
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
fn commands(raw: &str, mut redact: impl FnMut(&str) -> String) -> String {
    let whole = raw.replace("\\\n", " ");
    (without_comments(&whole).map(|line| redact(line) + "\n")).collect()
}

/// The quote that is open after `text`, given the one that was open before.
fn open_quote(before: Option<char>, text: &str) -> Option<char> {
    let quotes = text.chars().filter(|c| ['"', '\''].contains(c));
    quotes.fold(before, |open, c| {
        open.or(Some(c)).filter(|_| open != Some(c))
    })
}

/// A here-document or a string of many lines is data, and so is masked line by line.
fn script(redactor: &Redactor, raw: &str) -> String {
    let mut end: Option<String> = None;
    let mut quote = None;
    commands(raw, |line| match end.as_deref() {
        None if quote.is_some() => {
            quote = open_quote(quote, line);
            redactor.mask(line)
        }
        Some(word) if word == line => end.take().unwrap_or_default(),
        Some(_) => redactor.mask(line),
        None => {
            quote = open_quote(None, line);
            end = HERE.captures(line).map(|found| found[1].to_owned());
            command(redactor, line)
        }
    })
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
        let mut parts = word.split(['*', '/', ',', '-', '~']);
        parts.all(|part| part.len() <= 3 && part.chars().all(|c| c.is_ascii_alphanumeric()))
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
    let mut quote = None;
    let shown = pairs.map(|(at, (&word, masked))| {
        let is_quoted = quote.is_some();
        quote = open_quote(quote, word);
        let before = at.checked_sub(1).map(|at| words[at]);
        let starts = before.is_none_or(|before| LEADING.contains(&before) || before == "];");
        // A word alone on its line may be a line of a here-document.
        let is_alone = words.len() == 1 && !word.contains('/') && word.len() > 4;
        let runs = starts && !is_quoted && is_program(word) && !word.starts_with('-') && !is_alone;
        match word {
            _ if is_syntax(word) => word.to_owned(),
            _ if runs || masked == word => argument(redactor, word),
            _ => masked.to_owned(),
        }
    });
    shown.collect::<Vec<_>>().join(" ")
}

/// Masks a long number, and the text that follows a path, such as cron's `%`.
fn argument(redactor: &Redactor, word: &str) -> String {
    let value = match word.split_once('=') {
        Some((_, value)) if word.starts_with('-') => value,
        _ if word.starts_with('-') && !word.starts_with("--") => word.get(2..).unwrap_or(word),
        _ => word,
    };
    let is_number = value.len() > MAX_SHOWN_DIGITS && value.chars().all(|c| c.is_ascii_digit());
    let tail = value.find(['%', '?', '=', ':', ';', '|', '&', ',', '#']);
    let secret = match is_number {
        true => value,
        false => tail.map_or("", |at| &value[at + 1..]),
    };
    match word.strip_suffix(secret).filter(|_| !secret.is_empty()) {
        Some(start) => format!("{start}{}", redactor.mask(secret)),
        None => word.to_owned(),
    }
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
    fn no_argument_that_may_be_a_secret_is_shown() {
        for line in [
            "redis-cli -a 918273645 save",
            "redis-cli -a918273645",
            "unlock --code=9182",
            "/usr/bin/login%hunter",
            "/bin/login%hunter",
            "fetch /var/run/api?t=hunter",
            "login 'a ; hunter b'",
        ] {
            let job = shown("/x", Syntax::Crontab, &format!("0 1 * * * {line}\n"));
            for text in [job, shown("/x", Syntax::Script, line)] {
                assert!(!text.contains("9182") && !text.contains("hunter"), "{text}");
                assert!(text.contains(&line[..5]), "{text}");
            }
        }
        let script =
            "echo 'a\nhunter b'\nftp <<-'END'\nhunter two\n\tEND\nnice -n 19 /usr/bin/sync\n";
        let text = shown("/x", Syntax::Script, script);
        assert!(!text.contains("hunter"), "{text}");
        assert!(text.ends_with("END\nnice -n 19 /usr/bin/sync\n"), "{text}");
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
            ("/srv/app/db.env.bak", "DB=hunter2\n"),
            ("/srv/app/logins", "db:5432:*:amy:hunter2\n"),
            ("/srv/app/app.yml~", "password:\n  hunter2\n"),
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
