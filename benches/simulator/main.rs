//! A simulated fleet, for benches/fleet.py. It serves until its standard input ends.

mod server;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use russh::keys::{load_public_key, load_secret_key};
use tokio::io::{AsyncBufReadExt, BufReader};

/// Answers SSH on every loopback address with what real hosts answered. Host N is 127.1.0.0 + N.
#[derive(Parser)]
struct Arguments {
    /// How long each round trip takes
    #[arg(long, default_value = "50ms", value_parser = humantime::parse_duration)]
    delay: Duration,

    #[arg(long)]
    host_key: PathBuf,

    /// The one public key that may log in, and so run commands on the sources
    #[arg(long)]
    authorized_key: PathBuf,

    /// The folder on the sources in which files have the word `site999999`, in their names or
    /// their text. Each host has its own number there
    #[arg(long, default_value = "/etc")]
    varied_folder: String,

    /// Commands that each run their last argument on a real host. The hosts take turns among them
    #[arg(required = true)]
    sources: Vec<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Arguments::parse();
    let fleet = server::Fleet::new(
        load_secret_key(arguments.host_key, None)?,
        load_public_key(arguments.authorized_key)?,
        &arguments.sources,
        &arguments.varied_folder,
        arguments.delay,
    );
    let listener = server::listen()?;
    println!("{}", listener.local_addr()?.port());
    tokio::spawn(fleet.clone().serve(listener));
    // Each line asks for the counts since the line before. `forget` also drops the recordings.
    let stdin = std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned()?;
    let stdin = tokio::net::unix::pipe::Receiver::from_owned_fd(stdin)?;
    let mut lines = BufReader::new(stdin).lines();
    while let Some(line) = lines.next_line().await? {
        if line == "forget" {
            fleet.forget();
        }
        let it = fleet.take_counts();
        let (asked, said) = (it.request_bytes, it.answer_bytes);
        println!("{} {} {asked} {said}", it.answered, it.recorded);
    }
    Ok(())
}
