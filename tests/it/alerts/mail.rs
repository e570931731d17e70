//! Mail, to a small server on loopback.

use super::*;

fn by_mail(server: &Server, tls: &str) -> Rig {
    Rig::new(json!({"ops": {
        "type": "mail", "server": "127.0.0.1", "port": server.port, "tls": tls,
        "from": "confgap@example.org", "to": ["Ops <ops@example.org>", "sec@example.org"],
    }}))
}

#[test]
fn a_name_adds_no_header_and_no_recipient() {
    let server = Server::smtp();
    let rig = by_mail(&server, "none");
    server.answer(&["451 try later"]);
    let hostile = "a\r\nBcc: x@example.net\r\n.\r\n=?utf-8?q?b?=";
    assert!(rig.scan(vec![edited(hostile)]).contains("(451): try later"));
    assert_eq!(rig.scan(vec![]), "");

    let [(_, refused), (commands, mail)] = server.take().try_into().unwrap();
    assert_eq!(commands.matches("RCPT TO").count(), 2, "{commands}");
    assert!(!mail.lines().any(|line| line.starts_with("Bcc")), "{mail}");
    let (head, body) = mail.split_once("\r\n\r\n").unwrap();
    assert!(head.contains("Subject: confgap: [low] nginx is stale on") && !head.contains("=?"));
    assert!(
        body.contains(&format!("Changed: {SITE}")) && body.contains("Incident "),
        "{body}"
    );
    let id = |mail: &str| {
        mail.lines()
            .find(|l| l.starts_with("Message-ID"))
            .map(String::from)
    };
    assert_eq!(id(&refused).unwrap(), id(&mail).unwrap());
}

#[test]
fn starttls_never_falls_back_to_clear_text() {
    let server = Server::smtp();
    let warnings = by_mail(&server, "starttls").scan(vec![edited("web1")]);
    assert!(warnings.contains("1 not sent"), "{warnings}");
    assert_eq!(server.take(), []);
}
