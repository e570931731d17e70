//! SSH servers that use the protocol itself to make a client grow.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use russh::keys::PrivateKey;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session};
use russh::{Channel, ChannelId, Preferred, compression};
use tokio::net::TcpListener;

use super::*;

#[derive(Clone, Default)]
struct Server {
    user: String,
    accepted_channels: Arc<AtomicUsize>,
}

impl Handler for Server {
    type Error = russh::Error;

    async fn auth_none(&mut self, user: &str) -> Result<Auth, Self::Error> {
        self.user = user.into();
        Ok(Auth::Accept)
    }

    async fn channel_open_session(
        &mut self,
        _: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        reply.accept().await;
        Ok(())
    }

    async fn exec_request(
        &mut self,
        channel: ChannelId,
        _: &[u8],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        session.channel_success(channel)?;
        session.data(channel, &b"confgap-started\n"[..])?;
        let (handle, server) = (session.handle(), self.clone());
        let zeros = bytes::Bytes::from(vec![0; 32 << 10]);
        tokio::spawn(async move {
            match server.user.as_str() {
                "stdout" => while handle.data(channel, zeros.clone()).await.is_ok() {},
                "stderr" => {
                    while handle
                        .extended_data(channel, 1, zeros.clone())
                        .await
                        .is_ok()
                    {}
                }
                _ => {
                    while handle.channel_open_session().await.is_ok() {
                        server.accepted_channels.fetch_add(1, SeqCst);
                    }
                }
            }
        });
        Ok(())
    }
}

#[test]
fn a_compression_bomb_or_a_flood_of_channels_costs_only_its_host() {
    let config = Arc::new(Config {
        keys: vec![PrivateKey::from(Ed25519Keypair::from_seed(&[8; 32]))],
        preferred: Preferred {
            compression: vec![compression::ZLIB_LEGACY].into(),
            ..Preferred::DEFAULT
        },
        ..Config::default()
    });
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let (port, server) = (listener.local_addr().unwrap().port(), Server::default());
    let accepted_channels = Arc::clone(&server.accepted_channels);
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let _ = russh::server::run_stream(config.clone(), stream, server.clone()).await;
        }
    });
    let mut fleet = Fleet::new();
    for name in ["stdout", "stderr", "channels"] {
        fleet.inventory += &format!(
            "{name} ansible_host=127.0.0.1 ansible_port={port} ansible_user={name} \
             ansible_ssh_args='-F none -o StrictHostKeyChecking=no -o UserKnownHostsFile=none'\n"
        );
    }
    fleet.start();
    let hosts = fleet.scan(&["--host-memory=32", "-T60"]);
    hosts.assert_unchecked("stdout", "over 32 MiB of memory");
    hosts.assert_unchecked("stderr", "over 32 MiB of memory");
    hosts.assert_unchecked("channels", "ended");
    assert_eq!(accepted_channels.load(SeqCst), 0);
}
