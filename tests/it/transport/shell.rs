//! The shell of a session, on this machine.

use confgap::model::Stage;
use confgap::transport::Session;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{connector, host};

/// Checks what `Session::run` promises, and ends the session with a syntax error.
pub async fn exercise(mut session: Box<dyn Session>) {
    let mut run = async |script: &str| session.run(script).await.unwrap();
    assert_eq!(run("").await, b"");
    let first = "kept=\"it's\"; say() { printf %s \"$1\"; }; echo noise >&2; cat; false # end";
    assert_eq!(run(first).await, b"");
    assert_eq!(run("say \"$kept $LC_ALL\"").await, b"it's C");
    let path = String::from_utf8(run("say \":$PATH:\"").await).unwrap();
    assert!(path.contains(":/usr/sbin:") && path.contains(":/sbin:"));

    let escapes: String = (0..=255).map(|byte| format!("\\{byte:03o}")).collect();
    let every_byte: Vec<u8> = (0..=255).collect();
    assert_eq!(run(&format!("printf '{escapes}'")).await, every_byte);
    let controls: String = (1..32).chain([127]).map(char::from).collect();
    let typed = format!("{controls}\n~.\n\r~.é");
    assert_eq!(run(&format!("say '{typed}'")).await, typed.as_bytes());

    let long = "0123456789".repeat(250_000);
    assert!(run(&format!("say {long}")).await == long.as_bytes());

    let failure = session.run("echo half; echo 'open").await.unwrap_err();
    assert_eq!(failure.stage, Stage::Collect);
    assert!(session.run("echo again").await.is_err());
    session.close().await;
}

async fn local() -> Box<dyn Session> {
    let host = host(
        "here",
        json!({"ansible_connection": "ansible.builtin.local"}),
    );
    connector(&[]).connect(&host).await.unwrap()
}

#[tokio::test]
async fn requests_pass_byte_for_byte() {
    exercise(local().await).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn become_on_this_machine_gets_a_terminal_of_its_own() {
    let su = r#"sh -c 'printf Password: > /dev/tty; read -r it < /dev/tty
        [ "$it" = right ] && exec sh -c "$3"' su"#;
    let vars = json!({
        "ansible_su_exe": su,
        "ansible_su_user": "somebody",
        "ansible_su_pass": "right",
    });
    let connector = connector(&["-c", "local", "-b", "--become-method", "su"]);
    exercise(connector.connect(&host("here", vars)).await.unwrap()).await;
}

#[tokio::test]
async fn an_answer_that_is_cut_short_or_endless_is_a_failure() {
    for (script, cause) in [
        ("echo half; exit 0", "ended"),
        ("echo half; cat << NEVER", "ended"),
        ("echo half; kill -9 $$", "ended"),
        ("cat /dev/zero", "over 64 MiB"),
    ] {
        let failure = local().await.run(script).await.unwrap_err();
        assert!(failure.message.contains(cause), "{failure:?}");
    }
}

#[tokio::test]
async fn an_abandoned_request_never_answers_the_next() {
    let mut session = local().await;
    let wait = std::time::Duration::from_millis(20);
    let abandoned = tokio::time::timeout(wait, session.run("sleep 5; echo old"));
    assert!(abandoned.await.is_err());
    assert!(session.run("echo new").await.is_err());
}

#[tokio::test]
async fn a_local_session_opens_tcp_connections() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut session = local().await;
    let address = listener.local_addr().unwrap();
    let mut stream = session.open_tcp(address).await.unwrap();
    listener
        .accept()
        .await
        .unwrap()
        .0
        .write_u8(7)
        .await
        .unwrap();
    assert_eq!(stream.read_u8().await.unwrap(), 7);
    assert_eq!(session.offer(), None);
}
