//! A host as the inventory describes it.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

/// The prefix of a variable's origin if its value uses a vault or another secret.
pub const SECRET_OF: &str = "a secret of ";

/// A value and where it came from, such as `group_vars/web.yml` or `--user`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sourced<T> {
    pub value: T,
    pub origin: String,
}

/// A host's variables. Each is templated and decrypted only when it is asked for.
pub trait Variables: Send + Sync {
    /// `None` when the variable is not set; `Err` with the cause when it cannot be evaluated.
    fn get(&self, name: &str) -> Result<Option<Sourced<Value>>, String>;

    /// Fills in a Jinja template as Ansible would for this host.
    fn render(&self, template: &str) -> Result<String, String>;
}

#[derive(Clone)]
pub struct Host {
    /// The inventory name, which need not be the address.
    pub name: String,
    /// Every group that holds the host, parents included, without `all`.
    pub groups: Arc<[String]>,
    pub vars: Arc<dyn Variables>,
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Host").field(&self.name).finish()
    }
}
