//! One set of permissions: commands, keys and channels. A user has one or more.

use std::collections::BTreeMap;

use super::user::RuleError;
use crate::commands::Args;
use crate::commands::prelude::*;
use crate::commands::table::{Listed, Table};
use crate::glob;

const READ_ACCESS: u8 = 1;
const WRITE_ACCESS: u8 = 2;
const FULL_ACCESS: u8 = READ_ACCESS | WRITE_ACCESS;

const UNKNOWN_NAME: RuleError = "Unknown command or category name in ACL";
pub const BAD_SYNTAX: RuleError = "Syntax error";

/// Why a request is refused. A later kind, or a later word, is the more telling reason.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial {
    Command,
    Key(usize),
    Channel(usize),
}

#[derive(Clone, Default)]
pub struct Selector {
    /// By command id.
    allowed: Vec<bool>,
    /// For a command that is not allowed as such, the first arguments with which it is.
    first_arguments: BTreeMap<usize, Vec<Vec<u8>>>,
    /// Whether `command_rules` start from `+@all`.
    starts_from_all: bool,
    /// As they are shown: a sign, then a name in lower case.
    command_rules: Vec<Vec<u8>>,
    all_keys: bool,
    key_patterns: Vec<(Vec<u8>, u8)>,
    all_channels: bool,
    channel_patterns: Vec<Vec<u8>>,
}

fn checked_pattern(pattern: &[u8]) -> Result<Vec<u8>, RuleError> {
    if has_space(pattern) { Err(BAD_SYNTAX) } else { Ok(pattern.to_vec()) }
}

/// Such a name could not be read back from a file of users.
pub fn has_space(name: &[u8]) -> bool {
    name.iter().any(|byte| matches!(byte, 0 | b' ' | b'\t'..=b'\r'))
}

impl Selector {
    pub fn new(table: &Table, all_channels: bool) -> Self {
        Self { allowed: vec![false; table.all().len()], all_channels, ..Self::default() }
    }

    pub fn apply(&mut self, table: &Table, rule: &[u8]) -> Result<(), RuleError> {
        match (&*rule.to_ascii_lowercase(), rule) {
            (name @ (b"allkeys" | b"~*" | b"resetkeys"), _) => {
                (self.all_keys, self.key_patterns) = (name != b"resetkeys", Vec::new())
            }
            (name @ (b"allchannels" | b"&*" | b"resetchannels"), _) => {
                (self.all_channels, self.channel_patterns) = (name != b"resetchannels", Vec::new())
            }
            (name @ (b"allcommands" | b"+@all" | b"nocommands" | b"-@all"), _) => {
                self.starts_from_all = matches!(name, b"allcommands" | b"+@all");
                self.allowed.fill(self.starts_from_all);
                self.first_arguments.clear();
                self.command_rules.clear();
            }
            (_, [b'~' | b'%', ..]) => self.add_key_pattern(rule)?,
            (_, [b'&', ..]) if self.all_channels => {
                return Err("Adding a pattern after the * pattern (or the 'allchannels' flag) \
                    is not valid and does not have any effect. Try 'resetchannels' to \
                    start with an empty list of channels");
            }
            (_, [b'&', pattern @ ..]) => {
                let pattern = checked_pattern(pattern)?;
                self.channel_patterns
                    .extend((!self.channel_patterns.contains(&pattern)).then_some(pattern));
            }
            (lower @ [b'+' | b'-', ..], _) => self.add_command_rule(table, lower)?,
            _ => return Err(BAD_SYNTAX),
        }
        Ok(())
    }

    fn add_key_pattern(&mut self, rule: &[u8]) -> Result<(), RuleError> {
        if self.all_keys {
            return Err("Adding a pattern after the * pattern (or the 'allkeys' flag) is \
                not valid and does not have any effect. Try 'resetkeys' to \
                start with an empty list of patterns");
        }
        let tilde = memchr::memchr(b'~', rule).unwrap_or(rule.len());
        let access = match &*rule[..tilde].to_ascii_uppercase() {
            b"%R" => READ_ACCESS,
            b"%W" => WRITE_ACCESS,
            b"" | b"%RW" | b"%WR" => FULL_ACCESS,
            _ => return Err(BAD_SYNTAX),
        };
        let pattern = checked_pattern(rule.get(tilde + 1..).unwrap_or_default())?;
        match self.key_patterns.iter_mut().find(|(known, _)| *known == pattern) {
            Some((_, known)) => *known |= access,
            None => self.key_patterns.push((pattern, access)),
        }
        Ok(())
    }

