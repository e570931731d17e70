//! Takes a file or a command's output, and gives its lines as items, such as users and packages.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::paths::{read_whole, redactor, unchanged_since, unreadable};
use crate::host::context::Host;
use crate::model::{Found, Gap, Item, PartFacts, Time};
use crate::probe::Globs;
use crate::probe::state::{Lines, State};
use crate::redact::Redactor;
use crate::remote::bytes::quote_all;
use crate::remote::fs::Lookup;
use crate::remote::trace;

const MAX_ITEMS: usize = 100_000;

/// Looks up the sources' files, so that [`read`] takes one round.
pub async fn prefetch(host: &Host<'_>, state: &State) {
    let paths = (state.lines.iter()).flat_map(|it| it.file.iter().chain(&it.kept_in));
    join_all(paths.map(|path| host.fs.resolve(path))).await;
}

/// If one source fails, nothing is listed: the items would each lack a part.
pub async fn read(host: &Host<'_>, state: &State) -> PartFacts {
    let mut part = PartFacts::default();
    let Some(word) = state.item.as_ref().filter(|_| !state.lines.is_empty()) else {
        return part;
    };
    let texts = join_all(state.lines.iter().map(|source| text(host, source))).await;
    let mut items: BTreeMap<String, String> = BTreeMap::new();
    let mut since = None;
    let recipe = state.recipe();
    for (number, (source, text)) in state.lines.iter().zip(texts).enumerate() {
        let parsed = text.and_then(|text| {
            let Some((text, at)) = text else {
                return Ok(BTreeMap::new());
            };
            since = since.max(Some(at));
            parse_cached(&redactor(host), (&recipe, number), source, &text)
        });
        match parsed {
            Ok(parsed) => (parsed.into_iter())
                .for_each(|(name, about)| items.entry(name).or_default().extend(about)),
            Err(gap) => part.gaps.push(gap),
        }
    }
    if since.is_none() && part.gaps.is_empty() {
        let paths = (state.lines.iter()).filter_map(|s| s.file.as_ref().or(s.kept_in.first()));
        let paths: Vec<&str> = paths.map(String::as_str).collect();
        part.gaps.push(Gap::new(
            format!("the host has none of {}", paths.join(", ")),
            "set confgap_PROBE_enabled to false for this host, with the probe's name",
        ));
    }
    if state.never_empty && items.is_empty() && part.gaps.is_empty() {
        let hint = "run the probe's command on the host to see why";
        (part.gaps).push(Gap::new(format!("not one {word} was listed"), hint));
    }
    if let Some(since) = since.filter(|_| part.gaps.is_empty()) {
        part.listed_since = Some(since);
        let found = |(name, about)| (format!("{word}:{name}"), named(about, since));
        part.found = items.into_iter().map(found).collect();
    }
    part
}

pub fn named(about: String, since: Time) -> Found {
    Found {
        item: Item {
            about,
            ..Item::default()
        },
        since,
        ..Found::default()
    }
}

/// The source's text and the time of its last change, or `None` if it does not apply to the host.
async fn text(host: &Host<'_>, source: &Lines) -> Result<Option<(String, Time)>, Gap> {
    let Some(command) = &source.command else {
        let (text, since) = read_whole(host, source.file.as_deref().unwrap_or_default()).await?;
        return Ok(text.map(|text| (text, since)));
    };
    let files = join_all(source.kept_in.iter().map(|path| host.fs.resolve(path))).await;
    if let Some(at) = files.iter().position(|file| file.end == Lookup::Hidden) {
        return Err(unreadable(host, &source.kept_in[at]));
    }
    let existing = files.iter().filter(|file| file.stat().is_some());
    let since = match existing.map(unchanged_since).max() {
        None if !files.is_empty() => return Ok(None),
        since => since.unwrap_or(host.system.now),
    };
    let run = host
        .remote
        .script(format!("cg_limit {}", quote_all(command)));
    let output = match files.is_empty() {
        true => run.await,
        false => trace::derived(run).await,
    };
    let program = command.first().map_or("", String::as_str);
    let reason = match output.status {
        0 => return Ok(Some((output.text, since))),
        126 | 127 => format!("{program} is not installed"),
        status => format!("{program} ended with status {status}"),
    };
    Err(match host.system.uid {
        0 => Gap::new(reason, "run it on the host to see why"),
        _ => Gap::privilege(reason),
    })
}

/// By name, the lines that describe each item. They are sorted, since a command's order may vary.
type Parsed = Result<BTreeMap<String, BTreeSet<String>>, Gap>;

/// Many hosts have the same packages and users. The recipe and the number identify the source.
fn parse_cached(
    redactor: &Redactor,
    (recipe, number): (&str, usize),
    source: &Lines,
    text: &str,
) -> Parsed {
    let json = redactor.cached(&format!("lines {recipe} {number}"), text, |alone| {
        serde_json::to_string(&parse(alone, source, text)).expect("maps of strings")
    });
    serde_json::from_str(&json).expect("it was written above")
}

