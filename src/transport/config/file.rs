//! Reads ssh_config files, with `Host`, `Match` and `Include`, and gives the options for a host.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::string::FromUtf8Error;
use std::sync::Arc;
use std::time::Duration;

use tokio::process::Command;

use super::keywords;
use super::named_blocks::{NamedBlocks, parse_lines};
use super::options::{Entry, Options, split_keyword};
use super::pattern::matches_list;
use super::tokens::{Tokens, home, local_user, with_home};
use crate::input;
use crate::transport::cache::Cache;

const FILE_LIMIT: u64 = 64 * 1024 * 1024;
const INCLUDE_DEPTH: usize = 16;
const EXEC_TIMEOUT: Duration = Duration::from_secs(30);

/// The files read so far, by the argument of `-F`.
#[derive(Default)]
pub struct ConfigFiles(Cache<Option<String>, Result<Arc<Config>, String>>);

impl ConfigFiles {
    pub fn get(&self, named: Option<&str>) -> Result<Arc<Config>, String> {
        self.0.get(named.map(String::from), |_| {
            let mut config = Config::default();
            let user_folder = home().join(".ssh");
            match named {
                Some("none") => {}
                Some(path) => config.read(&with_home(path), &user_folder, 0)?,
                None => {
                    let system_folder = Path::new("/etc/ssh");
                    for (folder, name) in [(&*user_folder, "config"), (system_folder, "ssh_config")]
                    {
                        if folder.join(name).exists() {
                            config.read(&folder.join(name), folder, 0)?;
                        }
                    }
                }
            }
            Ok(Arc::new(config))
        })
    }
}

enum Line {
    FileStart,
    FileEnd,
    Entry(Arc<Entry>),
    /// The next line is always `Host`, `Match` or the end of the file.
    Named(Box<NamedBlocks>),
}

/// The lines of all the files, each included file in its place.
#[derive(Default)]
pub struct Config {
    lines: Vec<Line>,
    wants_final_pass: bool,
}

impl Config {
    fn read(&mut self, path: &Path, folder: &Path, depth: usize) -> Result<(), String> {
        let shown = path.display().to_string();
        if depth > INCLUDE_DEPTH {
            return Err(format!("{shown}: Include is over {INCLUDE_DEPTH} deep"));
        }
        self.lines.push(Line::FileStart);
        let text = read_text(path)?;
        let mut lines = text.lines().zip(1..).peekable();
        while let Some((first, number)) = lines.next() {
            let rest = std::iter::from_fn(|| lines.next_if(|(line, _)| !starts_block(line)));
            let block = Vec::from_iter([first].into_iter().chain(rest.map(|(line, _)| line)));
            let entries = parse_lines(block.iter().copied(), &shown, number)?;
            let Some(names) = NamedBlocks::names_of(&entries) else {
                self.add(entries, folder, depth)?;
                continue;
            };
            if !matches!(self.lines.last(), Some(Line::Named(_))) {
                (self.lines).push(Line::Named(Box::new(NamedBlocks::new(shown.clone()))));
            }
            if let Some(Line::Named(blocks)) = self.lines.last_mut() {
                blocks.add(names, number, block.join("\n"));
            }
        }
        self.lines.push(Line::FileEnd);
        Ok(())
    }

    fn add(&mut self, entries: Vec<Entry>, folder: &Path, depth: usize) -> Result<(), String> {
        for entry in entries {
            if entry.keyword == "include" && !entry.text.contains(['%', '$']) {
                for file in entry.words.iter().flat_map(|word| included(word, folder)) {
                    self.read(&file, folder, depth + 1)?;
                }
                continue;
            }
            let is_final = |word: &String| word.eq_ignore_ascii_case("final");
            self.wants_final_pass |= entry.keyword == "match" && entry.words.iter().any(is_final);
            self.lines.push(Line::Entry(Arc::new(entry)));
        }
        Ok(())
    }

    /// Adds the options for `alias`, and returns the name to connect to.
    pub async fn apply(&self, alias: &str, options: &mut Options) -> Result<String, String> {
        self.pass(alias, None, options).await?;
        let address = address(alias, options)?;
        if self.wants_final_pass {
            self.pass(alias, Some(&address), options).await?;
        }
        Ok(address)
    }

