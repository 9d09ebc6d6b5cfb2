//! A client without a socket, with which benchmarks time the server's own work.

use std::sync::Arc;

use super::Handle;
use crate::clients::ClientHandle;
use crate::session::{Executor, Session};

/// Runs requests on the calling thread, just as a worker does.
pub struct LocalClient<'s> {
    executor: Executor<'s>,
    session: Session,
}

impl Handle {
    pub fn local_client(&self) -> LocalClient<'_> {
        let executor = Executor::new(&self.0);
        LocalClient {
            session: Session::new(Arc::new(ClientHandle::detached()), &executor.cx),
            executor,
        }
    }
}

impl LocalClient<'_> {
    /// Runs encoded requests, and tells how many bytes the replies had.
    pub fn run(&mut self, requests: &[u8]) -> usize {
        let Self { executor, session } = self;
        session.run(executor, requests);
        while session.is_runnable(&executor.cx) {
            session.run(executor, &[]);
        }
        let server = executor.cx.server;
        server.persistence.log.flush(&server.keyspace);
        let len = session.output().len();
        session.note_sent(&executor.cx, len);
        session.rest(executor);
        len
    }
}
