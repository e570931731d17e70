//! Takes a server's host key and the known_hosts files, and tells whether to trust the server.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};

use super::algorithms;
use super::hashed_hosts::Search;
use super::known_hosts::{KnownHosts, Record, Role};
use crate::model::{Failure, Stage, UsedSetting};
use crate::text::shell_word;
use crate::transport::cache::Cache;
use crate::transport::config::{Endpoint, matches};
use crate::transport::errors;

const USER_FILES: [&str; 2] = ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"];
const GLOBAL_FILES: [&str; 2] = ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"];

pub type KnownHostsFiles = Cache<PathBuf, Arc<KnownHosts>>;

pub enum Trust {
    Accepted,
    /// The key differs from the known one, but checking is off. No password may be sent.
    Changed,
}

#[derive(Clone, Copy, PartialEq)]
enum Policy {
    Strict,
    AcceptNew,
    Off,
    /// `NoHostAuthenticationForLocalhost` applies.
    Exempt,
}

#[derive(Clone)]
pub struct HostKeyCheck {
    /// The name that a certificate must be for.
    host: String,
    /// The name in known_hosts, with the port unless that is 22.
    name: String,
    policy: Policy,
    files: Vec<Arc<KnownHosts>>,
    records: Vec<Arc<Record>>,
    /// The types of the keys in large hashed files. `records` may lack such keys.
    skipped_types: Vec<String>,
    /// Where a new key is written.
    writable_file: Option<Arc<KnownHosts>>,
    hash_names: bool,
    ca_signatures: Vec<&'static str>,
}

impl HostKeyCheck {
    pub fn new(endpoint: &Endpoint, cache: &KnownHostsFiles) -> Result<Self, String> {
        let options = &endpoint.options;
        let load = |keyword, defaults: &[&str]| -> Result<Vec<_>, String> {
            let paths = endpoint.paths(keyword, defaults)?.into_iter();
            let load = |path| cache.get(path, |path| Arc::new(KnownHosts::load(path)));
            Ok(paths.map(load).collect())
        };
        let mut files = load("userknownhostsfile", &USER_FILES)?;
        let writable_file = files.first().cloned();
        files.extend(load("globalknownhostsfile", &GLOBAL_FILES)?);
        let address = &endpoint.address.value;
        let alias = options.value("hostkeyalias");
        let host = alias.unwrap_or(address).to_lowercase();
        let name = match (alias, endpoint.port) {
            (Some(_), _) | (None, 22) => host.clone(),
            (None, port) => format!("[{host}]:{port}"),
        };
        let loopback =
            address == "localhost" || address.parse().is_ok_and(|it| IpAddr::is_loopback(&it));
        let strictness = options.value("stricthostkeychecking").unwrap_or("ask");
        let policy = match strictness.to_lowercase().as_str() {
            _ if loopback && options.is_on("nohostauthenticationforlocalhost", false) => {
                Policy::Exempt
            }
            "no" | "off" | "false" => Policy::Off,
            "accept-new" => Policy::AcceptNew,
            _ => Policy::Strict,
        };
        Ok(Self {
            records: find(&files, &name, Search::Quick(None)),
            skipped_types: files.iter().flat_map(|it| it.skipped_types()).collect(),
            host,
            name,
            policy,
            files,
            writable_file,
            hash_names: options.is_on("hashknownhosts", false),
            ca_signatures: algorithms::CA_SIGNATURES.chosen(options),
        })
    }

    /// The check with all of the host's records, if this one may have asked for the wrong type of
    /// key because it lacked some.
    pub fn with_skipped_keys(&self) -> Option<Self> {
        if self.skipped_types.is_empty() {
            return None;
        }
        let records = find(&self.files, &self.name, Search::Whole);
        has_key(&records).then(|| Self {
            records,
            skipped_types: Vec::new(),
            ..self.clone()
        })
    }

    /// The types of the keys that are known for the host, or else of those that may be.
    pub fn known_types(&self) -> Vec<Algorithm> {
        let keys = self.records.iter().filter(|it| it.role == Role::HostKey);
        let guesses = (self.skipped_types.iter()).filter(|_| !has_key(&self.records));
        let types = keys.map(|it| &it.key_type).chain(guesses);
        types.filter_map(|it| Algorithm::new(it).ok()).collect()
    }

    pub fn has_authority(&self) -> bool {
        let any = |records: &[Arc<Record>]| records.iter().any(|it| it.role == Role::Authority);
        any(&self.records) || any(&self.without_port(Search::Quick(None)))
    }

