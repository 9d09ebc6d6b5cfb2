//! A row of the command table.

use super::{KeyFlags, KeySpec};
use crate::commands::{Args, Context, Outcome};

pub type Handler = fn(&mut Context, &mut Args) -> Outcome;

/// Lists the position and flags of each key in a request, for a command whose key specs cannot.
pub type KeyFinder = fn(&Args) -> Vec<(usize, KeyFlags)>;

/// Declares one-bit constants, and a list of those that have a name on the wire.
macro_rules! bits {
    ($type:ty, $names:ident: $($(#[$doc:meta])* $constant:ident $($name:literal)?,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Bit { $($constant,)* }
        $($(#[$doc])* pub const $constant: $type = 1 << Bit::$constant as u32;)*
        pub const $names: &[($type, &str)] = &[$($(($constant, $name),)?)*];
    };
}
pub(super) use bits;

pub type Flags = u32;

pub mod flag {
    bits! {
        super::Flags, FLAG_NAMES:
        WRITE "write",
        READONLY "readonly",
        DENY_OOM "denyoom",
        ADMIN "admin",
        PUBSUB "pubsub",
        NO_SCRIPT "noscript",
        BLOCKING "blocking",
        LOADING "loading",
        STALE "stale",
        SKIP_MONITOR "skip_monitor",
        SKIP_SLOWLOG "skip_slowlog",
        ASKING "asking",
        FAST "fast",
        NO_AUTH "no_auth",
        NO_MANDATORY_KEYS "no_mandatory_keys",
        NO_ASYNC_LOADING "no_async_loading",
        NO_MULTI "no_multi",
        /// Worked out from the key specs.
        MOVABLE_KEYS "movablekeys",
        ALLOW_BUSY "allow_busy",
        /// May reach the journal without being a write, so `CLIENT PAUSE WRITE` holds it.
        MAY_REPLICATE,
        /// Touches keys that it does not declare, or all of them.
        ROAMS,
        /// Runs at once inside `MULTI`.
        NOT_QUEUED,
        /// Allowed to a RESP2 client that has subscriptions.
        WHILE_SUBSCRIBED,
        /// As quick as a `FAST` command, and so timed as seldom.
        BRIEF,
        /// `FAST` only without more words, which can ask for any amount of work.
        OPEN_ENDED,
        /// Not one of Redis's, and so left out when `COMMAND` lists or counts.
        EXTRA,
    }
}

pub type Categories = u64;

/// ACL categories. Those that follow from a row's flags or family are added for it.
pub mod category {
    bits! {
        super::Categories, NAMES:
        KEYSPACE "keyspace",
        READ "read",
        WRITE "write",
        SET "set",
        SORTED_SET "sortedset",
        LIST "list",
        HASH "hash",
        STRING "string",
        ARRAY "array",
        BITMAP "bitmap",
        HYPERLOGLOG "hyperloglog",
        GEO "geo",
        STREAM "stream",
        PUBSUB "pubsub",
        ADMIN "admin",
        FAST "fast",
        SLOW "slow",
        BLOCKING "blocking",
        DANGEROUS "dangerous",
        CONNECTION "connection",
        TRANSACTION "transaction",
        SCRIPTING "scripting",
    }

    pub fn named(name: &[u8]) -> Option<super::Categories> {
        NAMES
            .iter()
            .find(|(_, known)| name.eq_ignore_ascii_case(known.as_bytes()))
            .map(|&(bit, _)| bit)
    }
}

/// How far into its key's value a command reads, so that it can be prefetched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Key,
    Collection,
    /// The member that the word after the key names.
    SecondWord,
    /// The member that the last word names.
    LastWord,
}

/// Commands that are documented together.
pub struct Family {
    /// The group that `COMMAND DOCS` gives.
    pub group: &'static str,
    pub categories: Categories,
    pub commands: &'static [Command],
}

#[derive(Clone, Copy)]
pub struct Command {
    pub name: &'static str,
    /// The number of words, the name among them; if negative, the least number.
    pub arity: i32,
    pub handler: Handler,
    pub flags: Flags,
    pub categories: Categories,
    pub key_finder: Option<KeyFinder>,
    pub reach: Reach,
    /// Hints for cluster clients, separated by spaces.
    pub tips: &'static str,
    pub syntax: &'static str,
    pub summary: &'static str,
    /// A `HELP` is added to these.
    pub subcommands: &'static [Command],
    key_specs: [KeySpec; 3],
    key_spec_count: usize,
}

impl Command {
    pub const fn new(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self {
            name,
            arity,
            handler,
            flags: 0,
            categories: 0,
            key_finder: None,
            reach: Reach::Key,
            tips: "",
            syntax: "",
            summary: "",
            subcommands: &[],
            key_specs: [KeySpec::unknown(0); 3],
            key_spec_count: 0,
        }
    }

    pub const fn read(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self::new(name, arity, handler).flags(flag::READONLY)
    }

    pub const fn write(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self::new(name, arity, handler).flags(flag::WRITE)
    }

    /// A name that only leads to subcommands.
    pub const fn container(name: &'static str, subcommands: &'static [Command]) -> Self {
        Self::new(name, -2, |_, args| Err(args.wrong_arity())).subcommands(subcommands)
    }

    pub const fn subcommands(self, subcommands: &'static [Command]) -> Self {
        Self { subcommands, ..self }
    }

    pub const fn flags(self, flags: Flags) -> Self {
        Self { flags: self.flags | flags, ..self }
    }

    pub const fn categories(self, categories: Categories) -> Self {
        Self { categories, ..self }
    }

    /// Declares the first argument to be a key.
    pub const fn key(self, flags: KeyFlags) -> Self {
        self.keys(KeySpec::at(1, flags))
    }

    /// Adds a key spec.
    pub const fn keys(mut self, spec: KeySpec) -> Self {
        self.key_specs[self.key_spec_count] = spec;
        self.key_spec_count += 1;
        self
    }

    pub const fn key_finder(self, finder: KeyFinder) -> Self {
        Self { key_finder: Some(finder), ..self }
    }

    pub const fn reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    pub const fn tips(self, tips: &'static str) -> Self {
        Self { tips, ..self }
    }

    /// In `syntax`, capitals are literal, `[a]` is optional, `<a|b>` is a choice, and `a...` or
    /// `<a b>...` repeats.
    pub const fn doc(self, syntax: &'static str, summary: &'static str) -> Self {
        Self { syntax, summary, ..self }
    }

    #[inline]
    pub fn takes(&self, words: usize) -> bool {
        if self.arity < 0 {
            words >= self.arity.unsigned_abs() as usize
        } else {
            words == self.arity as usize
        }
    }

    pub fn key_specs(&self) -> &[KeySpec] {
        &self.key_specs[..self.key_spec_count]
    }
}
