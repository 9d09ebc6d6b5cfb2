//! `HOTKEYS`: which keys take the most time and traffic.

use std::collections::HashMap;
use std::time::Duration;

use crate::commands::prelude::*;
use crate::keyspace::Gate;
use crate::system;

/// How many keys are followed for each one that is reported.
const KEYS_PER_PLACE: usize = 64;

const fn row(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).flags(ADMIN | NO_SCRIPT).tips("request_policy:special")
}

pub const FAMILY: Family = super::family(&[Command::container(
    "hotkeys",
    &[
        row("start", -2, start).doc(
            "METRICS count [CPU] [NET] [COUNT places] [DURATION seconds] [SAMPLE ratio]",
            "Start measuring keys.",
        ),
        row("stop", 2, stop).doc("", "Stop measuring, and keep the result."),
        row("get", 2, get)
            .tips("nondeterministic_output request_policy:special response_policy:special")
            .doc("", "Give the heaviest keys."),
        row("reset", 2, reset).doc("", "Forget the result."),
    ],
)
.doc("", "Find the keys that take the most time and traffic.")]);

/// The heaviest keys of a stream, in bounded memory: when full, it drops the lighter half.
#[derive(Default)]
struct Ranking {
    weights: HashMap<Box<[u8]>, u64>,
    total: u64,
}

impl Ranking {
    fn add(&mut self, key: &[u8], weight: u64, places: usize) {
        if self.weights.len() >= places * KEYS_PER_PLACE {
            self.weights = self
                .heaviest(self.weights.len() / 2)
                .into_iter()
                .map(|(key, weight)| (key.into(), weight))
                .collect();
        }
        *self.weights.entry(key.into()).or_default() += weight;
        self.total += weight;
    }

    fn heaviest(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut keys: Vec<_> = self.weights.iter().map(|(key, &weight)| (&**key, weight)).collect();
        keys.sort_unstable_by_key(|&(_, weight)| std::cmp::Reverse(weight));
        keys.truncate(count);
        keys
    }
}

#[derive(Default)]
pub(super) struct Survey {
    by_nanos: Option<Ranking>,
    by_bytes: Option<Ranking>,
    places: usize,
    sample_ratio: u64,
    started: u64,
    /// In the future, or `u64::MAX`, while it runs.
    ends: u64,
    /// The process's user and kernel time at the start, and at the last command.
    cpu: [(Duration, Duration); 2],
    all_nanos: u64,
    all_bytes: u64,
}

impl Context<'_> {
    #[cold]
    pub(in crate::commands) fn survey(
        &mut self,
        args: &Args,
        duration: Duration,
        reply_bytes: usize,
    ) {
        let mut survey = self.server.observatory.survey.lock();
        let Some(survey) = survey.as_mut().filter(|survey| self.db.now() < survey.ends) else {
            return self.server.keyspace.gates.set(Gate::SURVEYED, false);
        };
        let framing = |len: usize| itoa::Buffer::new().format(len).len() + 3;
        let request_bytes = framing(args.len())
            + args.words().map(|word| framing(word.len()) + word.len() + 2).sum::<usize>();
        let (nanos, bytes) = (duration.as_nanos() as u64, (request_bytes + reply_bytes) as u64);
        (survey.all_nanos, survey.all_bytes) = (survey.all_nanos + nanos, survey.all_bytes + bytes);
        let mut keys = Vec::new();
        if self.db.random.u64(..survey.sample_ratio) == 0 {
            args.command().visit_keys(args, |index, _| keys.push(args.get(index)));
        }
        for (ranking, weight) in [(&mut survey.by_nanos, nanos), (&mut survey.by_bytes, bytes)] {
            ranking.iter_mut().for_each(|ranking| {
                keys.iter()
                    .for_each(|key| ranking.add(key, weight / keys.len() as u64, survey.places))
            });
        }
    }
}

impl Survey {
    fn parse_metrics(&mut self, args: &mut Args) -> Outcome {
        if args.remaining() < 2 || !args.eat("METRICS") {
            return Err(error("ERR METRICS parameter is required"));
        }
        for _ in 0..args.int_in_or(1..=2, error("ERR METRICS count must be > 0 and <= 2"))? {
            let metric = args
                .keyword()
                .ok_or(error("ERR METRICS count does not match number of metric types provided"))?;
            let ranking = match metric.upper() {
                b"CPU" => &mut self.by_nanos,
                b"NET" => &mut self.by_bytes,
                _ => continue,
            };
            if ranking.replace(Ranking::default()).is_some() {
                return Err(CommandError::quoting(
                    "ERR METRICS ",
                    metric.upper(),
                    " defined more than once!",
                ));
            }
        }
        if self.by_nanos.is_none() && self.by_bytes.is_none() {
            return Err(error("ERR METRICS no valid metrics passed. Supported: CPU|NET"));
        }
        Ok(())
    }

