//! Turns a client's mail into bytes on its one reply queue.

use bytes::Bytes;

use crate::clients::Mail;
use crate::commands::Context;
use crate::commands::client_state::Replies;
use crate::commands::error::DEMOTED;
use crate::types::string::MAX_COPIED;

impl Context<'_> {
    #[inline(always)]
    pub fn deliver_mail(&mut self) {
        if self.client.handle.has_mail() {
            self.empty_inbox();
        }
    }

    #[inline(never)]
    fn empty_inbox(&mut self) {
        self.client.handle.take_mail().into_iter().for_each(|mail| self.deliver(mail));
    }

    fn deliver(&mut self, mail: Mail) {
        match mail {
            _ if self.client.is_closing => {}
            Mail::Push(message) => {
                self.reply.push_marker();
                match message.len() {
                    ..=MAX_COPIED => self.reply.raw(&message),
                    _ => self.reply.shared(message),
                }
            }
            Mail::Pushes(pushes) => {
                let mut rest = &pushes[..];
                while let Some(&len) = rest.split_off_first() {
                    self.reply.push_marker();
                    self.reply.raw(rest.split_off(..usize::from(len)).expect("a push is whole"));
                }
            }
            Mail::Raw(bytes) => self.reply.raw(&bytes),
            Mail::Invalidate(keys) => self.write_invalidation(keys),
            Mail::RedirectBroken(id) if self.reply.is_resp3() => {
                self.reply.push(2);
                self.reply.field("tracking-redir-broken").int(id as i64);
            }
            Mail::RedirectBroken(_) => {}
            Mail::Served(mut reply) => {
                self.client.wait = None;
                // Another client's unit has made this one's write.
                if self.server.keyspace.journal.is_on() {
                    self.db.last_write = self.server.keyspace.journal.offsets();
                }
                if self.client.modes.replies == Replies::On {
                    self.reply.append(&mut reply);
                }
            }
            Mail::Unblock { with_error } => self.end_wait(with_error),
            Mail::UserChanged => self.client.is_killed |= !self.refresh_user(),
            Mail::Demoted if self.client.wait.is_some() => {
                self.client.last_command.inspect(|&id| self.db.stats.commands[id].failed.add(1));
                self.reply_error(&DEMOTED);
                self.client.wait.take_if(|wait| wait.needs_polling());
                self.client.is_closing = true;
            }
            Mail::Demoted => {}
            Mail::ClockSetBack(step) => {
                self.client.wait.iter_mut().for_each(|it| it.set_back(step))
            }
            Mail::Kill => self.client.is_killed = true,
        }
    }

    /// RESP2 has no pushes, so there it is a message, for a client that is ready for messages.
    fn write_invalidation(&mut self, keys: Option<Vec<Bytes>>) {
        if self.reply.is_resp3() {
            self.reply.push(2);
            self.reply.bulk("invalidate");
        } else if self.client.is_subscribed() {
            self.reply.push(3);
            self.reply.field("message").bulk("__redis__:invalidate");
        } else {
            return;
        }
        match keys {
            Some(keys) => self.reply.bulks(keys),
            None => self.reply.null(),
        }
    }
}
