//! An SSH channel as a stream.

use std::time::Duration;

use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::time::timeout;

/// How far a channel's reader may fall behind.
#[derive(Clone, Copy)]
pub struct Slack {
    /// How much may wait unread. The buffer grows only as it is used.
    pub bytes: usize,
    /// How long the connection may then stand still.
    patience: Duration,
}

impl Slack {
    /// On a host's own connection, where standing still holds up that host alone.
    pub const OWN: Self = Self {
        bytes: 128 * 1024,
        patience: Duration::from_secs(20),
    };
    /// On a jump host's.
    pub const SHARED: Self = Self {
        bytes: 16 * 1024 * 1024,
        patience: Duration::from_secs(1),
    };
}

/// Standard output and standard error arrive mixed.
///
/// russh stops a whole connection while one of its channels is not read, which on a jump host
/// would stop other hosts. So a task drains the channel, and ends it if its reader falls far behind.
pub fn into_stream(channel: Channel<Msg>, slack: Slack) -> DuplexStream {
    let (ours, theirs) = tokio::io::duplex(slack.bytes);
    let (mut incoming, outgoing) = channel.split();
    tokio::spawn(async move {
        let (from_user, mut to_user) = tokio::io::split(ours);
        let receive = async {
            loop {
                match incoming.wait().await {
                    Some(ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. }) => {
                        let written = timeout(slack.patience, to_user.write_all(&data));
                        if !matches!(written.await, Ok(Ok(()))) {
                            break;
                        }
                    }
                    None | Some(ChannelMsg::Eof | ChannelMsg::Close | ChannelMsg::Failure) => break,
                    Some(_) => {}
                }
            }
        };
        let send = async {
            let mut from_user = tokio::io::BufReader::with_capacity(32 * 1024, from_user);
            let mut writer = std::pin::pin!(outgoing.make_writer());
            let _ = tokio::io::copy_buf(&mut from_user, &mut writer).await;
            let _ = outgoing.eof().await;
            // The user may have only shut down its side, and still wait for an answer.
            tokio::time::sleep(Duration::from_secs(5)).await;
        };
        tokio::select! {
            () = receive => {}
            () = send => {}
        }
        drop(incoming);
        let _ = to_user.shutdown().await;
        let _ = outgoing.close().await;
    });
    theirs
}
