use confgap::model::Stage::{Connect, Login};
use confgap::transport::read_offer;
use serde_json::{Value, json};

use super::{Setting, check, check_both, count, session};

const CONTROLLER: &str = r#"
key rsa -t rsa -b 2048; key pem -t rsa -b 2048 -m PEM; key ecdsa -t ecdsa; key ec521 -t ecdsa -b 521
key locked -N phrase; key inline -N given; key held -N unknown; key .ssh/id_ed25519
cat pub/*.pub > pub/authorized
key stranger; key unwanted -N phrase; key ca; key certified; key rsa-certified -t rsa -b 2048
key agent-certified; key expired
ssh-keygen -q -s ca -I test -n ops certified.pub rsa-certified.pub agent-certified.pub
ssh-keygen -q -s ca -I test -n ops -V 20200101:20200102 expired.pub

for n in 1 2 3 4 5 6 7 8; do key "spare$n"; done
cp held held.open; ssh-keygen -q -p -P unknown -N '' -f held.open > /dev/null
SSH_AUTH_SOCK=$AGENT ssh-add -q spare? held.open agent-certified
rm agent-certified agent-certified-cert.pub
cat > .ssh/config << END
Host nokey-agent
  IdentityAgent $AGENT
Host nokey-roomy
  IdentityAgent $AGENT
  Port 2204
Host *
  HostName 10.77.1.1
  HostKeyAlias 10.77.1.1
Match !originalhost nokey-default
  IdentityFile none
END
"#;

const HOST: &str = r#"
user pat; user kim; user lee; user old; user closed /usr/sbin/nologin
chage -d 0 old
cat /pub/authorized >> /home/ops/.ssh/authorized_keys
echo 'Authorised use only' > /etc/banner
serve 2200 TrustedUserCAKeys=/pub/ca.pub Banner=/etc/banner
serve 2201 KbdInteractiveAuthentication=yes
serve 2202 KbdInteractiveAuthentication=yes PasswordAuthentication=no
serve 2203 AuthenticationMethods=publickey,password
serve 2204 MaxAuthTries=20 AllowTcpForwarding=no
serve 2205 KexAlgorithms=ecdh-sha2-nistp384 Ciphers=aes256-ctr MACs=hmac-sha2-512
serve 2206 KexAlgorithms=diffie-hellman-group14-sha1 Ciphers=aes128-cbc MACs=hmac-sha1
dropbearconvert openssh dropbear /etc/ssh/ssh_host_ed25519_key /etc/dropbear.key 2> /dev/null
systemd-run -q dropbear -F -p 2222 -r /etc/dropbear.key
soon listens 2222
"#;

fn key(file: &str) -> Value {
    json!({"ansible_port": 2200, "ansible_private_key_file": file})
}

fn only(file: &str) -> Value {
    let mut vars = key(file);
    vars["ansible_ssh_common_args"] = json!("-o IdentitiesOnly=yes");
    vars
}

fn password(port: u16, user: &str, password: &str) -> Value {
    json!({"ansible_port": port, "ansible_user": user, "ansible_password": password})
}

#[test]
#[ignore = "needs the lab"]
fn every_way_to_log_in() {
    let setting = Setting {
        test: "logins::every_way_to_log_in",
        controller: CONTROLLER,
        hosts: &[HOST],
    };
    setting.run(async {
        keys().await;
        passphrases().await;
        passwords().await;
        servers().await;
        offers().await;
    });
}

async fn keys() {
    let inline = json!({
        "ansible_port": 2200,
        "ansible_private_key": std::fs::read_to_string("inline").unwrap(),
        "ansible_private_key_passphrase": "given",
    });
    check_both(&[
        ("nokey", key("id"), Ok("ops")),
        ("nokey", key("rsa"), Ok("ops")),
        ("nokey", key("pem"), Ok("ops")),
        ("nokey", key("ecdsa"), Ok("ops")),
        ("nokey", key("ec521"), Ok("ops")),
        ("nokey", key("certified"), Ok("ops")),
        ("nokey", key("rsa-certified"), Ok("ops")),
        ("nokey", inline, Ok("ops")),
        ("nokey", key("expired"), Err((Login, "refused every key"))),
        ("nokey", key("stranger"), Err((Login, "refused the key"))),
        (
            "nokey",
            key("absent"),
            Err((Login, "absent cannot be read")),
        ),
        (
            "nokey",
            key("askpass"),
            Err((Login, "no usable private key")),
        ),
        ("nokey-roomy", json!({}), Ok("ops")),
        ("nokey-agent", only("held"), Ok("ops")),
        ("nokey-agent", key("held.pub"), Ok("ops")),
        (
            "nokey-agent",
            only("stranger"),
            Err((Login, "refused the key")),
        ),
        (
            "nokey-agent",
            json!({"ansible_port": 2200}),
            Err((Login, "Too many")),
        ),
    ])
    .await;
    let ours = [
        ("nokey-default", json!({}), Ok("ops")),
        ("nokey", key("~/rsa"), Ok("ops")),
        ("nokey-agent", key("rsa"), Ok("ops")),
        ("nokey-agent", only("agent-certified.pub"), Ok("ops")),
    ];
    check("builtin", &ours).await;
}

/// A passphrase is asked for once, and only for a key that the server would take.
async fn passphrases() {
    let mut batch = key("held");
    batch["ansible_ssh_common_args"] = json!("-o BatchMode=yes");
    let mut cases = vec![("nokey", key("locked"), Ok("ops")); 4];
    cases.push(("nokey", key("unwanted"), Err((Login, "refused the key"))));
    cases.push(("nokey", batch, Err((Login, "needs a passphrase"))));
    check("builtin", &cases).await;
    let asked = std::fs::read_to_string("asked").unwrap();
    assert_eq!(asked, "Passphrase for locked:\n");
}

async fn passwords() {
    let refused = Err((Login, "refused the password"));
    check_both(&[
        ("nokey", password(2200, "pat", "pat-pw"), Ok("pat")),
        ("nokey", password(2202, "pat", "pat-pw"), Ok("pat")),
        ("key", password(2203, "pat", "pat-pw"), Ok("pat")),
        (
            "key",
            json!({"ansible_port": 2203}),
            Err((Login, "also wants password")),
        ),
        ("nokey", password(2200, "kim", "wrong"), refused),
        (
            "nokey",
            password(2202, "old", "old-pw"),
            Err((Login, "also asks")),
        ),
        (
            "key",
            password(2200, "old", "old-pw"),
            Err((Login, "assword")),
        ),
        (
            "key",
            password(2200, "closed", ""),
            Err((Login, "not available")),
        ),
    ])
    .await;
    check(
        "builtin",
        &[("nokey", password(2201, "lee", "wrong"), refused)],
    )
    .await;
    assert_eq!(count("key", "journalctl", "user=lee").await, 1);
}

async fn servers() {
    let legacy = "-o KexAlgorithms=+diffie-hellman-group14-sha1 -c aes128-cbc";
    let on = |port: u16, args: &str| json!({"ansible_port": port, "ansible_ssh_common_args": args});
    check_both(&[
        ("key", on(2205, ""), Ok("ops")),
        (
            "key",
            on(2205, "-o Ciphers=-aes256*"),
            Err((Connect, "no cipher algorithm")),
        ),
        (
            "key",
            on(2206, ""),
            Err((Connect, "offers diffie-hellman-group14-sha1")),
        ),
        ("key", on(2206, legacy), Ok("ops")),
        ("key", on(2222, ""), Ok("ops")),
        ("nokey", on(2222, "-i rsa"), Ok("ops")),
        ("nokey", password(2222, "pat", "pat-pw"), Ok("pat")),
    ])
    .await;
    let dropbear = json!({"ansible_port": 2222, "ansible_become": true});
    crate::transport::exercise(session("builtin", "key", dropbear).await).await;
    let foreign = on(2200, "-F .ssh/config -o RevokedHostKeys=/dev/null");
    check("auto", &[("key", foreign, Ok("ops"))]).await;
}

async fn offers() {
    let port = |port: u16| std::net::SocketAddr::from(([127, 0, 0, 1], port));
    let mut own = session("builtin", "key", key("id")).await;
    let offer = own.offer().unwrap().clone();
    assert!(offer.version.starts_with("SSH-2.0-OpenSSH_"));
    assert_eq!(offer.banner.as_deref(), Some("Authorised use only\n"));
    assert_eq!(offer.methods.as_deref().unwrap(), ["publickey", "password"]);
    let known = std::fs::read_to_string("known_hosts").unwrap();
    assert!(known.contains(offer.host_key.as_deref().unwrap()));
    let dump = own.run("sudo sshd -T").await.unwrap();
    let dump = String::from_utf8(dump).unwrap();
    assert!(dump.contains(&format!("\nciphers {}\n", offer.ciphers.join(","))));
    assert!(dump.contains(&format!("\nmacs {}\n", offer.macs.join(","))));

    for transport in ["builtin", "openssh"] {
        let mut session = session(transport, "key", key("id")).await;
        let mut read = async |number| {
            let stream = session.open_tcp(port(number)).await?;
            read_offer(stream, "ops").await
        };
        assert_eq!(read(2200).await.unwrap(), offer);
        assert_eq!(read(2206).await.unwrap().ciphers, ["aes128-cbc"]);
        assert!(read(2222).await.unwrap().version.contains("dropbear"));
        assert!(session.open_tcp(port(1)).await.is_err());
        let mut walled = super::session(transport, "nokey-roomy", json!({})).await;
        assert!(walled.open_tcp(port(22)).await.is_err());
        assert_eq!(walled.run("echo alive").await.unwrap(), b"alive\n");
    }
}
