//! Explores the real locking protocol with shuttle: a few threads run random units of every kind,
//! while the clock passes the keys' deadline.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use shuttle::rand::Rng;
use shuttle::scheduler::{PctScheduler, RandomScheduler, Scheduler};
use shuttle::{MaxSteps, Runner};

use super::sync::IS_EXPLORING;
use super::{Event, Expiry, Key, Keyspace, Unit};
use crate::clients::{Clients, Doorbell, Stats};
use crate::clock::Clock;
use crate::config::Config;
use crate::testing::rounds;

/// Far ahead of the real clock, which therefore never moves the keyspace's time.
const DEADLINE: u64 = 1 << 45;
const SHARDS: usize = 3;
const THREADS: usize = 3;
const UNITS_PER_THREAD: usize = 2;

struct World {
    keyspace: Keyspace,
    config: Arc<Config>,
    stats: Stats,
    /// For each shard in use, a key that lasts and one that expires.
    names: Vec<[String; 2]>,
    /// What the lasting keys hold, going by the order in which units commit.
    committed: parking_lot::Mutex<[u8; SHARDS]>,
}

impl World {
    fn new(config: Arc<Config>) -> Self {
        let clients = Clients::new(vec![Arc::new(Doorbell::new(|| {}))]);
        let keyspace = Keyspace::new(Arc::new(clients), Clock::default());
        keyspace.now.store(DEADLINE - 1, SeqCst);
        let names_in = |shard| {
            let mut names = (0..).map(|number: u32| number.to_string());
            let is_in_shard =
                |it: &String| keyspace.shard_of(keyspace.key(it.as_bytes()).hash) == shard;
            [(); 2].map(|()| names.find(is_in_shard).unwrap())
        };
        let names = (0..SHARDS).map(names_in).collect();
        let world =
            Self { keyspace, config, stats: Stats::new(0), names, committed: [0; _].into() };
        let mut unit = world.unit();
        unit.roam().unwrap();
        for [lasting, expiring] in (0..SHARDS).map(|shard| world.keys(shard)) {
            unit.set_string(lasting, &[0], Expiry::Clear, Event::NONE);
            unit.set_string(expiring, b"", Expiry::At(DEADLINE), Event::NONE);
        }
        unit.finish();
        drop(unit);
        world
    }

    fn unit(&self) -> Unit<'_> {
        Unit::new(&self.keyspace, self.config.clone(), self.stats.for_thread())
    }

    fn keys(&self, shard: usize) -> [Key<'_>; 2] {
        self.names[shard].each_ref().map(|name| self.keyspace.key(name.as_bytes()))
    }

    fn run_random_unit(&self, unit: &mut Unit) {
        let mut random = shuttle::rand::thread_rng();
        let (first, stride) = (random.gen_range(0..SHARDS), random.gen_range(1..SHARDS));
        let count = random.gen_range(1..=SHARDS);
        let shards: Vec<_> = (0..count).map(|index| (first + index * stride) % SHARDS).collect();
        let keys: Vec<_> = shards.iter().flat_map(|&shard| self.keys(shard)).collect();
        match random.gen_range(0..6) {
            0 => _ = unit.expire_due(shards.into_iter(), true, None),
            1 => {
                let [_, expiring] = self.keys(first);
                unit.lock_key(expiring).unwrap();
                self.check_deadline(unit, expiring);
                unit.finish();
            }
            2 => {
                unit.keep_shards_for(usize::MAX / 3);
                for _ in 0..2 {
                    unit.lock_keys(&keys).unwrap();
                    self.count_in(unit, &shards);
                }
                unit.stop_keeping_shards();
            }
            3 => {
                unit.lock_keys(&keys).unwrap();
                self.count_in(unit, &shards);
            }
            _ => {
                unit.roam().unwrap();
                self.count_in(unit, &shards);
            }
        }
    }

    /// A key is there exactly until the unit's own time passes its deadline.
    fn check_deadline(&self, unit: &mut Unit, key: Key) {
        let is_there = unit.get_string(key).is_ok_and(|value| value.is_some());
        assert_eq!(is_there, unit.now() <= DEADLINE, "a key expired out of turn");
    }

    /// Adds one to each shard's lasting key. The unit must see what all earlier commits left.
    fn count_in(&self, unit: &mut Unit, shards: &[usize]) {
        let mut seen = Vec::new();
        for &shard in shards {
            let [lasting, expiring] = self.keys(shard);
            let count = unit.get_string(lasting).ok().flatten().unwrap()[0];
            unit.set_string(lasting, &[count + 1], Expiry::Clear, Event::NONE);
            self.check_deadline(unit, expiring);
            seen.push((shard, count));
        }
        for (shard, count) in seen {
            let committed = &mut self.committed.lock()[shard];
            assert_eq!(std::mem::replace(committed, count + 1), count, "units overlapped");
        }
        unit.finish();
    }
}

fn explore(scheduler: impl Scheduler + 'static) {
    let mut settings = shuttle::Config::new();
    (settings.max_steps, settings.stack_size) = (MaxSteps::FailAfter(20_000), 1 << 20);
    let config = Arc::new(Config::default());
    Runner::new(scheduler, settings).run(move || {
        IS_EXPLORING.set(false);
        let world = Arc::new(World::new(config.clone()));
        IS_EXPLORING.set(true);
        let threads = [(); THREADS].map(|()| {
            let world = world.clone();
            shuttle::thread::spawn(move || {
                let mut unit = world.unit();
                (0..UNITS_PER_THREAD).for_each(|_| world.run_random_unit(&mut unit));
            })
        });
        // So that the deadline passes early in some runs, and late in others.
        for _ in 0..shuttle::rand::thread_rng().gen_range(0..30) {
            world.keyspace.now.load(SeqCst);
        }
        world.keyspace.now.fetch_max(DEADLINE + 1, SeqCst);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
    IS_EXPLORING.set(false);
}

#[test]
fn units_are_serializable_and_never_deadlock_under_random_schedules() {
    explore(RandomScheduler::new_from_seed(1, rounds(2000)));
}

#[test]
fn units_are_serializable_and_never_deadlock_under_few_preemptions() {
    explore(PctScheduler::new_from_seed(1, 4, rounds(2000)));
}
