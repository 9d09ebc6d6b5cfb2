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
            let name = &words[0];
            let problem = match User::new(name, table, config).with_rules(
                table,
                config,
                words[1..].iter().map(Vec::as_slice),
            ) {
                _ if has_space(name) => "Usernames can't contain spaces or null characters".into(),
                _ if users.contains_key(name) => {
                    format!(
                        "Duplicate user '{}' found. A user can only be defined once",
                        name.escape_ascii()
                    )
                }
                Ok(user) => {
                    users.insert(name.clone(), Arc::new(user));
                    continue;
                }
                // The rule itself may be a password, and this goes to the log.
                Err(error) => String::from_utf8_lossy(error.text())
                    .rsplit("': ")
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
            };
            return Err(format!("{place}: user '{}': {problem}.", name.escape_ascii()));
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
