//! Configuration. One table of directives (`table.rs`) drives the file, the flags, `CONFIG`,
//! `--help` and docs/configuration.md.

mod directive;
mod load;
mod manual;
mod other_names;
mod rewrite;
mod syntax;
mod table;
mod text;
mod values;

use directive::{Access, Directive};
pub use load::{Line, LoadError, group_flags, line_of};
pub use manual::directives_help;

pub use table::Config;
pub use text::{lines, read_text, replace_file};
pub use values::*;

use crate::glob;

/// Why a directive was not set. The text is that of `CONFIG SET`, without the `ERR` code.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("Unknown option or number of arguments for CONFIG SET - '{0}'")]
    Unknown(String),
    #[error("CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    Refused { name: String, reason: String },
}

/// One address to listen on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenAddress {
    /// An IP address or a host name.
    pub host: String,
    /// Whether the server starts even if this machine lacks the address.
    pub optional: bool,
}

impl Default for Config {
    fn default() -> Config {
        let mut config = Config::blank();
        for directive in Directive::all().filter(|directive| !directive.default.is_empty()) {
            (directive.set)(&mut config, directive.default.as_bytes())
                .expect("the table's defaults are valid");
        }
        config.dir = std::env::current_dir().unwrap_or_default();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        config.io_threads = (cores - 1).clamp(1, table::MAX_IO_THREADS as usize);
        config
    }
}

impl Config {
    pub fn backlog_size(&self) -> usize {
        self.repl_backlog_size.max(16 << 10)
    }

    /// A hard limit below the backlog's size would cut off the replicas that it serves.
    pub fn replica_output_limit(&self) -> OutputLimit {
        let limit = self.client_output_buffer_limit.replica;
        let hard = if limit.hard == 0 { 0 } else { limit.hard.max(self.backlog_size()) };
        OutputLimit { hard, ..limit }
    }

