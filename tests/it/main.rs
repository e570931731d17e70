//! The one test binary. Each module tests one command or part.

mod alerts;
mod formats;
mod history;
mod inventory;
mod lab;
mod settings;
mod transport;
mod waivers;
