//! Where a file stands in the history of a data set, so that two files can be put in order.

use std::fmt;
use std::hash::{BuildHasher, RandomState};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Position {
    /// Drawn when Larder starts empty or from another server's files, and kept from then on.
    pub history: u64,
    /// Grows by each byte of commands in the AOF and, while the AOF is off, by one a change.
    pub offset: u64,
}

impl Position {
    /// Starts the AOF line that gives the position of what follows it.
    pub const TAG: &str = "#larder-position:";

    pub fn new_history() -> Self {
        Self { history: RandomState::new().hash_one(()), offset: 0 }
    }

    pub fn after(self, distance: u64) -> Self {
        Self { offset: self.offset.saturating_add(distance), ..self }
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let (history, offset) = str::from_utf8(text).ok()?.trim_end().split_once(':')?;
        Some(Self { history: u64::from_str_radix(history, 16).ok()?, offset: offset.parse().ok()? })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:016x}:{}", self.history, self.offset)
    }
}
