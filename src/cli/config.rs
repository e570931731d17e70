//! `confgap config`

use clap::Args;

use super::policy_args::ConfigArgs;
use super::{Exit, print};
use crate::error::{Error, Result};
use crate::settings::TEMPLATE;
use crate::text::printable;

#[derive(Args)]
pub struct Config {
    /// Check the settings file and its waivers instead, and say which files those are
    #[arg(long)]
    check: bool,

    #[command(flatten)]
    settings: ConfigArgs,
}

impl Config {
    pub fn run(self) -> Result<Exit> {
        if !self.check {
            print(TEMPLATE)?;
            return Ok(Exit::Clean);
        }
        let settings = self.settings.load()?;
        let path = settings.path.as_ref().ok_or_else(|| {
            Error::new("no settings file was found")
                .hint("start one with `confgap config > confgap.yml`")
        })?;
        print(&format!("{}: valid\n", printable(&path.to_string_lossy())))?;
        Ok(Exit::Clean)
    }
}
