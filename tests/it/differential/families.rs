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

const FIELD_DEADLINES: &[&str] = &[
    "HSET {key} <{field} {value}>...",
    "<HEXPIRE {key} {seconds}|HPEXPIRE {key} {millis}> [NX|XX] FIELDS #<{field}>",
    "<HEXPIREAT {key} {unix-seconds}|HPEXPIREAT {key} {unix-millis}> [NX|XX|GT|LT] FIELDS #<{field}> [NX]",
    "HPERSIST {key} FIELDS #<{field}>",
    "within 5: <HTTL|HEXPIRETIME> {key} FIELDS #<{field}>",
    "within 5000: <HPTTL|HPEXPIRETIME> {key} FIELDS #<{field}>",
    "HGETEX {key} [EX {seconds}|PXAT {unix-millis}|PERSIST] FIELDS #<{field}>",
    "HSETEX {key} [FNX|FXX] [PX {millis}|EXAT {unix-seconds}|KEEPTTL] FIELDS #<{field} {value}>",
    "HSCAN {key} 0 MATCH nothing COUNT 1000 [NOVALUES]",
];

const LISTS: &[&str] = &[
    "<LPUSH|RPUSH> {key} {field}...",
    "<LPUSH|RPUSH|LPUSHX|RPUSHX> {key} {value}...",
    "<LPOP|RPOP> {key} [{count}]",
    "LLEN {key}",
    "LRANGE {key} {index} {index}",
    "LTRIM {key} {index} {index}",
    // Redis takes the most negative index for the last.
    "!<LINDEX {key} {index}|LSET {key} {index} {value}>",
    "LINSERT {key} <BEFORE|AFTER> {field} {value}",
    "LREM {key} {index} {field}",
    "LPOS {key} {field} [RANK {index}] [COUNT {count}] [MAXLEN {count}]",
    "<RPOPLPUSH {key} {key}|LMOVE {key} {key} <LEFT|RIGHT> <LEFT|RIGHT>>",
    "LMPOP #<{key}> <LEFT|RIGHT> [COUNT {count}]",
    // Inside a script nothing waits.
    "!EVAL {relay} 0 <<BLPOP|BRPOP> {key}... 0|BRPOPLPUSH {key} {key} 0|BLMPOP 0 #<{key}> RIGHT>",
];

const SETS: &[&str] = &[
    "SADD {key} {int}...",
    "SADD {key} {field}...",
    "<SADD|SREM|SMISMEMBER> {key} {value}...",
    "<SCARD {key}|SISMEMBER {key} {field}>",
    "SMOVE {key} {key} {field}",
    "unordered: <SMEMBERS {key}|<SINTER|SUNION|SDIFF> {key}...>",
    "<SINTERSTORE|SUNIONSTORE|SDIFFSTORE> {key} {key}...",
    "SINTERCARD #<{key}> [LIMIT {count}]",
    "!shape: SRANDMEMBER {key} [{index}]",
    "!unordered: SPOP {key} <0|1000>",
    "SSCAN {key} 0 MATCH nothing COUNT 1000",
];

const SORTED_SETS: &[&str] = &[
    "ZADD {key} <{float} {field}>...",
    "ZADD {key} [NX|XX] [GT|LT] [CH] [INCR] <{float} {value}>...",
    "ZINCRBY {key} {float} {field}",
    "<ZREM|ZMSCORE> {key} {field}...",
    "<ZCARD {key}|ZSCORE {key} {field}>",
    "<ZRANK|ZREVRANK> {key} {field} [WITHSCORE]",
    "<ZPOPMIN|ZPOPMAX> {key} [{count}]",
    "ZMPOP #<{key}> <MIN|MAX> [COUNT {count}]",
    "!EVAL {relay} 0 <<BZPOPMIN|BZPOPMAX> {key}... 0|BZMPOP 0 #<{key}> MAX>",
    "<ZRANGE|ZREVRANGE> {key} {index} {index} [REV] [WITHSCORES]",
    "ZRANGE {key} {score-bound} {score-bound} BYSCORE [REV] [LIMIT {index} {index}] [WITHSCORES]",
    "<ZRANGEBYSCORE|ZREVRANGEBYSCORE> {key} {score-bound} {score-bound} [WITHSCORES] [LIMIT {count} {index}]",
    "<ZCOUNT|ZREMRANGEBYSCORE> {key} {score-bound} {score-bound}",
    "ZREMRANGEBYRANK {key} {index} {index}",
    "ZRANGESTORE {key} {key} <{index} {index}|{score-bound} {score-bound} BYSCORE [LIMIT {count} {count}]> [REV]",
    "<ZUNION|ZINTER|ZUNIONSTORE {key}|ZINTERSTORE {key}> 2 {key} {key} [WEIGHTS {float} {float}] [AGGREGATE <SUM|MIN|MAX|COUNT>] [WITHSCORES]",
    "<ZDIFF #<{key}> [WITHSCORES]|ZDIFFSTORE {key} #<{key}>|ZINTERCARD #<{key}> [LIMIT {count}]>",
    "!shape: ZRANDMEMBER {key} [{index} [WITHSCORES]]",
    "ZSCAN {key} 0 MATCH a COUNT 1000",
    // Ranges of names are defined only among equal scores.
    "!ZADD names <0 {field}>...",
    "<ZRANGEBYLEX|ZREVRANGEBYLEX> names {name-bound} {name-bound} [LIMIT {count} {index}]",
    "<ZLEXCOUNT|ZREMRANGEBYLEX> names {name-bound} {name-bound}",
];

