//! The methods of Python's strings, lists and dictionaries that inventories use.

use minijinja::formatting::{FormatStyle, format};
use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};

use super::call::{Call, invalid};
use super::python::{self, entries, is_list, items};

/// The widest that `zfill` pads.
const MAX_WIDTH: i64 = 4096;

pub fn call(_: &mut State, value: &Value, method: &str, args: &[Value]) -> Result<Value, Error> {
    if value.is_undefined() {
        return Ok(Value::UNDEFINED);
    }
    if let (Some(text), "format") = (value.as_str(), method) {
        for arg in args {
            python::checked(arg.clone())?;
        }
        return format(FormatStyle::StrFormat, text, args).map(Value::from);
    }
    let call = Call::new(std::iter::once(value).chain(args).cloned().collect())?;
    call.run(|call| match value.as_str() {
        Some(text) => of_text(text, method, call),
        None if value.kind() == ValueKind::Map => of_mapping(value, method, call),
        None if is_list(value) => of_list(value, method, call),
        None => Err(ErrorKind::UnknownMethod.into()),
    })
}

fn of_text(text: &str, method: &str, call: &Call) -> Result<Value, Error> {
    let argument = || call.text(1, "text");
    let affixes = || match call.value(1, "prefix")? {
        several if is_list(&several) => items(&several)?.iter().map(python::text).collect(),
        one => python::text(&one).map(|one| vec![one]),
    };
    let position = |found: Option<usize>| found.map_or(-1, |at| text[..at].chars().count() as i64);
    Ok(match method {
        "lower" => text.to_lowercase().into(),
        "upper" => text.to_uppercase().into(),
        "isdigit" => (!text.is_empty() && text.chars().all(char::is_numeric)).into(),
        "startswith" => affixes()?
            .iter()
            .any(|affix| text.starts_with(affix))
            .into(),
        "endswith" => affixes()?.iter().any(|affix| text.ends_with(affix)).into(),
        "removeprefix" => text.strip_prefix(&argument()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(&argument()?).unwrap_or(text).into(),
        "find" => position(text.find(&argument()?)).into(),
        "rfind" => position(text.rfind(&argument()?)).into(),
        "count" => text.matches(&argument()?).count().into(),
        "splitlines" => text.lines().collect(),
        "split" => split(call)?,
        "rsplit" => {
            let separator = call.text(1, "sep")?;
            let parts: Vec<_> = text.rsplitn(most_parts(call)?, &separator).collect();
            parts.into_iter().rev().collect()
        }
        "partition" => {
            let separator = argument()?;
            let halves = text.split_once(&separator);
            Value::from_iter(halves.map_or([text, "", ""], |(a, b)| [a, &separator, b]))
        }
        "strip" | "lstrip" | "rstrip" => {
            let chars = call.optional_text(1, "chars")?;
            let strips = |c: char| chars.as_ref().map_or(c.is_whitespace(), |s| s.contains(c));
            Value::from(match method {
                "lstrip" => text.trim_start_matches(strips),
                "rstrip" => text.trim_end_matches(strips),
                _ => text.trim_matches(strips),
            })
        }
        "replace" => {
            let count = call
                .number(3, "count")?
                .and_then(|n| usize::try_from(n).ok());
            let (old, new) = (argument()?, call.text(2, "new")?);
            text.replacen(&old, &new, count.unwrap_or(usize::MAX))
                .into()
        }
        "join" => {
            let parts = items(&call.value(1, "iterable")?)?;
            let parts: Result<Vec<_>, _> = parts.iter().map(python::text).collect();
            parts?.join(text).into()
        }
        "zfill" => {
            let width = call.number(1, "width")?.unwrap_or(0).clamp(0, MAX_WIDTH) as usize;
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            let width = width.saturating_sub(sign.len());
            format!("{sign}{digits:0>width$}").into()
        }
        _ => return Err(ErrorKind::UnknownMethod.into()),
    })
}

fn most_parts(call: &Call) -> Result<usize, Error> {
    let splits = call
        .number(2, "maxsplit")?
        .and_then(|n| usize::try_from(n).ok());
    Ok(splits.map_or(usize::MAX, |splits| splits.saturating_add(1)))
}

pub fn split(call: &Call) -> Result<Value, Error> {
    let (text, most) = (call.input_text()?, most_parts(call)?);
    if let Some(separator) = call.optional_text(1, "sep")? {
        return match separator.is_empty() {
            true => Err(invalid("`split` cannot split at an empty text")),
            false => Ok(text.splitn(most, &separator).collect()),
        };
    }
    let (mut parts, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let halves = rest.split_once(char::is_whitespace);
        let (part, after) = halves
            .filter(|_| parts.len() + 1 < most)
            .unwrap_or((rest, ""));
        parts.push(part);
        rest = after.trim_start();
    }
    Ok(Value::from_iter(parts))
}

fn of_mapping(mapping: &Value, method: &str, call: &Call) -> Result<Value, Error> {
    Ok(match method {
        "keys" => items(mapping)?.into(),
        "values" => entries(mapping)?.into_iter().map(|(_, v)| v).collect(),
        "items" => (entries(mapping)?.into_iter())
            .map(|(k, v)| Value::from([k, v]))
            .collect(),
        "get" => {
            let key = call.value(1, "key")?;
            match mapping
                .as_object()
                .and_then(|object| object.get_value(&key))
            {
                Some(found) => python::checked(found)?,
                None => call.raw(2, "default").unwrap_or(Value::from(())),
            }
        }
        _ => return Err(ErrorKind::UnknownMethod.into()),
    })
}

fn of_list(list: &Value, method: &str, call: &Call) -> Result<Value, Error> {
    let wanted = || call.value(1, "item");
    match method {
        "index" => {
            let wanted = wanted()?;
            let place = list.try_iter()?.position(|item| item == wanted);
            place
                .map(Value::from)
                .ok_or_else(|| invalid("`index` does not find the item"))
        }
        "count" => {
            let wanted = wanted()?;
            Ok(items(list)?
                .iter()
                .filter(|item| **item == wanted)
                .count()
                .into())
        }
        _ => Err(ErrorKind::UnknownMethod.into()),
    }
}
