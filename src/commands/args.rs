//! Reads a request's words as typed arguments.

use std::cell::Cell;
use std::ops::RangeInclusive;

use larder_resp::{Request, Span, parse_int};

use super::error::{self, CommandError, NOT_FLOAT, NOT_INTEGER, Outcome, SYNTAX};
use super::table::Listed;
use crate::keyspace::{Key, Keyspace};
use crate::number::parse_double;

/// A cursor over a request. A handler gets it just past the command's name, and knows that the
/// arity is right. Reading past the end is a syntax error.
#[derive(Clone)]
pub struct Args<'a> {
    buffer: &'a [u8],
    spans: &'a [Span],
    /// The hash of each word that has been used as a key, or 0. It may be empty.
    hashes: &'a [Cell<u64>],
    keyspace: &'a Keyspace,
    command: Option<&'a Listed>,
    next: usize,
}

/// A word in capitals, to `match` against keywords. One too long to be a keyword is empty.
pub struct Keyword<'a> {
    pub raw: &'a [u8],
    upper: [u8; Keyword::MAX],
}

impl<'a> Keyword<'a> {
    const MAX: usize = 32;

    #[inline]
    pub fn new(raw: &'a [u8]) -> Self {
        let mut upper = [0; Self::MAX];
        upper.iter_mut().zip(raw).for_each(|(upper, byte)| *upper = byte.to_ascii_uppercase());
        Self { raw, upper }
    }

    #[inline]
    pub fn upper(&self) -> &[u8] {
        self.upper.get(..self.raw.len()).unwrap_or_default()
    }
}

impl<'a> Args<'a> {
    #[inline]
    pub fn new(
        keyspace: &'a Keyspace,
        buffer: &'a [u8],
        spans: &'a [Span],
        hashes: &'a [Cell<u64>],
    ) -> Self {
        Self { buffer, spans, hashes, keyspace, command: None, next: 0 }
    }

    pub fn of(keyspace: &'a Keyspace, request: &'a Request) -> Self {
        Self::new(keyspace, request.bytes(), request.spans(), &[])
    }

    /// Names the command that the request calls, and moves past its name.
    #[inline]
    pub fn name_command(&mut self, command: &'a Listed) {
        (self.command, self.next) = (Some(command), 1 + usize::from(command.parent.is_some()));
    }

    /// The same request after [`name_command`](Self::name_command).
    #[inline]
    pub fn calling(mut self, command: &'a Listed) -> Self {
        self.name_command(command);
        self
    }

