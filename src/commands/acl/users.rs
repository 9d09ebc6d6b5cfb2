//! All users, and the files that they come from.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use super::selector::has_space;
use super::user::User;
use crate::commands::table::Table;
use crate::config::{self, Config};

pub const DEFAULT: &[u8] = b"default";

/// By name. There is always a default user.
pub struct Users(pub BTreeMap<Vec<u8>, Arc<User>>);

/// The default user that `requirepass` alone gives.
pub fn undeclared_default(table: &Table, config: &Config) -> User {
    let rules = ["on", "allkeys", "allchannels", "allcommands"].into_iter().map(str::as_bytes);
    let mut user = User::new(DEFAULT, table, config)
        .with_rules(table, config, rules)
        .expect("these rules are valid");
    user.require_password(&config.requirepass);
    user
}

impl Users {
    /// The users that `requirepass`, `user` lines and `aclfile` give.
    pub fn configured(table: &Table, config: &Config) -> Result<Self, String> {
        match &config.aclfile {
            None => Self::declared(
                table,
                config,
                config.users.iter().map(|words| ("In a user directive".into(), words.clone())),
            ),
            Some(path) if config.users.is_empty() => {
                Self::from_file(table, config, &config.dir.join(path))
            }
            Some(_) => Err("Users are declared both in the configuration file and \
                by aclfile. Use only one of the two."
                .into()),
        }
    }

    fn from_file(table: &Table, config: &Config, path: &Path) -> Result<Self, String> {
        let text = File::open(path).and_then(config::read_text).map_err(|cause| {
            format!("Error loading ACLs, opening file '{}': {cause}", path.display())
        })?;
        let mut declarations = Vec::new();
        for (index, line) in config::lines(&text).enumerate() {
            let place = format!("{}:{}", path.display(), index + 1);
            let mut words = line
                .split(u8::is_ascii_whitespace)
                .filter(|word| !word.is_empty())
                .map(<[u8]>::to_vec)
                .peekable();
            match (words.next(), words.peek()) {
                (None, _) => {}
                (Some(first), _) if first.starts_with(b"#") => {}
                (Some(first), Some(_)) if first.eq_ignore_ascii_case(b"user") => {
                    declarations.push((place, words.collect()))
                }
                _ => {
                    return Err(format!(
                        "{place} should start with user keyword followed by the username."
                    ));
                }
            }
        }
        Self::declared(table, config, declarations.into_iter())
    }

    /// Each declaration is where it stands, and a name followed by rules.
    fn declared(
        table: &Table,
        config: &Config,
        declarations: impl Iterator<Item = (String, Vec<Vec<u8>>)>,
    ) -> Result<Self, String> {
        let mut users = BTreeMap::new();
        for (place, words) in declarations {
            let (name, rules) = (&words[0], words[1..].iter().map(Vec::as_slice));
            let refuse =
                |problem: &str| format!("{place}: user '{}': {problem}.", name.escape_ascii());
            if has_space(name) {
                return Err(refuse("Usernames can't contain spaces or null characters"));
            }
            let user = User::new(name, table, config).with_rules(table, config, rules);
            let user = user.map_err(|fault| refuse(&fault.discreetly()))?;
            if users.insert(name.clone(), Arc::new(user)).is_some() {
                return Err(refuse("Duplicate user found. A user can only be defined once"));
            }
        }
        if !users.contains_key(DEFAULT) {
            users.insert(DEFAULT.into(), Arc::new(undeclared_default(table, config)));
        }
        Ok(Self(users))
    }

    pub fn default_user(&self) -> &Arc<User> {
        &self.0[DEFAULT]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::FAMILIES;

    fn load(file: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("users.acl");
        std::fs::write(&path, file).unwrap();
        let config = Config { aclfile: Some(path), ..Config::default() };
        let users = Users::configured(&Table::new(FAMILIES, &[]).unwrap(), &config)?;
        Ok(users.0.values().map(|user| user.line()).collect())
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = load(b"user ann on >pw (+get ~a)\n").unwrap();
        let text = "\u{feff}# ours\r\n\r\nUSER\tann  ON >pw (+GET ~a)";
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!([load(text.as_bytes()).unwrap(), load(&wide).unwrap()], [clean.clone(), clean]);
    }

    #[test]
    fn a_bad_rule_is_placed_but_not_shown() {
        let error = load(b"\nuser ann on hunter2").unwrap_err();
        assert!(error.ends_with("users.acl:2: user 'ann': rule 2: Syntax error."), "{error}");
    }
}
