//! `--format markdown`: writes a document for a ticket, with one section for each incident.

use std::cmp::Reverse;
use std::io::{self, Write};

use indexmap::IndexMap;

use super::document::{Document, DocumentIncident};
use super::entry::{Entry, State, Topic};
use super::names::LineCounts;
use super::phrases::{self, count, optional};
use super::{controls, integrity, provenance};
use crate::model::{Record, Time, WindowRecord, span_text};
use crate::text::printable;

/// How many lines of activity are listed for each further host of an incident.
const MAX_ACTIVITY: usize = 6;

pub fn write(out: &mut dyn Write, document: &Document) -> io::Result<()> {
    let record = document.record;
    writeln!(out, "# Config divergence record\n")?;
    alarm(out, record)?;
    for line in provenance::summary(document) {
        writeln!(out, "- {}", escape(&line))?;
    }
    for host in document.notable_hosts() {
        for entry in host.entries() {
            if entry.is_finding() && entry.window.is_none() {
                writeln!(out, "\n## {}\n", escape(&entry.title()))?;
                details(out, &entry)?;
            }
        }
    }
    let (open, closed): (Vec<_>, Vec<_>) = document.incidents().partition(|it| it.is_open);
    for incident in open.iter().chain(&closed) {
        self::incident(out, document, incident)?;
    }
    let unchecked = document.notable_hosts().flat_map(|host| {
        let entries = host.entries_in_brief().into_iter();
        let entries = entries.filter(|it| {
            !it.is_finding() && !matches!(it.state, State::InSync | State::NotRunning)
        });
        Vec::from_iter(entries.map(|entry| unchecked_row(&entry)))
    });
    let titles = ["Host", "Service", "When", "Why"];
    section(out, "Not observed", titles, unchecked)?;
    let mut before = "\n## Clean when observed\n\n";
    for host in document.hosts().filter(|host| host.record.clean) {
        write!(out, "{before}{}", code(&host.record.host))?;
        before = ", ";
    }
    if document.totals().clean > 0 {
        writeln!(out)?;
    }
    let waivers = provenance::waivers(&record.waivers);
    section(out, "Waivers", provenance::WAIVER_TITLES, waivers)?;
    writeln!(out, "\n## Provenance\n")?;
    for (name, value) in provenance::facts(record) {
        writeln!(out, "- **{name}:** {}", escape(&value))?;
    }
    table(out, provenance::SCAN_TITLES, provenance::scans(record))?;
    writeln!(
        out,
        "\nA window's times are on its host's clock. Controls are items of {}.",
        controls::STANDARD
    )
}

/// Quotes the open breaks of the history.
pub fn alarm(out: &mut dyn Write, record: &Record) -> io::Result<()> {
    let lines = integrity::alarm_of(record);
    (lines.iter()).try_for_each(|line| writeln!(out, "> **{}**\n", escape(line)))
}

fn unchecked_row(entry: &Entry) -> [String; 4] {
    let why = entry.reason.as_deref().unwrap_or(entry.predicate());
    let fix = optional(entry.hint, |hint| format!(" (fix: {hint})"));
    [
        entry.host.to_owned(),
        entry.service.as_deref().unwrap_or("all").to_owned(),
        entry.period.map(phrases::period).unwrap_or_default(),
        format!("{why}{fix}"),
    ]
}

fn incident(
    out: &mut dyn Write,
    document: &Document,
    incident: &DocumentIncident,
) -> io::Result<()> {
    let with_runbooks = || (incident.windows.iter()).filter_map(|&it| document.window(it));
    let windows = || with_runbooks().map(|(window, _)| window);
    let Some((first, _)) = with_runbooks().next() else {
        return Ok(());
    };
    let rank = |w: &WindowRecord| (!w.is_open(), w.last_seen.is_none(), Reverse(w.severity));
    let (mut example, mut open, mut severity) = (first.clone(), 0, None);
    let (mut exposures, mut exempt) = (LineCounts::default(), IndexMap::<_, Vec<_>>::new());
    for window in windows() {
        open += usize::from(window.is_open());
        severity = severity.max(window.severity);
        let exposed = window.security.iter().flat_map(|it| phrases::exposure(it));
        exposures.add(&window.host, exposed.map(|line| ((), line)));
        if let Some(why) = document.builder.of_window(&window).exemption() {
            exempt.entry(why).or_default().push(code(&window.host));
        }
        if rank(&window) < rank(&example) {
            example = window;
        }
    }
    let mut shown = document.builder.of_window(&example);
    let hosts = count(incident.windows.len(), "host");
    let headline = phrases::headline(&first.service, &hosts, shown.predicate());
    writeln!(out, "\n## {}\n", escape(&headline))?;
    let id = code(incident.id);
    writeln!(out, "- **Incident:** {id}, open on {open} of {hosts}")?;
    if let Some(severity) = severity {
        writeln!(out, "- **Severity:** {severity}")?;
    }
    for ((), line) in exposures.into_lines() {
        writeln!(out, "- **Exposed:** {}", escape(&line))?;
    }
    // The details below hold the activity of one host.
    for window in windows().filter(|window| *window.host != *shown.host) {
        for line in window.activity.iter().flat_map(|it| it.brief(MAX_ACTIVITY)) {
            let (host, text) = (code(&window.host), escape(&line.to_string()));
            writeln!(out, "- **Activity on** {host}: {text}")?;
        }
    }
    let controls = shown.related_controls().join(", ");
    writeln!(out, "- **Controls:** {controls}")?;
    for (why, hosts) in exempt {
        writeln!(out, "- **Note:** {}: {}", hosts.join(", "), escape(&why))?;
    }

    let time = |at: Option<Time>| at.map(Time::readable).unwrap_or_default();
    let titles = [
        "Host",
        "Last in sync",
        "Stale from",
        "Last stale",
        "Over by",
        "At least",
        "At most",
        "Ended by",
        "Confidence",
    ];
    let rows = windows().map(|w| {
        [
            w.host.to_string(),
            w.window.earliest_start.readable(),
            w.window.start.readable(),
            time(w.window.earliest_end.or(w.last_seen)),
            w.window.end.map_or("still open".to_owned(), Time::readable),
            span_text(w.at_least()),
            span_text(w.at_most()),
            optional(w.window.ended_by, |by| by.to_string()),
            optional(w.last_seen, |_| w.confidence.to_string()),
        ]
    });
    table(out, titles, rows)?;
    let numbers = with_runbooks().filter_map(|(w, runbook)| {
        let runbook = runbook?;
        let dump = runbook.dump.unwrap_or_default();
        let (mtime, start) = (time(runbook.config_mtime), time(runbook.service_start));
        Some([w.host.to_string(), mtime, start, dump])
    });
    let titles = ["Host", "Config mtime", "Service start", "Config dump"];
    table(out, titles, numbers)?;

    writeln!(out, "\nAs found on {}:\n", code(shown.host))?;
    (shown.waiver, shown.effect) = (None, None);
    details(out, &shown)
}

