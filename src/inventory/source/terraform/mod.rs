//! Takes a Terraform or OpenTofu state file, `show -json` or `output -json`, and adds its hosts to
//! the graph. A state holds many secrets, so only hosts and their variables leave this module, and
//! no error quotes a value.

mod output;
mod resources;

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::inventory::document::Document;
use crate::inventory::graph::Graph;
use crate::inventory::value::Origin;
use resources::is_empty;

const SHOW_JSON: &str = "pass what `terraform show -json` or `tofu show -json` prints";

/// Whether the document is Terraform's, even if it is truncated or has no hosts.
/// Read as YAML or INI, its text could end up in a host's name or in an error.
pub fn is_terraform(document: &Document) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        let numbers = r#"("(version|serial)"\s*:\s*\d+\s*,\s*)*"#;
        let state = r#""(format_version|terraform_version|lineage)"\s*:\s*""#;
        let backend = r#""backend"\s*:\s*\{\s*"type""#;
        let outputs = r#""[^"]+"\s*:\s*\{\s*"sensitive"\s*:\s*(true|false)"#;
        let sorted = r#""(check_results|encrypted_data|encryption_version)"\s*:\s*[\["n]"#;
        let pattern = format!(r"^\s*\{{\s*{numbers}({state}|{backend}|{outputs}|{sorted})");
        Regex::new(&pattern).expect("a valid pattern")
    });
    let start = String::from_utf8_lossy(&document.bytes[..document.bytes.len().min(1024)]);
    document.origin.name.ends_with(".tfstate")
        || is_saved_plan(document)
        || (start.trim_start().starts_with('{')
            && (START.is_match(&start) || has_reordered_keys(document)))
}

