//! An io_uring, which receives and sends for many sockets in one system call.

mod buffers;

use std::io::{self, ErrorKind};
use std::os::fd::RawFd;
use std::time::Duration;

use io_uring::types::{CancelBuilder, Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};

use self::buffers::Buffers;
use super::poller::{Completion, Ticket};

const SUBMISSIONS: u32 = 64;
const COMPLETIONS: u32 = 1024;

/// A completion's user data is one of these marks, or else a ticket.
const POLLED: u64 = u64::MAX;
const CANCELLED: u64 = u64::MAX - 1;
/// Added to a send's place in its batch.
const SENT: u64 = 1 << 63;

/// Stays on the thread that made it.
pub struct Ring {
    ring: IoUring,
    buffers: Buffers,
    /// Receives that have yet to end.
    receives: usize,
    is_polling: bool,
}

impl Ring {
    pub fn new() -> io::Result<Self> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(COMPLETIONS)
            .build(SUBMISSIONS)?;
        // Older kernels would report an idle server as waiting for a disk.
        if !ring.params().is_feature_no_iowait() {
            return Err(io::Error::new(ErrorKind::Unsupported, "it needs Linux 6.15 or later"));
        }
        let buffers = Buffers::register(&ring.submitter())?;
        Ok(Self { ring, buffers, receives: 0, is_polling: false })
    }

    /// Whether any receive has yet to end.
    pub fn is_receiving(&self) -> bool {
        self.receives > 0
    }

    /// Receives all that comes to a socket, until that fails or is cancelled.
    /// The socket stays open for as long, even if its descriptor is closed.
    pub fn receive(&mut self, socket: RawFd, ticket: Ticket) {
        let receive = opcode::RecvMulti::new(Fd(socket), buffers::GROUP);
        // SAFETY: it points to no memory.
        unsafe { self.push(&receive.build().user_data(ticket.0)) };
        self.receives += 1;
        // Later, the descriptor's number might be another socket's.
        self.submit();
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        // SAFETY: it points to no memory.
        unsafe { self.push(&opcode::AsyncCancel::new(ticket.0).build().user_data(CANCELLED)) };
    }

    /// Waits for something to be received or for `polled` to be readable, and reports what was.
    pub fn wait(&mut self, polled: RawFd, timeout: Duration, report: impl FnMut(Completion)) {
        if !std::mem::replace(&mut self.is_polling, true) {
            let poll = opcode::PollAdd::new(Fd(polled), libc::POLLIN as u32);
            // SAFETY: it points to no memory.
            unsafe { self.push(&poll.build().user_data(POLLED)) };
        }
        let (wanted, timeout) = (usize::from(!timeout.is_zero()), Timespec::from(timeout));
        let arguments = SubmitArgs::new().timespec(&timeout);
        // A wait that ends early, for whatever reason, is followed by another.
        let _ = self.ring.submitter().submit_with_args_and_flags(
            wanted,
            &arguments,
            EnterFlags::NO_IOWAIT,
        );
        self.reap(report);
    }

    /// Sends on each socket what it takes without waiting. Reports each send by its place, among
    /// whatever else has been completed.
    pub fn send_all<'b>(
        &mut self,
        sends: impl Iterator<Item = (RawFd, &'b [u8])>,
        mut report: impl FnMut(Completion),
    ) {
        let mut unfinished = 0;
        for (place, (socket, bytes)) in sends.enumerate() {
            let len = u32::try_from(bytes.len()).unwrap_or(u32::MAX);
            let send = opcode::Send::new(Fd(socket), bytes.as_ptr(), len).flags(libc::MSG_DONTWAIT);
            // SAFETY: the bytes are borrowed until this function returns, which is after the send
            // has ended. Such a send runs only while it is submitted, and the queue of a ring that
            // a panic has dropped is never submitted.
            unsafe { self.push(&send.build().user_data(SENT + place as u64)) };
            unfinished += 1;
        }
        while unfinished > 0 {
            self.submit();
            self.reap(|completion| {
                unfinished -= usize::from(matches!(completion, Completion::Sent { .. }));
                report(completion);
            });
        }
    }

    /// # Safety
    ///
    /// Memory that the entry points to must stay valid until it has been completed.
    unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: the caller's promise.
        while unsafe { self.ring.submission().push(entry) }.is_err() {
            self.submit();
        }
    }

    fn submit(&mut self) {
        loop {
            match self.ring.submit().map_err(|error| error.kind()) {
                Ok(_) if self.ring.submission().is_empty() => return,
                // The kernel is short of memory for a moment, or a signal came.
                Ok(_) | Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) => panic!("io_uring takes no more work: {error}"),
            }
        }
    }

    fn reap(&mut self, mut report: impl FnMut(Completion)) {
        for completion in self.ring.completion() {
            match completion.user_data() {
                CANCELLED => {}
                POLLED => {
                    self.is_polling = false;
                    report(Completion::Polled);
                }
                mark @ SENT.. => {
                    let result = completion.result();
                    let sent = usize::try_from(result).map_err(|_| -result);
                    let sent = sent.map_err(io::Error::from_raw_os_error);
                    report(Completion::Sent { place: (mark - SENT) as usize, sent });
                }
                ticket => {
                    let ticket = Ticket(ticket);
                    self.buffers
                        .consume(&completion, |bytes| report(Completion::Received(ticket, bytes)));
                    if !cqueue::more(completion.flags()) {
                        self.receives -= 1;
                        report(Completion::Ended(ticket));
                    }
                }
            }
        }
    }
}

impl Drop for Ring {
    /// Lets go of the sockets now, which the kernel would do only some milliseconds later.
    fn drop(&mut self) {
        let submitter = self.ring.submitter();
        let cancelled = submitter.register_sync_cancel(None, CancelBuilder::any());
        let ending = cancelled.map_or(0, |_| self.receives as u32);
        // SAFETY: the call submits nothing and has no argument; `buffers` is not used again.
        unsafe {
            let _ = submitter.enter::<()>(0, ending, EnterFlags::GETEVENTS.bits(), None);
            self.buffers.release(&submitter);
        }
    }
}
