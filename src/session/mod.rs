//! One client as a state machine without I/O: bytes in, bytes out.

mod input;
mod limits;
mod window;

use std::mem;
use std::sync::Arc;

use larder_resp::{Mark, Reply, ReplyParser, RequestParser, Value};

use self::input::Input;
use self::window::Window;
use crate::clients::ClientHandle;
use crate::clients::stats::Stat;
use crate::commands::{Client, CommandError, Context, Instance, Wait};

/// How much input one client may have run in one turn, beyond a single request.
const SHARE_OF_TURN: usize = 64 * 1024;

/// Reply buffers that a worker keeps for its clients to borrow, and the largest that it keeps.
const SPARE_BUFFERS: usize = 64;
const MAX_SPARE_BYTES: usize = 256 * 1024;

/// What one thread needs to run sessions.
pub struct Executor<'s> {
    pub cx: Context<'s>,
    window: Window<'s>,
    spare_buffers: Vec<Reply>,
    /// The keys of accepted requests, and the database of the last, which is nearly always theirs.
    accepted_hashes: Vec<u64>,
    accepted_db: usize,
}

impl<'s> Executor<'s> {
    pub fn new(server: &'s Instance) -> Self {
        Self {
            cx: Context::new(server),
            window: Window::default(),
            spare_buffers: Vec::new(),
            accepted_hashes: Vec::new(),
            accepted_db: 0,
        }
    }

    /// Prefetches across clients, which is the only way for those that do not pipeline.
    pub fn prefetch_accepted(&mut self) {
        if !self.accepted_hashes.is_empty() {
            self.cx.db.prefetch_keys(self.accepted_db, &self.accepted_hashes);
            self.accepted_hashes.clear();
        }
    }

    /// Gives back memory that a burst of work left behind.
    pub fn shrink(&mut self) {
        self.window.shrink();
        self.spare_buffers.truncate(self.spare_buffers.len() / 2);
    }
}

pub struct Session {
    client: Box<Client>,
    parser: RequestParser,
    input: Input,
    /// Whether `input` may hold a whole request.
    has_backlog: bool,
    output: Reply,
    last_active: u64,
    over_soft_limit_since: Option<u64>,
    total_received: u64,
    total_sent: u64,
    total_reads: u64,
}

impl Session {
    pub fn new(handle: Arc<ClientHandle>, cx: &Context) -> Self {
        let mut session = Self {
            last_active: handle.connected_at,
            client: Box::new(Client::new(handle)),
            parser: RequestParser::default(),
            input: Input::default(),
            has_backlog: false,
            output: Reply::default(),
            over_soft_limit_since: None,
            total_received: 0,
            total_sent: 0,
            total_reads: 0,
        };
        session.client.log_out(cx.server);
        session.publish_profile();
        session
    }

    /// The session's own buffer, if the next read should go straight into its spare capacity.
    /// [`note_received`](Self::note_received) must follow.
    #[inline]
    pub fn room_for_long_word(&mut self) -> Option<&mut Vec<u8>> {
        self.input.room_for_long_word()
    }

    pub fn note_received(&mut self, cx: &Context, bytes: usize) {
        self.has_backlog = true;
        self.total_received += bytes as u64;
        self.total_reads += 1;
        self.last_active = cx.db.now();
        cx.db.stats.add(Stat::BytesReceived, bytes as u64);
        cx.db.stats.add(Stat::Reads, 1);
    }

    /// Takes input for the next [`run`](Self::run), and notes the key that it will probably need
    /// for [`Executor::prefetch_accepted`].
    pub fn accept(&mut self, executor: &mut Executor, received: &[u8]) {
        self.note_received(&executor.cx, received.len());
        self.input.extend(received);
        executor.accepted_db = self.client.db;
        executor.accepted_hashes.extend(executor.window.first_hash(&executor.cx, received));
    }

    /// Takes mail, looks at what the client waits for, and runs a bounded amount of its input,
    /// which `received` continues.
    pub fn run(&mut self, executor: &mut Executor, received: &[u8]) {
        let now = executor.cx.refresh();
        if !received.is_empty() {
            self.note_received(&executor.cx, received.len());
            self.last_active = now;
        }
        if self.output.capacity() == 0
            && let Some(mut spare) = executor.spare_buffers.pop()
        {
            spare.protocol = self.output.protocol;
            self.output = spare;
        }
        let (output_room, max_growth) =
            (self.output_room(&executor.cx), self.max_output_growth(&executor.cx));
        executor.cx.swap_client(&mut self.client, &mut self.output);
        executor.cx.deliver_mail();
        executor.cx.poll_wait(now);
        let start = executor.cx.reply.limit_growth(max_growth);
        let (Executor { cx, window, .. }, mut input) = (&mut *executor, mem::take(&mut self.input));
        let mut rest = &[][..];
        if input.unread().is_empty() {
            rest = &received[self.run_requests(cx, window, received, output_room)..];
        } else {
            input.extend(received);
            self.check_whole_input(cx, input.unread().len());
            input.consume(cx, |cx, unread| self.run_requests(cx, window, unread, output_room));
        }
        let unread = if rest.is_empty() { input.unread() } else { rest };
        let word = self.parser.awaited_word(unread, window::limits(cx));
        input.extend_toward(rest, word);
        self.input = input;
        let has_overflowed = executor.cx.reply.end_limit(start);
        executor.cx.deliver_mail();
        executor.cx.db.report_memory();
        executor.cx.swap_client(&mut self.client, &mut self.output);
        self.enforce_input_limit(&executor.cx);
        if has_overflowed {
            self.kill(&executor.cx, Stat::OutputLimitDisconnections, "output buffer");
        }
    }

