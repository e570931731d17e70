//! Jinja in variables, evaluated only when a value is asked for.

mod call;
mod collections;
mod filters;
mod lookups;
mod methods;
mod objects;
mod python;
mod regexes;
mod rewrite;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Object;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior, Value};
use serde_json::Value as Json;

use super::graph::HostId;
use super::secrets::is_secret_name;
use super::value::Value as Written;
use super::vars::Store;
use call::invalid;
pub use objects::MAGIC;
use objects::{Container, Omit};

/// How many templates may refer to each other in a row.
const MAX_DEPTH: usize = 24;
/// How many templates one variable may need.
const MAX_TEMPLATES: usize = 200_000;
const MAX_OUTPUT_BYTES: usize = 4 << 20;
/// The name under which a template's context holds itself.
const FRAME: &str = "_confgap_frame";

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut env = Environment::new();
    let mut syntax = SyntaxConfig::builder();
    let syntax = syntax.trim_blocks(true).build();
    env.set_syntax(syntax.expect("the default delimiters are valid"));
    env.set_debug(false);
    env.set_undefined_behavior(UndefinedBehavior::Strict);
    env.set_auto_escape_callback(|_| AutoEscape::None);
    env.set_formatter(|out, state, value| Ok(out.write_str(&Frame::of(state)?.emit(value)?)?));
    env.set_unknown_method_callback(methods::call);
    env.remove_global("debug");
    rewrite::register(&mut env);
    filters::register(&mut env);
    collections::register(&mut env);
    regexes::register(&mut env);
    lookups::register(&mut env);
    env
});

/// A host's variables, as one evaluation sees them.
#[derive(Clone)]
pub struct Scope {
    run: Arc<Run>,
    host: HostId,
    depth: usize,
    /// The text being evaluated comes from a vault, so no part of it may be in a message.
    sealed: bool,
}

