//! One table of templates for each family of commands, and the mixes in which they are tested.

use super::compare_with_redis;
use super::restarts::compare_after_restarts;

/// Joins every mix: keys come and go, and sometimes have another type.
const BACKGROUND: &[&str] = &["<DEL {key}|DEL {key}|SET {key} {value}|RPUSH {key} {value}>"];

const STRINGS: &[&str] = &[
    "SET {key} {value}",
    "SET {key} {value} [NX|XX|IFEQ {value}|IFNE {value}] [GET] \
     [EX {seconds}|PX {millis}|EXAT {unix-seconds}|PXAT {unix-millis}|KEEPTTL]",
    "SET {key} {value} <NX|XX|GET|KEEPTTL|EX {seconds}|IFEQ {value}>...",
    "<SETNX|GETSET|APPEND> {key} {value}",
    "!<SETEX {key} {seconds}|PSETEX {key} {millis}> {value}",
    "<GET|GETDEL|STRLEN|DIGEST> {key}",
    "GETEX {key} [EX {seconds}|PX {millis}|EXAT {unix-seconds}|PXAT {unix-millis}|PERSIST]",
    "<GETRANGE|SUBSTR> {key} {index} {index}",
    "SETRANGE {key} {offset} {value}",
    "MGET {key}...",
    "<MSET|MSETNX> <{key} {value}>...",
    // No past time: Redis stores such keys, and counts them until it happens to expire them.
    "MSETEX #<{key} {value}> [NX|XX] [EX {seconds}|PXAT 4102444800000|KEEPTTL]",
    "<INCR|DECR> {key}",
    "<INCRBY|DECRBY> {key} {int}",
    "INCRBYFLOAT {key} {float}",
    "DELEX {key} [IFEQ {value}|IFNE {value}]",
];

const KEYS: &[&str] = &[
    "<DEL|UNLINK|EXISTS|TOUCH> {key}...",
    "TYPE {key}",
    "<RENAME|RENAMENX> {key} {key}",
    "COPY {key} {key} [DB {database}] [REPLACE]",
    "MOVE {key} {database}",
    "unordered: KEYS {pattern}",
    "shape: RANDOMKEY",
    "<DBSIZE|SELECT {database}|SWAPDB {database} {database}|<DBSIZE|DBSIZE|FLUSHDB [ASYNC|SYNC]>>",
    // GT and LT meet only absolute times, which are the same on both servers.
    "<EXPIRE {key} {seconds}|PEXPIRE {key} {millis}> [NX|XX]",
    "<EXPIREAT {key} {unix-seconds}|PEXPIREAT {key} {unix-millis}> [NX|XX|GT|LT] [XX|GT|LT]",
    "PERSIST {key}",
    "within 5: <TTL|EXPIRETIME> {key}",
    "within 5000: <PTTL|PEXPIRETIME> {key}",
];

const HASHES: &[&str] = &[
    "HSET {key} <{field} {value}>...",
    "HMSET {key} <{field} {value}>...",
    "HSETNX {key} {field} {value}",
    "<HGET|HEXISTS|HSTRLEN> {key} {field}",
    "<HMGET|HDEL> {key} {field}...",
    "HLEN {key}",
    "unordered: <HKEYS|HVALS> {key}",
    "pairs: HGETALL {key}",
    "HINCRBY {key} {field} {int}",
    "HINCRBYFLOAT {key} {field} {float}",
    "!shape: HRANDFIELD {key} [{index} [WITHVALUES]]",
    "HGETDEL {key} FIELDS #<{field}>",
];

const TRANSACTIONS: &[&str] =
    &["MULTI", "MULTI", "EXEC", "EXEC", "EXEC", "<DISCARD|UNWATCH>", "WATCH {key}..."];

macro_rules! mixes {
    ($($name:ident: $($table:ident)*;)*) => {$(
        mod $name {
            use super::*;

            const TABLES: &[&[&str]] = &[BACKGROUND, $($table),*];

            #[test]
            #[ignore = "needs redis-server"]
            fn replies_match() {
                compare_with_redis(TABLES);
            }

            #[test]
            fn larder_reloads_the_data() {
                compare_after_restarts(TABLES, None);
            }

            #[test]
            #[ignore = "needs redis-server"]
            fn redis_loads_the_data() {
                compare_after_restarts(TABLES, Some(&super::super::oracle_program()));
            }
        }
    )*};
}

mixes! {
    strings: STRINGS;
    keys: KEYS STRINGS HASHES;
    hashes: HASHES;
    transactions: TRANSACTIONS TRANSACTIONS KEYS STRINGS HASHES;
}
