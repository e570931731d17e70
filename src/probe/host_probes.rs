//! Takes the selected probes and one host's inventory variables, and gives that host's own probes.

use std::collections::BTreeMap;
use std::hash::Hash;

use serde_json::Value;

use super::catalog::Catalog;
use crate::input::parse_bool;
use crate::model::{Expectation, Host, PlaybookFile};

/// The probes that run on one host, with the values that the host gives them.
#[derive(Debug, Default)]
pub struct HostProbes {
    pub own: Catalog,
    /// The selected probes that the host's variables turn off.
    pub disabled: Catalog,
    /// The files that playbooks write on this host.
    pub playbook_files: Vec<PlaybookFile>,
    /// What the host's variables say about discovery.
    pub no_discovery: bool,
    pub exclude: Vec<String>,
    /// The values of the probes' variables, by probe and variable.
    params: BTreeMap<(String, String), String>,
    expectations: Vec<Expectation>,
}

impl HostProbes {
    /// `Err` names a variable that cannot be used.
    pub fn new(
        selected: &Catalog,
        host: &Host,
        expectations: &[Expectation],
    ) -> Result<Self, String> {
        let (mut disabled, mut params) = (Vec::new(), BTreeMap::new());
        for probe in selected.probes() {
            let prefix = format!("confgap_{}", probe.name.replace('-', "_"));
            if !switch(host, &format!("{prefix}_enabled"))?.unwrap_or(!probe.opt_in) {
                disabled.push(&probe.name);
                continue;
            }
            for name in probe.vars.keys() {
                let value = variable(host, &format!("{prefix}_{name}"))?;
                params.extend(value.map(|value| ((probe.name.clone(), name.clone()), value)));
            }
        }
        let expectations = expectations.iter().filter(|e| e.holds_for(&host.name));
        Ok(Self {
            own: selected.filter(|probe| !disabled.contains(&&probe.name)),
            disabled: selected.filter(|probe| disabled.contains(&&probe.name)),
            playbook_files: Vec::new(),
            no_discovery: switch(host, "confgap_discovery_enabled")? == Some(false),
            exclude: list(host, "confgap_exclude")?,
            params,
            expectations: expectations.cloned().collect(),
        })
    }

    pub fn param(&self, probe: &str, name: &str) -> Option<&String> {
        self.params.get(&(probe.to_owned(), name.to_owned()))
    }

    /// Whether a user wrote the probe, or gave this host a value for one of its variables.
    pub fn is_customised(&self, probe: &str) -> bool {
        self.own.is_users(probe) || self.params.keys().any(|(name, _)| name == probe)
    }

    /// A text that changes whenever this probe may choose other files on this host. It may hold secrets.
    pub fn version(&self, probe: &str) -> String {
        let text = self.own.get(probe).map(|file| &*file.text);
        let params = Vec::from_iter(self.params.iter().filter(|((name, _), _)| name == probe));
        let playbook = Vec::from_iter(
            self.playbook_files
                .iter()
                .map(|it| (&it.path, it.service.to_string())),
        );
        let discovery = (self.no_discovery, &self.exclude);
        let (release, text) = (env!("CARGO_PKG_VERSION"), text.unwrap_or_default());
        format!("{release} {params:?} {playbook:?} {discovery:?} {text}")
    }

    /// Differs whenever any probe may read something else on this host, within one build of confgap.
    /// It may hold secrets.
    pub fn identity(&self) -> impl Hash {
        let Self {
            own,
            disabled,
            playbook_files,
            no_discovery,
            exclude,
            params,
            expectations,
        } = self;
        let files = [own, disabled].map(|catalog| {
            let files = catalog.files().iter();
            Vec::from_iter(files.map(|it| (&it.probe.name, it.path.as_ref().map(|_| &it.text))))
        });
        let expected = expectations.iter();
        let expected = expected.map(|it| (&it.probe, &it.key, &it.conditions, &it.control));
        let rest = format!("{playbook_files:?} {:?}", Vec::from_iter(expected));
        (files, no_discovery, exclude, params, rest)
    }

    /// The expectations for one probe. Of two for the same setting, the later one counts.
    pub fn expected(&self, probe: &str) -> Vec<&Expectation> {
        let mut own: Vec<&Expectation> = Vec::new();
        for expectation in self.expectations.iter().filter(|e| e.probe == probe) {
            own.retain(|earlier| !earlier.key.eq_ignore_ascii_case(&expectation.key));
            own.push(expectation);
        }
        own
    }
}

fn variable(host: &Host, name: &str) -> Result<Option<String>, String> {
    let found = (host.vars.get(name)).map_err(|why| format!("{name}: {why}"))?;
    match found.map(|found| found.value) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text)),
        Some(Value::Array(_) | Value::Object(_)) => Err(format!("{name} must be a single value")),
        Some(other) => Ok(Some(other.to_string())),
    }
}

fn switch(host: &Host, name: &str) -> Result<Option<bool>, String> {
    let parse = |text: String| parse_bool(&text).ok_or(format!("{name} must be true or false"));
    variable(host, name)?.map(parse).transpose()
}

/// A list of texts, or one text with commas between the items.
fn list(host: &Host, name: &str) -> Result<Vec<String>, String> {
    let found = (host.vars.get(name)).map_err(|why| format!("{name}: {why}"))?;
    match found.map(|found| found.value) {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::String(text)) => Ok(text.split(',').map(|it| it.trim().into()).collect()),
        Some(other) => {
            serde_json::from_value(other).map_err(|_| format!("{name} must be a list of texts"))
        }
    }
}
