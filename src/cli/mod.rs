//! The command line. Each command has one file, which turns its arguments into a call to `app` and
//! prints the result. docs/commands.md is generated from the help texts in this module.

mod baseline;
mod config;
pub mod connection_args;
mod exit;
mod explain;
mod fix;
pub mod given_flags;
mod history;
pub mod history_args;
mod inventory;
pub mod inventory_args;
mod lint;
mod manual;
pub mod output_args;
pub mod policy_args;
mod probes;
mod report;
mod scan;
pub mod scan_args;
mod triage;
mod verify;
mod wait;

use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use tracing::Level;

use crate::error::Result;
use crate::model::{Exit, Outcome};
use crate::text::printable;
pub use exit::print;

/// Finds the services in a fleet that run a different config than the one on disk.
#[derive(Parser)]
#[command(name = "confgap", version, after_help = exit::HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Say more in a scan's table, and log more to standard error. Use it twice for debug output.
    /// Secrets are never shown
    #[arg(short, long, action = ArgAction::Count, global = true)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Ask each host what its services really loaded, and report what differs from the disk
    Scan(Box<scan::ScanCommand>),
    /// Record the hosts in a known good state, so that `scan --baseline` can find later changes
    Baseline(baseline::BaselineCommand),
    /// List, show, check, suggest or test probes
    Probes(probes::Probes),
    /// Show which hosts ran stale config, when and for how long. This reads only the history
    Report(report::Report),
    /// Show when and why one host ran stale config, with the diffs
    Explain(explain::Explain),
    /// Check that a bundle from `report --bundle` is intact, and who signed it
    Verify(verify::Verify),
    /// List, prune, export or import the history, or acknowledge a break in it
    History(history::HistoryCommand),
    /// Print a commented confgap.yml, or check yours
    Config(config::Config),
    /// Show the hosts, groups and variables that a scan would use
    Inventory(inventory::ShowInventory),
    /// Wait until every host accepts a login, for example before a playbook's first run
    Wait(Box<wait::WaitCommand>),
    /// Read the log of an Ansible run, and say which hosts missed a handler
    Triage(Box<triage::TriageCommand>),
    /// Check a playbook for mistakes that can leave a service on its old config
    Lint(lint::LintCommand),
    /// Reload the stale services, batch by batch. This is the only command that changes a host
    Fix(Box<fix::FixCommand>),
    /// Print a shell completion script
    Completions(manual::Completions),
    /// Print the manual page, or write all of them into a folder
    Man(manual::Man),
}

impl Command {
    /// A command that checks hosts returns an [`Outcome`], so it cannot choose exit code 0 itself.
    fn run(self) -> Result<Exit> {
        match self {
            Self::Scan(command) => command.run().map(Outcome::exit),
            Self::Baseline(command) => command.run().map(Outcome::exit),
            Self::Probes(command) => command.run(),
            Self::Report(command) => command.run().map(Outcome::exit),
            Self::Explain(command) => command.run().map(Outcome::exit),
            Self::Verify(command) => command.run(),
            Self::History(command) => command.run(),
            Self::Config(command) => command.run(),
            Self::Inventory(command) => command.run(),
            Self::Wait(command) => command.run().map(Outcome::exit),
            Self::Triage(command) => command.run(),
            Self::Lint(command) => command.run(),
            Self::Fix(command) => command.run(Cli::command()).map(Outcome::exit),
            Self::Completions(command) => command.run(Cli::command()),
            Self::Man(command) => command.run(Cli::command()),
        }
    }
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            // Nothing is left to do if the usage text cannot be written.
            let _ = error.print();
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default();
            return match error.use_stderr() {
                true => output_args::could_not_run(cause.trim_start_matches("error: ")),
                false => ExitCode::SUCCESS,
            };
        }
    };
    log_to_stderr(cli.verbose);
    escape_panic_messages();
    match cli.command.run() {
        Ok(exit) => ExitCode::from(exit.code()),
        Err(error) => {
            anstream::eprintln!("{}", error.render());
            output_args::could_not_run(&error.to_string())
        }
    }
}

/// Escapes control characters in a panic's message, which may quote text from a host.
fn escape_panic_messages() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let message = panic.payload_as_str().unwrap_or_default();
        match message.lines().all(|line| printable(line) == line) {
            true => usual(panic),
            false => anstream::eprintln!("{}", printable(&panic.to_string())),
        }
    }));
}

/// Only confgap's own events are logged, because a library's events could contain secrets.
fn log_to_stderr(verbose: u8) {
    use tracing_subscriber::{filter::Targets, fmt, prelude::*};
    let level = match verbose {
        0 => Level::WARN,
        1 => Level::INFO,
        _ => Level::DEBUG,
    };
    let format = fmt::layer()
        .with_writer(std::io::stderr)
        .without_time()
        .with_target(false);
    tracing_subscriber::registry()
        .with(format.with_filter(Targets::new().with_target("confgap", level)))
        .init();
}
