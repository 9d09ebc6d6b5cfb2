//! `MEMORY`.

use crate::clients::Profile;
use crate::commands::prelude::*;
use crate::keyspace::STARTUP_BYTES;
use crate::system;

const SPECIAL: &str = "nondeterministic_output request_policy:all_shards response_policy:special";

pub const FAMILY: Family = super::family(&[Command::container(
    "memory",
    &[
        Command::read("usage", -3, usage)
            .keys(KeySpec::at(2, RO))
            .doc("key [SAMPLES count]", "Give the bytes that a key takes. The figure is exact."),
        Command::new("stats", 2, stats)
            .flags(ROAMS)
            .tips(SPECIAL)
            .doc("", "Say where the memory is."),
        Command::new("doctor", 2, doctor)
            .flags(ROAMS)
            .tips(SPECIAL)
            .doc("", "Say in words whether memory is being wasted."),
        Command::new("malloc-stats", 2, malloc_stats)
            .tips(SPECIAL)
            .doc("", "Give the allocator's figures."),
        Command::new("purge", 2, purge)
            .tips(EVERY_SHARD)
            .doc("", "Give freed memory back to the system."),
    ],
)
.doc("", "Look at the use of memory.")]);

/// Where the server's memory is.
pub(super) struct Memory {
    pub used: usize,
    /// The most ever used, and when, in Unix seconds.
    pub peak: (usize, u64),
    pub tables: usize,
    pub clients: usize,
    pub resident: usize,
}

impl Memory {
    /// The unit must be roaming.
    pub fn measure(cx: &mut Context) -> Self {
        cx.db.report_memory();
        let clients = super::info::profiles(cx).iter().map(Profile::buffer_bytes).sum();
        let used = cx.server.keyspace.used_bytes() + clients;
        let tables = cx.db.summarize().values().map(|db| db.table_bytes).sum();
        let gauges = &mut *cx.server.observatory.gauges.lock();
        gauges.peak = (used, cx.db.now() / 1000).max(gauges.peak);
        Self { used, peak: gauges.peak, tables, clients, resident: gauges.resident_bytes() }
    }

    pub fn overhead(&self) -> usize {
        self.used.min(STARTUP_BYTES + self.tables + self.clients)
    }

    pub fn dataset(&self) -> usize {
        self.used - self.overhead()
    }

    pub fn percent(part: usize, whole: usize) -> f64 {
        part as f64 * 100.0 / whole.max(1) as f64
    }
}

fn usage(cx: &mut Context, args: &mut Args) -> Outcome {
    /// A key's share of its table, at the usual load.
    const SLOT_BYTES: usize = 10;
    let key = args.key()?;
    while args.eat("SAMPLES") {
        args.unsigned(SYNTAX)?;
    }
    args.end()?;
    match cx.db.lookup(key, Lookup::Silent) {
        Some(item) => cx.reply.count(item.used_bytes() + SLOT_BYTES),
        None => cx.reply.null(),
    }
    Ok(())
}

fn stats(cx: &mut Context, _: &mut Args) -> Outcome {
    let (memory, mut databases) = (Memory::measure(cx), cx.db.summarize());
    databases.retain(|_, db| db.keys > 0);
    let keys: usize = databases.values().map(|db| db.keys).sum();
    let sizes = [
        ("peak.allocated", memory.peak.0),
        ("total.allocated", memory.used),
        ("startup.allocated", STARTUP_BYTES),
        ("clients.normal", memory.clients),
        ("overhead.total", memory.overhead()),
        ("keys.count", keys),
        ("keys.bytes-per-key", (memory.dataset() + memory.tables).checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", memory.dataset()),
        ("allocator.resident", memory.resident),
        ("fragmentation.bytes", memory.resident.saturating_sub(memory.used)),
    ];
    let ratios = [
        ("dataset.percentage", Memory::percent(memory.dataset(), memory.used)),
        ("peak.percentage", Memory::percent(memory.used, memory.peak.0)),
        ("fragmentation", memory.resident as f64 / memory.used as f64),
    ];
    let reply = &mut cx.reply;
    reply.map(sizes.len() + ratios.len() + databases.len());
    sizes.into_iter().for_each(|(name, size)| reply.field(name).count(size));
    ratios.into_iter().for_each(|(name, ratio)| reply.field(name).double(ratio));
    for (number, db) in databases {
        reply.field(&format!("db.{number}")).map(2);
        reply.field("overhead.hashtable.main").count(db.table_bytes);
        reply.field("overhead.hashtable.expires").count(0);
    }
    Ok(())
}

fn doctor(cx: &mut Context, _: &mut Args) -> Outcome {
    const NOTABLE_BYTES: usize = 32 << 20;
    let Memory { used, clients, resident, .. } = Memory::measure(cx);
    let mut report =
        format!("Data and buffers take {used} bytes, and the process holds {resident}.\n");
    if resident > used + used / 2 + NOTABLE_BYTES {
        report += "Much of that is unused, as after many deletions. It goes \
            back to the system in the background.\n";
    }
    if clients > NOTABLE_BYTES {
        report +=
            &format!("Client buffers take {clients} bytes. CLIENT LIST shows whose they are.\n");
    }
    cx.reply.verbatim(b"txt", report);
    Ok(())
}

fn malloc_stats(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.verbatim(b"txt", "Stats not supported for the current allocator");
    Ok(())
}

fn purge(cx: &mut Context, _: &mut Args) -> Outcome {
    system::release_free_memory(true);
    cx.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn usage_follows_the_value() {
        transcript(
            r#"
            MEMORY USAGE k               => (nil)
            SETRANGE k 99999 x           => 100000
            MEMORY USAGE k SAMPLES 0     => between 100000 120000
            MEMORY STATS                 => *"keys.count", 1,*
            "#,
        );
    }
}
