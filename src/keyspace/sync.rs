//! What the locking protocol is built from. Tests put `interleavings/sync.rs` in its place.

pub use std::sync::atomic::AtomicU64 as Time;

pub use parking_lot::{Mutex, MutexGuard};
