//! The last writes of a server that stops.

use std::sync::atomic::Ordering::SeqCst;

use crate::commands::Context;
use crate::commands::persistence::state::Job;
use crate::config::ShutdownFlags;
use crate::keyspace::Gate;

impl Context<'_> {
    /// Puts on the disk what a shutdown owes it, and tells whether that worked.
    /// [`Gate::STOPPING`] must be closed, and the unit hold nothing.
    pub fn persist_for_shutdown(&mut self, flags: ShutdownFlags) -> bool {
        let (server, persistence) = (self.server, &self.server.persistence);
        let complain = |cause: &dyn std::fmt::Display| {
            server.log.warning(format_args!("Error trying to shut down: {cause}"))
        };
        // Nothing that is left unwritten here has been acknowledged.
        let _ = persistence.log.settle(&server.keyspace).inspect_err(|cause| complain(cause));
        // Either way, the keyspace is not in a state that should be kept.
        if server.keyspace.gates.closed().intersects(Gate::BUSY | Gate::LOADING) {
            return true;
        }
        persistence.cancel(Job::Sync);
        let mut is_safe = true;
        if self.config.appendonly
            && persistence.log.needs_rewrite()
            && !flags.contains(ShutdownFlags::NOSAVE | ShutdownFlags::FORCE)
        {
            // Acknowledged writes are in no AOF yet.
            persistence.cancel(Job::Save);
            persistence.jobs_changed.wait_while(&mut persistence.jobs.lock(), |jobs| {
                jobs.running.is_some() && !server.is_stopping()
            });
            if persistence.log.needs_rewrite() {
                persistence.is_cancelled.store(false, SeqCst);
                is_safe = self.rewrite().inspect_err(|cause| complain(cause)).is_ok();
            }
        }
        if flags.contains(ShutdownFlags::SAVE)
            || !(flags.contains(ShutdownFlags::NOSAVE) || self.config.save.is_empty())
        {
            persistence.cancel(Job::Save);
            server.log.notice("Saving the final RDB snapshot before exiting.");
            is_safe &= self.db.begin_roaming().is_some() && self.save_now().is_ok();
            self.db.finish();
        }
        is_safe
    }
}
