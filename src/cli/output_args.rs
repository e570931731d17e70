//! The flags that choose output formats and files. They take a scan or a record, and write it to
//! each output.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anstream::{AutoStream, ColorChoice};
use clap::{Args, ValueEnum};
use serde_json::Value;

use super::exit::{check_stdout, print, warn};
use super::given_flags::may_be_secret;
use crate::error::{Error, Result};
use crate::model::{Exit, Outcome, Record};
use crate::report::{
    self, Document, EventOptions, Format, Options, Verbosity, destination, nagios,
};
use crate::text::shell_word;

/// The `--format` of the commands that list stored data.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum ListFormat {
    #[default]
    Table,
    Json,
}

impl ListFormat {
    /// Prints the table or the JSON. Only the chosen one is built.
    pub fn print(self, table: impl FnOnce() -> String, json: impl FnOnce() -> Value) -> Result<()> {
        print(&match self {
            Self::Table => table(),
            Self::Json => format!("{:#}\n", json()),
        })
    }
}

#[derive(Debug, Clone, Default, Args)]
pub struct OutputArgs {
    /// What to print on standard output
    #[arg(long, help_heading = "Output", value_enum, default_value_t)]
    pub format: Format,

    /// Add each finding's timeline and evidence to the table
    #[arg(long, help_heading = "Output")]
    pub explain: bool,

    /// Leave the totals, notes and suggestions out of the table. A run that passes prints nothing
    #[arg(short, long, help_heading = "Output", conflicts_with = "explain")]
    pub quiet: bool,

    #[arg(from_global)]
    verbose: u8,

    /// Also write this format to this file, such as html=report.html. May be repeated
    #[arg(long = "output", help_heading = "Output", value_name = "FORMAT=PATH", value_parser = parse_output)]
    pub outputs: Vec<(Format, PathBuf)>,

    /// A scan sets this once it has read its inventory and opened its history.
    #[arg(skip)]
    pub events: Arc<EventOptions>,
}

impl OutputArgs {
    /// Whether any output is in a format for a log collector.
    pub fn has_events(&self) -> bool {
        let mut formats = self.outputs.iter().map(|it| it.0).chain([self.format]);
        formats.any(|format| matches!(format, Format::Jsonl | Format::Ocsf))
    }

    /// Whether any output of a scan names incidents.
    pub fn has_incidents(&self) -> bool {
        let mut formats = self.outputs.iter().map(|it| it.0).chain([self.format]);
        formats.any(|format| !matches!(format, Format::Table | Format::Json | Format::Hosts))
    }

    /// Checks that every output file can be written, before a scan spends any time.
    pub fn check(&self) -> Result<()> {
        let mut files = Vec::new();
        for (_, path) in &self.outputs {
            let file = destination::check(path)?;
            if file.is_some() && files.contains(&file) {
                let error = Error::new("is named by --output twice").in_file(path);
                return Err(error.hint("give each format a file of its own"));
            }
            files.push(file);
        }
        Ok(())
    }

    /// Refuses a format that has no place for controls, before anything is written.
    pub fn check_shows_controls(&self) -> Result<()> {
        let mut formats = self.outputs.iter().map(|it| it.0).chain([self.format]);
        let refused = formats.find(|format| !format.shows_controls());
        let Some(format) = refused.and_then(|format| format.to_possible_value()) else {
            return Ok(());
        };
        let cause = format!("the format {} cannot show --controls", format.get_name());
        Err(Error::new(cause).hint("use table, markdown, json, jsonl, csv, junit or html"))
    }

    /// Writes the files for a scan that was streamed. `finish` waits for the end of the stream.
    pub fn write_printed(
        &self,
        document: &Document,
        outcome: Outcome,
        finish: impl FnOnce() -> io::Result<()>,
    ) -> Result<Outcome> {
        self.write_with(document, outcome, |_| finish())
    }

    pub fn write_record(&self, record: &Record, outcome: Outcome) -> Result<Outcome> {
        self.write(&Document::of_record(record), outcome)
    }

    /// Takes the policy's outcome, and returns the one that the chosen format calls for.
    pub fn write(&self, document: &Document, outcome: Outcome) -> Result<Outcome> {
        self.write_with(document, outcome, |options| {
            let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
            report::write(&mut out, self.format, document, options).and_then(|()| out.flush())
        })
    }

