//! Strings, keys, transactions, messages and the server's own commands.

use super::{GET, SET, Style, USUAL, Workload};

const ALONE: Workload = Workload { clients: |_| 1, pipeline: Some(1), ..USUAL };
const EMPTY: Workload = Workload { fill: &[], ..USUAL };

pub const WORKLOADS: &[Workload] = &[
    USUAL,
    Workload { name: "set-ex", commands: &["SET key:{key} {value} EX 3600"], ..USUAL },
    Workload { name: "incr", fill: &["SET key:{key} 1"], commands: &["INCR key:{key}"], ..USUAL },
    Workload {
        name: "edit",
        commands: &["SETRANGE key:{key} 4 abcd", "GETRANGE key:{key} 0 7", "STRLEN key:{key}"],
        ..USUAL
    },
    Workload {
        name: "mget",
        commands: &["MGET key:{any} key:{any} key:{any} key:{any} key:{any} key:{any} key:{any} \
                     key:{any} key:{any} key:{any}"],
        ..USUAL
    },
    Workload {
        name: "mset",
        commands: &[
            "MSET key:{any} {value} key:{any} {value} key:{any} {value} key:{any} {value} \
                     key:{any} {value}",
        ],
        ..USUAL
    },
    Workload {
        name: "expire-del",
        commands: &["EXPIRE key:{key} 3600", "TTL key:{key}", "DEL key:{key}", SET],
        ..USUAL
    },
    Workload { name: "dump", commands: &["DUMP key:{key}", "TYPE key:{key}", GET], ..USUAL },
    Workload {
        name: "multi",
        commands: &["MULTI ; GET key:{any} ; SET key:{any} {value} ; EXEC"],
        ..USUAL
    },
    Workload {
        name: "watch",
        commands: &["WATCH key:{key} ; GET key:{key} ; MULTI ; SET key:{key} {value} ; EXEC"],
        ..USUAL
    },
    Workload { name: "scan", style: Style::Scan, ..ALONE },
    Workload { name: "keys", size: |keys| keys / 10, commands: &["KEYS key:*12*"], ..ALONE },
    Workload { name: "ping", commands: &["PING"], ..EMPTY },
    Workload { name: "info", commands: &["INFO"], ..ALONE },
    Workload {
        name: "fan-out",
        commands: &["PUBLISH news:{team} {value}"],
        style: Style::Teams { listeners: 9, greeting: "SUBSCRIBE news:{team}", command: "" },
        ..EMPTY
    },
    Workload {
        name: "hand-off",
        commands: &["RPUSH jobs:{team} {value}"],
        style: Style::Teams { listeners: 1, greeting: "PING", command: "BLPOP jobs:{team} 0" },
        ..EMPTY
    },
];
