//! The hints for cluster clients that many rows share.

pub const ANY_ORDER: &str = "nondeterministic_output_order";
pub const UNREPEATABLE: &str = "nondeterministic_output";
pub const EVERY_NODE: &str = "request_policy:all_nodes response_policy:all_succeeded";
pub const EVERY_SHARD: &str = "request_policy:all_shards response_policy:all_succeeded";
