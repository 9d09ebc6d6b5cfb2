//! Counters. Each thread writes only its own set, so counting needs no atomic read-modify-write
//! and no shared cache line; readers add the sets up.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

/// A count with one writer, which any thread may read or reset.
#[derive(Default)]
pub struct Counter {
    total: AtomicU64,
    at_reset: AtomicU64,
}

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.total.store(self.total.load(Relaxed) + amount, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.total.load(Relaxed).saturating_sub(self.at_reset.load(Relaxed))
    }

    fn reset(&self) {
        self.at_reset.store(self.total.load(Relaxed), Relaxed);
    }
}

#[derive(Clone, Copy)]
pub enum Stat {
    Hits,
    Misses,
    /// Changes to the data, as save rules count them. Never reset.
    Changes,
    ExpiredKeys,
    ExpiredKeysActively,
    ExpiredFields,
    ExpiredFieldsActively,
    ExpiryMicros,
    EvictedKeys,
    EvictedClients,
    EvictedScripts,
    LeasesGranted,
    /// `CACHE.GET`s that waited, and got a value that they did not have to compute.
    WaitsSaved,
    StaleSetsRefused,
    BytesReceived,
    BytesSent,
    Reads,
    /// Those of `Reads` that io_uring made.
    RingReads,
    Writes,
    Turns,
    Connections,
    RejectedConnections,
    InputLimitDisconnections,
    OutputLimitDisconnections,
    FullSyncs,
    PartialSyncs,
    RefusedPartialSyncs,
    ErrorReplies,
}

const STAT_COUNT: usize = Stat::ErrorReplies as usize + 1;

/// Durations in buckets a quarter of a doubling wide, from 1 ns to about 18 minutes.
const HISTOGRAM_BUCKETS: usize = 160;

#[derive(Default)]
pub struct CommandCounters {
    pub calls: Counter,
    pub rejected: Counter,
    pub failed: Counter,
    /// Of the calls that were timed. Quick commands are timed only now and then.
    timed_nanos: Counter,
    histogram: OnceLock<Box<[Counter; HISTOGRAM_BUCKETS]>>,
}

impl CommandCounters {
    pub fn record(&self, duration: Duration) {
        let nanos = (duration.as_nanos() as u64).max(4);
        self.timed_nanos.add(nanos);
        let bucket = nanos.ilog2() as usize * 4 + (nanos >> (nanos.ilog2() - 2) & 3) as usize;
        let histogram =
            self.histogram.get_or_init(|| Box::new(std::array::from_fn(|_| Counter::default())));
        histogram[bucket.min(HISTOGRAM_BUCKETS - 1)].add(1);
    }

    fn buckets(&self) -> impl Iterator<Item = &Counter> {
        self.histogram.get().into_iter().flat_map(|histogram| &**histogram)
    }
}

/// One command's figures over all threads.
pub struct CommandTotals {
    pub calls: u64,
    pub rejected: u64,
    pub failed: u64,
    timed_nanos: u64,
    histogram: [u64; HISTOGRAM_BUCKETS],
}

impl CommandTotals {
    /// Scales a figure of the timed calls up to all calls.
    fn scaled(&self, figure: u64) -> u64 {
        let timed = self.histogram.iter().sum::<u64>().max(1);
        (u128::from(figure) * u128::from(self.calls) / u128::from(timed)) as u64
    }

    pub fn micros(&self) -> u64 {
        self.scaled(self.timed_nanos) / 1000
    }

    /// For each bucket that has calls, its upper bound and how many calls took no longer.
    pub fn cumulative(&self) -> impl Iterator<Item = (Duration, u64)> {
        let mut so_far = 0;
        self.histogram.iter().enumerate().filter(|&(_, &count)| count > 0).map(
            move |(bucket, count)| {
                so_far += count;
                (
                    Duration::from_nanos((5 + bucket as u64 % 4) << (bucket / 4) >> 2),
                    self.scaled(so_far),
                )
            },
        )
    }

