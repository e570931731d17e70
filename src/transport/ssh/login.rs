//! Logging in: keys, then keyboard-interactive, then a password. A password is sent once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use russh::MethodKind;
use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Reply, Prompt};
use russh::keys::{Certificate, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use secrecy::{ExposeSecret, SecretString};

use super::agent::{Agent, Signer, Unsigned};
use super::ask;
use super::handshake::Handshake;
use super::identities::{Holder, Identities, Identity};
use crate::model::{Failure, Stage, UsedSetting};
use crate::transport::config::Endpoint;
use crate::transport::connector::LOGIN_GRACE;
use crate::transport::process::summary;
use crate::transport::settings::Credentials;

const ROUND_LIMIT: usize = 8;

pub struct Login<'a> {
    handshake: &'a mut Handshake,
    endpoint: &'a Endpoint,
    credentials: &'a Credentials,
    /// Whether the server's questions go to the person at the keyboard.
    interactive: bool,
    identities: VecDeque<Identity>,
    problems: Vec<String>,
    /// The methods that the server will go on with.
    open: Vec<MethodKind>,
    /// The methods that have nothing more to try.
    spent: Vec<MethodKind>,
    keys_tried: Vec<String>,
    password_refused: bool,
    partly_in: bool,
}

/// The server's answer to one try, or `None` when the try was not made after all.
type Outcome = Result<Option<AuthResult>, Failure>;

impl<'a> Login<'a> {
    pub fn new(
        handshake: &'a mut Handshake,
        endpoint: &'a Endpoint,
        credentials: &'a Credentials,
        identities: Identities,
        interactive: bool,
    ) -> Self {
        Self {
            handshake,
            endpoint,
            credentials,
            interactive: interactive && !endpoint.options.is_on("batchmode", false),
            identities: identities.list.into(),
            problems: identities.problems,
            open: Vec::new(),
            spent: Vec::new(),
            keys_tried: Vec::new(),
            password_refused: false,
            partly_in: false,
        }
    }

    pub async fn run(mut self) -> Result<(), Failure> {
        match within(self.patience(), self.handshake.ask_methods(self.user())).await? {
            Some(methods) => self.open = methods,
            None => return Ok(()),
        }
        if self.handshake.key_has_changed() {
            self.spent = vec![MethodKind::KeyboardInteractive, MethodKind::Password];
            if self.credentials.password.is_some() {
                (self.problems).push("no password is sent to a host whose key has changed".into());
            }
        }
        while let Some(method) = self.next_method() {
            let outcome = match method {
                MethodKind::PublicKey => self.next_key().await,
                MethodKind::KeyboardInteractive => self.keyboard_interactive().await,
                _ => self.password().await,
            };
            match outcome? {
                None => {}
                Some(AuthResult::Success) => return Ok(()),
                Some(AuthResult::Failure {
                    remaining_methods,
                    partial_success,
                }) => {
                    self.open = remaining_methods.to_vec();
                    self.partly_in |= partial_success;
                    self.password_refused &= !partial_success;
                }
            }
        }
        if self.open.is_empty() {
            // The server has hung up, and its reason is on the way to the handler.
            let _ = within(Duration::from_secs(1), &mut self.handshake.handle).await;
        }
        Err(self.failure())
    }