fn details(out: &mut dyn Write, entry: &Entry) -> io::Result<()> {
    let details = entry.details();
    for detail in &details {
        let at = optional(detail.at, |at| format!(" ({})", at.readable()));
        match detail.topic {
            Topic::Diff => {}
            Topic::Exposed if entry.window.is_some() => {}
            Topic::Command => writeln!(out, "- **Command:** {}", code(&detail.text))?,
            topic => writeln!(out, "- **{topic}:** {}{at}", escape(&detail.text))?,
        }
    }
    for diff in details.iter().filter(|detail| detail.topic == Topic::Diff) {
        let fence = "`".repeat(longest_run(&diff.text).max(2) + 1);
        writeln!(out, "\n{fence}diff")?;
        diff.text
            .lines()
            .try_for_each(|line| writeln!(out, "{}", printable(line)))?;
        writeln!(out, "{fence}")?;
    }
    Ok(())
}

pub fn section<const N: usize>(
    out: &mut dyn Write,
    heading: &str,
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_some() {
        writeln!(out, "\n## {heading}")?;
    }
    table(out, titles, rows)
}

pub fn table<const N: usize>(
    out: &mut dyn Write,
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    for (n, row) in rows.into_iter().enumerate() {
        if n == 0 {
            writeln!(out, "\n| {} |\n|{}", titles.join(" | "), " --- |".repeat(N))?;
        }
        for text in row {
            // Renderers disagree on whether a bar after two backslashes ends a cell.
            let cell = escape(&text.replace(r"\|", r"\\u{7c}")).replace('|', r"\|");
            write!(out, "| {cell} ")?;
        }
        writeln!(out, "|")?;
    }
    Ok(())
}

/// Formats as code each word that a renderer could read as markup, a link or a mention. Backslashes
/// are not enough: ticket systems remove them before they look for links and mentions.
pub fn escape(text: &str) -> String {
    let is_plain = |word: &str| {
        let word = word
            .trim_start_matches('(')
            .trim_end_matches([',', '.', ':', ';', ')']);
        word.starts_with(char::is_alphanumeric)
            && word
                .chars()
                .all(|c| c.is_alphanumeric() || "-:'".contains(c))
            || word.starts_with(|c: char| c.is_ascii_digit())
                && word.chars().all(|c| c.is_ascii_digit() || c == '.')
    };
    let mut safe = String::with_capacity(text.len() + 2);
    let text = printable(text);
    let mut rest = text.trim();
    while !rest.is_empty() {
        if !safe.is_empty() {
            safe.push(' ');
        }
        // Text that is already formatted as code, such as `nginx -T`, stays in one piece.
        let quoted = rest
            .strip_prefix('`')
            .and_then(|inner| inner.split_once("` "));
        if let Some((inner, after)) = quoted {
            safe += &code(inner);
            rest = after.trim_start();
            continue;
        }
        let (word, after) = rest.split_once(' ').unwrap_or((rest, ""));
        rest = after.trim_start();
        let bare = word.trim_end_matches([',', '.', ':', ';']);
        match is_plain(word) {
            true => safe.push_str(word),
            false if bare.is_empty() => safe += &code(word),
            false => safe += &(code(bare) + &word[bare.len()..]),
        }
    }
    safe
}

fn code(text: &str) -> String {
    let fence = "`".repeat(longest_run(text) + 1);
    let needs_space = text.contains('`') || text.is_empty();
    let pad = if needs_space { " " } else { "" };
    format!("{fence}{pad}{}{pad}{fence}", printable(text))
}

fn longest_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_links_and_mentions_become_code() {
        assert_eq!(
            escape("It began (at 09:31:44), v 0.1.0."),
            "It began (at 09:31:44), v 0.1.0."
        );
        assert_eq!(
            escape("ask @root, see www.x.io <b> a_b_"),
            "ask `@root`, see `www.x.io` `<b>` `a_b_`"
        );
        assert_eq!(escape("`nginx -T` says `x"), "`nginx -T` says `` `x ``");
        assert_eq!(escape("a`b\n#"), r"`` a`b\n# ``");
    }
}
