//! What a script or function declares about itself.

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

/// The name of each bit, lowest first.
const NAMES: [&str; 5] =
    ["no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"];

impl ScriptFlags {
    pub fn named(name: &[u8]) -> Option<ScriptFlags> {
        ScriptFlags::from_bits(1 << NAMES.iter().position(|known| known.as_bytes() == name)?)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.iter().map(|flag| NAMES[flag.bits().ilog2() as usize])
    }
}
