//! Lua scripts and functions.

use super::{USUAL, Workload};

const GET: &str = "return redis.call('get', KEYS[1])";

const LIMITER: &str = "
    local count = redis.call('incr', KEYS[1])
    if count == 1 then redis.call('pexpire', KEYS[1], ARGV[1]) end
    return {count, redis.call('pttl', KEYS[1])}";

const JSON: &str = "
    local job = cjson.decode(redis.call('get', KEYS[1]))
    job.tries = job.tries + 1
    return redis.call('set', KEYS[1], cjson.encode(job))";

/// A job's whole life in a queue library: added, taken under a lock, finished and trimmed away.
const JOB_QUEUE: &str = "
    local queue, now = KEYS[1], tonumber(ARGV[2])
    local function announce(event, id)
      redis.call('xadd', queue .. ':events', 'maxlen', '~', 100, '*', 'event', event, 'job', id)
    end
    local function add(data)
      local id = redis.call('incr', queue .. ':id')
      local options = cmsgpack.pack({attempts = 3, backoff = {kind = 'fixed', delay = 1000}})
      redis.call('hset', queue .. ':' .. id, 'data', data, 'options', options, 'added', now)
      redis.call('lpush', queue .. ':waiting', id)
      announce('waiting', id)
    end
    local function take()
      if redis.call('hexists', queue .. ':meta', 'paused') == 1 then return end
      redis.call('zrangebyscore', queue .. ':delayed', 0, now, 'limit', 0, 100)
      local id = redis.call('rpoplpush', queue .. ':waiting', queue .. ':active')
      redis.call('set', queue .. ':' .. id .. ':lock', 'worker', 'px', 30000)
      redis.call('hincrby', queue .. ':' .. id, 'attempts', 1)
      announce('active', id)
      return id, redis.call('hgetall', queue .. ':' .. id)
    end
    local function finish(id, job)
      local outcome = cjson.encode({ok = true, options = cmsgpack.unpack(job[4])})
      redis.call('del', queue .. ':' .. id .. ':lock')
      redis.call('lrem', queue .. ':active', -1, id)
      redis.call('hset', queue .. ':' .. id, 'outcome', outcome, 'finished', now)
      redis.call('zadd', queue .. ':finished', id, id)
      for _, old in ipairs(redis.call('zrange', queue .. ':finished', 0, -11)) do
        redis.call('del', queue .. ':' .. old)
        redis.call('zrem', queue .. ':finished', old)
      end
      announce('finished', id)
    end
    add(ARGV[1])
    local id, job = take()
    finish(id, job)
    return job";

const LIBRARY: &str = "#!lua name=bench
    redis.register_function('get', function(keys) return redis.call('get', keys[1]) end)";

const SCRIPT: Workload = Workload { commands: &["EVALSHA {setup} 1 key:{key}"], ..USUAL };

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "script-get", setup: &[&["SCRIPT", "LOAD", GET]], ..SCRIPT },
    Workload {
        name: "script-limiter",
        setup: &[&["SCRIPT", "LOAD", LIMITER]],
        fill: &["SET key:{key} 1 EX 3600"],
        commands: &["EVALSHA {setup} 1 key:{key} 3600000"],
        ..USUAL
    },
    Workload {
        name: "script-json",
        setup: &[&["SCRIPT", "LOAD", JSON]],
        fill: &[r#"SET key:{key} '{"id":"{key}","tries":0,"tags":["a","b"],"data":"{value}"}'"#],
        ..SCRIPT
    },
    Workload {
        name: "script-queue",
        size: |keys| keys / 20_000,
        setup: &[&["SCRIPT", "LOAD", JOB_QUEUE]],
        fill: &[],
        commands: &["EVALSHA {setup} 1 queue:{key} {value} 1700000000000"],
        ..USUAL
    },
    Workload {
        name: "function-get",
        setup: &[&["FUNCTION", "LOAD", LIBRARY]],
        commands: &["FCALL get 1 key:{key}"],
        ..USUAL
    },
];
