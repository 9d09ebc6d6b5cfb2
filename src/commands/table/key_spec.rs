//! Where a command's keys are, and what it does to them, in the terms of Redis's key specs.

use std::iter::StepBy;
use std::ops::Range;

use crate::commands::Args;

pub type KeyFlags = u16;

pub mod key_flag {
    super::super::command::bits! {
        super::KeyFlags, KEY_FLAG_NAMES:
        RO "RO",
        RW "RW",
        OW "OW",
        RM "RM",
        ACCESS "access",
        UPDATE "update",
        INSERT "insert",
        DELETE "delete",
        NOT_KEY "not_key",
        INCOMPLETE "incomplete",
        VARIABLE_FLAGS "variable_flags",
    }
}

#[derive(Clone, Copy)]
pub enum Begin {
    Index(usize),
    /// After a keyword, which is looked for from a position: backwards if that is negative.
    Keyword(&'static str, isize),
    Unknown,
}

#[derive(Clone, Copy)]
pub enum Find {
    /// Up to `last` words past the beginning, or from the end if negative. A `limit` of 2 takes
    /// only the first half of those.
    Range {
        last: isize,
        step: usize,
        limit: usize,
    },
    /// The beginning holds the number of keys, which follow it.
    Counted {
        step: usize,
    },
    Unknown,
}

#[derive(Clone, Copy)]
pub struct KeySpec {
    pub begin: Begin,
    pub find: Find,
    pub flags: KeyFlags,
}

impl KeySpec {
    pub const fn at(index: usize, flags: KeyFlags) -> Self {
        Self::range(index, 0, 1, flags)
    }

    /// Every word from `index` on.
    pub const fn all_from(index: usize, flags: KeyFlags) -> Self {
        Self::range(index, -1, 1, flags)
    }

    pub const fn range(index: usize, last: isize, step: usize, flags: KeyFlags) -> Self {
        Self { begin: Begin::Index(index), find: Find::Range { last, step, limit: 0 }, flags }
    }

    /// `numkeys key...`, with `numkeys` at `index`.
    pub const fn counted(index: usize, flags: KeyFlags) -> Self {
        Self { begin: Begin::Index(index), find: Find::Counted { step: 1 }, flags }
    }

    /// One key after a keyword. Without a key finder, such a command roams.
    pub const fn after(keyword: &'static str, from: isize, flags: KeyFlags) -> Self {
        Self { begin: Begin::Keyword(keyword, from), ..Self::at(0, flags) }
    }

    pub const fn unknown(flags: KeyFlags) -> Self {
        Self { begin: Begin::Unknown, find: Find::Unknown, flags }
    }

    pub const fn finding(self, find: Find) -> Self {
        Self { find, ..self }
    }

    /// The positions of the keys, or `None` if the request is malformed.
    pub fn positions(&self, args: &Args) -> Option<StepBy<Range<usize>>> {
        let len = args.len();
        let none = Some((0..0).step_by(1));
        let first = match self.begin {
            Begin::Index(index) => index,
            Begin::Keyword(keyword, from) => {
                let is_keyword =
                    |&index: &usize| args.get(index).eq_ignore_ascii_case(keyword.as_bytes());
                let found = match usize::try_from(from) {
                    Ok(from) => (from..len - 1).find(is_keyword),
                    Err(_) => (1..=len.saturating_add_signed(from)).rfind(is_keyword),
                };
                let Some(index) = found else { return none };
                index + 1
            }
            Begin::Unknown => return none,
        };
        let (range, step) = match self.find {
            Find::Range { last: last @ 0.., step, .. } => (first..first + last as usize + 1, step),
            Find::Range { last, step, limit } => (
                first
                    ..(first + len.checked_sub(first)? / limit.max(1))
                        .checked_add_signed(last + 1)?,
                step,
            ),
            Find::Counted { step } => {
                let count = usize::try_from(larder_resp::parse_int(args.try_get(first)?)?).ok()?;
                (first + 1..count.checked_mul(step)?.checked_add(first + 1)?, step)
            }
            Find::Unknown => return none,
        };
        (range.end <= len).then(|| range.step_by(step))
    }
}
