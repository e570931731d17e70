//! The queries for a MySQL or MariaDB server. Takes their output, and gives the variables.

use std::collections::BTreeMap;

use super::result::Failure;

/// Every known version has several hundred.
const FEWEST_VARIABLES: usize = 200;

/// Each server runs only the statements in its own kind of comment. Rows are a tag, then the name,
/// value, origin and default.
pub const QUERIES: &str = "\
select 'server', 'version', @@version, null, null;
/*M!100100 select 'variable', variable_name, global_value, global_value_origin, default_value
 from information_schema.system_variables where variable_scope <> 'SESSION ONLY' */;
/*!80000 select 'variable', variable_name, variable_value,
 if(variable_source = 'DYNAMIC' and set_user is null, 'AUTO', variable_source), null from
 performance_schema.global_variables join performance_schema.variables_info using (variable_name) */;
/*!80000 select 'persisted', variable_name, variable_value, null, null
 from performance_schema.persisted_variables */;
/*M!100500 select 'path', variable_name, global_value_path, null, null
 from information_schema.system_variables where global_value_path is not null */;
/*!80000 select 'path', variable_name, variable_path, null, null
 from performance_schema.variables_info where variable_path <> '' */;
";

/// The rows that change with each transaction. The built-in probe ignores these variables.
pub const COUNTERS: &[&str] = &[
    "variable\tGTID_BINLOG_POS\t",
    "variable\tGTID_BINLOG_STATE\t",
    "variable\tGTID_CURRENT_POS\t",
    "variable\tGTID_SLAVE_POS\t",
    "variable\tgtid_executed\t",
    "variable\tgtid_purged\t",
];

pub struct Variable<'a> {
    pub value: &'a str,
    pub origin: &'a str,
    pub default: Option<&'a str>,
}

impl Variable<'_> {
    pub fn was_set_live(&self) -> bool {
        matches!(self.origin, "SQL" | "DYNAMIC")
    }

    pub fn came_from_a_file(&self) -> bool {
        matches!(
            self.origin,
            "CONFIG" | "GLOBAL" | "SERVER" | "EXPLICIT" | "EXTRA" | "USER" | "PERSISTED"
        )
    }

    fn has_known_origin(&self) -> bool {
        let others = "AUTO COMPILED COMPILE-TIME COMMAND_LINE COMMAND-LINE ENVIRONMENT LOGIN";
        self.was_set_live()
            || self.came_from_a_file()
            || others.split(' ').any(|it| it == self.origin)
    }
}

pub fn rows<'a>(answer: &'a str, tag: &str) -> BTreeMap<String, Variable<'a>> {
    let row = |line: &'a str| {
        let fields: Vec<&str> = line.strip_prefix(tag)?.split('\t').collect();
        let ["", name, value, origin, default] = fields[..] else {
            return None;
        };
        let variable = Variable {
            value: if value == "NULL" { "" } else { value },
            origin,
            default: Some(default).filter(|default| *default != "NULL"),
        };
        Some((name.to_lowercase(), variable))
    };
    answer.lines().filter_map(row).collect()
}

/// The server's version and its global variables.
pub fn variables(answer: &str) -> Result<(&str, BTreeMap<String, Variable<'_>>), Failure> {
    let not_understood = |detail: String| Err(Failure::NotUnderstood(detail));
    let Some(version) = rows(answer, "server").get("version").map(|it| it.value) else {
        return not_understood("the client does not print the server's version".into());
    };
    let running = rows(answer, "variable");
    if running.is_empty() && (version.starts_with("5.") || version.starts_with("10.0.")) {
        return Err("this version does not report where its values come from".into());
    }
    let listed = answer.lines().filter(|it| it.starts_with("variable\t"));
    if running.len() < FEWEST_VARIABLES || running.len() < listed.count() {
        return not_understood(format!("only {} variables could be read", running.len()));
    }
    if let Some((key, variable)) = running.iter().find(|(_, it)| !it.has_known_origin()) {
        let origin: String = variable.origin.chars().take(20).collect();
        return not_understood(format!("{key} has the unknown origin {origin}"));
    }
    Ok((version, running))
}

/// Whether the client says that the server does not know a column, a table or the syntax.
pub fn is_unknown_query(output: &str) -> bool {
    let errors = ["ERROR 1054 ", "ERROR 1064 ", "ERROR 1109 ", "ERROR 1146 "];
    (output.lines()).any(|line| errors.iter().any(|error| line.starts_with(error)))
}
