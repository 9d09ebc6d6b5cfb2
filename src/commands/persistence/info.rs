//! `INFO persistence`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::state::{Job, Loading};
use crate::commands::Context;
use crate::commands::admin::info::Report;
use crate::keyspace::Gate;

pub fn section(cx: &mut Context, report: &mut Report) {
    let (keyspace, persistence) = (&cx.server.keyspace, &cx.server.persistence);
    let jobs = persistence.jobs.lock();
    let status = |is_ok: bool| if is_ok { "ok" } else { "err" };
    let seconds =
        |duration: Option<Duration>| duration.map_or(-1, |duration| duration.as_secs() as i64);
    let running_for = |job| {
        seconds(jobs.running.filter(|_| jobs.is_running(job)).map(|(_, since)| since.elapsed()))
    };
    let [done, total] = [&persistence.keys_done, &persistence.keys_total]
        .map(|keys| jobs.running.map_or(0, |_| keys.load(Relaxed)));

    report.field("loading", u8::from(keyspace.gates.closed().contains(Gate::LOADING)));
    // Nothing forks, so nothing is copied by pages.
    ["async_loading", "current_cow_peak", "current_cow_size", "current_cow_size_age"]
        .iter()
        .for_each(|name| report.field(name, 0));
    report.field(
        "current_fork_perc",
        format_args!("{:.2}", 100.0 * done as f64 / total.max(1) as f64),
    );
    report.field("current_save_keys_processed", done);
    report.field("current_save_keys_total", total);
    report.field("rdb_changes_since_last_save", cx.total_changes() - jobs.saved_changes);
    report.field("rdb_bgsave_in_progress", u8::from(jobs.is_saving()));
    report.field("rdb_last_save_time", jobs.saved_at / 1000);
    report.field("rdb_last_bgsave_status", status(jobs.saves.failures == 0));
    report.field("rdb_last_bgsave_time_sec", seconds(jobs.saves.took));
    report.field("rdb_current_bgsave_time_sec", running_for(Job::Save));
    report.field("rdb_saves", jobs.saves.count);
    report.field("rdb_saves_consecutive_failures", jobs.saves.failures);
    report.field("rdb_last_cow_size", 0);
    report.field("rdb_last_load_keys_expired", jobs.last_load.expired);
    report.field("rdb_last_load_keys_loaded", jobs.last_load.stored);
    report.field("aof_enabled", u8::from(cx.config.appendonly));
    report.field("aof_rewrite_in_progress", u8::from(jobs.is_running(Job::Rewrite)));
    report.field("aof_rewrite_scheduled", u8::from(jobs.rewrites.is_scheduled));
    report.field("aof_last_rewrite_time_sec", seconds(jobs.rewrites.took));
    report.field("aof_current_rewrite_time_sec", running_for(Job::Rewrite));
    report.field("aof_last_bgrewrite_status", status(jobs.rewrites.failures == 0));
    report.field("aof_rewrites", jobs.rewrites.count);
    report.field("aof_rewrites_consecutive_failures", jobs.rewrites.failures);
    report.field("aof_last_write_status", status(persistence.log.failure().is_none()));
    ["aof_last_cow_size", "module_fork_in_progress", "module_fork_last_cow_size"]
        .iter()
        .for_each(|name| report.field(name, 0));
    if cx.config.appendonly {
        let log = persistence.log.status(keyspace);
        report.field("aof_current_size", log.size);
        report.field("aof_base_size", jobs.base_size);
        report.field("aof_pending_rewrite", u8::from(jobs.rewrites.is_scheduled));
        report.field("aof_buffer_length", log.unwritten);
        report.field("aof_unsynced_bytes", log.unsynced);
        report.field("aof_pending_bio_fsync", u8::from(log.is_syncing));
        report.field("aof_delayed_fsync", log.delayed_syncs);
    }
    if let Some(Loading { started, total_bytes, loaded_bytes }) = jobs.loading {
        let (elapsed, share) =
            (started.elapsed(), loaded_bytes.max(1) as f64 / total_bytes.max(1) as f64);
        report.field("loading_start_time", (cx.db.now() / 1000).saturating_sub(elapsed.as_secs()));
        report.field("loading_total_bytes", total_bytes);
        report.field("loading_loaded_bytes", loaded_bytes);
        report.field("loading_loaded_perc", format_args!("{:.2}", 100.0 * share));
        report.field("loading_eta_seconds", (elapsed.as_secs_f64() * (1.0 / share - 1.0)) as u64);
    }
}
