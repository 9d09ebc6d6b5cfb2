//! What the keyspace needs to know about a data type.

/// Tells the packed encodings of one type apart: 0 to 3.
pub type Form = u8;

/// A value that a key can hold.
///
/// `Clone` must be cheap however large the value is, by sharing nodes that are copied on write:
/// a snapshot clones under a shard lock and encodes outside it.
pub trait Stored: Clone + Default + Send + Sync {
    /// The bytes that describe the whole value, while it is in a packed encoding.
    /// Short ones are kept inside the key's own allocation.
    fn packed(&self) -> Option<(Form, &[u8])>;

    /// Rebuilds a value from what [`packed`](Self::packed) gave, without validating it.
    fn unpack(form: Form, bytes: Vec<u8>) -> Self;

    /// Whether the key should go, as it does when a list loses its last element.
    fn is_vacant(&self) -> bool;

    /// Heap memory held, as the allocator rounds it. Takes constant time.
    fn heap_bytes(&self) -> usize;

    /// The name that `OBJECT ENCODING` gives.
    fn encoding(&self) -> &'static str;
}