    #[inline]
    pub fn command(&self) -> &'a Listed {
        self.command.expect("a handler's arguments name its command")
    }

    /// The number of words in the whole request.
    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// About how many bytes the request has.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.spans.first().zip(self.spans.last()).map_or(0, |(first, last)| last.end - first.start)
    }

    #[inline]
    pub fn get(&self, index: usize) -> &'a [u8] {
        self.spans[index].of(self.buffer)
    }

    #[inline]
    pub fn try_get(&self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| span.of(self.buffer))
    }

    #[inline(always)]
    pub fn key_at(&self, index: usize) -> Key<'a> {
        let known = self.hashes.get(index).map(Cell::get).filter(|&hash| hash != 0);
        Key { bytes: self.get(index), hash: known.unwrap_or_else(|| self.hash_anew(index)) }
    }

    /// The hashes that are known so far.
    pub fn hashes(&self) -> &'a [Cell<u64>] {
        self.hashes
    }

    fn hash_anew(&self, index: usize) -> u64 {
        let hash = self.keyspace.key(self.get(index)).hash;
        self.hashes.get(index).inspect(|known| known.set(hash));
        hash
    }

    /// Every word of the request.
    #[inline]
    pub fn words(
        &self,
    ) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone + use<'a> {
        let buffer = self.buffer;
        self.spans.iter().map(move |span| span.of(buffer))
    }

    /// The index of the next word.
    #[inline]
    pub fn position(&self) -> usize {
        self.next
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.spans.len() - self.next
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.remaining() == 0
    }

    #[inline]
    pub fn peek(&self) -> Option<&'a [u8]> {
        self.try_get(self.next)
    }

    #[inline]
    pub fn optional(&mut self) -> Option<&'a [u8]> {
        self.peek().inspect(|_| self.next += 1)
    }

    #[inline]
    pub fn bytes(&mut self) -> Outcome<&'a [u8]> {
        self.optional().ok_or(SYNTAX)
    }

    #[inline(always)]
    pub fn key(&mut self) -> Outcome<Key<'a>> {
        self.bytes()?;
        Ok(self.key_at(self.next - 1))
    }

    /// The next `count` words as keys.
    pub fn keys(&mut self, count: usize) -> Outcome<Vec<Key<'a>>> {
        self.take_keys(count).map(Iterator::collect)
    }

    /// As [`keys`](Self::keys), without allocating.
    #[inline]
    pub fn take_keys(
        &mut self,
        count: usize,
    ) -> Outcome<impl Iterator<Item = Key<'a>> + Clone + use<'a>> {
        if count > self.remaining() {
            return Err(SYNTAX);
        }
        let (args, first) = (self.clone(), self.next);
        self.next += count;
        Ok((first..self.next).map(move |index| args.key_at(index)))
    }

    /// Takes the next `count` words, or as many as there are.
    #[inline]
    pub fn take(
        &mut self,
        count: usize,
    ) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone + use<'a> {
        let (buffer, taken) =
            (self.buffer, &self.spans[self.next..][..count.min(self.remaining())]);
        self.next += taken.len();
        taken.iter().map(move |span| span.of(buffer))
    }

    /// Takes the next `count` words, which must be there.
    #[inline]
    pub fn take_exactly(
        &mut self,
        count: usize,
        if_fewer: CommandError,
    ) -> Outcome<impl ExactSizeIterator<Item = &'a [u8]> + Clone + use<'a>> {
        if count > self.remaining() { Err(if_fewer) } else { Ok(self.take(count)) }
    }

    /// Takes all the words that are left.
    #[inline]
    pub fn rest(
        &mut self,
    ) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone + use<'a> {
        self.take(usize::MAX)
    }

    /// The words that are left, as a request of their own.
    pub fn rest_as_request(&self) -> Self {
        Self::new(self.keyspace, self.buffer, &self.spans[self.next..], &[])
    }

    /// Takes all the words that are left, as keys.
    #[inline]
    pub fn rest_as_keys(&mut self) -> impl ExactSizeIterator<Item = Key<'a>> + Clone + use<'a> {
        let (args, first) = (self.clone(), std::mem::replace(&mut self.next, self.spans.len()));
        (first..args.len()).map(move |index| args.key_at(index))
    }

    /// The next word, if there is one, for `match word.upper() { b"NX" => .. }`.
    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword<'a>> {
        self.optional().map(Keyword::new)
    }

    /// Takes the next word if it is `keyword` in any letter case.
    #[inline]
    pub fn eat(&mut self, keyword: &str) -> bool {
        let found = self.peek().is_some_and(|word| word.eq_ignore_ascii_case(keyword.as_bytes()));
        self.next += usize::from(found);
        found
    }

    /// Takes words for as long as they are among the keywords, and sets the flag of each.
    #[inline]
    pub fn eat_flags(&mut self, flags: &mut [(&str, &mut bool)]) {
        while let Some((_, flag)) = flags.iter_mut().find(|(keyword, _)| self.eat(keyword)) {
            **flag = true;
        }
    }

    /// Takes the next word, which must be one of the keywords, and gives its meaning.
    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Outcome<T> {
        choices
            .iter()
            .find(|(keyword, _)| self.eat(keyword))
            .map(|&(_, meaning)| meaning)
            .ok_or(SYNTAX)
    }

    /// Fails if words are left.
    #[inline]
    pub fn end(&self) -> Outcome {
        if self.is_done() { Ok(()) } else { Err(SYNTAX) }
    }

    #[inline]
    pub fn int(&mut self) -> Outcome<i64> {
        self.int_or(NOT_INTEGER)
    }

    #[inline]
    pub fn int_or(&mut self, error: CommandError) -> Outcome<i64> {
        parse_int(self.bytes()?).ok_or(error)
    }

    /// An integer in `range`, with Redis's stock error for one outside it.
    pub fn int_in(&mut self, range: RangeInclusive<i64>) -> Outcome<i64> {
        let outside = || {
            format!(
                "ERR value is out of range, value must between {} and {}",
                range.start(),
                range.end()
            )
            .into()
        };
        Some(self.int()?).filter(|value| range.contains(value)).ok_or_else(outside)
    }

    /// An integer in `range`, with one error for any other word.
    #[inline]
    pub fn int_in_or(&mut self, range: RangeInclusive<i64>, error: CommandError) -> Outcome<i64> {
        parse_int(self.bytes()?).filter(|value| range.contains(value)).ok_or(error)
    }

    /// An integer that is not negative, with one error for any other word.
    #[inline]
    pub fn count_or(&mut self, error: CommandError) -> Outcome<usize> {
        Ok(self.int_in_or(0..=i64::MAX, error)? as usize)
    }

    /// An integer above zero, with one error for any other word.
    #[inline]
    pub fn positive_or(&mut self, error: CommandError) -> Outcome<usize> {
        Ok(self.int_in_or(1..=i64::MAX, error)? as usize)
    }

    /// An integer, with an error of its own for a negative one.
    #[inline]
    pub fn unsigned(&mut self, if_negative: CommandError) -> Outcome<u64> {
        u64::try_from(self.int()?).or(Err(if_negative))
    }

    #[inline]
    pub fn double(&mut self) -> Outcome<f64> {
        self.double_or(NOT_FLOAT)
    }

    #[inline]
    pub fn double_or(&mut self, error: CommandError) -> Outcome<f64> {
        parse_double(self.bytes()?).ok_or(error)
    }

    pub fn wrong_arity(&self) -> CommandError {
        format!("ERR wrong number of arguments for '{}' command", self.command().full_name).into()
    }

    pub fn invalid_expire_time(&self) -> CommandError {
        format!("ERR invalid expire time in '{}' command", self.command().full_name).into()
    }

    /// For a subcommand whose arity is right but whose words are not.
    pub fn bad_subcommand(&self) -> CommandError {
        let name = error::until_zero(self.get(1));
        let after = format!("'. Try {} HELP.", self.get(0).to_ascii_uppercase().escape_ascii());
        CommandError::quoting(
            "ERR unknown subcommand or wrong number of arguments for '",
            &name[..name.len().min(128)],
            &after,
        )
    }
}
