//! Servers on the loopback interface that are no good as SSH servers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use confgap::model::{Failure, Stage};
use confgap::transport::read_offer;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::{ISOLATED, connector, failure};

async fn connect(port: u16) -> Failure {
    let vars = json!({"ansible_port": port, "ansible_ssh_args": ISOLATED});
    failure(&connector(&["-T", "1"]), "127.0.0.1", vars).await
}

/// A server that sends `greeting` and no more. Returns its port and its count of connections.
async fn server(greeting: &'static [u8]) -> (u16, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let count = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&count);
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            counted.fetch_add(1, Ordering::SeqCst);
            let _ = stream.write_all(greeting).await;
            let _ = stream.shutdown().await;
            let _ = stream.read_to_end(&mut Vec::new()).await;
        }
    });
    (port, count)
}

#[tokio::test]
async fn only_a_drop_before_the_version_line_is_retried() {
    for (greeting, cause, retried) in [
        (&b""[..], "closed before the SSH handshake", true),
        (
            b"Exceeded MaxStartups\r\n",
            "closed before the SSH handshake",
            true,
        ),
        (
            b"HTTP/1.1 400 Bad Request\r\n\r\n",
            "not an SSH server",
            false,
        ),
        (
            b"SSH-2.0-x\r\n\xff\xff\xff\xff\0\0\0\0",
            "handshake failed",
            false,
        ),
    ] {
        let (port, count) = server(greeting).await;
        let found = connect(port).await;
        assert_eq!(found.stage, Stage::Connect);
        assert!(found.message.contains(cause), "{found:?}");
        assert_eq!(count.load(Ordering::SeqCst) > 1, retried, "{found:?}");
    }
}

#[tokio::test]
async fn a_stalled_handshake_times_out_and_lets_go_of_the_socket() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let serve = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.write_all(b"SSH-2.0-stalled\r\n").await.unwrap();
        stream.read_to_end(&mut Vec::new()).await.unwrap();
    };
    let (found, ()) = tokio::join!(connect(listener.local_addr().unwrap().port()), serve);
    assert_eq!(found.message, "the SSH handshake timed out");
}

#[tokio::test]
async fn a_closed_port_is_refused_without_naming_the_host() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let found = connect(socket.local_addr().unwrap().port()).await;
    assert_eq!(found.stage, Stage::Connect);
    assert!(!found.message.contains("127.0.0.1"));
    assert!(found.hint.is_some());
}

#[tokio::test]
async fn another_protocol_gives_no_offer() {
    let (port, _) = server(b"220 mail ESMTP\r\n").await;
    let stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let cause = read_offer(Box::new(stream), "root").await.unwrap_err();
    assert!(cause.contains("not an SSH server"), "{cause}");
}
