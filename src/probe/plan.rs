//! Which probes run on one host, and with what, going by its inventory variables.

use std::collections::HashMap;

use serde_json::Value;

use super::{Catalog, Probe};
use crate::model::{Expectation, Host};

pub struct Plan<'a> {
    pub probes: Vec<&'a Probe>,
    pub disabled: Vec<String>,
    /// By probe and variable.
    params: HashMap<(&'a str, &'a str), String>,
    expectations: Vec<&'a Expectation>,
}

impl<'a> Plan<'a> {
    /// `expectations` are those that hold for the host; of two for one setting the later counts.
    /// `Err` names a variable that cannot be used.
    pub fn new(
        catalog: &'a Catalog,
        host: &Host,
        expectations: Vec<&'a Expectation>,
    ) -> Result<Self, String> {
        let mut plan = Self {
            probes: Vec::new(),
            disabled: Vec::new(),
            params: HashMap::new(),
            expectations,
        };
        for probe in catalog.probes() {
            let variable = |name: &str| {
                let name = format!("confgap_{}_{name}", probe.name.replace('-', "_"));
                let Some(found) = host
                    .vars
                    .get(&name)
                    .map_err(|why| format!("{name}: {why}"))?
                else {
                    return Ok(None);
                };
                match found.value {
                    Value::Null => Ok(None),
                    Value::String(text) => Ok(Some((text, name))),
                    Value::Array(_) | Value::Object(_) => {
                        Err(format!("{name} must be a single value"))
                    }
                    other => Ok(Some((other.to_string(), name))),
                }
            };
            let enabled = match variable("enabled")? {
                Some((text, name)) => {
                    truth(&text).ok_or(format!("{name} must be true or false"))?
                }
                None => !probe.opt_in,
            };
            if !enabled {
                plan.disabled.push(probe.name.clone());
                continue;
            }
            plan.probes.push(probe);
            for name in probe.vars.keys() {
                let given = variable(name)?.map(|(text, _)| ((&*probe.name, &**name), text));
                plan.params.extend(given);
            }
        }
        Ok(plan)
    }

    pub fn param<'s>(&'s self, probe: &'s str, name: &'s str) -> Option<&'s String> {
        let params: &HashMap<(&str, &str), String> = &self.params;
        params.get(&(probe, name))
    }

    pub fn expected(&self, probe: &str) -> Vec<&'a Expectation> {
        let mut own: Vec<&Expectation> = Vec::new();
        for &expectation in self.expectations.iter().filter(|e| e.probe == probe) {
            own.retain(|earlier| !earlier.key.eq_ignore_ascii_case(&expectation.key));
            own.push(expectation);
        }
        own
    }
}

pub fn truth(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}