    /// Tries every output, so that one full disk does not hide the result, and returns the first
    /// error. Files come first, because a pager can block standard output for hours.
    fn write_with(
        &self,
        document: &Document,
        outcome: Outcome,
        to_stdout: impl FnOnce(&Options) -> io::Result<()>,
    ) -> Result<Outcome> {
        let mut options = self.options(outcome.exit());
        let mut results = Vec::from_iter(document.scan().map(|scan| scan.hosts.check()));
        for &(format, ref path) in &self.outputs {
            results.push(destination::write(path, |out| {
                report::write(out, format, document, &options)
            }));
        }
        options.colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        // A plugin prints one status line, and after an error that line names the error.
        let is_plugin = self.format == Format::Nagios;
        if !is_plugin || results.iter().all(Result::is_ok) {
            results.push(check_stdout(to_stdout(&options)));
        }
        self.warn_of_host_list(document);
        let mut errors = results.into_iter().filter_map(Result::err);
        let first = errors.next();
        errors.for_each(|error| anstream::eprintln!("{}", error.render()));
        match first {
            Some(error) => Err(error),
            None if is_plugin => Ok(nagios::outcome(document, outcome)),
            None => Ok(outcome),
        }
    }

    fn warn_of_host_list(&self, document: &Document) {
        let mut formats = self.outputs.iter().map(|output| output.0);
        if self.format == Format::Hosts || formats.any(|format| format == Format::Hosts) {
            for warning in report::host_list_warnings(document) {
                warn(&warning);
            }
        }
    }

    fn options(&self, exit: Exit) -> Options {
        let words: Option<Vec<String>> =
            std::env::args_os().map(|w| w.into_string().ok()).collect();
        Options {
            explain: self.explain,
            verbosity: match self.verbose {
                _ if self.quiet => Verbosity::Quiet,
                0 => Verbosity::Normal,
                _ => Verbosity::Verbose,
            },
            exit: Some(exit),
            events: self.events.clone(),
            colour: false,
            command: words.and_then(|words| command_to_repeat(&words)),
        }
    }
}

/// The exit code of a run that ends with an error. With `--format nagios`, it also prints the status
/// line. It reads the raw words, because the error may be that they do not parse.
pub fn could_not_run(cause: &str) -> ExitCode {
    let words = Vec::from_iter(std::env::args_os());
    let is_nagios = words.iter().any(|word| word == "--format=nagios")
        || words
            .windows(2)
            .any(|two| two[0] == "--format" && two[1] == "nagios");
    if !is_nagios {
        return ExitCode::from(Exit::CouldNotRun.code());
    }
    let cause = Vec::from_iter(cause.split_whitespace()).join(" ");
    // The exit code says UNKNOWN even if the line cannot be written.
    let _ = print(&nagios::could_not_run(&cause));
    ExitCode::from(Exit::Incomplete.code())
}

fn parse_output(text: &str) -> Result<(Format, PathBuf), String> {
    let Some((format, path)) = text.split_once('=').filter(|(_, path)| !path.is_empty()) else {
        return Err("expected a format and a file, such as json=scan.json".to_owned());
    };
    let format = Format::from_str(format, true).map_err(|_| {
        let known = Format::value_variants()
            .iter()
            .filter_map(Format::to_possible_value);
        let known: Vec<String> = known.map(|value| value.get_name().to_owned()).collect();
        format!("the formats are {}", known.join(", "))
    })?;
    // Not every shell expands the tilde in `--output html=~/report.html`.
    match (path, path.strip_prefix("~/").zip(std::env::home_dir())) {
        ("-", _) => Err("use --format for standard output".to_owned()),
        (_, Some((rest, home))) => Ok((format, home.join(rest))),
        (_, None) => Ok((format, path.into())),
    }
}

/// Returns the command line without the flags that write files. Returns `None` if it could contain
/// a secret, for example in a variable, an SSH option or a database URL.
fn command_to_repeat(words: &[String]) -> Option<String> {
    let mut command = vec!["confgap".to_owned()];
    let mut words = words.iter().skip(1);
    while let Some(word) = words.next() {
        let (flag, value) = match word.split_once('=').filter(|_| word.starts_with("--")) {
            Some((flag, value)) => (flag, Some(value)),
            None => (word.as_str(), None),
        };
        if matches!(flag, "--format" | "--output" | "--record") {
            value.or_else(|| words.next().map(String::as_str));
            continue;
        }
        let text = value.unwrap_or(flag);
        if may_be_secret(text) {
            return None;
        }
        command.push(match value {
            Some(value) => format!("{flag}={}", shell_word(value)),
            None => shell_word(word),
        });
    }
    Some(command.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repeated(line: &str) -> Option<String> {
        command_to_repeat(&shlex::split(line).unwrap())
    }

    #[test]
    fn the_suggested_command_rewrites_no_file_and_shows_no_secret() {
        assert_eq!(
            repeated("/bin/confgap scan -i a.ini --output json=x --record=d --limit 'web*'")
                .unwrap(),
            "confgap scan -i a.ini --limit 'web*'"
        );
        assert_eq!(repeated("confgap scan -e ansible_password=x"), None);
        assert_eq!(
            repeated("confgap scan --extra-vars=ansible_password=x"),
            None
        );
        assert_eq!(repeated("confgap scan --history postgres://u:x@db"), None);
    }
}