fn parse(redactor: &Redactor, source: &Lines, text: &str) -> Parsed {
    let groups = || source.pattern.capture_names().flatten();
    let mut items: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let mut strange = false;
    let excepted = |line: &&str| source.except.as_ref().is_some_and(|p| p.is_match(line));
    for line in text.lines().filter(|line| !excepted(line)) {
        let found = source.pattern.captures(line);
        let Some((found, name)) = found.as_ref().and_then(|c| Some((c, c.name("name")?))) else {
            strange |= !line.trim().is_empty() && !line.starts_with('#');
            continue;
        };
        let field = |group: &str| {
            let value = value(redactor, source, group, found.name(group)?.as_str());
            Some(format!("{}\n", format!("{group}: {value}").trim_end()))
        };
        let fields = groups().filter(|group| *group != "name").filter_map(field);
        (items.entry(name.as_str().to_owned()).or_default()).insert(fields.collect());
    }
    let program = source.command.iter().flatten();
    let origin = source.file.iter().chain(program).next();
    let origin = origin.map_or("", String::as_str);
    let reason = match items.len() {
        0 if strange => format!("no line of {origin} is understood"),
        0..=MAX_ITEMS => return Ok(items),
        _ => format!("{origin} lists over {MAX_ITEMS} items"),
    };
    Err(Gap::new(reason, "check the probe's `match`"))
}

fn value(redactor: &Redactor, source: &Lines, group: &str, value: &str) -> String {
    let is_in = |groups: &[String]| groups.iter().any(|name| name == group);
    if is_in(&source.secrets) {
        // These say that there is no password, or that it is locked.
        return match value.chars().all(|c| "!*".contains(c)) {
            true => value.to_owned(),
            false => redactor.mask(value),
        };
    }
    let mut members: Vec<&str> = match is_in(&source.lists) {
        true => value.split(',').collect(),
        false => vec![value],
    };
    members.sort_unstable();
    redactor.value(group, &members.join(","), &Globs::default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::DigestKey;
    use crate::probe::Catalog;

    /// What one source of a built-in probe makes of a text.
    fn items(probe: &str, source: usize, text: &str) -> Result<Vec<String>, Gap> {
        let catalog = Catalog::select(&[], &[probe.into()]).unwrap();
        let state = catalog.probes().next().unwrap().state().unwrap();
        let redactor = Redactor::new(DigestKey::new(b"one"));
        let parsed = parse(&redactor, &state.lines[source], text)?;
        let line = |(name, about): (String, BTreeSet<String>)| {
            format!("{name} {}", String::from_iter(about).replace('\n', ";"))
        };
        Ok(parsed.into_iter().map(line).collect())
    }

    #[test]
    fn each_package_manager_is_understood() {
        let dpkg = "a:amd64 1:2-3 install ok installed\nb 1 hold ok installed\n\
                    c 1 deinstall ok config-files\n";
        assert_eq!(
            items("packages", 0, dpkg).unwrap(),
            [
                "a:amd64 version: 1:2-3;",
                "b version: 1;status: hold ok installed;"
            ]
        );
        assert_eq!(
            items("packages", 1, "kernel 6-2.x86_64\nkernel 6-1.x86_64\n").unwrap(),
            ["kernel version: 6-1.x86_64;version: 6-2.x86_64;"]
        );
        assert_eq!(
            items("packages", 2, "P:musl V:1.2.5-r0\n").unwrap(),
            ["musl version: 1.2.5-r0;"]
        );
        assert!(items("packages", 1, "error: cannot open the database\n").is_err());
    }

    #[test]
    fn a_password_is_masked_and_its_age_is_left_out() {
        let shadow = |line| items("users", 1, line).unwrap().remove(0);
        let first = shadow("bob:$y$j9T$salt$hash:19000:0:99999:7:::");
        assert!(first.contains("password: <redacted:") && !first.contains("salt"));
        assert_eq!(first, shadow("bob:$y$j9T$salt$hash:20000:0:99999:7:::"));
        assert_ne!(first, shadow("bob:!$y$j9T$salt$hash:19000:0:99999:7:::"));
        assert_eq!(shadow("bob::1::::::"), "bob password:;");
        for policy in [
            "0:0:99999:7:::",
            ":0:99999:7:::",
            "19000:5:99999:7:::",
            "19000:0:90:7:::",
            "19000:0:99999:1:::",
            "19000:0:99999:7:30::",
            "19000:0:99999:7::1:",
        ] {
            let line = format!("bob:$y$j9T$salt$hash:{policy}");
            assert_ne!(first, items("users", 1, &line).unwrap()[0], "{policy}");
        }
        assert_eq!(
            items("groups", 0, "sudo:x:27:zed,amy\n").unwrap(),
            ["sudo gid: 27;members: amy,zed;"]
        );
    }
}
