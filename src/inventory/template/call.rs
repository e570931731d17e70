//! The arguments of a filter, test or lookup, which Python lets be given by place or by name.

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, Value};

use super::python;

/// Marks the errors raised here, whose text never holds a value and so can always be shown.
pub const OWN_ERROR: ErrorKind = ErrorKind::EvalBlock;

pub fn invalid(cause: impl Into<String>) -> Error {
    Error::new(OWN_ERROR, cause.into())
}

pub type Filter = fn(&Call) -> Result<Value, Error>;
pub type Test = fn(&Call) -> Result<bool, Error>;

pub struct Call {
    /// The first is the value that is filtered or tested.
    pub positional: Vec<Value>,
    named: Option<Kwargs>,
}

impl Call {
    pub fn new(mut positional: Vec<Value>) -> Result<Self, Error> {
        let named = positional.pop_if(|last| last.is_kwargs());
        let named = named.map(Kwargs::try_from).transpose()?;
        Ok(Self { positional, named })
    }

    /// Runs `body`, and refuses a named argument that it did not read.
    pub fn run<T>(&self, body: impl FnOnce(&Self) -> Result<T, Error>) -> Result<T, Error> {
        let result = body(self)?;
        self.named.iter().try_for_each(Kwargs::assert_all_used)?;
        Ok(result)
    }

    /// The argument as it is, even if it is undefined.
    pub fn raw(&self, place: usize, name: &str) -> Option<Value> {
        let named = self.named.as_ref().filter(|named| named.has(name));
        let named = named.and_then(|named| named.get::<Value>(name).ok());
        named.or_else(|| self.positional.get(place).cloned())
    }

    /// An argument that may be left out or be none.
    pub fn optional(&self, place: usize, name: &str) -> Result<Option<Value>, Error> {
        let value = self.raw(place, name).filter(|value| !value.is_none());
        value.map(python::checked).transpose()
    }

    pub fn value(&self, place: usize, name: &str) -> Result<Value, Error> {
        let missing = || invalid(format!("the argument `{name}` is missing"));
        python::checked(self.raw(place, name).ok_or_else(missing)?)
    }

    pub fn input(&self) -> Result<Value, Error> {
        self.value(0, "value")
    }

    pub fn input_text(&self) -> Result<String, Error> {
        python::text(&self.input()?)
    }

    pub fn text(&self, place: usize, name: &str) -> Result<String, Error> {
        python::text(&self.value(place, name)?)
    }

    pub fn optional_text(&self, place: usize, name: &str) -> Result<Option<String>, Error> {
        self.optional(place, name)?
            .as_ref()
            .map(python::text)
            .transpose()
    }

    pub fn number(&self, place: usize, name: &str) -> Result<Option<i64>, Error> {
        self.optional(place, name)?.map(i64::try_from).transpose()
    }

    pub fn flag(&self, place: usize, name: &str) -> Result<bool, Error> {
        Ok(self.optional(place, name)?.is_some_and(|v| v.is_true()))
    }

    /// The positional arguments after the input.
    pub fn rest(&self) -> &[Value] {
        self.positional.get(1..).unwrap_or_default()
    }
}

/// The place of an argument that can only be named.
pub const NAMED: usize = usize::MAX;

pub fn add_filters(env: &mut Environment, filters: &[(&'static str, Filter)]) {
    for &(name, filter) in filters {
        env.add_filter(name, move |args: Rest<ValueOrKwargs>| {
            Call::new(args.into_values())?.run(filter)
        });
    }
}

pub fn add_tests(env: &mut Environment, tests: &[(&'static str, Test)]) {
    for &(name, test) in tests {
        env.add_test(name, move |args: Rest<ValueOrKwargs>| {
            Call::new(args.into_values())?.run(test)
        });
    }
}