/// A tool such as `jq` may have put the keys in another order.
fn has_reordered_keys(document: &Document) -> bool {
    let mentions = |key: &str| memchr::memmem::find(&document.bytes, key.as_bytes()).is_some();
    let marks = ["terraform_version", "encrypted_data"];
    (marks.into_iter().any(mentions) || mentions(r#""sensitive""#))
        && parse(document)
            .is_ok_and(|root| marks.iter().any(|key| root[key].is_string()) || lists_outputs(&root))
}

fn lists_outputs(root: &Json) -> bool {
    let is_output = |it: &Json| it["sensitive"].is_boolean() && it.get("value").is_some();
    (root.as_object()).is_some_and(|entries| entries.values().all(is_output))
}

fn is_saved_plan(document: &Document) -> bool {
    let first_name = document.bytes.get(30..36);
    document.bytes.starts_with(b"PK\x03\x04") && first_name == Some(b"tfplan")
}

/// Reads the output called `name`, or else the `ansible_host` and `ansible_group` resources.
pub fn read(document: &Document, name: Option<&str>, graph: &mut Graph) -> Result<()> {
    let origin = &document.origin;
    let root = parse(document)?;
    let kind = JsonFormat::of(&root, origin)?;
    if let Some(name) = name {
        let outputs = match kind {
            JsonFormat::State => &root["outputs"],
            JsonFormat::ShowJson => &root["values"]["outputs"],
            JsonFormat::Outputs => &root,
            JsonFormat::Value => {
                let error = origin.error("is neither a state nor a list of outputs");
                let hint = format!("leave out #{name} after `terraform output -json NAME`");
                return Err(error.hint(hint));
            }
        };
        let found = (outputs.get(name)).ok_or_else(|| no_output(name, outputs, origin))?;
        let origin = Origin {
            encrypted: origin.encrypted || found["sensitive"] == true,
            ..Origin::new(&format!("{origin}#{name}"))
        };
        return output::read(&found["value"], &origin, graph);
    }
    let found = match kind {
        JsonFormat::State => resources::in_state(&root),
        JsonFormat::ShowJson => resources::in_show_json(&root["values"]["root_module"]),
        JsonFormat::Outputs => return Err(origin.error("lists outputs").hint(NAME_THE_OUTPUT)),
        JsonFormat::Value => return output::read(&root, origin, graph),
    };
    if !found.iter().any(|instance| instance.is_host) {
        let error = origin.error("has no ansible_host resource");
        return Err(error.hint(NAME_THE_OUTPUT));
    }
    found.iter().try_for_each(|it| it.add(origin, graph))
}

const NAME_THE_OUTPUT: &str =
    "name the output that holds the hosts: -i 'FILE#OUTPUT', or -i '-#OUTPUT'";

fn parse(document: &Document) -> Result<Json> {
    let origin = &document.origin;
    if is_saved_plan(document) {
        return Err(plan_error(origin));
    }
    let text = document.text()?;
    if text.trim().is_empty() {
        let hint = "apply first, or check the command that was to write it";
        return Err(origin.error("is empty").hint(hint));
    }
    // serde_json's syntax errors quote no part of the text.
    serde_json::from_str(&text).map_err(|error| match error.is_eof() {
        true => origin.error("is JSON that is cut short"),
        false => (origin.error(format!("is not JSON: {error}"))).hint(SHOW_JSON),
    })
}

fn plan_error(origin: &Origin) -> Error {
    let error = origin.error("is a plan, whose hosts need not exist yet");
    error.hint(format!("{SHOW_JSON} when it is given no plan file"))
}

#[derive(Clone, Copy)]
enum JsonFormat {
    /// A state file, or `state pull`.
    State,
    /// `show -json`
    ShowJson,
    /// `output -json`
    Outputs,
    /// `output -json NAME`
    Value,
}

impl JsonFormat {
    fn of(root: &Json, origin: &Origin) -> Result<Self> {
        let has = |key| root.get(key).is_some();
        let empty = || {
            let hint = "apply first, or check the folder and the workspace";
            Err(origin.error("the state is empty").hint(hint))
        };
        if root["encrypted_data"].is_string() {
            let hint = "let OpenTofu decrypt it: tofu show -json | confgap COMMAND -i -";
            return Err(origin.error("the state is encrypted").hint(hint));
        }
        if let Some(version) = root["format_version"].as_str() {
            return match version.split('.').next() {
                _ if has("planned_values") || has("resource_changes") => Err(plan_error(origin)),
                Some("0" | "1") if has("values") => Ok(Self::ShowJson),
                Some("0" | "1") => empty(),
                _ => Err(origin.error("its format_version is not 1, the one that confgap reads")),
            };
        }
        match root["version"].as_u64() {
            Some(_) if has("backend") => {
                let error = origin.error("only says where the state is kept");
                Err(error.hint(SHOW_JSON))
            }
            Some(4) if is_empty(&root["resources"]) && is_empty(&root["outputs"]) => empty(),
            Some(4) => Ok(Self::State),
            Some(version) => {
                let cause = format!("is a state of version {version}, and confgap reads version 4");
                Err(origin.error(cause).hint(SHOW_JSON))
            }
            None if has("terraform_version") => {
                Err(origin.error("is a state without a version").hint(SHOW_JSON))
            }
            None if !lists_outputs(root) => Ok(Self::Value),
            None if is_empty(root) => Err(origin.error("has no outputs and no hosts")),
            None => Ok(Self::Outputs),
        }
    }
}

/// The error for a missing output. Other outputs are private, so it names only a similar one.
fn no_output(name: &str, outputs: &Json, origin: &Origin) -> Error {
    let names = outputs.as_object().into_iter().flat_map(|all| all.keys());
    let nearest = names.map(|other| (strsim::damerau_levenshtein(name, other), other));
    let error = origin.error(format!("has no output `{name}`"));
    match nearest.min().filter(|(distance, _)| *distance <= 2) {
        Some((_, other)) => error.hint(format!("did you mean `{other}`?")),
        None => {
            error.hint("only the root module's outputs are kept; `terraform output` lists them")
        }
    }
}