    fn add_command_rule(&mut self, table: &Table, rule: &[u8]) -> Result<(), RuleError> {
        let (allows, name) = (rule[0] == b'+', &rule[1..]);
        let mut set = |commands: &mut dyn Iterator<Item = &Listed>| {
            for command in commands {
                self.allowed[command.id] = allows;
                self.first_arguments.remove(&command.id);
            }
        };
        if let Some(category) = name.strip_prefix(b"@") {
            let bit = category::named(category).ok_or(UNKNOWN_NAME)?;
            set(&mut table.all().iter().filter(|command| command.categories & bit != 0));
        } else if let Some(command) = table.by_original_name(name) {
            set(&mut [command].into_iter().chain(table.children(command)));
        } else {
            let bar = memchr::memrchr(b'|', name).filter(|_| allows).ok_or(UNKNOWN_NAME)?;
            let (command, argument) =
                (table.by_original_name(&name[..bar]).ok_or(UNKNOWN_NAME)?, &name[bar + 1..]);
            match command {
                _ if command.parent.is_some() => {
                    return Err("Allowing first-arg of a subcommand is not supported");
                }
                _ if argument.is_empty() => return Err(BAD_SYNTAX),
                _ if !command.children.is_empty() => return Err(UNKNOWN_NAME),
                _ => self
                    .first_arguments
                    .entry(command.id)
                    .or_default()
                    .push(checked_pattern(argument)?),
            }
        }
        // The new rule overrides earlier ones on the same name, or on its subcommands.
        self.command_rules
            .retain(|old| !matches!(old[1..].strip_prefix(name), Some([] | [b'|', ..])));
        self.command_rules.push(rule.to_vec());
        Ok(())
    }

    pub fn allows_everything(&self) -> bool {
        self.all_keys && self.all_channels && !self.allowed.contains(&false)
    }

    pub fn allows_command(&self, args: &Args) -> bool {
        let command = args.command();
        let is_first =
            |word: &Vec<u8>| args.try_get(1).is_some_and(|first| first.eq_ignore_ascii_case(word));
        self.allowed[command.id]
            || command.has(NO_AUTH)
            || self.first_arguments.get(&command.id).is_some_and(|words| words.iter().any(is_first))
    }

    pub fn allows_key(&self, key: &[u8], flags: KeyFlags) -> bool {
        let needed = (u8::from(flags & ACCESS != 0) * READ_ACCESS)
            | (u8::from(flags & (INSERT | UPDATE | DELETE) != 0) * WRITE_ACCESS);
        self.all_keys
            || self
                .key_patterns
                .iter()
                .any(|(pattern, access)| access & needed == needed && glob::matches(pattern, key))
    }

    pub fn may_read_any_key(&self) -> bool {
        self.all_keys
            || self
                .key_patterns
                .iter()
                .any(|(pattern, access)| pattern == b"*" && access & READ_ACCESS != 0)
    }

    /// A pattern may be subscribed to only if it is one of the allowed patterns itself.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        self.all_channels
            || self.channel_patterns.iter().any(|allowed| {
                if is_pattern { allowed == name } else { glob::matches(allowed, name) }
            })
    }

    pub fn check(&self, args: &Args) -> Result<(), Denial> {
        if !self.allows_command(args) {
            return Err(Denial::Command);
        }
        let (command, mut denied_key) = (args.command(), None);
        if !self.all_keys {
            command.visit_keys(args, |index, flags| {
                denied_key = denied_key
                    .or((flags & NOT_KEY == 0 && !self.allows_key(args.get(index), flags))
                        .then_some(index));
            });
        }
        let mut channels = match command.name {
            _ if !command.has(PUBSUB) => 0..0,
            "publish" | "spublish" => 1..2,
            "subscribe" | "ssubscribe" | "psubscribe" => 1..args.len(),
            _ => 0..0,
        };
        let denied_channel = channels
            .find(|&index| !self.allows_channel(args.get(index), command.name == "psubscribe"));
        denied_key.map(Denial::Key).or(denied_channel.map(Denial::Channel)).map_or(Ok(()), Err)
    }

    pub fn command_rules(&self) -> Vec<Vec<u8>> {
        [if self.starts_from_all { b"+@all" } else { b"-@all" }.to_vec()]
            .into_iter()
            .chain(self.command_rules.clone())
            .collect()
    }

    pub fn key_rules(&self) -> Vec<Vec<u8>> {
        let rule = |(pattern, access): &(Vec<u8>, u8)| {
            [[&b""[..], b"%R~", b"%W~", b"~"][usize::from(*access)], pattern].concat()
        };
        if self.all_keys {
            vec![b"~*".to_vec()]
        } else {
            self.key_patterns.iter().map(rule).collect()
        }
    }

    pub fn channel_rules(&self) -> Vec<Vec<u8>> {
        if self.all_channels {
            vec![b"&*".to_vec()]
        } else {
            self.channel_patterns.iter().map(|pattern| [b"&", &pattern[..]].concat()).collect()
        }
    }

    /// The rules that make this selector from a new one.
    pub fn rules(&self) -> Vec<Vec<u8>> {
        let reset = (!self.all_channels).then(|| b"resetchannels".to_vec());
        [self.key_rules(), reset.into_iter().collect(), self.channel_rules(), self.command_rules()]
            .concat()
    }
}
