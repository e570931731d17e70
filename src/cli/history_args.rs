//! The flags that name a history and a fleet in it.

use std::path::PathBuf;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use crate::error::Result;
use crate::history::{self, History};
use crate::settings::Settings;

/// For every command that uses a history.
#[derive(Args, Debug, Clone, Default)]
#[command(next_help_heading = "History")]
pub struct HistoryPlace {
    /// The history file [default: `history` in confgap.yml, ~/.local/share/confgap/history.db]
    #[arg(long, value_name = "PATH")]
    pub history: Option<PathBuf>,

    /// Which fleet in the history [default: `fleet` in confgap.yml, or named after the inventory]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub fleet: Option<String>,
}

impl HistoryPlace {
    pub fn path(&self, settings: &Settings) -> Result<PathBuf> {
        let named = self.history.clone().or_else(|| settings.history.clone());
        named.map_or_else(history::default_path, Ok)
    }

    pub fn named_fleet(&self, settings: &Settings) -> Option<String> {
        self.fleet.clone().or_else(|| settings.fleet.clone())
    }
}

/// For the commands that scan.
#[derive(Args, Debug, Clone, Default)]
#[command(next_help_heading = "History")]
pub struct HistoryArgs {
    #[command(flatten)]
    pub place: HistoryPlace,

    /// Neither read nor write a history
    #[arg(long, conflicts_with = "history")]
    pub no_history: bool,
}

impl HistoryArgs {
    /// `None` with `--no-history`.
    pub fn open(&self, settings: &Settings) -> Result<Option<History>> {
        if self.no_history {
            return Ok(None);
        }
        History::open(&self.place.path(settings)?).map(Some)
    }

    /// `sources` are the inventory's, as in `Sweep::inventory`.
    pub fn fleet(&self, settings: &Settings, sources: &[String]) -> String {
        let named = self.place.named_fleet(settings);
        named.unwrap_or_else(|| history::default_fleet(sources))
    }
}
