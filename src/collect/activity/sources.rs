//! Fetches lines from the journal and from log files, within limits, and says what they cover.

use chrono::TimeDelta;

use super::lines::{HostClock, LogLine, journal_lines};
use crate::model::{LogGapCause, Time};
use crate::remote::bytes::quote;
use crate::remote::rounds::Remote;

/// The most lines that one query of the journal, or one file, gives.
const MAX_LINES: usize = 5000;
/// How much is read from the end of each file.
const MAX_BYTES: u64 = 16 << 20;
/// After a longer pause between a rotated file and the next one, lines may have been lost.
const MAX_PAUSE: TimeDelta = TimeDelta::hours(1);

/// The files to which syslog writes logins, and those to which it writes everything else.
pub const AUTH_LOGS: [&str; 2] = ["/var/log/auth.log", "/var/log/secure"];
pub const GENERAL_LOGS: [&str; 2] = ["/var/log/syslog", "/var/log/messages"];

pub struct Sources<'a> {
    remote: &'a Remote,
    /// Marks the lines that the scripts print themselves.
    marker: String,
    journal_entry: Option<Time>,
}

/// The matching lines of one log file and its rotations.
#[derive(Debug, Default)]
pub struct TextLog {
    /// Oldest first.
    files: Vec<TextFile>,
}

#[derive(Debug, Default)]
struct TextFile {
    modified: Time,
    size: u64,
    /// It is recent enough to be read.
    wanted: bool,
    /// The starts of the first lines that were read, whether or not they match.
    head: Vec<String>,
    lines: Vec<String>,
    complete: bool,
}

pub fn seconds(time: Time) -> i64 {
    time.millis() / 1000
}

fn grep(texts: &[String], marker: &str) -> String {
    let texts = texts.iter().map(|text| format!(" -e {}", quote(text)));
    format!("grep -aF -e {marker}{}", String::from_iter(texts))
}

impl<'a> Sources<'a> {
    /// `journal_entry` is the time of an entry that the scan has seen in the system journal.
    pub fn new(remote: &'a Remote, journal_entry: Option<Time>) -> Self {
        let marker = format!("cg{:016x}", rand::random::<u64>());
        Self {
            remote,
            marker,
            journal_entry,
        }
    }

    pub async fn clock(&self, now: Time, times: impl Iterator<Item = Time>) -> HostClock {
        // Zones change on the hour.
        let mut times = Vec::from_iter(times.chain([now]).map(seconds));
        times.sort_unstable();
        times.dedup_by_key(|time| *time / 3600);
        let dates = times
            .iter()
            .map(|at| format!("date -d @{at} '+%s %z %Z'; "));
        let script = format!("(unset TZ; {})", String::from_iter(dates));
        HostClock::parse(now, &self.remote.script(script).await.text)
    }

    pub async fn passwd(&self) -> String {
        let script = "head -c 1048576 /etc/passwd".to_owned();
        self.remote.script(script).await.text
    }

    /// As [`Self::journal_start`], or the time of any entry that is not after `needed`.
    pub async fn journal_start_by(&self, needed: Time) -> Option<Time> {
        match self.journal_entry.filter(|at| *at <= needed) {
            None => self.journal_start().await,
            known => known,
        }
    }

    /// The time of the system journal's oldest entry. `None` if there is none that we may read.
    pub async fn journal_start(&self) -> Option<Time> {
        let script = "(cg_exec journalctl -q --system -o json) | head -n 1".to_owned();
        let output = self.remote.script(script).await;
        Some(crate::host::journal::entries(&output.text).next()?.0)
    }

    /// The entries that `arguments` select and that hold one of `texts`, and whether these are all.
    pub async fn journal(&self, arguments: &str, texts: &[String]) -> (Vec<LogLine>, bool) {
        let (marker, grep) = (&self.marker, grep(texts, &self.marker));
        let script = format!(
            "{{ cg_limit journalctl -q -a -o json {arguments} && echo {marker}; }} | {grep} \
             -m {MAX_LINES} | head -c {MAX_BYTES}"
        );
        let text = self.remote.script(script).await.text;
        (journal_lines(&text), text.trim_end().ends_with(marker))
    }

