//! Larder's own commands for cache-aside, on ordinary strings.

mod invalidate;
mod leases;
#[cfg(test)]
mod tests;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: "cache",
    categories: 0,
    commands: &[
        // It is a write because only the server that takes the writes can void its lease.
        Command::write("cache.get", -2, leases::get)
            .flags(BLOCKING | BRIEF | EXTRA)
            .categories(category::STRING)
            .key(RW | ACCESS | UPDATE)
            .doc(
                "key [LEASE milliseconds] [WAIT milliseconds] [REFRESH milliseconds]",
                "Read a string, or get the sole right to compute it, or wait for whoever has that.",
            ),
        Command::write("cache.set", -6, leases::set)
            .flags(DENY_OOM | BRIEF | EXTRA)
            .categories(category::STRING)
            .key(OW | UPDATE)
            .doc(
                "key token value <EX seconds|PX milliseconds> [JITTER percent]",
                "Store a string if its lease is still valid.",
            ),
        Command::write("cache.release", 3, leases::release)
            .flags(FAST | EXTRA)
            .categories(category::STRING)
            .key(RW | UPDATE)
            .doc("key token", "Give a lease up."),
        Command::write("cache.invalidate", 2, invalidate::invalidate)
            .flags(ROAMS | EXTRA)
            .categories(category::KEYSPACE | category::DANGEROUS)
            .tips("request_policy:all_shards response_policy:agg_sum")
            .doc("pattern", "Delete the keys that match a pattern, and void their leases."),
    ],
};
