//! The SSH server of the simulated fleet.

#[path = "delay.rs"]
mod delay;
#[path = "identity.rs"]
mod identity;
#[path = "source.rs"]
mod source;
#[path = "tape.rs"]
pub mod tape;
#[path = "template.rs"]
mod template;

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use russh::keys::{Algorithm, PrivateKey, PublicKey};
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId, MethodKind, Preferred, cipher, compression, kex, mac};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use tape::{Counts, Player, Tape};

/// On every address of the loopback interface, and on no other.
pub fn listen() -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind_device(Some(b"lo"))?;
    socket.bind((Ipv4Addr::UNSPECIFIED, 0).into())?;
    socket.listen(4096)
}

pub struct Fleet {
    config: Arc<Config>,
    authorized: PublicKey,
    sources: Vec<String>,
    varied_folder: String,
    /// By their source. Host N answers from the source N modulo their number.
    tapes: Mutex<HashMap<String, Arc<Tape>>>,
    counts: Arc<Mutex<Counts>>,
    delay: Duration,
}

impl Fleet {
    pub fn new(
        host_key: PrivateKey,
        authorized: PublicKey,
        sources: &[String],
        varied_folder: &str,
        delay: Duration,
    ) -> Arc<Self> {
        // The sshd probe compares this offer with the source's config, which fleet.py sets to match.
        let preferred = Preferred {
            kex: vec![
                kex::CURVE25519,
                kex::EXTENSION_SUPPORT_AS_SERVER,
                kex::EXTENSION_OPENSSH_STRICT_KEX_AS_SERVER,
            ]
            .into(),
            key: vec![Algorithm::Ed25519].into(),
            cipher: vec![cipher::AES_128_GCM].into(),
            mac: vec![mac::HMAC_SHA256_ETM].into(),
            compression: vec![compression::NONE].into(),
            ..Preferred::DEFAULT
        };
        let config = Config {
            methods: [MethodKind::PublicKey][..].into(),
            auth_rejection_time: Duration::ZERO,
            keys: vec![host_key],
            preferred,
            ..Config::default()
        };
        Arc::new(Self {
            config: Arc::new(config),
            authorized,
            sources: sources.to_vec(),
            varied_folder: varied_folder.to_owned(),
            tapes: Mutex::default(),
            counts: Arc::default(),
            delay,
        })
    }

    /// Gives the counts since the last call.
    pub fn take_counts(&self) -> Counts {
        std::mem::take(&mut self.counts.lock().unwrap())
    }

    /// Drops the recordings, so that later sessions see the real hosts as they are by then.
    pub fn forget(&self) {
        self.tapes.lock().unwrap().clear();
    }

    fn tape(&self, host: u32) -> Arc<Tape> {
        let source = &self.sources[host as usize % self.sources.len()];
        let new = || Arc::new(Tape::new(source, &self.varied_folder, self.counts.clone()));
        let mut tapes = self.tapes.lock().unwrap();
        tapes.entry(source.clone()).or_insert_with(new).clone()
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().host(stream))),
                Err(error) => {
                    eprintln!("cannot accept: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn host(self: Arc<Self>, stream: TcpStream) -> Result<(), russh::Error> {
        let IpAddr::V4(address) = stream.local_addr()?.ip() else {
            return Ok(());
        };
        let number = address.to_bits().wrapping_sub(0x7f01_0000);
        let port = stream.local_addr()?.port();
        stream.set_nodelay(true)?;
        // TCP's own handshake.
        tokio::time::sleep(self.delay).await;
        let stream = delay::delayed(stream, self.delay);
        let host = Host {
            number,
            fleet: self.clone(),
            port,
            shell: None,
        };
        russh::server::run_stream(self.config.clone(), stream, host)
            .await?
            .await
    }
}

struct Host {
    fleet: Arc<Fleet>,
    number: u32,
    port: u16,
    shell: Option<(ChannelId, Player)>,
}

fn reported(error: io::Error) -> russh::Error {
    eprintln!("cannot record: {error}");
    error.into()
}

impl Handler for Host {
    type Error = russh::Error;

    async fn auth_publickey(
        &mut self,
        _: &str,
        key: VerifiedPublicKey<'_>,
    ) -> Result<Auth, Self::Error> {
        Ok(
            match key.public_key.key_data() == self.fleet.authorized.key_data() {
                true => Auth::Accept,
                false => Auth::reject(),
            },
        )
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

    /// Any host is a jump host for the others, and for nothing else.
    async fn channel_open_direct_tcpip(
        &mut self,
        channel: Channel<Msg>,
        address: &str,
        port: u32,
        _: &str,
        _: u32,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        let address = address.parse().ok().filter(Ipv4Addr::is_loopback);
        if let Some(address) = address.filter(|_| port == u32::from(self.port)) {
            let mut onward = TcpStream::connect((address, self.port)).await?;
            onward.set_nodelay(true)?;
            reply.accept().await;
            let mut channel = channel.into_stream();
            tokio::spawn(async move { copy_bidirectional(&mut channel, &mut onward).await });
        }
        Ok(())
    }

    async fn exec_request(
        &mut self,
        channel: ChannelId,
        command: &[u8],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        let command = String::from_utf8_lossy(command);
        let tape = self.fleet.tape(self.number);
        let (player, greeting) = tape.play(self.number, &command).await.map_err(reported)?;
        self.shell = Some((channel, player));
        session.channel_success(channel)?;
        session.data(channel, greeting)
    }

    async fn data(
        &mut self,
        channel: ChannelId,
        data: &[u8],
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        let Some((_, player)) = self.shell.as_mut().filter(|(own, _)| *own == channel) else {
            return Ok(());
        };
        match player.hear(data).await.map_err(reported)? {
            Some(answer) => session.data(channel, answer),
            None => Ok(()),
        }
    }
}
