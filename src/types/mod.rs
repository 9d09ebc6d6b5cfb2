//! Data structures, with no protocol in them.

pub mod geo;
pub mod hash;
pub mod hyperloglog;
pub mod list;
pub mod pack_limits;
mod prefetch;
pub mod set;
pub mod sorted_set;
pub mod stored;
pub mod stream;
pub mod string;
mod value;

pub use hash::Hash;
pub use list::List;
pub use prefetch::Lookahead;
pub use set::Set;
pub use sorted_set::SortedSet;
pub use stored::{Form, Stored};
pub use stream::Stream;
pub use string::Str;
pub use value::{MAX_INLINE, Type, Typed, Value};