    fn parse_options(&mut self, args: &mut Args) -> Outcome {
        const BAD_COUNT: CommandError = error("ERR COUNT must be between 1 and 64");
        const BAD_DURATION: CommandError = error("ERR DURATION must be between 1 and 1000000");
        const BAD_RATIO: CommandError = error("ERR SAMPLE ratio must be positive");
        while let Some(keyword) = args.keyword() {
            let mut up_to = |most, error| args.int_in_or(1..=most, error).map(|value| value as u64);
            match keyword.upper() {
                b"COUNT" => self.places = up_to(64, BAD_COUNT)? as usize,
                b"DURATION" => self.ends = self.started + 1000 * up_to(1_000_000, BAD_DURATION)?,
                b"SAMPLE" => self.sample_ratio = up_to(i32::MAX.into(), BAD_RATIO)?,
                b"SLOTS" => {
                    return Err(error("ERR SLOTS parameter cannot be used in non-cluster mode"));
                }
                _ => return Err(SYNTAX),
            }
        }
        Ok(())
    }
}

fn start(cx: &mut Context, args: &mut Args) -> Outcome {
    let (now, mut current) = (cx.db.now(), cx.server.observatory.survey.lock());
    if current.as_ref().is_some_and(|survey| now < survey.ends) {
        return Err(error("ERR hotkey tracking session already in progress"));
    }
    let mut survey = Survey {
        places: 10,
        sample_ratio: 1,
        started: now,
        ends: u64::MAX,
        cpu: [system::cpu_time(); 2],
        ..Survey::default()
    };
    survey.parse_metrics(args)?;
    survey.parse_options(args)?;
    *current = Some(survey);
    cx.server.keyspace.gates.set(Gate::SURVEYED, true);
    cx.reply.ok();
    Ok(())
}

pub(super) fn write_info(cx: &mut Context, report: &mut super::info::Report) {
    if let Some(survey) = &*cx.server.observatory.survey.lock() {
        report.field("hotkeys-tracking-active", u8::from(cx.db.now() < survey.ends));
    }
}

fn stop(cx: &mut Context, _: &mut Args) -> Outcome {
    match cx.server.observatory.survey.lock().as_mut().filter(|survey| cx.db.now() < survey.ends) {
        Some(survey) => {
            (survey.ends, survey.cpu[1]) = (cx.db.now(), system::cpu_time());
            cx.reply.ok();
        }
        None => cx.reply.null(),
    }
    Ok(())
}

fn reset(cx: &mut Context, _: &mut Args) -> Outcome {
    let mut survey = cx.server.observatory.survey.lock();
    if survey.as_ref().is_some_and(|survey| cx.db.now() < survey.ends) {
        return Err(error("ERR hotkey tracking session in progress, stop tracking first"));
    }
    *survey = None;
    cx.reply.ok();
    Ok(())
}

fn get(cx: &mut Context, _: &mut Args) -> Outcome {
    let (now, reply, mut survey) =
        (cx.db.now(), &mut cx.reply, cx.server.observatory.survey.lock());
    let Some(survey) = survey.as_mut() else {
        reply.null();
        return Ok(());
    };
    if now < survey.ends || survey.cpu[0] == survey.cpu[1] {
        survey.cpu[1] = system::cpu_time();
    }
    reply.array(1);
    reply.map(7 + 3 * survey.by_nanos.iter().len() + 2 * survey.by_bytes.iter().len());
    reply.field("tracking-active").flag(now < survey.ends);
    reply.field("sample-ratio").int(survey.sample_ratio as i64);
    reply.field("selected-slots").raw(b"*1\r\n*2\r\n:0\r\n:16383\r\n");
    reply.field("all-commands-all-slots-us").int(survey.all_nanos as i64 / 1000);
    reply.field("net-bytes-all-commands-all-slots").int(survey.all_bytes as i64);
    reply.field("collection-start-time-unix-ms").int(survey.started as i64);
    reply
        .field("collection-duration-ms")
        .int(now.min(survey.ends).saturating_sub(survey.started) as i64);
    if survey.by_nanos.is_some() {
        let [before, after] = survey.cpu;
        reply
            .field("total-cpu-time-user-ms")
            .int(after.0.saturating_sub(before.0).as_millis() as i64);
        reply
            .field("total-cpu-time-sys-ms")
            .int(after.1.saturating_sub(before.1).as_millis() as i64);
    }
    survey
        .by_bytes
        .iter()
        .for_each(|ranking| reply.field("total-net-bytes").int(ranking.total as i64));
    for (name, ranking, unit) in
        [("by-cpu-time-us", &survey.by_nanos, 1000), ("by-net-bytes", &survey.by_bytes, 1)]
    {
        let Some(keys) = ranking.as_ref().map(|ranking| ranking.heaviest(survey.places)) else {
            continue;
        };
        reply.field(name).array(keys.len() * 2);
        for (key, weight) in keys {
            reply.bulk(key);
            reply.int(weight.div_ceil(unit) as i64);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn traffic_is_shared_among_a_commands_keys() {
        transcript(
            r#"
            HOTKEYS GET                        => (nil)
            HOTKEYS START METRICS 1 NET COUNT 1 => OK
            SET a 1                            => OK
            GET a                              => "1"
            MGET a b c                         => *
            HOTKEYS RESET                      => (error) ERR hotkey tracking session in progress*
            HOTKEYS STOP                       => OK
            HOTKEYS GET                        => [["tracking-active", 0, *"by-net-bytes", ["a", *]]]
            "#,
        );
    }
}
