//! The types of directives that are more than a number or a text, each with its syntax.

use super::syntax::{OneOf, Syntax, not_one_of, number, size, words};

/// The syntax that the value's own type defines.
pub(super) struct Typed;

/// Enums whose variants are written as one word each.
macro_rules! keywords {
    ($($(#[$doc:meta])* $type:ident {
        $first:ident = $first_name:literal $(, $variant:ident = $name:literal)* $(,)?
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $type {
            #[default]
            $first,
            $($variant),*
        }

        impl $type {
            const NAMES: &[&str] = &[$first_name, $($name),*];

            /// The word that selects this value.
            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }

        impl Syntax<$type> for Typed {
            fn read(&self, text: &[u8], value: &mut $type) -> Result<(), String> {
                *value = [$type::$first, $($type::$variant),*]
                    .into_iter()
                    .find(|variant| text.eq_ignore_ascii_case(variant.name().as_bytes()))
                    .ok_or_else(|| not_one_of($type::NAMES.iter().copied()))?;
                Ok(())
            }

            fn show(&self, value: &$type) -> Vec<u8> {
                value.name().into()
            }

            fn describe(&self) -> String {
                OneOf($type::NAMES).describe()
            }
        }
    )*};
}

keywords! {
    /// Which keys make room at `maxmemory`.
    EvictionPolicy {
        VolatileLru = "volatile-lru",
        VolatileLfu = "volatile-lfu",
        VolatileRandom = "volatile-random",
        VolatileTtl = "volatile-ttl",
        VolatileLrm = "volatile-lrm",
        AllkeysLru = "allkeys-lru",
        AllkeysLfu = "allkeys-lfu",
        AllkeysRandom = "allkeys-random",
        AllkeysLrm = "allkeys-lrm",
        AllkeysAdaptive = "allkeys-adaptive",
        NoEviction = "noeviction",
    }
    /// When the append-only file is synced.
    AppendFsync { Everysec = "everysec", Always = "always", No = "no" }
    /// The least important kind of line that is logged.
    LogLevel {
        Debug = "debug",
        Verbose = "verbose",
        Notice = "notice",
        Warning = "warning",
        Nothing = "nothing",
    }
    /// The facility of lines in the system's log.
    Facility {
        User = "user",
        Local0 = "local0",
        Local1 = "local1",
        Local2 = "local2",
        Local3 = "local3",
        Local4 = "local4",
        Local5 = "local5",
        Local6 = "local6",
        Local7 = "local7",
    }
    /// Who may use a dangerous feature.
    Allowance { No = "no", Yes = "yes", Local = "local" }
    /// The service manager that is told when the server is ready.
    Supervisor { Upstart = "upstart", Systemd = "systemd", Auto = "auto", No = "no" }
    /// The channels that a new user may use.
    DefaultChannels { All = "allchannels", None = "resetchannels" }
    /// Whether a TLS client must present a certificate.
    ClientCertificates { No = "no", Yes = "yes", Optional = "optional" }
    /// The certificate field that names a TLS client's user.
    CertificateUser { CommonName = "CN", Off = "off" }
}

impl Allowance {
    /// `local` says whether the client is on loopback or a Unix socket.
    pub fn allows(self, local: bool) -> bool {
        self == Allowance::Yes || (self == Allowance::Local && local)
    }
}

/// How much unread output a client may hold. Zero means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard: usize,
    pub soft: usize,
    pub soft_seconds: u64,
}

/// An [`OutputLimit`] for each class of client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

impl Syntax<OutputLimits> for Typed {
    const IS_LIST: bool = true;

