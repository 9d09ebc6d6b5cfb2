//! `SLOWLOG`.

use std::collections::VecDeque;
use std::time::Duration;

use larder_resp::Request;

use super::redaction::redacted;
use crate::commands::prelude::*;

const FLAGS: Flags = ADMIN | LOADING | STALE;

pub const FAMILY: Family = super::family(&[Command::container(
    "slowlog",
    &[
        Command::new("get", -2, get)
            .flags(FLAGS)
            .tips("request_policy:all_nodes nondeterministic_output")
            .doc("[count]", "Give the newest slow commands; -1 gives all."),
        Command::new("len", 2, len)
            .flags(FLAGS)
            .tips("request_policy:all_nodes response_policy:agg_sum nondeterministic_output")
            .doc("", "Count the entries."),
        Command::new("reset", 2, reset)
            .flags(FLAGS)
            .tips(EVERY_NODE)
            .doc("", "Forget the entries."),
    ],
)
.doc("", "Look at commands that ran slowly.")]);

struct Entry {
    id: i64,
    unix_seconds: u64,
    duration: Duration,
    words: Request,
    address: String,
    client_name: String,
}

#[derive(Default)]
pub(super) struct SlowLog {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: i64,
    /// The number, longest and sum of slow commands since the statistics were reset.
    pub totals: (u64, Duration, Duration),
}

impl Context<'_> {
    #[inline]
    pub(in crate::commands) fn log_if_slow(&mut self, args: &Args, duration: Duration) {
        if duration.as_micros() as u64 >= self.config.slowlog_log_slower_than as u64
            && !args.command().has(SKIP_SLOWLOG)
        {
            self.log_slow(args, duration);
        }
    }

    #[cold]
    fn log_slow(&mut self, args: &Args, duration: Duration) {
        let (max_words, max_bytes) =
            (self.config.slowlog_entry_max_argc, self.config.slowlog_entry_max_string_len);
        let shown = if args.len() > max_words { max_words - 1 } else { args.len() };
        let clip = |word: &[u8]| match word.len().saturating_sub(max_bytes) {
            0 => word.to_vec(),
            cut => [&word[..max_bytes], format!("... ({cut} more bytes)").as_bytes()].concat(),
        };
        let omitted = (shown < args.len())
            .then(|| format!("... ({} more arguments)", args.len() - shown).into_bytes());
        let words = redacted(args).take(shown).map(clip).chain(omitted).collect();
        let client = &self.client.handle;
        let (address, client_name) =
            (client.endpoints.remote.clone(), client.profile.lock().name.clone());

        let log = &mut *self.server.observatory.slow_log.lock();
        log.entries.push_front(Entry {
            id: log.next_id,
            unix_seconds: self.db.now() / 1000,
            duration,
            words,
            address,
            client_name,
        });
        log.entries.truncate(self.config.slowlog_max_len);
        log.next_id += 1;
        log.totals = (log.totals.0 + 1, log.totals.1.max(duration), log.totals.2 + duration);
    }
}

fn get(cx: &mut Context, args: &mut Args) -> Outcome {
    let count = match args.remaining() {
        0 => 10,
        1 => args
            .int_in_or(-1..=i64::MAX, error("ERR count should be greater than or equal to -1"))?
            as usize,
        _ => return Err(args.bad_subcommand()),
    };
    let log = cx.server.observatory.slow_log.lock();
    cx.reply.array(count.min(log.entries.len()));
    for entry in log.entries.iter().take(count) {
        cx.reply.array(6);
        [entry.id, entry.unix_seconds as i64, entry.duration.as_micros() as i64]
            .into_iter()
            .for_each(|number| cx.reply.int(number));
        cx.reply.bulks(entry.words.words());
        cx.reply.bulk(&entry.address);
        cx.reply.bulk(&entry.client_name);
    }
    Ok(())
}

fn len(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.count(cx.server.observatory.slow_log.lock().entries.len());
    Ok(())
}

fn reset(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.server.observatory.slow_log.lock().entries.clear();
    cx.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn passwords_are_hidden() {
        transcript(
            r#"
            CONFIG SET slowlog-log-slower-than 0 => OK
            AUTH default hunter2                 => OK
            SLOWLOG GET 1                        => *["AUTH", "(redacted)", "(redacted)"]*
            CONFIG SET requirepass hunter2       => OK
            SLOWLOG GET 1                        => *["CONFIG", "SET", "requirepass", "(redacted)"]*
            "#,
        );
    }

    #[test]
    fn a_blocked_command_is_logged_once_it_is_served() {
        transcript(
            r#"
            config slowlog-log-slower-than 0
            bob: BLPOP q 0  => (blocks)
            RPUSH q v       => 1
            bob:            => ["q", "v"]
            SLOWLOG GET 1   => *["BLPOP", "q", "0"]*
            "#,
        );
    }

    #[test]
    fn a_pop_with_a_great_count_is_logged_although_single_pops_are_seldom_timed() {
        transcript(
            r#"
            config slowlog-log-slower-than 1000
            EVAL "for n = 1, 130 do redis.call('spop', 's') end" 0         => (nil)
            EVAL "for n = 1, 50000 do redis.call('sadd', 's', n) end" 0    => (nil)
            SPOP s 49999                                                   => *
            SLOWLOG GET 1                                                  => *["SPOP", "s", "49999"]*
            "#,
        );
    }
}
