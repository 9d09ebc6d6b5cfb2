//! Runs pipelined requests a window at a time: parse all, prefetch all, then run each.
//! A lookup waits on memory twice, and this way the waits of a whole window overlap. Prefetches
//! spread among other work would not: each holds up the processor until its page walk ends.

use std::cell::Cell;
use std::ops::Range;

use larder_resp::{Limits, Parsed, ProtocolError, Request, RequestParser, Span};

use crate::collections::entry::MAX_KEY;
use crate::commands::{Args, Context, Instance, Listed, Reach};
use crate::keyspace::CollectionRead;

/// Enough to keep the memory system busy, and few enough that the lines stay in the first cache.
const MAX_REQUESTS: usize = 64;
const MAX_BYTES: usize = 32 * 1024;

struct Pending<'s> {
    command: Option<&'s Listed>,
    words: Range<usize>,
    /// Where the request ends in the input.
    end: usize,
}

/// Why parsing stopped.
enum Stop {
    Full,
    Incomplete,
    /// A request that is not in the input as it stands, and where it ends.
    Unquoted(Box<Request>, usize),
    Malformed(ProtocolError),
}

/// Working space that a worker's sessions share.
#[derive(Default)]
pub struct Window<'s> {
    requests: Vec<Pending<'s>>,
    spans: Vec<Span>,
    /// One for each span; see [`Args`].
    hashes: Vec<Cell<u64>>,
    prefetched: Vec<u64>,
    collections: Vec<CollectionRead<Span>>,
}

/// How far a window got.
pub(super) struct Progress {
    pub consumed: usize,
    /// Whether what is left is less than one request.
    pub needs_input: bool,
}

pub(super) fn limits(cx: &Context) -> Limits {
    Limits {
        max_word: cx.config.proto_max_bulk_len.min(MAX_KEY),
        authenticated: cx.client.is_authenticated,
    }
}

impl<'s> Window<'s> {
    /// Runs the first requests of `input`. `may_go_on` is asked after each.
    pub(super) fn run(
        &mut self,
        cx: &mut Context<'s>,
        parser: &mut RequestParser,
        input: &[u8],
        may_go_on: impl Fn(&Context) -> bool,
    ) -> Progress {
        let stop = self.parse(parser, input, limits(cx));
        self.resolve(cx.server, input);
        cx.db.keep_shards_for(self.prefetched.len());
        self.prefetch(cx, input);
        let keyspace = &cx.server.keyspace;
        let mut consumed = 0;
        for Pending { command, words, end } in &self.requests {
            let mut args =
                Args::new(keyspace, input, &self.spans[words.clone()], &self.hashes[words.clone()]);
            if words.is_empty() || cx.dispatch(*command, &mut args) {
                consumed = *end;
            }
            if !may_go_on(cx) {
                // What the parser remembers is about a later request than the next.
                *parser = RequestParser::default();
                cx.db.stop_keeping_shards();
                return Progress { consumed, needs_input: false };
            }
        }
        cx.db.stop_keeping_shards();
        match stop {
            Stop::Full => {}
            Stop::Incomplete => return Progress { consumed, needs_input: true },
            Stop::Unquoted(request, end) => {
                let mut args = Args::of(keyspace, &request);
                if args.len() == 0 || cx.dispatch(cx.server.commands.resolve(&args), &mut args) {
                    consumed = end;
                }
            }
            // The limits may have changed since, so the error counts only at the head of a window.
            Stop::Malformed(_) if consumed > 0 => *parser = RequestParser::default(),
            Stop::Malformed(error) => {
                let text = format!("ERR Protocol error: {error}");
                cx.server
                    .log
                    .verbose(format_args!("{text}, from {}", cx.client.handle.endpoints.remote));
                // The one byte of the client's that the text may quote goes back as it came.
                cx.reply_error(
                    &text.chars().map(|character| character as u8).collect::<Vec<u8>>().into(),
                );
                cx.client.is_closing = true;
            }
        }
        Progress { consumed, needs_input: false }
    }

    #[inline(never)]
    fn parse(&mut self, parser: &mut RequestParser, input: &[u8], limits: Limits) -> Stop {
        self.requests.clear();
        self.spans.clear();
        let mut start = 0;
        while self.requests.len() < MAX_REQUESTS && start < MAX_BYTES {
            let first = self.spans.len();
            start = match parser.parse(input, start, limits, &mut self.spans) {
                Ok(Parsed::Borrowed { end }) => end,
                Ok(Parsed::Incomplete) => return Stop::Incomplete,
                Ok(Parsed::Owned { request, end }) => return Stop::Unquoted(request, end),
                Err(error) => return Stop::Malformed(error),
            };
            let words = first..self.spans.len();
            self.requests.push(Pending { command: None, words, end: start });
        }
        Stop::Full
    }

    /// Finds each request's command, and what it will probably read.
    #[inline(never)]
    fn resolve(&mut self, server: &'s Instance, input: &[u8]) {
        self.hashes.clear();
        self.hashes.resize(self.spans.len(), Cell::new(0));
        self.prefetched.clear();
        self.collections.clear();
        for request in &mut self.requests {
            let words = &self.spans[request.words.clone()];
            request.command =
                server.commands.resolve(&Args::new(&server.keyspace, input, words, &[]));
            let Some(command) = request.command else { continue };
            let Some(key) = likely_key(command, words) else { continue };
            let hash = server.keyspace.key(key.of(input)).hash;
            self.hashes[request.words.start + command.likely_key].set(hash);
            self.prefetched.push(hash);
            let member = match command.reach {
                Reach::Key => continue,
                Reach::Collection => None,
                Reach::SecondWord => words.get(2),
                Reach::LastWord => words.last(),
            };
            self.collections.push(CollectionRead::new(key, hash, member.copied()));
        }
    }

    fn prefetch(&mut self, cx: &Context, input: &[u8]) {
        if self.prefetched.len() > 1 {
            cx.db.prefetch_keys(cx.db.selected, &self.prefetched);
            cx.db.prefetch_collections(&mut self.collections, |word| word.of(input));
        }
    }

    /// The hash of the key of the first request in `input`, if it has one.
    pub(super) fn first_hash(&mut self, cx: &Context, input: &[u8]) -> Option<u64> {
        self.spans.clear();
        RequestParser::default().parse(input, 0, Limits::default(), &mut self.spans).ok()?;
        let args = Args::new(&cx.server.keyspace, input, &self.spans, &[]);
        let word = likely_key(cx.server.commands.resolve(&args)?, &self.spans)?;
        Some(cx.db.key(word.of(input)).hash)
    }

    /// Gives back the memory that a request of very many words took.
    pub fn shrink(&mut self) {
        if self.spans.capacity() > MAX_BYTES {
            *self = Self::default();
        }
    }
}

#[inline(always)]
fn likely_key(command: &Listed, words: &[Span]) -> Option<Span> {
    words.get(command.likely_key).copied().filter(|_| command.likely_key > 0)
}