    fn read(&self, text: &[u8], value: &mut OutputLimits) -> Result<(), String> {
        let words = words(text);
        let (groups, []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        let mut limits = *value;
        for [class, hard, soft, seconds] in groups {
            let limit = match &class.to_ascii_lowercase()[..] {
                b"normal" => &mut limits.normal,
                b"replica" | b"slave" => &mut limits.replica,
                b"pubsub" => &mut limits.pubsub,
                _ => Err("Invalid client class specified in buffer limit configuration.")?,
            };
            let (Some(hard), Some(soft), Some(soft_seconds)) =
                (size(hard), size(soft), number(seconds))
            else {
                Err("Error in hard, soft or soft_seconds setting in buffer limit configuration.")?
            };
            *limit = OutputLimit { hard: hard as usize, soft: soft as usize, soft_seconds };
        }
        *value = limits;
        Ok(())
    }

    fn show(&self, value: &OutputLimits) -> Vec<u8> {
        [("normal", value.normal), ("slave", value.replica), ("pubsub", value.pubsub)]
            .map(|(class, it)| format!("{class} {} {} {}", it.hard, it.soft, it.soft_seconds))
            .join(" ")
            .into()
    }

    fn describe(&self) -> String {
        "class hard soft seconds ...".into()
    }
}

/// Take a snapshot once both this much time has passed and this many changes were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub seconds: u64,
    pub changes: u64,
}

impl Syntax<Vec<SavePoint>> for Typed {
    const IS_LIST: bool = true;

    fn read(&self, text: &[u8], value: &mut Vec<SavePoint>) -> Result<(), String> {
        let point = |pair: &[&[u8]]| {
            let seconds = number(pair[0]).filter(|&seconds| seconds > 0)?;
            Some(SavePoint { seconds, changes: number(pair.get(1)?)? })
        };
        let points: Option<_> = words(text).chunks(2).map(point).collect();
        *value = points.ok_or("Invalid save parameters")?;
        Ok(())
    }

    fn show(&self, value: &Vec<SavePoint>) -> Vec<u8> {
        let points = value.iter().map(|point| format!("{} {}", point.seconds, point.changes));
        points.collect::<Vec<_>>().join(" ").into()
    }

    fn describe(&self) -> String {
        "seconds changes ...".into()
    }
}

/// The memory that all clients' buffers may take together. Zero means no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientMemoryLimit {
    Bytes(usize),
    PercentOfMaxmemory(usize),
}

impl Default for ClientMemoryLimit {
    fn default() -> Self {
        ClientMemoryLimit::Bytes(0)
    }
}

impl Syntax<ClientMemoryLimit> for Typed {
    fn read(&self, text: &[u8], value: &mut ClientMemoryLimit) -> Result<(), String> {
        *value = match (size(text), text.strip_suffix(b"%").and_then(number)) {
            (Some(bytes), _) => ClientMemoryLimit::Bytes(bytes as usize),
            (_, Some(0)) => ClientMemoryLimit::Bytes(0),
            (_, Some(percent @ ..=100)) => ClientMemoryLimit::PercentOfMaxmemory(percent),
            (_, Some(_)) => Err("percentage argument must be less or equal to 100")?,
            (None, None) => Err("argument must be a memory or percent value")?,
        };
        Ok(())
    }

    fn show(&self, value: &ClientMemoryLimit) -> Vec<u8> {
        match value {
            ClientMemoryLimit::Bytes(bytes) => bytes.to_string().into(),
            ClientMemoryLimit::PercentOfMaxmemory(percent) => format!("{percent}%").into(),
        }
    }

    fn describe(&self) -> String {
        "size or percentage".into()
    }
}

/// Percentiles, each from 0 to 100.
pub(super) struct Percentiles;

impl Syntax<Vec<f64>> for Percentiles {
    const IS_LIST: bool = true;

    fn read(&self, text: &[u8], value: &mut Vec<f64>) -> Result<(), String> {
        let percentile = |word| match number::<f64>(word) {
            Some(percentile @ 0.0..=100.0) => Ok(percentile),
            Some(_) => {
                Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
            }
            None => Err("Invalid latency-tracking-info-percentiles parameters"),
        };
        *value = words(text).into_iter().map(percentile).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn show(&self, value: &Vec<f64>) -> Vec<u8> {
        let rounded = value.iter().map(|percentile| ((percentile * 1e6).round() / 1e6).to_string());
        rounded.collect::<Vec<_>>().join(" ").into()
    }

    fn describe(&self) -> String {
        "percentiles".into()
    }
}

bitflags::bitflags! {
    /// The options of `SHUTDOWN`, as a signal applies them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ShutdownFlags: u8 {
        const SAVE = 1;
        const NOSAVE = 1 << 1;
        const NOW = 1 << 2;
        const FORCE = 1 << 3;
    }

