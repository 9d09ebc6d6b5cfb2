//! Data structures, with no protocol in them.

pub mod hash;
pub mod list;
pub mod pack_limits;
pub mod set;
pub mod sorted_set;
pub mod stored;