    fn run_requests<'s>(
        &mut self,
        cx: &mut Context<'s>,
        window: &mut Window<'s>,
        input: &[u8],
        output_room: usize,
    ) -> usize {
        let may_go_on = |cx: &Context| {
            let client = &cx.client;
            client.wait.is_none()
                && !client.is_closing
                && !client.is_killed
                && cx.reply.len() <= output_room
        };
        let mut consumed = 0;
        while self.has_backlog && consumed < SHARE_OF_TURN && may_go_on(cx) {
            if consumed > 0 {
                cx.refresh();
            }
            let progress = window.run(cx, &mut self.parser, &input[consumed..], may_go_on);
            consumed += progress.consumed;
            self.has_backlog = !progress.needs_input && consumed < input.len();
        }
        consumed
    }

    /// Replies and pushes that are yet to be sent.
    pub fn output(&self) -> &Reply {
        &self.output
    }

    pub fn note_sent(&mut self, cx: &Context, bytes: usize) {
        self.output.consume(bytes);
        self.total_sent += bytes as u64;
        self.last_active = self.last_active.max(cx.db.now());
        cx.db.stats.add(Stat::BytesSent, bytes as u64);
        cx.db.stats.add(Stat::Writes, 1);
    }

    /// Ends a turn, after all that could be sent has been.
    pub fn rest(&mut self, executor: &mut Executor) {
        if !self.output.is_empty() {
            self.enforce_output_limits(&executor.cx);
        } else if self.output.capacity() > 0 {
            self.over_soft_limit_since = None;
            let empty = Reply::new(self.output.protocol);
            let buffer = mem::replace(&mut self.output, empty);
            if buffer.capacity() <= MAX_SPARE_BYTES && executor.spare_buffers.len() < SPARE_BUFFERS
            {
                executor.spare_buffers.push(buffer);
            }
        }
        self.publish_profile();
    }

    fn publish_profile(&mut self) {
        let profile = &mut *self.client.handle.profile.lock();
        self.client.describe(profile);
        profile.protocol = self.output.protocol;
        profile.last_active = self.last_active;
        profile.input_bytes = self.input.unread().len();
        profile.input_capacity = self.input.capacity();
        profile.output_bytes = self.output.len();
        (profile.total_received, profile.total_sent, profile.total_reads) =
            (self.total_received, self.total_sent, self.total_reads);
    }

    pub fn wait(&self) -> Option<&Wait> {
        self.client.wait.as_ref()
    }

    /// Whether another [`run`](Self::run) would get on with no more input.
    pub fn is_runnable(&self, cx: &Context) -> bool {
        self.has_backlog
            && self.client.wait.is_none()
            && !self.client.is_closing
            && self.output.len() <= self.output_room(cx)
    }

    /// Whether more input is of any use.
    pub fn wants_input(&self) -> bool {
        !self.client.is_closing
    }

    /// Whether the connection should be closed now, with its output unsent.
    pub fn is_killed(&self) -> bool {
        self.client.is_killed
    }

    /// Logs the client in as the user that its certificate names, if there is one.
    pub fn log_in_by_certificate(&mut self, cx: &mut Context, name: &[u8]) {
        cx.swap_client(&mut self.client, &mut self.output);
        // A client that is refused stays the default user, and the refusal is in the ACL log.
        let _ = cx.authenticate(name, None);
        cx.swap_client(&mut self.client, &mut self.output);
    }

    /// Has the worker close the connection in its next turn.
    pub fn kill_soon(&self) {
        self.client.handle.send(crate::clients::Mail::Kill);
    }

    /// Puts `error` in place of each reply after `mark`, where the output had `len` bytes.
    #[cold]
    pub fn revoke_replies(&mut self, mark: Mark, len: usize, error: &CommandError) {
        let (replies, mut parser) = (self.output.to_vec(), ReplyParser::default());
        self.output.truncate(mark);
        let (mut start, mut rest) = (len, &replies[len..]);
        while let Ok(Some(reply)) = parser.parse(&mut rest) {
            let end = replies.len() - rest.len();
            match reply {
                Value::Push(_) => self.output.raw(&replies[start..end]),
                _ => self.output.error(error.text()),
            }
            start = end;
        }
    }

    /// Drops the replies, for a client that can no longer be sent to.
    pub fn discard_output(&mut self) {
        self.output.clear();
    }

    /// Gives up all that the client holds, and tells whether that worked. If not, a script is busy.
    pub fn close(&mut self, cx: &mut Context) -> bool {
        cx.swap_client(&mut self.client, &mut self.output);
        let released = cx.release_client();
        cx.swap_client(&mut self.client, &mut self.output);
        released.is_ok()
    }
}
