//! What a client has sent and the server has yet to run.

use std::mem;
use std::sync::Arc;

use larder_resp::Span;

use crate::commands::Context;
use crate::types::string::MIN_RECEIVED;

/// Room left after a long word, for the options that may follow it.
const TAIL_BYTES: usize = 64;

/// Once so many bytes have come, a declared length gets room for at most `MAX_TRUST` times those.
const MIN_PRESENT: usize = 4096;
const MAX_TRUST: usize = 128;

/// An idle client's holds no memory.
#[derive(Default)]
pub(super) struct Input {
    bytes: Vec<u8>,
    /// How many of `bytes` have been run.
    start: usize,
    /// Whether the spare capacity was made for a long word.
    awaits_long_word: bool,
}

impl Input {
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    #[inline]
    pub fn extend(&mut self, received: &[u8]) {
        self.bytes.extend_from_slice(received);
    }

    /// Makes room for a long word of the first request, which lies at `word` in what is unread and
    /// in `received` after it, and adds `received`.
    pub fn extend_toward(&mut self, received: &[u8], word: Option<Span>) {
        let present = self.unread().len() + received.len();
        let word = word.filter(|_| present >= MIN_PRESENT);
        // A word that is most of its request at least doubles it, so growing stays linear.
        let long = word.filter(|word| word.end - word.start > MIN_RECEIVED.max(word.start));
        self.awaits_long_word = long.is_some();
        if let Some(word) = long.filter(|word| self.start + word.end > self.bytes.capacity())
            && self.bytes.capacity() < self.start + 2 * present
        {
            let capacity = (word.end + TAIL_BYTES).min(present * MAX_TRUST);
            let old = mem::replace(&mut self.bytes, Vec::with_capacity(capacity));
            self.bytes.extend_from_slice(&old[mem::take(&mut self.start)..]);
        }
        self.extend(received);
    }

    /// The buffer, if a long word should be read straight into its spare capacity.
    #[inline]
    pub fn room_for_long_word(&mut self) -> Option<&mut Vec<u8>> {
        let has_room = self.awaits_long_word && self.bytes.len() < self.bytes.capacity();
        has_room.then_some(&mut self.bytes)
    }

    /// Drops as many bytes as `run` says that it has used. Meanwhile a string may take over the
    /// buffer of a long word.
    #[inline]
    pub fn consume<'s>(
        &mut self,
        cx: &mut Context<'s>,
        run: impl FnOnce(&mut Context<'s>, &[u8]) -> usize,
    ) {
        if self.awaits_long_word {
            let lent = Arc::new(mem::take(&mut self.bytes));
            cx.db.lent_input = Some(lent.clone());
            self.start += run(cx, &lent[self.start..]);
            cx.db.lent_input = None;
            match Arc::try_unwrap(lent) {
                Ok(bytes) => self.bytes = bytes,
                Err(kept) => self.bytes = kept[mem::take(&mut self.start)..].to_vec(),
            }
        } else {
            self.start += run(cx, self.unread());
        }
        if self.start > self.bytes.len() / 2 {
            self.bytes = self.bytes[mem::take(&mut self.start)..].to_vec();
        }
    }
}
