//! Reads one probe file, and finds the mistakes that its types cannot.

use super::{Probe, template};
use crate::error::{Error, Result};

pub fn parse(text: &str) -> Result<Probe> {
    let probe: Probe = serde_yaml::from_str(text).map_err(|error| {
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or(&message);
        Error::new(cause).quoting(text, error.location().map_or(1, |place| place.line()))
    })?;
    match mistake(&probe) {
        None => Ok(probe),
        Some((near, cause)) => {
            let is_it = |line: &str| !line.trim_start().starts_with('#') && line.contains(&near);
            let line = text.lines().position(is_it).unwrap_or(0) + 1;
            Err(Error::new(cause).quoting(text, line))
        }
    }
}

/// The first mistake: some text on its line, and its cause.
fn mistake(probe: &Probe) -> Option<(String, String)> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    let dumps = probe.dump.as_ref();
    let live = &probe.live;
    let is_general = probe.every_unit || probe.libraries.is_some() || probe.state.is_some();
    let rules = [
        (
            probe.name.is_empty() || !probe.name.chars().all(allowed),
            "name:",
            "a name is made of lower-case letters, digits, `-` and `_`",
        ),
        (
            probe.unit.is_empty() && probe.process.is_none() && !is_general && !probe.kernel,
            "name:",
            "nothing says how to find the service: give `unit` or `process`",
        ),
        (
            probe.files.is_empty()
                && probe.file_flags.is_empty()
                && probe.startup_files.is_empty()
                && !is_general,
            "name:",
            "nothing says what the service reads: give `files`",
        ),
        (
            !probe.kernel && (live.ruleset.is_some() || live.kernel_variables.is_some()),
            "live:",
            "a check of the kernel needs `kernel: true`",
        ),
        (
            dumps.is_some_and(|dump| dump.command.is_empty()),
            "command:",
            "the command is empty",
        ),
        (
            live.ssh_offer && dumps.is_none(),
            "ssh-offer:",
            "this check compares with the dump, and the probe has no `dump`",
        ),
        (
            live.listeners.as_ref().is_some_and(|l| l.from_dump) && dumps.is_none(),
            "from-dump:",
            "the probe has no `dump`",
        ),
        (
            live.certificates.is_some() && live.listeners.is_none(),
            "certificates:",
            "this check needs `listeners`, to know where to ask",
        ),
        (
            (probe.apply.signal.as_ref())
                .is_some_and(|name| !name.chars().all(|c| c.is_ascii_alphanumeric())),
            "signal:",
            "a signal is a name such as HUP",
        ),
    ];
    let broken = rules.iter().find(|(broken, ..)| *broken);
    broken
        .map(|(_, near, cause)| (near.to_string(), cause.to_string()))
        .or_else(|| super::values::mistake(live))
        .or_else(|| super::state::mistake(probe, probe.state.as_ref()?))
        .or_else(|| variable_mistake(probe))
        .or_else(|| pattern_mistake(probe))
}

fn pattern_mistake(probe: &Probe) -> Option<(String, String)> {
    let rules = &probe.references.patterns;
    let lists = rules.iter().filter_map(|rule| rule.lists.as_ref());
    let mut naming = (probe.includes.iter())
        .chain(rules.iter().map(|rule| &rule.pattern))
        .chain(lists.map(|lists| &lists.pattern));
    if let Some(pattern) = naming.find(|pattern| pattern.captures_len() < 2) {
        let cause = "this pattern needs a group, in parentheses, around the path";
        return Some((pattern.as_str().to_owned(), cause.into()));
    }
    rules.iter().find_map(|rule| {
        let groups: Vec<&str> = rule.pattern.capture_names().flatten().collect();
        rule.templates().find_map(|text| {
            let name = template::names(text).find(|n| *n != "path" && !groups.contains(n))?;
            Some((text.clone(), format!("`${name}` is not a group of `match`")))
        })
    })
}

fn variable_mistake(probe: &Probe) -> Option<(String, String)> {
    let mut known = template::BUILT_IN.to_vec();
    let unknown = |known: &[&str], text: &String| {
        let name = template::names(text).find(|name| !known.contains(name))?;
        let cause = format!("`${name}` is not defined here; known: {}", known.join(", "));
        Some((text.clone(), cause))
    };
    for (name, sources) in &probe.vars {
        for source in sources {
            let lists = [&source.output, &source.existing];
            let given = lists.iter().filter(|list| list.is_some()).count()
                + usize::from(source.flag.is_some())
                + usize::from(source.env.is_some())
                + usize::from(source.value.is_some());
            if given != 1 || source.output.as_ref().is_some_and(Vec::is_empty) {
                let cause =
                    "each source needs one of `flag`, `env`, `output`, `existing` and `value`";
                return Some((format!("{name}:"), cause.into()));
            }
            let mut texts = lists.into_iter().flatten().flatten().chain(&source.value);
            if let Some(found) = texts.find_map(|text| unknown(&known, text)) {
                return Some(found);
            }
        }
        known.push(name);
    }
    let paths = probe.files.iter().chain(probe.startup_files.iter());
    let relative = |path: &&String| !path.starts_with(['/', '$']) && probe.relative_to.is_none();
    if let Some(path) = paths.clone().find(relative) {
        let cause = "a path starts with `/` or a variable, unless `relative-to` is given";
        return Some((path.clone(), cause.into()));
    }
    let log_file = probe.log.iter().filter_map(|log| log.file.as_ref());
    paths
        .chain(super::values::asks(&probe.live).flat_map(|(_, ask)| ask.templates()))
        .chain(&probe.relative_to)
        .chain(&probe.includes_relative_to)
        .chain(probe.dump.iter().flat_map(|dump| &dump.command))
        .chain(probe.loaded.pid_file.iter().flat_map(|file| &file.paths))
        .chain(log_file.flat_map(|file| &file.paths))
        .find_map(|text| unknown(&known, text))
}
