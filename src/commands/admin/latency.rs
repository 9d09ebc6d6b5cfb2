//! `LATENCY`: spikes by kind of event, and each command's histogram.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::commands::prelude::*;

/// One for each second that had a spike.
const MAX_SAMPLES: usize = 160;

const fn row(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler)
        .flags(super::ANY_TIME)
        .tips("nondeterministic_output request_policy:all_nodes response_policy:special")
}

pub const FAMILY: Family = super::family(&[Command::container(
    "latency",
    &[
        row("latest", 2, latest).doc("", "Give each event's last and worst spike."),
        row("history", 3, history).doc("event", "Give an event's recent spikes."),
        row("graph", 3, graph).doc("event", "Draw an event's recent spikes."),
        row("doctor", 2, doctor).doc("", "Sum the spikes up in words."),
        row("reset", -2, reset)
            .tips("request_policy:all_nodes response_policy:agg_sum")
            .doc("[event...]", "Forget spikes."),
        row("histogram", -2, histogram).doc("[command...]", "Give how long commands have taken."),
    ],
)
.doc("", "Look at what has been slow.")]);

#[derive(Default)]
pub(super) struct Spikes {
    /// Unix seconds and milliseconds, oldest first. Never empty.
    samples: VecDeque<(u64, u64)>,
    worst: u64,
}

pub(super) type Events = BTreeMap<&'static [u8], Spikes>;

impl Context<'_> {
    /// Records an event that took `latency-monitor-threshold` or longer.
    #[inline]
    pub fn note_latency(&self, event: &'static str, duration: Duration) {
        let threshold = self.config.latency_monitor_threshold;
        if threshold > 0 && duration >= Duration::from_millis(threshold) {
            let (second, millis) = (self.db.now() / 1000, duration.as_millis() as u64);
            let mut events = self.server.observatory.latency.lock();
            let Spikes { samples, worst } = events.entry(event.as_bytes()).or_default();
            let same_second =
                samples.pop_back_if(|sample| sample.0 == second).map_or(0, |sample| sample.1);
            samples.drain(..samples.len().saturating_sub(MAX_SAMPLES - 1));
            samples.push_back((second, millis.max(same_second)));
            *worst = millis.max(*worst);
        }
    }
}

fn latest(cx: &mut Context, _: &mut Args) -> Outcome {
    let events = cx.server.observatory.latency.lock();
    cx.reply.array(events.len());
    for (name, spikes) in events.iter() {
        let (second, millis) = spikes.samples.back().copied().unwrap_or_default();
        cx.reply.array(4);
        cx.reply.bulk(name);
        [second, millis, spikes.worst].into_iter().for_each(|number| cx.reply.int(number as i64));
    }
    Ok(())
}

fn history(cx: &mut Context, args: &mut Args) -> Outcome {
    let samples = cx
        .server
        .observatory
        .latency
        .lock()
        .get(args.bytes()?)
        .map(|spikes| spikes.samples.clone())
        .unwrap_or_default();
    cx.reply.array(samples.len());
    for (second, millis) in samples {
        cx.reply.array(2);
        cx.reply.int(second as i64);
        cx.reply.int(millis as i64);
    }
    Ok(())
}

fn graph(cx: &mut Context, args: &mut Args) -> Outcome {
    const WIDTH: u64 = 60;
    let (name, events) = (args.bytes()?, cx.server.observatory.latency.lock());
    let spikes = events
        .get(name)
        .ok_or_else(|| CommandError::quoting("ERR No samples available for event '", name, "'"))?;
    let millis = || spikes.samples.iter().map(|sample| sample.1);
    let (high, low) = (millis().max().unwrap_or(1), millis().min().unwrap_or(0));
    let mut text = format!(
        "{} - high {high} ms, low {low} ms (all time high {} ms)\n",
        name.escape_ascii(),
        spikes.worst
    );
    for &(second, millis) in &spikes.samples {
        let (age, bar) = (
            (cx.db.now() / 1000).saturating_sub(second),
            "#".repeat((millis * WIDTH).div_ceil(high) as usize),
        );
        text += &format!("{age:>7} s ago {bar} {millis}\n");
    }
    cx.reply.verbatim(b"txt", text);
    Ok(())
}

fn doctor(cx: &mut Context, _: &mut Args) -> Outcome {
    let events = cx.server.observatory.latency.lock();
    let describe = |(name, Spikes { samples, worst }): (&&[u8], &Spikes)| {
        let mean = samples.iter().map(|sample| sample.1).sum::<u64>() / samples.len() as u64;
        format!(
            "{}: {} latency spikes, {mean} ms on average and {worst} ms at worst.\n",
            name.escape_ascii(),
            samples.len()
        )
    };
    let report = match (events.is_empty(), cx.config.latency_monitor_threshold) {
        (true, 0) => "Latency monitoring is off. CONFIG SET \
            latency-monitor-threshold <milliseconds> turns it on.\n"
            .into(),
        (true, _) => "No latency spike has been seen.\n".into(),
        _ => {
            events.iter().map(describe).collect::<String>()
                + "SLOWLOG GET names the slow commands.\n"
        }
    };
    cx.reply.verbatim(b"txt", report);
    Ok(())
}

fn reset(cx: &mut Context, args: &mut Args) -> Outcome {
    let (names, mut events) = (args.rest(), cx.server.observatory.latency.lock());
    let before = events.len();
    events.retain(|event, _| names.len() > 0 && !names.clone().any(|name| name == *event));
    cx.reply.count(before - events.len());
    Ok(())
}

fn histogram(cx: &mut Context, args: &mut Args) -> Outcome {
    let (table, stats) = (&cx.server.commands, &cx.server.stats);
    let named = args
        .rest()
        .filter_map(|name| table.by_full_name(name))
        .flat_map(|command| command.id..command.children.end.max(command.id + 1));
    let ids: Vec<usize> =
        if args.len() == 2 { (0..table.all().len()).collect() } else { named.collect() };
    let used: Vec<_> = ids
        .into_iter()
        .map(|id| (id, stats.command(id)))
        .filter(|(_, totals)| totals.calls > 0 && cx.config.latency_tracking)
        .collect();
    cx.reply.map(used.len());
    for (id, totals) in used {
        let by_doubling: BTreeMap<u128, u64> = totals
            .cumulative()
            .map(|(bound, calls)| (bound.as_nanos().div_ceil(1000).next_power_of_two(), calls))
            .collect();
        cx.reply.field(&table.all()[id].full_name).map(2);
        cx.reply.field("calls").int(totals.calls as i64);
        cx.reply.field("histogram_usec").map(by_doubling.len());
        by_doubling
            .into_iter()
            .flat_map(|(micros, calls)| [micros as i64, calls as i64])
            .for_each(|number| cx.reply.int(number));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn a_slow_command_is_a_spike() {
        transcript(
            r#"
            CONFIG SET latency-monitor-threshold 5 => OK
            DEBUG SLEEP 0.006                      => OK
            LATENCY LATEST                         => *["command", *]*
            LATENCY GRAPH command                  => "command - high *
            LATENCY HISTOGRAM debug                => ["debug", ["calls", 1, "histogram_usec", [*, 1]]]
            LATENCY RESET command other            => 1
            "#,
        );
    }
}