    /// Which keyspace notifications are published.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventClasses: u32 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const ZSET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const MODULE = 1 << 9;
        const ARRAY = 1 << 10;
        /// `A`: all of the above.
        const ALL = (1 << 11) - 1;
        const NEW = 1 << 11;
        const OVERWRITTEN = 1 << 12;
        const TYPE_CHANGED = 1 << 13;
        const KEYSPACE = 1 << 14;
        const KEYEVENT = 1 << 15;
        const KEY_MISS = 1 << 16;
        const SUBKEYSPACE = 1 << 17;
        const SUBKEYEVENT = 1 << 18;
        const SUBKEYSPACE_ITEM = 1 << 19;
        const SUBKEYSPACE_EVENT = 1 << 20;
    }
}

const SHUTDOWN_WORDS: OneOf = OneOf(&["default", "save", "nosave", "now", "force"]);

impl Syntax<ShutdownFlags> for Typed {
    const IS_LIST: bool = true;

    fn read(&self, text: &[u8], value: &mut ShutdownFlags) -> Result<(), String> {
        let mut flags = ShutdownFlags::empty();
        for word in text.split(|&byte| byte == b' ') {
            let mut name = "";
            SHUTDOWN_WORDS.read(word, &mut name)?;
            flags |= ShutdownFlags::from_name(&name.to_uppercase()).unwrap_or_default();
        }
        if flags.contains(ShutdownFlags::SAVE | ShutdownFlags::NOSAVE) {
            return Err("shutdown options SAVE and NOSAVE can't be used simultaneously".into());
        }
        *value = flags;
        Ok(())
    }

    fn show(&self, value: &ShutdownFlags) -> Vec<u8> {
        let names: Vec<_> = value.iter_names().map(|(name, _)| name.to_lowercase()).collect();
        if names.is_empty() { "default".into() } else { names.join(" ").into() }
    }

    fn describe(&self) -> String {
        SHUTDOWN_WORDS.describe()
    }
}

/// The letter of each bit of [`EventClasses`], lowest first.
const EVENT_LETTERS: &[u8] = b"g$lshzxetdanocKEmSTIV";

impl EventClasses {
    pub(super) fn letters(self) -> Vec<u8> {
        let (mut letters, rest) = match self.contains(Self::ALL) {
            true => (vec![b'A'], self - Self::ALL),
            false => (Vec::new(), self),
        };
        let set = (0..EVENT_LETTERS.len()).filter(|bit| rest.bits() >> bit & 1 == 1);
        letters.extend(set.map(|bit| EVENT_LETTERS[bit]));
        letters
    }
}

impl Syntax<EventClasses> for Typed {
    fn read(&self, text: &[u8], value: &mut EventClasses) -> Result<(), String> {
        let class = |letter: &u8| match letter {
            b'A' => Some(EventClasses::ALL),
            _ => EventClasses::from_bits(1 << EVENT_LETTERS.iter().position(|it| it == letter)?),
        };
        let classes: Option<_> = text.iter().map(class).collect();
        *value = classes.ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")?;
        Ok(())
    }

    fn show(&self, value: &EventClasses) -> Vec<u8> {
        // Beside `A`, Redis shows none of these, although `A` leaves them out.
        let unshown = EventClasses::NEW | EventClasses::OVERWRITTEN | EventClasses::TYPE_CHANGED;
        if value.contains(EventClasses::ALL) { *value - unshown } else { *value }.letters()
    }

    fn describe(&self) -> String {
        "class letters".into()
    }
}

/// `cluster-enabled`, which is on only as an emulation.
pub(super) struct ClusterMode;

impl Syntax<bool> for ClusterMode {
    fn read(&self, text: &[u8], value: &mut bool) -> Result<(), String> {
        *value =
            match &*text.to_ascii_lowercase() {
                b"no" => false,
                b"emulated" => true,
                _ => return Err(
                    "argument must be 'no' or 'emulated': Larder does not join a Redis Cluster, \
                     but one node can emulate one (see docs/replication.md)"
                        .into(),
                ),
            };
        Ok(())
    }

    fn show(&self, value: &bool) -> Vec<u8> {
        if *value { "emulated" } else { "no" }.into()
    }

    fn describe(&self) -> String {
        "`no`, `emulated`".into()
    }
}