    pub fn percentile(&self, percent: f64) -> Option<Duration> {
        let rank = self.calls as f64 * percent / 100.0;
        self.cumulative().find(|&(_, calls)| calls as f64 >= rank).map(|(bound, _)| bound)
    }
}

/// One thread's counters.
#[repr(align(128))]
pub struct ThreadStats {
    counters: [Counter; STAT_COUNT],
    pub commands: Box<[CommandCounters]>,
}

impl ThreadStats {
    #[inline]
    pub fn add(&self, stat: Stat, amount: u64) {
        self.counters[stat as usize].add(amount);
    }
}

pub struct Stats {
    command_count: usize,
    threads: Mutex<Vec<Arc<ThreadStats>>>,
    errors: Mutex<BTreeMap<String, u64>>,
}

impl Stats {
    /// Scripts can make up error codes, so only this many are told apart.
    const MAX_ERROR_CODES: usize = 128;

    pub fn new(command_count: usize) -> Self {
        Self { command_count, threads: Mutex::default(), errors: Mutex::default() }
    }

    /// A set of counters for the caller alone to write. Sets that nobody holds are reused.
    pub fn for_thread(&self) -> Arc<ThreadStats> {
        let mut threads = self.threads.lock();
        if let Some(unused) = threads.iter().find(|stats| Arc::strong_count(stats) == 1) {
            return unused.clone();
        }
        let commands = (0..self.command_count).map(|_| CommandCounters::default()).collect();
        threads.push_mut(Arc::new(ThreadStats { counters: Default::default(), commands })).clone()
    }

    pub fn total(&self, stat: Stat) -> u64 {
        self.threads.lock().iter().map(|stats| stats.counters[stat as usize].get()).sum()
    }

    pub fn hit_ratio(&self) -> f64 {
        let hits = self.total(Stat::Hits);
        hits as f64 / (hits + self.total(Stat::Misses)).max(1) as f64
    }

    pub fn total_commands(&self) -> u64 {
        self.threads
            .lock()
            .iter()
            .flat_map(|stats| &stats.commands)
            .map(|command| command.calls.get())
            .sum()
    }

    pub fn command(&self, id: usize) -> CommandTotals {
        let mut totals = CommandTotals {
            calls: 0,
            rejected: 0,
            failed: 0,
            timed_nanos: 0,
            histogram: [0; HISTOGRAM_BUCKETS],
        };
        for counters in self.threads.lock().iter().map(|stats| &stats.commands[id]) {
            totals.calls += counters.calls.get();
            totals.rejected += counters.rejected.get();
            totals.failed += counters.failed.get();
            totals.timed_nanos += counters.timed_nanos.get();
            totals
                .histogram
                .iter_mut()
                .zip(counters.buckets())
                .for_each(|(total, count)| *total += count.get());
        }
        totals
    }

    /// Counts an error reply under its code, the first word of `text`.
    pub fn count_error(&self, text: &[u8]) {
        let code = text
            .iter()
            .take(32)
            .position(|&byte| byte == b' ')
            .map_or(&b"ERR"[..], |len| &text[..len]);
        let safe = |&byte: &u8| {
            if byte.is_ascii_graphic() && !b"#:,=".contains(&byte) { char::from(byte) } else { '_' }
        };
        let code: String = code.iter().map(safe).collect();
        let mut errors = self.errors.lock();
        if errors.len() < Self::MAX_ERROR_CODES || errors.contains_key(&code) {
            *errors.entry(code).or_default() += 1;
        }
    }

    pub fn errors(&self) -> BTreeMap<String, u64> {
        self.errors.lock().clone()
    }

    pub fn reset(&self) {
        for stats in self.threads.lock().iter() {
            let resettable = stats
                .counters
                .iter()
                .enumerate()
                .filter(|&(index, _)| index != Stat::Changes as usize);
            resettable.for_each(|(_, counter)| counter.reset());
            for command in &stats.commands {
                let counters =
                    [&command.calls, &command.rejected, &command.failed, &command.timed_nanos];
                counters.into_iter().chain(command.buckets()).for_each(Counter::reset);
            }
        }
        self.errors.lock().clear();
    }
}
