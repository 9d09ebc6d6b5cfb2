//! Commands on whole databases.

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: "server",
    categories: category::KEYSPACE,
    commands: &[
        Command::read("dbsize", 1, dbsize)
            .flags(FAST | ROAMS)
            .tips("request_policy:all_shards response_policy:agg_sum")
            .doc("", "Count the keys in the database."),
        Command::write("flushdb", -1, |cx, args| flush(cx, args, Some(cx.db.selected)))
            .flags(ROAMS)
            .categories(category::DANGEROUS)
            .tips(EVERY_SHARD)
            .doc("[ASYNC|SYNC]", "Delete every key in the database."),
        Command::write("flushall", -1, |cx, args| flush(cx, args, None))
            .flags(ROAMS)
            .categories(category::DANGEROUS)
            .tips(EVERY_SHARD)
            .doc("[ASYNC|SYNC]", "Delete every key in every database."),
        Command::write("swapdb", 3, swapdb)
            .flags(FAST | ROAMS)
            .categories(category::DANGEROUS)
            .doc("db1 db2", "Exchange the contents of two databases."),
    ],
};

const INT: std::ops::RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

fn existing(cx: &Context, number: i64) -> Outcome<usize> {
    usize::try_from(number)
        .ok()
        .filter(|&number| {
            number < cx.config.databases && (number == 0 || !cx.config.cluster_enabled)
        })
        .ok_or(error("ERR DB index is out of range"))
}

/// Reads the number of a database.
pub fn db_number(cx: &Context, args: &mut Args) -> Outcome<usize> {
    existing(cx, args.int_in(INT)?)
}

fn dbsize(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.count(cx.db.key_count());
    Ok(())
}

fn flush(cx: &mut Context, args: &mut Args, only: Option<usize>) -> Outcome {
    // The keys are gone at once and their memory is freed in the background, either way.
    let _ = args.eat("ASYNC") || args.eat("SYNC");
    args.end()?;
    cx.db.flush(only);
    if only.is_none() {
        cx.save_after_flush();
    }
    cx.reply.ok();
    Ok(())
}

fn swapdb(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.forbid_in_cluster("SWAPDB")?;
    let first = args.int_in_or(INT, error("ERR invalid first DB index"))?;
    let second = args.int_in_or(INT, error("ERR invalid second DB index"))?;
    cx.db.swap_databases(existing(cx, first)?, existing(cx, second)?);
    cx.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn databases_swap_and_flush_apart() {
        transcript(
            r#"
            MSET a 1 b 2     => OK
            SWAPDB 0 5       => OK
            SWAPDB 0 x       => (error) ERR invalid second DB index
            SET c 3          => OK
            DBSIZE           => 1
            FLUSHDB ASYNC    => OK
            SELECT 5         => OK
            DBSIZE           => 2
            FLUSHALL NOW     => (error) ERR syntax error
            FLUSHALL         => OK
            DBSIZE           => 0
            "#,
        );
    }
}
