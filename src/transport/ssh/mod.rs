//! The built-in SSH client. It takes a route, and gives a link. No russh type leaves this folder.

mod agent;
mod algorithms;
mod ask;
mod bastion;
mod channel;
mod client;
mod connection;
mod dial;
mod handshake;
mod hashed_hosts;
mod host_key;
mod identities;
mod key_file;
mod known_hosts;
mod login;
mod wire;

pub use client::Client;
pub use handshake::read_offer;
pub use known_hosts::KnownHosts;
