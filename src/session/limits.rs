//! How much memory and idle time one client may take.

use super::Session;
use crate::clients::ClientClass;
use crate::clients::stats::Stat;
use crate::commands::Context;
use crate::config::OutputLimit;

/// With this much unread output, a client's further requests wait in its input buffer, which has a
/// limit of its own. Reading goes on, since many clients send a whole pipeline before they read.
const MAX_UNREAD_OUTPUT: usize = 16 << 20;

/// What a client may leave in either buffer before it has authenticated.
const MAX_UNAUTHENTICATED_BYTES: usize = 4096;

impl Session {
    fn output_limit(&self, cx: &Context) -> OutputLimit {
        let limits = &cx.config.client_output_buffer_limit;
        match self.client.class() {
            ClientClass::PubSub => limits.pubsub,
            ClientClass::Replica => cx.config.replica_output_limit(),
            // A monitor's output comes unasked, so holding back its requests would not bound it.
            _ if self.client.modes.is_monitor && limits.normal.hard == 0 => limits.replica,
            ClientClass::Normal | ClientClass::Master => limits.normal,
        }
    }

    /// Requests run only while no more output than this is unsent.
    pub(super) fn output_room(&self, cx: &Context) -> usize {
        let limit = self.output_limit(cx);
        if limit.hard > 0 { limit.hard } else { limit.soft.max(MAX_UNREAD_OUTPUT) }
    }

    /// How much the requests of one turn may add to the output. It holds within a command too.
    pub(super) fn max_output_growth(&self, cx: &Context) -> usize {
        match self.output_limit(cx).hard {
            0 => self.output_room(cx).saturating_add(cx.server.keyspace.max_copied_bytes()),
            hard => hard,
        }
    }

    /// Stops a request that is over the limit from running just because its last bytes have come.
    /// The client is in `cx`, and [`enforce_input_limit`](Self::enforce_input_limit) follows.
    pub(super) fn check_whole_input(&mut self, cx: &Context, len: usize) {
        self.has_backlog &= len <= cx.config.client_query_buffer_limit;
    }

    pub(super) fn enforce_input_limit(&mut self, cx: &Context) {
        let queued =
            self.client.modes.transaction.as_ref().map_or(0, |transaction| transaction.bytes);
        let limit = if self.client.is_authenticated {
            cx.config.client_query_buffer_limit
        } else {
            MAX_UNAUTHENTICATED_BYTES
        };
        if self.input.unread().len() + queued > limit && !self.client.is_closing {
            self.kill(cx, Stat::InputLimitDisconnections, "query buffer");
        }
    }

    pub(super) fn enforce_output_limits(&mut self, cx: &Context) {
        let OutputLimit { hard, soft, soft_seconds } = self.output_limit(cx);
        let hard = if self.client.is_authenticated { hard } else { MAX_UNAUTHENTICATED_BYTES };
        let (unsent, now) = (self.output.len(), cx.server.keyspace.refresh_time());
        self.over_soft_limit_since =
            (soft > 0 && unsent >= soft).then(|| self.over_soft_limit_since.unwrap_or(now));
        let is_overdue = self
            .over_soft_limit_since
            .is_some_and(|since| now.saturating_sub(since) > soft_seconds.saturating_mul(1000));
        if is_overdue || (hard > 0 && unsent >= hard) {
            self.kill(cx, Stat::OutputLimitDisconnections, "output buffer");
        }
    }

    pub(super) fn kill(&mut self, cx: &Context, stat: Stat, buffer: &str) {
        if !std::mem::replace(&mut self.client.is_killed, true) {
            let handle = &self.client.handle;
            cx.server.log.warning(format_args!(
                "Closing client id={} addr={}, which passed its {buffer} limit",
                handle.id, handle.endpoints.remote
            ));
            cx.db.stats.add(stat, 1);
        }
    }

    /// Applies the limits that time alone can break. Call it about once a second.
    pub fn check_time_limits(&mut self, cx: &Context, now: u64) {
        // The clock may have been set back.
        self.last_active = self.last_active.min(now);
        self.over_soft_limit_since = self.over_soft_limit_since.map(|since| since.min(now));
        let may_idle = self.client.wait.is_some()
            || self.client.class() != ClientClass::Normal
            || self.client.modes.is_monitor;
        if cx.config.timeout > 0
            && !may_idle
            && now.saturating_sub(self.last_active) > cx.config.timeout * 1000
        {
            self.client.is_killed = true;
        } else if !self.output.is_empty() {
            self.enforce_output_limits(cx);
        }
    }
}
