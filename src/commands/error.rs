//! Error replies.

use std::borrow::Cow;

pub use crate::script::until_zero;

use crate::keyspace::{Busy, WrongType};

pub type Outcome<T = ()> = Result<T, CommandError>;

/// The text of an error reply, from its code on. A handler that returns one has whatever it wrote
/// to the reply taken back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandError(Cow<'static, [u8]>);

pub const SYNTAX: CommandError = error("ERR syntax error");
pub const NOT_INTEGER: CommandError = error("ERR value is not an integer or out of range");
pub const NOT_FLOAT: CommandError = error("ERR value is not a valid float");
pub const NOT_POSITIVE: CommandError = error("ERR value is out of range, must be positive");
pub const OVERFLOW: CommandError = error("ERR increment or decrement would overflow");
pub const NO_SUCH_KEY: CommandError = error("ERR no such key");
pub const WRONG_TYPE: CommandError =
    error("WRONGTYPE Operation against a key holding the wrong kind of value");
pub const OUT_OF_MEMORY: CommandError =
    error("OOM command not allowed when used memory > 'maxmemory'.");
pub const STILL_LOADING: CommandError = error("LOADING Redis is loading the dataset in memory");
pub const BUSY: CommandError =
    error("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.");

pub const DEMOTED: CommandError = error(
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
);

pub const fn error(text: &'static str) -> CommandError {
    CommandError(Cow::Borrowed(text.as_bytes()))
}

impl CommandError {
    /// An error that quotes a client's word, which like Redis it cuts at a zero byte.
    pub fn quoting(before: &str, word: &[u8], after: &str) -> Self {
        [before.as_bytes(), until_zero(word), after.as_bytes()].concat().into()
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for CommandError {
    fn from(text: Vec<u8>) -> Self {
        Self(text.into())
    }
}

impl From<String> for CommandError {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<WrongType> for CommandError {
    fn from(_: WrongType) -> Self {
        WRONG_TYPE
    }
}

impl From<Busy> for CommandError {
    fn from(_: Busy) -> Self {
        BUSY
    }
}
