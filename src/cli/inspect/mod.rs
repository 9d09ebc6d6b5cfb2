//! `larder inspect`.

mod names;
mod summary;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::Result;
use larder::{SavedKey, survey};

use self::names::{prefix, printable};
use self::summary::Summary;

#[derive(clap::Args)]
pub struct Inspect {
    /// An RDB file of Redis, Valkey or Larder
    path: PathBuf,
    /// Print a CSV row for each key instead of a summary
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print a line of JSON for each key instead of a summary
    #[arg(long)]
    json: bool,
    /// Rows in each of the summary's rankings
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    top: u16,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let is_closed = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
        match self.write(&mut BufWriter::new(io::stdout().lock())) {
            // The reader, such as `head`, has seen enough.
            Err(error) if error.downcast_ref().is_some_and(is_closed) => Ok(()),
            outcome => outcome,
        }
    }

    fn write(&self, out: &mut impl Write) -> Result<()> {
        if self.csv {
            writeln!(out, "db,key,prefix,type,bytes,expires_at_ms")?;
            survey(&self.path, |key| write_csv(out, &key))?;
        } else if self.json {
            survey(&self.path, |key| write_json(out, &key))?;
        } else {
            let now = chrono::Utc::now().timestamp_millis() as u64;
            let mut summary = Summary::new(now, self.top.into());
            survey(&self.path, |key| -> Result<()> {
                summary.add(&key);
                Ok(())
            })?;
            summary.write(out)?;
        }
        Ok(out.flush()?)
    }
}

fn write_csv(out: &mut impl Write, key: &SavedKey) -> Result<()> {
    let [name, prefix] = [key.name, prefix(key.name)].map(names::csv_field);
    let deadline = key.deadline.map(|deadline| deadline.to_string()).unwrap_or_default();
    Ok(writeln!(out, "{},{name},{prefix},{},{},{deadline}", key.db, key.type_name, key.bytes)?)
}

fn write_json(out: &mut impl Write, key: &SavedKey) -> Result<()> {
    let row = serde_json::json!({
        "db": key.db,
        "key": printable(key.name),
        "prefix": printable(prefix(key.name)),
        "type": key.type_name,
        "bytes": key.bytes,
        "expires_at_ms": key.deadline,
    });
    Ok(writeln!(out, "{row}")?)
}
