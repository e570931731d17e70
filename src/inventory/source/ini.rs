//! Takes an INI inventory, and adds its hosts and groups to the graph. Messages never quote a line,
//! because it may hold a password.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::literal;
use crate::error::Result;
use crate::inventory::document::Document;
use crate::inventory::graph::{Graph, GroupId, UNGROUPED};
use crate::inventory::range::{self, Expansion};
use crate::inventory::value::{NamedVar, Origin, Value};
use crate::inventory::warning::warn;

const BOM_HINT: &str = "Ansible reads the byte order mark that starts this file as part of a \
                         host's name; save the file as UTF-8 without one";
/// The most host names in one file, counting repeats.
const MAX_NAMES: usize = 5_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Hosts,
    Vars,
    Children,
}

pub enum Line {
    Header(String, Section),
    Hosts(Expansion, Vec<NamedVar>),
    Var(NamedVar),
    Child(String),
}

/// Checks the syntax and changes nothing, so that another format can still be tried.
pub fn parse(document: &Document) -> Result<Vec<(Origin, Line)>> {
    let has_bom = document.had_utf8_bom;
    // Ansible lets a comment be in any encoding, so invalid bytes are an error only outside one.
    let text = String::from_utf8_lossy(&document.bytes);
    let undecodable = matches!(text, Cow::Owned(_));
    let mut text = text.replace("\r\n", "\n");
    // confgap must name the same hosts as Ansible, which reads the mark as part of the first line.
    if has_bom {
        text.insert(0, '\u{feff}');
    }
    let mut lines = Vec::new();
    let mut section = Section::Hosts;
    let mut names = 0;
    for (number, line) in (1..).zip(text.split(is_line_break).map(str::trim)) {
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let origin = document.origin.at(number);
        let code = line.split_once(" #").map_or(line, |(code, _)| code);
        if undecodable && code.contains('\u{fffd}') {
            let error = origin.error("is not UTF-8 text");
            return Err(error.hint("save the file as UTF-8"));
        }
        let line =
            parse_line(line, section, &origin).map_err(|cause| match has_bom && number == 1 {
                true => origin.error(cause).hint(BOM_HINT),
                false => origin.error(cause),
            })?;
        match &line {
            Line::Header(_, kind) => section = *kind,
            Line::Hosts(hosts, _) => names += hosts.names.len(),
            _ => {}
        }
        if names > MAX_NAMES {
            return Err(origin.error(format!("ranges expand past the limit of {MAX_NAMES} names")));
        }
        lines.push((origin, line));
    }
    if has_bom {
        warn(document.origin.error(BOM_HINT));
    } else if lines.is_empty() {
        warn(document.origin.error("names no host and no group"));
    }
    Ok(lines)
}

