//! The one test binary. Each module tests one command or part.

mod lab;
mod settings;
mod waivers;
