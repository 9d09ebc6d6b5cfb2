//! What a fault does, and to which requests.

use std::time::Duration;

use crate::commands::prelude::*;
use crate::glob;

/// What clients send by themselves on connecting. A fault strikes these only by name, so that it is
/// not used up before the test's own command, and a new connection can always clear it.
const HANDSHAKE: [&str; 4] = ["auth", "hello", "client|setinfo", "client|setname"];

/// A failure for [`Server::add_fault`](crate::Server::add_fault). Unless narrowed, it strikes every
/// request until it is cleared.
///
/// ```
/// let fault = larder::Fault::error("READONLY not now").command("SET").key("user:*").times(2);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Fault {
    pub(super) effect: Effect,
    /// In lower case.
    pub(super) command: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
    pub(super) times: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Error(Vec<u8>),
    Delay(Duration),
    Drop,
    DropAfter,
}

impl Fault {
    fn of(effect: Effect) -> Self {
        Self { effect, command: None, key: None, times: None }
    }

    /// Replies with this error, whose first word is its code, and does not run the command.
    pub fn error(text: impl AsRef<[u8]>) -> Self {
        Self::of(Effect::Error(text.as_ref().to_vec()))
    }

    /// Holds the connection for this much real time, and then runs the command.
    pub fn delay(duration: Duration) -> Self {
        Self::of(Effect::Delay(duration))
    }

    /// Closes the connection, and does not run the command.
    pub fn drop() -> Self {
        Self::of(Effect::Drop)
    }

    /// Runs the command, and closes the connection with no reply.
    pub fn drop_after() -> Self {
        Self::of(Effect::DropAfter)
    }

    /// Strikes only this command, such as `GET`, `CONFIG` or `CONFIG|SET`.
    pub fn command(self, name: impl AsRef<[u8]>) -> Self {
        Self { command: Some(name.as_ref().to_ascii_lowercase()), ..self }
    }

    /// Strikes only requests with a key that matches this pattern, as for `KEYS`.
    pub fn key(self, pattern: impl AsRef<[u8]>) -> Self {
        Self { key: Some(pattern.as_ref().to_vec()), ..self }
    }

    /// Strikes this many times, and is then gone.
    pub fn times(self, count: u64) -> Self {
        Self { times: Some(count), ..self }
    }

    /// Narrows the fault by the rest of a `FAULT` request.
    pub(super) fn with_options(mut self, args: &mut Args) -> Outcome<Self> {
        while let Some(keyword) = args.keyword() {
            self = match keyword.upper() {
                b"AFTER" if self.effect == Effect::Drop => {
                    Self { effect: Effect::DropAfter, ..self }
                }
                b"COMMAND" if self.command.is_none() => self.command(args.bytes()?),
                b"KEY" if self.key.is_none() => self.key(args.bytes()?),
                b"TIMES" if self.times.is_none() => self.times(args.unsigned(NOT_POSITIVE)?),
                _ => return Err(SYNTAX),
            };
        }
        Ok(self)
    }

    /// The arguments of the `FAULT` request that would add it.
    pub(super) fn words(&self) -> Vec<Vec<u8>> {
        let mut words: Vec<Vec<u8>> = match &self.effect {
            Effect::Error(text) => vec!["ERROR".into(), text.clone()],
            Effect::Delay(duration) => {
                vec!["DELAY".into(), duration.as_millis().to_string().into()]
            }
            Effect::Drop => vec!["DROP".into()],
            Effect::DropAfter => vec!["DROP".into(), "AFTER".into()],
        };
        let times = self.times.map(|count| count.to_string().into_bytes());
        for (keyword, value) in [("COMMAND", &self.command), ("KEY", &self.key), ("TIMES", &times)]
        {
            words.extend(value.iter().flat_map(|value| [keyword.into(), value.clone()]));
        }
        words
    }

    pub(super) fn matches(&self, args: &Args) -> bool {
        let full_name = &*args.command().full_name;
        let container = full_name.split('|').next().unwrap_or(full_name);
        let is_named = match &self.command {
            Some(name) => name == full_name.as_bytes() || name == container.as_bytes(),
            None => !HANDSHAKE.contains(&full_name),
        };
        is_named
            && self.key.as_ref().is_none_or(|pattern| {
                let mut has_key = false;
                args.command().visit_keys(args, |index, _| {
                    has_key |= pattern == b"*" || glob::matches(pattern, args.get(index));
                });
                has_key
            })
    }
}