    /// What `INFO` and `HELLO` call this kind of server.
    pub fn mode(&self) -> &'static str {
        if self.cluster_enabled { "cluster" } else { "standalone" }
    }

    /// Sets a directive before the server starts.
    pub fn set(&mut self, name: &str, value: impl AsRef<[u8]>) -> Result<(), SetError> {
        let directive =
            Directive::find(name.as_bytes()).ok_or_else(|| SetError::Unknown(name.to_owned()))?;
        directive
            .assign(self, value.as_ref())
            .map_err(|reason| SetError::Refused { name: name.to_ascii_lowercase(), reason })
    }

    /// Changes `dir`, while the paths of files other than data keep their meaning.
    pub fn move_data_to(&mut self, folder: &std::path::Path) {
        let old = std::mem::replace(&mut self.dir, folder.to_owned());
        let paths = [
            &mut self.unixsocket,
            &mut self.logfile,
            &mut self.aclfile,
            &mut self.tls_cert_file,
            &mut self.tls_key_file,
            &mut self.tls_ca_cert_file,
            &mut self.tls_ca_cert_dir,
            &mut self.tls_client_cert_file,
            &mut self.tls_client_key_file,
        ];
        paths.into_iter().flatten().for_each(|path| *path = old.join(&path));
    }

    /// `CONFIG SET`: this configuration with all of `changes`, or the first objection.
    /// `local` says whether the client is on loopback or a Unix socket.
    pub fn updated(&self, changes: &[(&[u8], &[u8])], local: bool) -> Result<Config, SetError> {
        let mut names: Vec<String> = Vec::new();
        for (name, value) in changes {
            let name = String::from_utf8_lossy(name).into_owned();
            let Some(directive) = Directive::find(name.as_bytes()) else {
                return Err(SetError::Unknown(name));
            };
            let reason = match directive.access {
                Access::Immutable if !(directive.is_own && (directive.get)(self) == *value) => {
                    "can't set immutable config"
                }
                Access::Protected if !self.enable_protected_configs.allows(local) => {
                    "can't set protected config"
                }
                _ if names.iter().any(|seen| seen.eq_ignore_ascii_case(&name)) => {
                    "duplicate parameter"
                }
                _ => {
                    names.push(name);
                    continue;
                }
            };
            return Err(SetError::Refused { name, reason: reason.to_owned() });
        }
        let mut updated = self.clone();
        for (name, (_, value)) in names.iter().zip(changes) {
            updated.set(name, value)?;
        }
        Ok(updated)
    }

    /// `CONFIG GET`: the name and value of every directive that one of `patterns` selects.
    pub fn get(&self, patterns: &[&[u8]]) -> Vec<(String, Vec<u8>)> {
        let mut found = Vec::new();
        for directive in Directive::all() {
            for name in directive.names() {
                // A name that is spelled out comes back in the caller's letter case.
                let shown = patterns.iter().find_map(|pattern| {
                    if pattern.eq_ignore_ascii_case(name.as_bytes()) {
                        return Some(String::from_utf8_lossy(pattern).into_owned());
                    }
                    (!directive.hidden && glob::matches_ignoring_case(pattern, name.as_bytes()))
                        .then(|| name.to_owned())
                });
                found.extend(shown.map(|shown| match name {
                    "bind" => (shown, self.effective_bind().join(" ").into_bytes()),
                    _ => (shown, (directive.get)(self)),
                }));
            }
        }
        found
    }

    /// Whether the directive's value must stay out of logs, `MONITOR` and `SLOWLOG`.
    pub fn is_secret(name: &[u8]) -> bool {
        Directive::find(name).is_some_and(|directive| directive.secret)
    }

    /// Where to listen for TCP. With no `bind` that is loopback alone, unless a password is set
    /// or protected mode is off.
    pub fn listen_addresses(&self) -> Vec<ListenAddress> {
        let addresses = self.effective_bind().into_iter().filter(|address| !address.is_empty());
        addresses
            .map(|address| {
                let host = match address.trim_prefix('-') {
                    "*" => "0.0.0.0",
                    "::*" => "::",
                    host => host,
                };
                ListenAddress { host: host.to_owned(), optional: address.starts_with('-') }
            })
            .collect()
    }

    fn effective_bind(&self) -> Vec<&str> {
        if !self.bind.is_empty() {
            self.bind.iter().map(String::as_str).collect()
        } else if self.protected_mode && self.requirepass.is_empty() {
            vec!["127.0.0.1", "-::1"]
        } else {
            vec!["*", "-::*"]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value that `CONFIG GET` shows after `CONFIG SET`, or the reason for the refusal.
    fn outcome(name: &str, value: &str) -> String {
        match Config::default().updated(&[(name.as_bytes(), value.as_bytes())], true) {
            Ok(config) => String::from_utf8(config.get(&[name.as_bytes()]).remove(0).1).unwrap(),
            Err(SetError::Refused { reason, .. }) => reason,
            Err(unknown) => unknown.to_string(),
        }
    }

    #[test]
    fn values_are_read_and_shown_as_in_redis() {
        for (name, value, expected) in [
            ("maxmemory", "100GB", "107374182400"),
            ("maxmemory", "2k", "2000"),
            ("maxmemory", "1.5gb", "argument must be a memory value"),
            ("maxmemory-clients", "10%", "10%"),
            ("maxmemory-clients", "101%", "percentage argument must be less or equal to 100"),
            ("timeout", "01", "argument couldn't be parsed into an integer"),
            ("port", "70000", "argument must be between 0 and 65535 inclusive"),
            ("hz", "1000", "500"),
            ("APPENDFSYNC", "ALWAYS", "always"),
            ("appendfsync", "x", "argument(s) must be one of the following: everysec, always, no"),
            ("appendonly", "1", "argument must be 'yes' or 'no'"),
            ("hash-max-ziplist-entries", "7", "7"),
            ("activedefrag", "YES", "yes"),
            ("save", "900 1 3", "Invalid save parameters"),
            ("save", "", ""),
            ("notify-keyspace-events", "KEAmnocSTIV", "AKEmSTIV"),
            ("notify-keyspace-events", "nEl$", "$lnE"),
            ("shutdown-on-sigint", "force now save", "save now force"),
            ("latency-tracking-info-percentiles", "50.0 99.123456789 0", "50 99.123457 0"),
            (
                "client-output-buffer-limit",
                "replica 1mb 1k 3",
                "normal 0 0 0 slave 1048576 1000 3 pubsub 33554432 8388608 60",
            ),
            ("databases", "1", "can't set immutable config"),
            ("metrics-port", "0", "0"),
            ("metrics-port", "1", "can't set immutable config"),
            ("dir", "/", "can't set protected config"),
            ("nope", "1", "Unknown option or number of arguments for CONFIG SET - 'nope'"),
        ] {
            assert_eq!(outcome(name, value), expected, "{name} {value}");
        }
    }

    #[test]
    fn every_directive_accepts_the_value_that_it_shows() {
        let mut config = Config::default();
        for (name, value) in config.get(&[b"*"]) {
            assert_eq!(config.set(&name, &value), Ok(()));
            assert_eq!(config.get(&[name.as_bytes()]), [(name, value)]);
        }
    }

    #[test]
    fn hidden_directives_answer_only_to_their_name() {
        assert_eq!(Config::default().get(&[b"key-load*"]), []);
        assert_eq!(Config::default().get(&[b"key-load-delay"]).len(), 1);
    }

    #[test]
    fn only_a_guarded_server_listens_beyond_loopback() {
        let first_host = |name, value| {
            let mut config = Config::default();
            config.set(name, value).unwrap();
            config.listen_addresses().first().map(|address| address.host.clone())
        };
        assert_eq!(first_host("port", "1").unwrap(), "127.0.0.1");
        assert_eq!(first_host("requirepass", "secret").unwrap(), "0.0.0.0");
        assert_eq!(first_host("protected-mode", "no").unwrap(), "0.0.0.0");
        assert_eq!(first_host("bind", "-::*").unwrap(), "::");
        assert_eq!(first_host("bind", ""), None);
    }
}