    pub fn verify(&self, proved: &PublicKeyOrCertificate) -> Result<Trust, Failure> {
        self.check_key(proved).map_err(|mut failure| {
            let key = proved.public_key();
            let shown = format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256));
            (failure.settings).push(UsedSetting::new("host key", shown, "the server"));
            failure
        })
    }

    fn check_key(&self, proved: &PublicKeyOrCertificate) -> Result<Trust, Failure> {
        if self.policy == Policy::Exempt {
            return Ok(Trust::Accepted);
        }
        let key = proved.public_key();
        let mut records = self.records_for(&key);
        let known = records.iter().find(|it| it.role == Role::HostKey).cloned();
        if known.is_none() {
            records.extend(self.without_port(Search::Whole));
        }
        let listed = |role, key: &KeyData| {
            let bytes = PublicKey::from(key.clone()).to_bytes().ok()?;
            records.iter().find(|it| it.role == role && it.key == bytes)
        };
        let signer = proved.certificate().map(Certificate::signature_key);
        let mut keys = [key.key_data()].into_iter().chain(signer);
        if let Some(record) = keys.find_map(|key| listed(Role::Revoked, key)) {
            return Err(citing(refused("the host key is revoked"), record)
                .hint("give the host a new key, and do not log in to it until then"));
        }
        let certified = (proved.certificate())
            .filter(|it| listed(Role::Authority, it.signature_key()).is_some())
            .map(|certificate| self.check_certificate(certificate));
        if certified == Some(Ok(())) || listed(Role::HostKey, key.key_data()).is_some() {
            return Ok(Trust::Accepted);
        }
        match (known, self.policy, certified) {
            // With skipped keys, the server may only have been asked for the wrong type.
            (Some(_), Policy::Off, _) if self.skipped_types.is_empty() => Ok(Trust::Changed),
            (Some(record), _, _) => {
                let file = shell_word(&record.file.to_string_lossy());
                let name = shell_word(&self.name);
                Err(citing(refused("the host key has changed"), &record).hint(format!(
                    "if the host was rebuilt, forget its old key: ssh-keygen -f {file} -R {name}"
                )))
            }
            (None, Policy::Strict, Some(Err(cause))) => {
                Err(refused(&format!("the host certificate {cause}"))
                    .hint("sign the host's key again"))
            }
            (None, Policy::Strict, _) => Err(errors::unknown_host_key().hint(
                "check the key and add it to known_hosts, or trust new hosts with \
                 --ssh-extra-args='-o StrictHostKeyChecking=accept-new'",
            )),
            (None, _, _) => {
                if let Some(file) = &self.writable_file
                    && let Err(error) = file.append(&self.name, &key, self.hash_names)
                {
                    tracing::warn!("cannot add a host key to {:?}: {error}", file.path);
                }
                Ok(Trust::Accepted)
            }
        }
    }

    /// The records that decide whether to trust `key`.
    fn records_for(&self, key: &PublicKey) -> Vec<Arc<Record>> {
        if self.skipped_types.is_empty() {
            // Where keys are added, another connection may have done that in the meantime.
            if has_key(&self.records) || self.policy == Policy::Strict {
                return self.records.clone();
            }
        } else if let Ok(key) = key.to_bytes() {
            let records = find(&self.files, &self.name, Search::Quick(Some(&key)));
            if (records.iter()).any(|it| it.role == Role::HostKey && it.key == key) {
                return records;
            }
        }
        find(&self.files, &self.name, Search::Whole)
    }

    /// If a host has no record with its port, OpenSSH uses a record without a port.
    fn without_port(&self, search: Search) -> Vec<Arc<Record>> {
        match self.name == self.host {
            true => Vec::new(),
            false => find(&self.files, &self.host, search),
        }
    }

    fn check_certificate(&self, certificate: &Certificate) -> Result<(), &'static str> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let now = now.map_or(0, |it| it.as_secs());
        let names = certificate.valid_principals();
        let algorithm = certificate.signature().algorithm();
        if certificate.verify_signature().is_err() {
            Err("has a bad signature")
        } else if !self.ca_signatures.contains(&algorithm.as_str()) {
            Err("is signed with an algorithm outside CASignatureAlgorithms")
        } else if certificate.cert_type() != CertType::Host {
            Err("is a user certificate")
        } else if now < certificate.valid_after() {
            Err("is not valid yet")
        } else if now >= certificate.valid_before() {
            Err("has expired")
        } else if !names.is_empty() && !names.iter().any(|name| matches(name, &self.host)) {
            Err("is for another name")
        } else if !certificate.critical_options().is_empty() {
            Err("has critical options")
        } else {
            Ok(())
        }
    }
}

fn find(files: &[Arc<KnownHosts>], name: &str, search: Search) -> Vec<Arc<Record>> {
    let each = files.iter().flat_map(|file| file.search(name, search));
    each.collect()
}

fn has_key(records: &[Arc<Record>]) -> bool {
    records.iter().any(|it| it.role == Role::HostKey)
}

fn refused(message: &str) -> Failure {
    Failure::new(Stage::HostKey, message)
}

fn citing(mut failure: Failure, record: &Record) -> Failure {
    let origin = format!("{}:{}", record.file.display(), record.line);
    (failure.settings).push(UsedSetting::new("known key", &record.key_type, origin));
    failure
}
