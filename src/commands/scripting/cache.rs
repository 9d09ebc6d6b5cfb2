//! The scripts that `EVALSHA` can run.

use std::collections::{BTreeMap, HashMap};

use larder_resp::split_words;

use crate::commands::prelude::*;
use crate::script::{Handle, ScriptFlags};

/// Applications that build a script for each call must not fill the memory.
const MAX_EVAL_SCRIPTS: usize = 500;

pub type Digest = [u8; 40];

#[derive(Clone, Copy)]
pub struct Script {
    pub code: Handle,
    /// `None` if it has no `#!` line.
    pub flags: Option<ScriptFlags>,
}

struct Entry {
    script: Script,
    last_use: u64,
    /// Its key in `evictable`, if it is there.
    listed_at: u64,
}

#[derive(Default)]
pub struct Cache {
    entries: HashMap<Digest, Entry>,
    /// Those that came with `EVAL`, by a use that need not be their last. Those from `SCRIPT LOAD`
    /// stay until a flush.
    evictable: BTreeMap<u64, Digest>,
    uses: u64,
}

/// A digest in either letter case.
pub fn parse_digest(word: &[u8]) -> Option<Digest> {
    Some(Digest::try_from(word).ok()?.map(|digit| digit.to_ascii_lowercase()))
}

impl Cache {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<(Digest, Entry)>()
            + self.evictable.len() * size_of::<(u64, Digest)>()
    }

    pub fn peek(&self, word: &[u8]) -> Option<Script> {
        Some(self.entries.get(&parse_digest(word)?)?.script)
    }

    /// Finds a script, and counts that as a use.
    pub fn get(&mut self, digest: &Digest) -> Option<Script> {
        let entry = self.entries.get_mut(digest)?;
        self.uses += 1;
        entry.last_use = self.uses;
        Some(entry.script)
    }

    /// Adds an evictable script, and gives the code of the one that had to make room.
    pub fn insert(&mut self, digest: Digest, script: Script) -> Option<Handle> {
        self.uses += 1;
        self.entries.insert(digest, Entry { script, last_use: self.uses, listed_at: self.uses });
        self.evictable.insert(self.uses, digest);
        while self.evictable.len() > MAX_EVAL_SCRIPTS {
            let (_, oldest) = self.evictable.pop_first()?;
            let entry = self.entries.get_mut(&oldest)?;
            if std::mem::replace(&mut entry.listed_at, entry.last_use) == entry.last_use {
                return Some(self.entries.remove(&oldest)?.script.code);
            }
            self.evictable.insert(entry.last_use, oldest);
        }
        None
    }

    /// Adds a script that is never evicted, or makes one so.
    pub fn keep(&mut self, digest: Digest, script: Script) {
        let old = self.entries.insert(digest, Entry { script, last_use: 0, listed_at: 0 });
        old.map(|old| self.evictable.remove(&old.listed_at));
    }
}

/// The flags in a script's `#!` line if it has one, and the source from that line's end on.
pub fn split_shebang(body: &[u8]) -> Outcome<(Option<ScriptFlags>, &[u8])> {
    if !body.starts_with(b"#!") {
        return Ok((None, body));
    }
    let end = memchr::memchr(b'\n', body).ok_or(error("ERR Invalid script shebang"))?;
    let words = split_words(&body[..end]).ok_or(error("ERR Invalid engine in script shebang"))?;
    if words[0] != b"#!lua" {
        return Err(super::failure("Unexpected engine in script shebang: ", &words[0]));
    }
    let mut flags = ScriptFlags::empty();
    for option in &words[1..] {
        let names = option.strip_prefix(b"flags=");
        let names = names.ok_or_else(|| super::failure("Unknown lua shebang option: ", option))?;
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            flags |= ScriptFlags::named(name)
                .ok_or_else(|| super::failure("Unexpected flag in script shebang: ", name))?;
        }
    }
    Ok((Some(flags), &body[end..]))
}