/// What the templates behind one value share.
struct Run {
    store: Arc<Store>,
    templates: AtomicUsize,
    saw_secret: AtomicBool,
    /// The last name that was found undefined.
    missing: Mutex<Option<String>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Scope {
    pub fn new(store: &Arc<Store>, host: HostId) -> Self {
        let run = Run {
            store: store.clone(),
            templates: AtomicUsize::new(0),
            saw_secret: AtomicBool::new(false),
            missing: Mutex::new(None),
        };
        Self {
            run: Arc::new(run),
            host,
            depth: 0,
            sealed: false,
        }
    }

    /// `None` if the variable is not set, or is `omit`.
    pub fn variable_as_json(&self, name: &str) -> Result<Option<Json>, String> {
        let value = self.variable(name).filter(|value| !Omit::is(value));
        let json = value.as_ref().map(python::to_json).transpose();
        json.map_err(|error| self.explain(&error))
    }

    pub fn render_as_text(&self, template: &str) -> Result<String, String> {
        let text = self
            .render(template)
            .and_then(|value| match value.is_none() {
                true => Ok(String::new()),
                false => python::text(&value),
            });
        text.map_err(|error| self.explain(&error))
    }

    /// Whether anything evaluated so far was built from a secret.
    pub fn saw_secret(&self) -> bool {
        self.run.saw_secret.load(Relaxed)
    }

    fn note_secret(&self, is_secret: bool) {
        self.run.saw_secret.fetch_or(is_secret, Relaxed);
    }

    fn note_missing(&self, name: impl FnOnce() -> String) {
        *locked(&self.run.missing) = (!self.sealed).then(name);
    }

    fn store(&self) -> &Store {
        &self.run.store
    }

    fn explain(&self, error: &Error) -> String {
        match (error.kind(), error.detail()) {
            (ErrorKind::UndefinedError, _) => match locked(&self.run.missing).as_ref() {
                Some(name) => format!("`{name}` is undefined"),
                None => "a template uses an undefined value".to_owned(),
            },
            (call::OWN_ERROR, Some(detail)) => detail.to_owned(),
            (kind, Some(detail)) if !self.saw_secret() => format!("{kind} in a template: {detail}"),
            (kind, _) => format!("{kind} in a template"),
        }
    }

    /// A failure is returned as a value, and is raised where that value is used.
    fn variable(&self, name: &str) -> Option<Value> {
        if let Some(value) = objects::magic(self, name) {
            return Some(value);
        }
        let var = match self.store().lookup(self.host, name) {
            Ok(Some(var)) => var,
            Ok(None) => return objects::fallback(self, name),
            Err(error) => return Some(invalid(error.to_string()).into()),
        };
        self.note_secret(var.origin.encrypted || is_secret_name(name));
        let sealed = var.origin.encrypted;
        Some(
            Self {
                sealed,
                ..self.clone()
            }
            .evaluate(&var.value),
        )
    }

    fn evaluate(&self, written: &Written) -> Value {
        let evaluated = match written {
            Written::Null => Ok(Value::from(())),
            Written::Bool(flag) => Ok(Value::from(*flag)),
            Written::Int(number) => Ok(python::int(*number)),
            Written::Float(number) => Ok(Value::from(*number)),
            Written::Literal(text) => Ok(Value::from(text)),
            Written::Str(text) => self.render(text),
            Written::Vault(encrypted) => {
                self.note_secret(true);
                let text = encrypted.open(&self.store().vault);
                text.map(Value::from).map_err(invalid)
            }
            Written::List(_) | Written::Map(_) => Ok(Container::value(self, written)),
        };
        evaluated.unwrap_or_else(|error| match error.kind() {
            ErrorKind::UndefinedError => Value::UNDEFINED,
            kind if self.sealed => invalid(format!("{kind} in a template in a vault")).into(),
            _ => error.into(),
        })
    }

    /// As in Ansible, a template that is one expression keeps that expression's type.
    fn render(&self, template: &str) -> Result<Value, Error> {
        if !["{{", "{%", "{#"]
            .iter()
            .any(|open| template.contains(open))
        {
            return Ok(Value::from(template));
        }
        if self.depth >= MAX_DEPTH {
            let cause =
                format!("variables refer to each other in a loop, or over {MAX_DEPTH} deep");
            return Err(invalid(cause));
        }
        if self.run.templates.fetch_add(1, Relaxed) >= MAX_TEMPLATES {
            return Err(invalid(format!(
                "over the limit of {MAX_TEMPLATES} templates"
            )));
        }
        let scope = Self {
            depth: self.depth + 1,
            ..self.clone()
        };
        // Most templates only name another variable, which needs no compiling.
        if let Some(value) = lone_name(template).and_then(|name| scope.variable(name)) {
            return python::checked(value);
        }
        let frame = Arc::new(Frame {
            scope,
            emitted: Mutex::default(),
        });
        let context = Value::from_dyn_object(frame.clone());
        let mut text = ENVIRONMENT.render_str(&rewrite::template(template), context)?;
        let emitted = std::mem::take(&mut *locked(&frame.emitted));
        match emitted.last {
            None if text.is_empty() => return Ok(Value::from(())),
            Some((value, alone))
                if alone == text && emitted.count == 1 && value.as_str().is_none() =>
            {
                return Ok(value);
            }
            _ => {}
        }
        let breaks = |text: &str| text.len() - text.trim_end_matches('\n').len();
        text += &"\n".repeat(breaks(template).saturating_sub(breaks(&text)));
        Ok(Value::from(text))
    }
}

/// The name in `{{ name }}`.
fn lone_name(template: &str) -> Option<&str> {
    const CONSTANTS: [&str; 6] = ["true", "True", "false", "False", "none", "None"];
    let name = template
        .strip_prefix("{{")?
        .strip_suffix("}}")?
        .trim_ascii();
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    (is_name && !CONSTANTS.contains(&name)).then_some(name)
}

/// The context of one template.
struct Frame {
    scope: Scope,
    emitted: Mutex<Emitted>,
}

#[derive(Default)]
struct Emitted {
    count: usize,
    bytes: usize,
    last: Option<(Value, String)>,
}

impl Frame {
    fn of(state: &State) -> Result<Arc<Self>, Error> {
        let frame = state
            .lookup(FRAME)
            .and_then(|frame| frame.downcast_object());
        frame.ok_or_else(|| invalid(format!("{FRAME} is a reserved name")))
    }

    /// The text for a `{{ }}`.
    fn emit(&self, value: &Value) -> Result<String, Error> {
        if value.is_none() {
            return Ok(String::new());
        }
        // Only `a if b` without an `else` gets here undefined.
        let text = match Omit::is(value) || value.is_undefined() {
            true => String::new(),
            false => python::text(value)?,
        };
        let mut emitted = locked(&self.emitted);
        emitted.count += 1;
        emitted.bytes += text.len();
        if emitted.bytes > MAX_OUTPUT_BYTES {
            let limit = MAX_OUTPUT_BYTES >> 20;
            return Err(invalid(format!(
                "a template's result is over the limit of {limit} MiB"
            )));
        }
        emitted.last = Some((value.clone(), text.clone()));
        Ok(text)
    }
}

impl std::fmt::Debug for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Frame")
    }
}

impl Object for Frame {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str()? {
            FRAME => Some(Value::from_dyn_object(self.clone())),
            rewrite::ITEM => None,
            name => self.scope.variable(name).or_else(|| {
                if !ENVIRONMENT.globals().any(|(global, _)| global == name) {
                    self.scope.note_missing(|| name.to_owned());
                }
                None
            }),
        }
    }
}