    fn user(&self) -> &'a str {
        &self.endpoint.user.value
    }

    fn patience(&self) -> Duration {
        self.endpoint.timeout + LOGIN_GRACE
    }

    fn next_method(&self) -> Option<MethodKind> {
        let options = &self.endpoint.options;
        let can_answer =
            (self.credentials.password.is_some() || self.interactive) && !self.password_refused;
        let order = options.value("preferredauthentications");
        let order = order.unwrap_or("publickey,keyboard-interactive,password");
        (order.split(',').filter_map(|name| name.parse().ok()))
            .filter(|method| self.open.contains(method) && !self.spent.contains(method))
            .find(|method| match method {
                MethodKind::PublicKey => {
                    options.is_on("pubkeyauthentication", true) && !self.identities.is_empty()
                }
                MethodKind::KeyboardInteractive => {
                    options.is_on("kbdinteractiveauthentication", true) && can_answer
                }
                MethodKind::Password => options.is_on("passwordauthentication", true) && can_answer,
                _ => false,
            })
    }

    async fn next_key(&mut self) -> Outcome {
        let Some(identity) = self.identities.pop_front() else {
            return Ok(None);
        };
        let certificate = identity.certificate;
        let label = match &identity.holder {
            Holder::File(file) => file.label.clone(),
            Holder::Agent(_, key) => format!("agent key {}", key.fingerprint(HashAlg::Sha256)),
        };
        self.keys_tried.push(match certificate {
            Some(_) => format!("{label} with its certificate"),
            None => label.clone(),
        });
        let file = match identity.holder {
            Holder::File(file) => file,
            Holder::Agent(agent, key) => {
                let answer = self.offer_key(key, certificate, Some(&agent)).await?;
                if answer.is_none() {
                    self.problems.push(format!("{label} declined to sign"));
                }
                return Ok(answer);
            }
        };
        // A passphrase is asked for only once the server has said that it would take the key.
        if let (None, Some(key)) = (file.private(), &file.public)
            && let Some(refusal) = self
                .offer_key(key.clone(), certificate.clone(), None)
                .await?
        {
            return Ok(Some(refusal));
        }
        let may_ask = !self.endpoint.options.is_on("batchmode", false);
        let private = match file.private() {
            Some(private) => private.clone(),
            None => (file.unlock(self.credentials.passphrase.clone(), may_ask)).await,
        };
        match private {
            Ok(key) => self.sign_in(key, certificate).await,
            Err(problem) => {
                self.keys_tried.pop();
                self.problems.push(problem);
                Ok(None)
            }
        }
    }

    /// `None` if the server would take the key and no signature was to be had.
    async fn offer_key(
        &mut self,
        key: PublicKey,
        certificate: Option<Certificate>,
        agent: Option<&Agent>,
    ) -> Outcome {
        let (user, patience, hash) = (self.user(), self.patience(), self.hash_for(&key).await);
        let handle = &mut self.handshake.handle;
        let signer = &mut Signer {
            agent,
            binding: handle.agent_session_binding().cloned(),
        };
        let answer = match certificate {
            Some(it) => {
                within(
                    patience,
                    handle.authenticate_certificate_with(user, it, hash, signer),
                )
                .await
            }
            None => {
                within(
                    patience,
                    handle.authenticate_publickey_with(user, key, hash, signer),
                )
                .await
            }
        };
        Ok(match answer? {
            Ok(answer) => Some(answer),
            Err(Unsigned::Declined) => None,
            Err(Unsigned::Disconnected) => Some(hung_up()),
        })
    }

    async fn sign_in(&mut self, key: Arc<PrivateKey>, certificate: Option<Certificate>) -> Outcome {
        let (user, patience) = (self.user(), self.patience());
        let hash = self.hash_for(key.public_key()).await;
        let key = PrivateKeyWithHashAlg::new(key, hash);
        let handle = &mut self.handshake.handle;
        let answer = match certificate {
            Some(it) => within(patience, handle.authenticate_openssh_cert(user, key, it)).await,
            // Signing at once saves the round trip of asking whether the key would do.
            None => within(patience, handle.authenticate_publickey_direct(user, key)).await,
        };
        Ok(Some(answer?.unwrap_or_else(|_| hung_up())))
    }

    /// A server that names no SHA-2 signature for RSA is too old to have one.
    async fn hash_for(&self, key: &PublicKey) -> Option<HashAlg> {
        if !key.algorithm().is_rsa() {
            return None;
        }
        let best = self.handshake.handle.best_supported_rsa_hash().await;
        best.ok().flatten().flatten()
    }

    async fn password(&mut self) -> Outcome {
        self.spent.push(MethodKind::Password);
        let Some(password) = self.answer("Password:").await else {
            return Ok(None);
        };
        let (user, patience) = (self.user(), self.patience());
        let handle = &mut self.handshake.handle;
        let answer = handle.authenticate_password(user, password.expose_secret());
        Ok(Some(
            (within(patience, answer).await?).unwrap_or_else(|_| hung_up()),
        ))
    }

    async fn keyboard_interactive(&mut self) -> Outcome {
        self.spent.push(MethodKind::KeyboardInteractive);
        let (user, patience) = (self.user(), self.patience());
        let start = (self.handshake.handle).authenticate_keyboard_interactive_start(user, None);
        let mut reply = within(patience, start).await?;
        for _ in 0..ROUND_LIMIT {
            let prompts = match reply {
                Ok(Reply::InfoRequest { prompts, .. }) => prompts,
                Ok(Reply::Success) => return Ok(Some(AuthResult::Success)),
                Ok(Reply::Failure {
                    remaining_methods,
                    partial_success,
                }) => {
                    return Ok(Some(AuthResult::Failure {
                        remaining_methods,
                        partial_success,
                    }));
                }
                Err(_) => return Ok(Some(hung_up())),
            };
            let mut answers = Vec::new();
            for prompt in prompts {
                let fitting =
                    self.interactive || (asks_password(&prompt) && !self.password_refused);
                let answer = match fitting {
                    true => self.answer(&prompt.prompt).await,
                    false => None,
                };
                let Some(answer) = answer else {
                    let question = summary(&prompt.prompt);
                    (self.problems).push(format!("the server also asks {question:?}"));
                    // The password may have been right, and must not be sent again.
                    if std::mem::take(&mut self.password_refused) {
                        self.spent.push(MethodKind::Password);
                    }
                    return Ok(None);
                };
                answers.push(answer.expose_secret().to_owned());
            }
            let send = (self.handshake.handle).authenticate_keyboard_interactive_respond(answers);
            reply = within(patience, send).await?;
        }
        Ok(None)
    }

    /// The password, or the person's answer. It counts as refused until the server says otherwise.
    async fn answer(&mut self, question: &str) -> Option<SecretString> {
        let answer = match &self.credentials.password {
            Some(password) => password.value.clone(),
            None => {
                let question = format!("({}@{}) {question}", self.user(), self.endpoint.alias);
                let asked = tokio::task::spawn_blocking(move || ask::secret(&question));
                asked.await.ok()??
            }
        };
        self.password_refused = true;
        Some(answer)
    }

    fn failure(&self) -> Failure {
        let offered = self.handshake.offer.methods.as_deref().unwrap_or_default();
        let open: Vec<String> = self.open.iter().map(String::from).collect();
        let takes = |name: &str| open.iter().any(|method| method == name);
        let farewell = self.handshake.farewell();
        let mut message = match (&farewell, self.keys_tried.len()) {
            (Some(reason), _) => format!("the server disconnected: {reason}"),
            _ if open.is_empty() => "the server closed the connection during the login".into(),
            _ if self.password_refused => "the server refused the password".into(),
            _ if self.partly_in => format!("the server also wants {}", open.join(" or ")),
            (_, 0) => format!(
                "nothing to log in with (the server takes {})",
                open.join(", ")
            ),
            (_, 1) => "the server refused the key".into(),
            _ => "the server refused every key".into(),
        };
        for problem in &self.problems {
            message += &format!("; {problem}");
        }
        let hint = if farewell.is_some_and(|reason| reason.contains("Too many")) {
            "name the right key with --private-key, or set IdentitiesOnly"
        } else if self.password_refused {
            "check the user and the password; it was tried once"
        } else if message.contains("ssh-agent") {
            "add the key to an agent with ssh-add"
        } else if self.endpoint.options.is_on("controlpath", false) || takes("gssapi-with-mic") {
            "check the user and the key; for Kerberos or a ControlMaster pass --transport openssh"
        } else if (takes("password") || takes("keyboard-interactive"))
            && self.credentials.password.is_none()
        {
            "check the user (-u) and the key (--private-key), or pass -k for a password"
        } else {
            "check the user (-u) and the key (--private-key)"
        };
        let mut failure = Failure::new(Stage::Login, message).hint(hint);
        for (name, values, origin) in [
            ("login methods", offered, "the server"),
            ("keys tried", &self.keys_tried, "this login"),
        ] {
            let listed = UsedSetting::new(name, values.join(", "), origin);
            failure
                .settings
                .extend((!values.is_empty()).then_some(listed));
        }
        failure
    }
}

/// A prompt may be in any language, so this only rules out what is plainly something else.
fn asks_password(prompt: &Prompt) -> bool {
    let text = prompt.prompt.to_lowercase();
    let other = ["code", "token", "otp", "one-time", "new password"];
    let words = text.rsplit(')').next().unwrap_or_default().trim();
    !prompt.echo && (words.starts_with("password") || !other.iter().any(|it| text.contains(it)))
}

fn hung_up() -> AuthResult {
    AuthResult::Failure {
        remaining_methods: russh::MethodSet::empty(),
        partial_success: false,
    }
}

async fn within<T>(patience: Duration, step: impl Future<Output = T>) -> Result<T, Failure> {
    let late = |_| Failure::new(Stage::Login, "the login timed out").hint("raise --timeout");
    tokio::time::timeout(patience, step).await.map_err(late)
}
