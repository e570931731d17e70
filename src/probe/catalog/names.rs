//! Takes a probe as its file states it, and works out which settings it names and which it may show.

use std::borrow::Cow;

use crate::probe::dialect::Dialect;
use crate::probe::globs::Globs;
use crate::probe::schema::Probe;

/// As the first of a probe's `secrets`, this leaves only the keys of its files.
const EVERY_SETTING: &str = "**";

/// The endings of systemd's unit names.
const UNIT_TYPES: [&str; 11] = [
    "service",
    "socket",
    "target",
    "timer",
    "path",
    "mount",
    "automount",
    "swap",
    "device",
    "slice",
    "scope",
];

/// A name without a type is that of a service, as it is for `systemctl`.
fn full_unit_name(name: &str) -> String {
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    match UNIT_TYPES.contains(&ending) || name.ends_with('*') {
        true => name.to_owned(),
        false => format!("{name}.service"),
    }
}

impl Globs {
    /// For a probe's `secrets`, whether no value may be shown.
    pub fn hides_every_value(&self) -> bool {
        self.first().is_some_and(|name| name == EVERY_SETTING)
    }

    /// The `secrets` that a probe file lists, for text that is shown even if other values are not.
    pub fn listed(&self) -> Cow<'_, Self> {
        match self.hides_every_value() {
            true => Cow::Owned(self[1..].to_vec().into()),
            false => Cow::Borrowed(self),
        }
    }
}

impl Probe {
    /// Whether differences put a section before the key that the probe's dialect gives.
    fn has_sections(&self) -> bool {
        self.dialect == Dialect::Ini || (self.dialect == Dialect::Plain && !self.show_values)
    }

    /// Whether a difference or a reading called `key` is about the setting that a user calls `name`.
    pub fn is_key(&self, key: &str, name: &str) -> bool {
        let (key, name) = (key.to_lowercase(), name.to_lowercase());
        key == name || (self.has_sections() && key.ends_with(&format!(".{name}")))
    }

    /// The settings that the probe's rules name. A pattern that is only wildcards names none.
    pub fn named_settings(&self) -> Globs {
        let (security, apply) = (&self.security, &self.apply);
        let picked_up = apply.picked_up.iter();
        let lists = [
            &security.high,
            &security.medium,
            &apply.needs_restart,
            &self.live.unread,
        ];
        let lists = (lists.into_iter()).chain(picked_up.flat_map(|p| [&p.settings, &p.except]));
        let names = lists.flat_map(|list| list.iter());
        Vec::from_iter(
            names
                .filter(|name| name.contains(char::is_alphanumeric))
                .cloned(),
        )
        .into()
    }

    /// Completes the names of units, lets a bare key match in every section, and makes every value
    /// secret unless it may be shown.
    pub(super) fn complete_names(&mut self) {
        self.unit = Vec::from_iter(self.unit.iter().map(|name| full_unit_name(name))).into();
        if self.has_sections() {
            let (security, apply, live) = (&mut self.security, &mut self.apply, &mut self.live);
            let mut lists = vec![&mut security.high, &mut security.medium, &mut self.secrets];
            lists.extend([&mut apply.needs_restart, &mut live.unread]);
            lists.extend(
                (apply.picked_up.iter_mut()).flat_map(|p| [&mut p.settings, &mut p.except]),
            );
            // A live check compares the keys that the dialect gives, and only INI has sections.
            for rule in live
                .values
                .iter_mut()
                .filter(|_| self.dialect == Dialect::Ini)
            {
                lists.extend([&mut rule.only, &mut rule.ignore, &mut rule.required]);
                lists.extend([&mut rule.sizes, &mut rule.durations, &mut rule.switches]);
                lists.extend([&mut rule.sets, &mut rule.needs_restart]);
            }
            for list in lists {
                let in_section = list.iter().map(|name| format!("*.{name}"));
                *list = Vec::from_iter(list.iter().cloned().chain(in_section)).into();
            }
        }
        if !self.show_values {
            self.secrets = [&[EVERY_SETTING.to_owned()][..], &self.secrets[..]]
                .concat()
                .into();
        }
    }
}