    /// Goes through the lines once. `final_address` is set only in the pass for `Match final`.
    async fn pass(
        &self,
        alias: &str,
        final_address: Option<&str>,
        options: &mut Options,
    ) -> Result<(), String> {
        let mut active = true;
        // For each open file, whether the block that included it applies.
        let mut outer = Vec::new();
        for line in &self.lines {
            match line {
                Line::FileStart => outer.push(active),
                Line::FileEnd => active = outer.pop().unwrap_or(true),
                _ if outer.last() == Some(&false) => {}
                Line::Named(blocks) => {
                    for entry in blocks.entries(final_address.unwrap_or(alias))? {
                        options.add(Arc::new(entry));
                    }
                }
                Line::Entry(entry) => match entry.keyword.as_str() {
                    "host" => {
                        let patterns = entry.words.iter().map(String::as_str);
                        active = matches_list(patterns, final_address.unwrap_or(alias));
                    }
                    "match" => {
                        active = (criteria_hold(entry, alias, final_address, options).await)
                            .map_err(|cause| entry.error(cause))?;
                    }
                    _ if active => options.add(Arc::clone(entry)),
                    _ => {}
                },
            }
        }
        Ok(())
    }
}

fn starts_block(line: &str) -> bool {
    let (keyword, _) = split_keyword(line.trim());
    matches!(keywords::canonical(keyword).as_str(), "host" | "match")
}

/// Reads a text file. Invalid bytes are accepted, because OpenSSH accepts them in a comment.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .map(|file| input::reader(file).take(FILE_LIMIT + 1))
        .and_then(|mut text| text.read_to_end(&mut bytes))
        .map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
    if bytes.len() as u64 > FILE_LIMIT {
        return Err(format!("{} is over the limit of 64 MiB", path.display()));
    }
    let lossy = |error: FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into();
    Ok(String::from_utf8(bytes).unwrap_or_else(lossy))
}

fn included(pattern: &str, folder: &Path) -> Vec<PathBuf> {
    let escaped = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy()));
    let like_a_shell = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let pattern = escaped.join(with_home(pattern));
    let found = glob::glob_with(&pattern.to_string_lossy(), like_a_shell);
    let paths = found.into_iter().flatten().flatten();
    paths.filter(|path| path.is_file()).collect()
}

fn address(alias: &str, options: &Options) -> Result<String, String> {
    let tokens = Tokens {
        alias,
        address: alias,
        options,
    };
    let address = match options.get("hostname") {
        Some(entry) => (tokens.text(entry.value())).map_err(|cause| entry.error(cause))?,
        None => alias.into(),
    };
    // The zone of an IPv6 address names an interface, and that name is case-sensitive.
    Ok(match address.contains('%') {
        true => address,
        false => address.to_lowercase(),
    })
}

async fn criteria_hold(
    entry: &Entry,
    alias: &str,
    final_address: Option<&str>,
    options: &mut Options,
) -> Result<bool, String> {
    let address = final_address.map_or_else(|| address(alias, options), |it| Ok(it.into()))?;
    let mut words = entry.words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (word, attached) = (word.split_once('=')).map_or((word, None), |(a, b)| (a, Some(b)));
        let criterion = word.trim_start_matches('!').to_lowercase();
        let mut argument =
            || (attached.or_else(|| words.next())).ok_or(format!("Match {word} has no value"));
        let among = |list: &str, text: &str| matches_list(list.split(','), text);
        let holds = match criterion.as_str() {
            "all" => true,
            "canonical" | "final" => final_address.is_some(),
            "host" => among(&argument()?.to_lowercase(), &address),
            "originalhost" => among(&argument()?.to_lowercase(), &alias.to_lowercase()),
            "user" => among(argument()?, options.value("user").unwrap_or(local_user())),
            "localuser" => among(argument()?, local_user()),
            "tagged" => among(argument()?, options.value("tag").unwrap_or_default()),
            "exec" => {
                let tokens = Tokens {
                    alias,
                    address: &address,
                    options,
                };
                succeeds(&tokens.command(argument()?)?).await?
            }
            _ => {
                options.require_openssh(&format!("Match {word}"), &entry.origin);
                return Ok(false);
            }
        };
        if holds == word.starts_with('!') {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Makes a process that runs `command` in the user's own shell, as OpenSSH does.
pub fn user_shell(command: &str) -> Command {
    let shell = std::env::var_os("SHELL").filter(|shell| Path::new(shell).is_file());
    let mut process = Command::new(shell.unwrap_or_else(|| "/bin/sh".into()));
    process.args(["-c", command]).kill_on_drop(true);
    process
}

async fn succeeds(command: &str) -> Result<bool, String> {
    let mut process = user_shell(command);
    let status = process.stdin(Stdio::null()).stdout(Stdio::null()).status();
    match tokio::time::timeout(EXEC_TIMEOUT, status).await {
        Ok(Ok(status)) => Ok(status.success()),
        Ok(Err(error)) => Err(format!("Match exec cannot be run: {error}")),
        Err(_) => Err(format!("Match exec took over {EXEC_TIMEOUT:?}")),
    }
}
