//! Connections, as far as they can be tested without a host. `lab::connection` has the rest.

mod failures;
mod settings;
mod shell;
mod ssh_config;

use std::sync::Arc;

use clap::Parser;
use confgap::cli::connection_args::ConnectionArgs;
use confgap::model::{AnsibleConfig, Failure, Host, Sourced, Variables};
use confgap::transport::Connector;
use serde_json::{Value, json};

pub use shell::exercise;

/// Variables from a JSON object. The text `UNDEFINED` stands for one that cannot be evaluated.
struct Fixed(Value);

impl Variables for Fixed {
    fn get(&self, name: &str) -> Result<Option<Sourced<Value>>, String> {
        match self.0.get(name) {
            Some(value) if value == "UNDEFINED" => Err("'x' is undefined".into()),
            value => Ok(value.map(|value| Sourced {
                value: value.clone(),
                origin: "vars".into(),
            })),
        }
    }

    fn render(&self, template: &str) -> Result<String, String> {
        Ok(template.into())
    }
}

pub fn host(name: &str, vars: Value) -> Host {
    Host {
        name: name.into(),
        groups: Arc::default(),
        vars: Arc::new(Fixed(vars)),
    }
}

pub fn arguments(words: &[&str]) -> ConnectionArgs {
    #[derive(Parser)]
    #[command(no_binary_name = true)]
    struct Line {
        #[command(flatten)]
        connection: ConnectionArgs,
    }
    Line::try_parse_from(words).unwrap().connection
}

pub fn connector(words: &[&str]) -> Connector {
    let config = AnsibleConfig::default();
    arguments(words).connector(&config).unwrap()
}

/// Keeps the config, keys and agent of whoever runs the tests out of them.
const ISOLATED: &str = "-F none -o IdentityAgent=none -o UserKnownHostsFile=none";

/// Ends a connection before it reaches any address, which leaves its settings to be read.
const DEAD_END: &str = "-o 'ProxyCommand=sh -c \"echo dead end >&2\"'";

/// Why `name` cannot be reached. Unless `vars` say otherwise, it leads to a dead end.
async fn failure(connector: &Connector, name: &str, mut vars: Value) -> Failure {
    let all = vars.as_object_mut().unwrap();
    (all.entry("ansible_ssh_args")).or_insert(json!(format!("{ISOLATED} {DEAD_END}")));
    let outcome = connector.connect(&host(name, vars)).await;
    outcome.err().expect("no session")
}

/// The value and origin of each setting of that name, as `VALUE < ORIGIN`.
fn used(failure: &Failure, name: &str) -> String {
    let named = failure.settings.iter().filter(|it| it.name == name);
    let shown = named.map(|it| format!("{} < {}", it.value, it.origin));
    shown.collect::<Vec<_>>().join(", ")
}