    /// The lines with one of `texts`. Files that were last written before `from` are not read.
    pub async fn text_log(&self, pattern: &str, from: Time, texts: &[String]) -> TextLog {
        let path = Vec::from_iter(pattern.split('*').map(quote)).join("*");
        let (marker, grep, from) = (&self.marker, grep(texts, &self.marker), seconds(from));
        let tail = format!("cg_limit tail -c {MAX_BYTES} -- \"$cg_f\"");
        let script = format!(
            "for cg_f in {path}-[0-9]*[0-9] {path}.1 {path}; do
               [ -f \"$cg_f\" ] || continue
               cg_s=$(stat -Lc '%Y %s' -- \"$cg_f\")
               echo \"{marker} file $cg_s\"
               [ \"${{cg_s% *}}\" -ge {from} ] || continue
               echo {marker} head
               {tail} | head -n 20 | cut -c1-60
               echo; echo {marker} lines
               {{ {tail} && echo && echo {marker} end; }} | {grep} | tail -n {} | cut -c1-2000
             done",
            MAX_LINES + 1
        );
        TextLog::parse(&self.remote.script(script).await.text, marker)
    }
}

impl TextLog {
    pub fn parse(text: &str, marker: &str) -> Self {
        let (mut files, mut in_head) = (Vec::<TextFile>::new(), false);
        for line in text.lines().filter(|line| !line.is_empty()) {
            let own = line.strip_prefix(marker);
            if let Some(stat) = own.and_then(|own| own.strip_prefix(" file ")) {
                let (modified, size) = stat.split_once(' ').unwrap_or_default();
                let modified = modified.parse::<i64>().unwrap_or(i64::MAX);
                files.push(TextFile {
                    modified: Time::from_millis(modified.saturating_mul(1000)),
                    size: size.parse().unwrap_or(u64::MAX),
                    wanted: size.is_empty(),
                    ..TextFile::default()
                });
                continue;
            }
            let Some(file) = files.last_mut() else {
                continue;
            };
            match own {
                Some(" head") => (file.wanted, in_head) = (true, true),
                Some(" lines") => in_head = false,
                Some(" end") => file.complete = true,
                _ if in_head => file.head.push(line.to_owned()),
                _ => file.lines.push(line.to_owned()),
            }
        }
        files.retain(|file| file.size > 0);
        files.sort_by_key(|file| file.modified);
        Self { files }
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        let files = self.files.iter();
        files.flat_map(|file| file.lines.iter().map(String::as_str))
    }

    pub fn is_unreadable(&self) -> bool {
        (self.files.last()).is_some_and(|file| file.wanted && !file.complete)
    }

    /// From when on no line is missing, and why it is not earlier. `None` if it covers nothing.
    pub fn start(&self, clock: &HostClock) -> Option<(Time, LogGapCause)> {
        let first = |lines: &[String]| lines.iter().find_map(|it| Some(clock.split_time(it)?.0));
        let mut start: Option<(Time, LogGapCause)> = None;
        for file in self.files.iter().rev() {
            if start.is_some_and(|(later, _)| later - file.modified > MAX_PAUSE) {
                break;
            }
            if !file.wanted {
                return start.map(|(_, cause)| (Time::default(), cause));
            }
            let is_cut = file.lines.len() >= MAX_LINES;
            let began = first(if is_cut { &file.lines } else { &file.head });
            let Some(began) = began.filter(|_| file.complete) else {
                return start.map(|(later, _)| (later, LogGapCause::Unreadable));
            };
            if is_cut || file.size > MAX_BYTES {
                // More lines may have had the same second.
                return Some((began + TimeDelta::seconds(1), LogGapCause::Limit));
            }
            start = Some((began, LogGapCause::Rotated));
        }
        start
    }
}
