//! Shortens lists of host names, and merges the lines that several hosts have in common.

use std::collections::HashSet;
use std::hash::Hash;

use indexmap::IndexMap;

/// The longest list of names, which fills about four lines.
const MAX_CHARS: usize = 360;
/// A line names the hosts that have it, up to this many.
const MAX_HOLDERS: usize = 3;

/// Lists the names in full if they fit. Otherwise it folds them into ranges, and counts the names
/// that still do not fit.
pub fn list(names: &[&str]) -> String {
    let mut seen = HashSet::new();
    let names: Vec<&str> = names.iter().copied().filter(|&n| seen.insert(n)).collect();
    if names.iter().map(|name| name.len() + 2).sum::<usize>() <= MAX_CHARS {
        return names.join(", ");
    }
    let (mut text, mut shown) = (String::new(), 0);
    for (part, count) in fold(&names) {
        if shown > 0 && text.len() + part.len() > MAX_CHARS {
            return format!("{text} and {} more", names.len() - shown);
        }
        if shown > 0 {
            text += ", ";
        }
        text += &part;
        shown += count;
    }
    text
}

/// Collects the values of each key. The keys keep the order in which they first appear.
pub fn grouped<K: Hash + Eq, V>(pairs: impl IntoIterator<Item = (K, V)>) -> IndexMap<K, Vec<V>> {
    let mut groups: IndexMap<K, Vec<V>> = IndexMap::new();
    for (key, value) in pairs {
        groups.entry(key).or_default().push(value);
    }
    groups
}

/// Counts the hosts that have each line. Each line has a tag, such as its colour.
pub struct LineCounts<T> {
    hosts: usize,
    /// How many hosts have the line, and the names of the first few, joined.
    holders: IndexMap<(T, String), (usize, String)>,
}

impl<T> Default for LineCounts<T> {
    fn default() -> Self {
        Self {
            hosts: 0,
            holders: IndexMap::new(),
        }
    }
}

impl<T: Hash + Eq> LineCounts<T> {
    pub fn add(&mut self, host: &str, lines: impl IntoIterator<Item = (T, String)>) {
        self.hosts += 1;
        for line in lines {
            let (count, names) = self.holders.entry(line).or_default();
            *count += 1;
            match *count {
                1 => *names = host.to_owned(),
                ..=MAX_HOLDERS => *names += &format!(", {host}"),
                _ => {}
            }
        }
    }

    /// Gives each distinct line once, the most common first. A line that only some hosts have says
    /// which.
    pub fn into_lines(mut self) -> impl ExactSizeIterator<Item = (T, String)> {
        let all = self.hosts;
        self.holders.sort_by(|_, a, _, b| b.0.cmp(&a.0));
        let label = move |((tag, line), (count, names))| match count {
            n if n >= all => (tag, line),
            ..=MAX_HOLDERS => (tag, format!("{line} (on {names})")),
            n => (tag, format!("{line} (on {n} of {all} hosts)")),
        };
        self.holders.into_iter().map(label)
    }
}

/// The lines of [`LineCounts`], for hosts that are all at hand.
pub fn merge_lines<'a, T: Hash + Eq>(
    hosts: impl Iterator<Item = (&'a str, Vec<(T, String)>)>,
) -> Vec<(T, String)> {
    let mut counts = LineCounts::default();
    hosts.for_each(|(host, lines)| counts.add(host, lines));
    counts.into_lines().collect()
}

/// [`merge_lines`], for lines without a tag.
pub fn merge_text_lines<'a>(hosts: impl Iterator<Item = (&'a str, Vec<String>)>) -> Vec<String> {
    let tagged =
        hosts.map(|(host, lines)| (host, lines.into_iter().map(|line| ((), line)).collect()));
    let merged = merge_lines(tagged).into_iter();
    merged.map(|((), line)| line).collect()
}

/// Ansible's ranges, such as `web[001:400].example.com`, each with the number of hosts in it.
fn fold(names: &[&str]) -> Vec<(String, usize)> {
    let mut families: IndexMap<(&str, &str), Vec<(u64, &str)>> = IndexMap::new();
    for name in names {
        match numbered(name) {
            Some((head, digits, tail, n)) => {
                families.entry((head, tail)).or_default().push((n, digits));
            }
            None => families.entry((name, "")).or_default().push((0, "")),
        }
    }
    let mut parts = Vec::new();
    for ((head, tail), mut numbers) in families {
        numbers.sort_by_key(|&(n, digits)| (digits.len(), n));
        let follows = |a: &(u64, &str), b: &(u64, &str)| {
            let unpadded = !a.1.starts_with('0') && !b.1.starts_with('0');
            !a.1.is_empty() && a.0 + 1 == b.0 && (a.1.len() == b.1.len() || unpadded)
        };
        for run in numbers.chunk_by(follows) {
            match run {
                [first, _, .., last] => {
                    parts.push((format!("{head}[{}:{}]{tail}", first.1, last.1), run.len()));
                }
                _ => parts.extend(run.iter().map(|one| (format!("{head}{}{tail}", one.1), 1))),
            }
        }
    }
    parts
}

/// Splits at the last number of the first label, or of the whole name for an address.
fn numbered(name: &str) -> Option<(&str, &str, &str, u64)> {
    let is_digit = |c: char| c.is_ascii_digit();
    let label = name.split('.').next()?;
    let scope = match label.chars().all(is_digit) || !label.contains(is_digit) {
        true => name,
        false => label,
    };
    let (front, tail) = name.split_at(scope.rfind(is_digit)? + 1);
    let (head, digits) = front.split_at(front.trim_end_matches(is_digit).len());
    Some((head, digits, tail, digits.parse::<u32>().ok()?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(names: &str) -> String {
        let parts = fold(&names.split(' ').collect::<Vec<_>>());
        let parts: Vec<_> = parts.into_iter().map(|(part, _)| part).collect();
        parts.join(" ")
    }

    #[test]
    fn only_unbroken_runs_fold() {
        assert_eq!(folded("w8 w10 w9 w12 db"), "w[8:10] w12 db");
        assert_eq!(
            folded("w01.dc1 w02.dc1 w03.dc1 w04.dc2"),
            "w[01:03].dc1 w04.dc2"
        );
        assert_eq!(folded("10.0.0.1 10.0.0.2 10.0.0.3"), "10.0.0.[1:3]");
        assert_eq!(folded("w w1 w2"), "w w1 w2");
        assert_eq!(folded("w8 w9 w010"), "w8 w9 w010");
    }

    #[test]
    fn what_does_not_fit_is_counted() {
        let names: Vec<String> = (0..400).map(|n| format!("host{}", n * 2)).collect();
        let text = list(&names.iter().map(String::as_str).collect::<Vec<_>>());
        let shown = text.matches("host").count();
        let rest = format!(" and {} more", 400 - shown);
        assert!(text.ends_with(&rest), "{text}");
    }
}