const GEO: &[&str] = &[
    "GEOADD {key} [NX|XX] [CH] <{longitude} {latitude} {field}>...",
    "<GEOPOS|GEOHASH> {key} {field}...",
    "GEODIST {key} {field} {field} [{unit}]",
    "<GEORADIUS {key} {longitude} {latitude}|GEORADIUSBYMEMBER {key} {field}> {distance} {unit} [WITHDIST] [WITHHASH] [COUNT {count} ANY] [STORE {key}|STOREDIST {key}]",
    "<GEOSEARCH|GEOSEARCHSTORE {key}> {key} <FROMMEMBER {field}|FROMLONLAT {longitude} {latitude}> <BYRADIUS {distance}|BYBOX {distance} {distance}> {unit} [WITHCOORD|STOREDIST] [ASC|DESC]",
];

const SORT: &[&str] = &[
    "<RPUSH {key} {float}...|SADD {key} {count}...|ZADD {key} {float} {count}|HSET {key} a {float}>",
    "<SORT|SORT_RO> {key} [BY {weights}] [LIMIT {index} {index}] [GET k*] [DESC] [STORE {key}]",
    "SORT {key} ALPHA [LIMIT {index} {index}] [DESC]",
];

const BITMAPS: &[&str] = &[
    "!SETBIT {key} {offset} <0|1|2>",
    "<GETBIT {key} {offset}|GET {key}>",
    "BITCOUNT {key} [{index} {index} [BYTE|BIT]]",
    "BITPOS {key} <0|1> [{index} [{index} [BYTE|BIT]]]",
    "BITOP <AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE> {key} {key}...",
    // Redis saturates the most negative integer to the wrong end, so it is left out.
    "!BITFIELD {key} <GET {width} {offset}|<SET|INCRBY> {width} {offset} <{index}|4294967296|-70000|9223372036854775807>|OVERFLOW <WRAP|SAT|FAIL>>...",
    "BITFIELD_RO {key} <GET {width} {offset}>...",
];

const HYPERLOGLOGS: &[&str] = &[
    "PFADD {key} [{value}...]",
    "PFADD {key} {int}... {field}...",
    "<PFCOUNT|PFMERGE> {key}...",
    "GET {key}",
];

const STREAMS: &[&str] = &[
    "XADD {key} [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [MAXLEN [~] {count}|MINID [~] {id}] {new-id} <{field} {value}>...",
    "!XADD {key} 5-* {field} {field}",
    "!XADD {key} 5-* a {value}",
    "XLEN {key}",
    "<XRANGE|XREVRANGE> {key} {id-bound} {id-bound} [COUNT {count}]",
    "XDEL {key} {id}...",
    "<XDELEX {key}|XACKDEL {key} {group}> [KEEPREF|DELREF|ACKED] IDS #<{id}>",
    "XTRIM {key} <MAXLEN [~] {count}|MINID [~] {id}> [LIMIT {count}] [KEEPREF|DELREF|ACKED]",
    "XSETID {key} {id} [ENTRIESADDED {offset}] [MAXDELETEDID {id}]",
    "XREAD [COUNT {count}] STREAMS {key} <{id}|+|$>",
    "XGROUP CREATE {key} {group} <0|$|{id}> [MKSTREAM] [ENTRIESREAD {count}]",
    "XGROUP <SETID {key} {group} {id}|DESTROY {key} {group}|<CREATECONSUMER|DELCONSUMER> {key} {group} {consumer}>",
    "XREADGROUP GROUP {group} {consumer} [COUNT {count}] [NOACK] STREAMS {key} {next}",
    "XACK {key} {group} {id}...",
    "XPENDING {key} {group}",
    "XCLAIM {key} {group} {consumer} 0 {id}... [RETRYCOUNT {count}] [FORCE] [JUSTID] [LASTID {id}]",
    "XAUTOCLAIM {key} {group} {consumer} 0 {id} [COUNT {count}] [JUSTID]",
    "XINFO GROUPS {key}",
];

const TRANSACTIONS: &[&str] =
    &["MULTI", "MULTI", "EXEC", "EXEC", "EXEC", "<DISCARD|UNWATCH>", "WATCH {key}..."];

macro_rules! mixes {
    ($($name:ident: $($table:ident)*;)*) => {
        pub const MIXES: &[(&str, &[&[&str]])] = &[$((stringify!($name), $name::TABLES)),*];
    $(
        mod $name {
            use super::*;

            pub const TABLES: &[&[&str]] = &[BACKGROUND, $($table),*];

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
    field_deadlines: FIELD_DEADLINES HASHES;
    lists: LISTS;
    sets: SETS;
    sorted_sets: SORTED_SETS;
    sorted_sets_with_sets: SORTED_SETS SETS;
    geo: GEO;
    sort: SORT;
    bitmaps: BITMAPS;
    hyperloglogs: HYPERLOGLOGS;
    streams: STREAMS;
    transactions: TRANSACTIONS TRANSACTIONS KEYS STRINGS HASHES;
}
