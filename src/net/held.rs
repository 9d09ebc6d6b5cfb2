//! Replies that wait for the append-only file. None leaves before the journal, as far as its
//! client could have seen it, is as safe as `appendfsync` promises.

use larder_resp::Mark;

use super::connection::Connection;
use crate::commands::{Context, Wait};
use crate::keyspace::Gate;
use crate::persist::aof::Progress;

/// A connection as it was before it ran.
#[derive(Clone, Copy)]
pub(super) struct Before {
    mark: Mark,
    output_len: usize,
    changes: u64,
    /// Another client's write may have served it.
    was_blocked: bool,
}

/// What a connection's new replies wait for.
pub(super) struct Hold {
    before: Before,
    offset: u64,
    acknowledges_write: bool,
}

impl Before {
    #[inline]
    pub fn run_of(connection: &Connection, cx: &Context) -> Self {
        let (output, wait) = (connection.session.output(), connection.session.wait());
        let was_blocked = matches!(wait, Some(Wait::Keys { .. }));
        Self {
            mark: output.mark(),
            output_len: output.len(),
            changes: cx.db.changes(),
            was_blocked,
        }
    }

    /// What the run has left the connection waiting for, if anything.
    #[inline]
    pub fn hold(self, connection: &mut Connection, cx: &Context) -> Option<Hold> {
        let offset = cx.server.keyspace.journal.end();
        if cx.server.persistence.log.progress(offset) == Progress::Reached {
            return None;
        }
        let has_written = cx.db.changes() != self.changes;
        let hold =
            Hold { before: self, offset, acknowledges_write: has_written || self.was_blocked };
        // A client that wants no replies is held too, which bounds the journal's memory.
        let has_anything = has_written || connection.session.output().len() > self.output_len;
        (has_anything && !hold.try_end(connection, cx)).then_some(hold)
    }
}

impl Hold {
    /// Tells whether the replies may leave. If the log has failed, they become errors first.
    pub fn try_end(&self, connection: &mut Connection, cx: &Context) -> bool {
        let persistence = &cx.server.persistence;
        let progress = persistence.log.progress(self.offset);
        if progress == Progress::Failed && self.acknowledges_write {
            let Before { mark, output_len, .. } = self.before;
            connection.session.revoke_replies(
                mark,
                output_len,
                &persistence.refusal(Gate::LOG_FAILED),
            );
        }
        progress != Progress::Pending
    }
}