fn is_line_break(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn parse_line(line: &str, section: Section, origin: &Origin) -> Result<Line, String> {
    if let Some((name, kind)) = header(line) {
        let kind = match kind {
            None | Some("hosts") => Section::Hosts,
            Some("vars") => Section::Vars,
            Some("children") => Section::Children,
            Some(kind) => return Err(format!("`:{kind}` is not :hosts, :vars or :children")),
        };
        return Ok(Line::Header(name.to_owned(), kind));
    }
    if line.starts_with('[') && line.ends_with(']') {
        return Err("expected [group], [group:vars] or [group:children], without spaces".into());
    }
    let var = |name: &str, text: &str| origin.var(name, literal::parse(text));
    match section {
        Section::Vars => match line.split_once('=') {
            Some((name, text)) => Ok(Line::Var(var(name.trim(), text.trim()))),
            None => Err("expected `name=value` in a :vars section".into()),
        },
        Section::Children => child(line)
            .map(|name| Line::Child(name.to_owned()))
            .ok_or("expected one group's name in a :children section".into()),
        Section::Hosts => {
            let words = words(line)?;
            let (pattern, pairs) = words.split_first().ok_or("expected a host")?;
            if pattern == "---" || pattern.trim().ends_with(':') {
                return Err("a host's name cannot be `---` or end in `:`; is this YAML?".into());
            }
            let hosts = range::expand(pattern)?;
            let read = |(position, pair): (usize, &String)| match pair.split_once('=') {
                Some((name, text)) => Ok(var(name, text)),
                None if pair.starts_with(';') => {
                    Err("only `#` starts a comment after a host".to_owned())
                }
                None => Err(format!(
                    "word {position} is not `name=value`; a value with spaces needs quotes"
                )),
            };
            let mut vars = Vec::with_capacity(pairs.len());
            for pair in (2..).zip(pairs) {
                vars.push(read(pair)?);
            }
            Ok(Line::Hosts(hosts, vars))
        }
    }
}

fn ends_name(c: char) -> bool {
    c == ':' || c == ']' || c.is_whitespace()
}

fn is_blank_or_comment(rest: &str) -> bool {
    rest.trim_start().chars().next().is_none_or(|c| c == '#')
}

fn header(line: &str) -> Option<(&str, Option<&str>)> {
    let (inside, rest) = line.strip_prefix('[')?.split_once(']')?;
    let (name, kind) = (inside.split_once(':')).map_or((inside, None), |(n, k)| (n, Some(k)));
    let is_word = |w: &str| !w.is_empty() && w.chars().all(|c| c.is_alphanumeric() || c == '_');
    let valid = !name.is_empty() && !name.contains(ends_name) && kind.is_none_or(is_word);
    (valid && is_blank_or_comment(rest)).then_some((name, kind))
}

/// The group's name on a `:children` line. A `#` starts a comment only if invalid text follows it.
fn child(line: &str) -> Option<&str> {
    let (name, rest) = line.split_at(line.find(ends_name).unwrap_or(line.len()));
    let name = match is_blank_or_comment(rest) {
        true => name,
        false => name.rsplit_once('#')?.0,
    };
    Some(name).filter(|name| !name.is_empty())
}

/// Splits as Python's `shlex` does. Unlike in a shell, `#` starts a comment even inside a word.
fn words(line: &str) -> Result<Vec<String>, &'static str> {
    const UNCLOSED: &str = "a quote is never closed";
    let mut words = Vec::new();
    let mut open: Option<String> = None;
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next().filter(|&c| c != '#') {
        if c == ' ' || c == '\t' {
            words.extend(open.take());
            continue;
        }
        let word = open.get_or_insert_with(|| String::with_capacity(32));
        match c {
            '\\' => word.push(chars.next().ok_or("a line cannot end in `\\`")?),
            '\'' | '"' => loop {
                match chars.next().ok_or(UNCLOSED)? {
                    inner if inner == c => break,
                    '\\' if c == '"' => {
                        word.push(chars.next_if(|&c| c == '"' || c == '\\').unwrap_or('\\'));
                    }
                    inner => word.push(inner),
                }
            },
            _ => word.push(c),
        }
    }
    words.extend(open);
    Ok(words)
}

/// A group that was mentioned and has no section of hosts or children yet.
struct UndefinedGroup {
    origin: Origin,
    parents: Vec<(GroupId, Origin)>,
}

pub fn apply(lines: Vec<(Origin, Line)>, graph: &mut Graph) -> Result<()> {
    let mut undefined: IndexMap<String, UndefinedGroup> = IndexMap::new();
    let mut group = UNGROUPED;
    for (origin, line) in lines {
        let mention = || UndefinedGroup {
            origin: origin.clone(),
            parents: Vec::new(),
        };
        match line {
            Line::Header(name, section) => {
                let name = graph.valid_name(&name).into_owned();
                let is_new = !graph.groups.contains_key(name.as_str());
                group = graph.add_group(&name);
                if section != Section::Vars {
                    let waiting = undefined.swap_remove(&name).map(|found| found.parents);
                    for (parent, origin) in waiting.unwrap_or_default() {
                        graph.add_child(parent, group, &origin);
                    }
                } else if is_new {
                    undefined.entry(name).or_insert_with(mention);
                }
            }
            Line::Hosts(hosts, vars) => graph.add_hosts(&hosts, group, &vars, &origin)?,
            Line::Var((name, var)) => {
                if name.starts_with("ansible_")
                    && matches!(&var.value, Value::Str(text) if text.contains(" # "))
                {
                    let cause = format!("in Ansible, the `#` and what follows are part of {name}");
                    warn(origin.error(cause));
                }
                graph.set_group_vars(group, std::iter::once((name, var)))?;
            }
            Line::Child(name) => {
                let name = graph.valid_name(&name).into_owned();
                match graph.groups.get_index_of(name.as_str()) {
                    Some(child) => graph.add_child(group, child, &origin),
                    None => {
                        let entry = undefined.entry(name).or_insert_with(mention);
                        entry.parents.push((group, origin));
                    }
                }
            }
        }
    }
    let Some((name, found)) = undefined.iter().min_by_key(|(_, found)| found.origin.line) else {
        return Ok(());
    };
    let cause = format!("the group `{name}` is not defined in or before this file");
    let hint = format!("add a line `[{name}]`; it may stay empty");
    Err(found.origin.error(cause).hint(hint))
}
