//! The part of a client that other threads may see and send to.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use bytes::Bytes;
use larder_resp::{Protocol, Reply};
use parking_lot::Mutex;

use super::Doorbell;

pub type ClientId = u64;

/// Something for a client from outside its own requests.
pub enum Mail {
    /// An array of strings, without the first byte, in which a RESP3 push differs.
    Push(Bytes),
    /// Short ones of those in a row, each after its length as one byte.
    Pushes(Vec<u8>),
    /// Bytes to send as they are.
    Raw(Bytes),
    /// Keys that the client may have cached have changed; `None` stands for all of them.
    Invalidate(Option<Vec<Bytes>>),
    /// The client that this one's invalidations were redirected to is gone.
    RedirectBroken(ClientId),
    /// The reply to the command that the client is blocked on.
    Served(Box<Reply>),
    /// `CLIENT UNBLOCK`.
    Unblock {
        with_error: bool,
    },
    /// The client's user has other rules now.
    UserChanged,
    /// The server has become a replica, so a wait for a write is in vain.
    Demoted,
    /// The system's clock has been set back by so many milliseconds.
    ClockSetBack(u64),
    Kill,
}

/// The two ends of a connection.
#[derive(Clone, Default)]
pub struct Endpoints {
    pub remote: String,
    pub local: String,
    pub descriptor: i32,
    pub is_unix: bool,
    /// Over loopback or a Unix socket.
    pub is_local: bool,
}

/// Which output limit applies, and what `CLIENT LIST TYPE` selects by.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ClientClass {
    #[default]
    Normal,
    PubSub,
    Replica,
    Master,
}

/// A client's state as of the last time that it ran, for `CLIENT LIST` and `INFO`.
#[derive(Clone, Default)]
pub struct Profile {
    pub name: String,
    pub user: Vec<u8>,
    pub library_name: String,
    pub library_version: String,
    pub class: ClientClass,
    /// One bit for each letter of the `flags` field; see [`Profile::FLAG_LETTERS`].
    pub flags: u32,
    pub db: usize,
    pub protocol: Protocol,
    /// Channels, patterns and shard channels.
    pub subscriptions: [usize; 3],
    pub queued_commands: Option<usize>,
    pub queued_bytes: usize,
    pub watches: usize,
    /// Whether `CLIENT UNBLOCK` would release it.
    pub is_interruptible: bool,
    /// When its wait times out.
    pub deadline: Option<u64>,
    pub redirect: Option<ClientId>,
    pub last_command: Option<usize>,
    pub last_active: u64,
    pub input_bytes: usize,
    pub input_capacity: usize,
    pub output_bytes: usize,
    pub total_received: u64,
    pub total_sent: u64,
    pub total_commands: u64,
    pub total_reads: u64,
}

impl Profile {
    pub const FLAG_LETTERS: &str = "OSMPxbtRBdcUreT";

    pub const fn flag(letter: u8) -> u32 {
        let mut bit = 0;
        while Self::FLAG_LETTERS.as_bytes()[bit] != letter {
            bit += 1;
        }
        1 << bit
    }

    pub fn has(&self, letter: u8) -> bool {
        self.flags & Self::flag(letter) != 0
    }

    pub fn buffer_bytes(&self) -> usize {
        self.input_capacity + self.output_bytes + self.queued_bytes
    }
}

pub struct ClientHandle {
    pub id: ClientId,
    pub worker: usize,
    pub endpoints: Endpoints,
    pub connected_at: u64,
    pub profile: Mutex<Profile>,
    /// The worker's doorbell, and the slot by which it knows this client.
    address: Option<(Arc<Doorbell>, usize)>,
    inbox: Mutex<Vec<Mail>>,
    has_mail: AtomicBool,
}

impl ClientHandle {
    pub(super) fn new(
        id: ClientId,
        address: Option<(Arc<Doorbell>, usize)>,
        worker: usize,
        endpoints: Endpoints,
        now: u64,
    ) -> Self {
        let profile =
            Mutex::new(Profile { last_active: now, user: "default".into(), ..Profile::default() });
        Self {
            id,
            worker,
            endpoints,
            connected_at: now,
            profile,
            address,
            inbox: Mutex::default(),
            has_mail: false.into(),
        }
    }

    /// A client with no connection, such as the one that replays a log. It gets no mail.
    pub fn detached() -> Self {
        Self::new(0, None, 0, Endpoints::default(), 0)
    }

    pub fn send(&self, mail: Mail) {
        self.add_to_inbox(|inbox| inbox.push(mail));
    }

    /// Sends a [`Mail::Push`]. Copying a short one costs less than sharing it.
    pub fn push(&self, message: &Bytes) {
        const FIRST_CAPACITY: usize = 1024;
        let Ok(len) = u8::try_from(message.len()) else {
            return self.send(Mail::Push(message.clone()));
        };
        self.add_to_inbox(|inbox| {
            if !matches!(inbox.last(), Some(Mail::Pushes(_))) {
                inbox.push(Mail::Pushes(Vec::with_capacity(FIRST_CAPACITY)));
            }
            if let Some(Mail::Pushes(pushes)) = inbox.last_mut() {
                pushes.push(len);
                pushes.extend_from_slice(message);
            }
        });
    }

    #[inline]
    fn add_to_inbox(&self, add: impl FnOnce(&mut Vec<Mail>)) {
        let Some((doorbell, slot)) = &self.address else { return };
        let mut inbox = self.inbox.lock();
        let was_empty = inbox.is_empty();
        add(&mut inbox);
        if was_empty {
            self.has_mail.store(true, Release);
            drop(inbox);
            doorbell.ring_for(*slot);
        }
    }

    #[inline]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Acquire)
    }

    pub fn take_mail(&self) -> Vec<Mail> {
        let mut inbox = self.inbox.lock();
        self.has_mail.store(false, Release);
        mem::take(&mut inbox)
    }
}
