//! The flags that name the settings and decide what fails a run.

use std::path::PathBuf;

use clap::Args;

use crate::error::Result;
use crate::settings::Settings;

#[derive(Args, Debug, Clone, Default)]
pub struct ConfigArgs {
    /// The settings file [default: $CONFGAP_CONFIG, ./confgap.yml, ~/.config/confgap/confgap.yml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigArgs {
    pub fn load(&self) -> Result<Settings> {
        Settings::load(self.config.as_deref())
    }
}
