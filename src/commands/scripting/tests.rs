//! Scripts and functions, over the wire.

use crate::testing::{larder_transcript, transcript};

#[test]
fn values_convert_in_both_directions_and_protocols() {
    transcript(
        r##"
        EVAL "return {KEYS[1], ARGV[1], 3.9, true, false, {ok='a'}, nil, 1}" 1 k a => ["k", "a", 3, 1, (nil), a]
        EVAL "return {redis.call('echo', 2^53), redis.call('echo', 0.1)}" 0 => ["9007199254740992", "0.1"]
        EVAL "return redis.call('get', 'undeclared') == false" 0            => 1
        EVAL "redis.call('select', 1) return redis.call('set', 'k', 1)" 0   => OK
        EXISTS k                                                            => 0
        HSET h f v                                                          => 1
        HELLO 3                                                             => *
        EVAL "return redis.call('hgetall', 'h')" 0                          => ["f", "v"]
        EVAL "redis.setresp(3) return {redis.call('hgetall', 'h'), false}" 0 => [{"f": "v"}, (false)]
        EVAL "return {{double=1.5}, {set={a=true}}, {big_number='12'}}" 0   => [(double) 1.5, ~["a"], (big number) 12]
    "##,
    );
}

#[test]
fn errors_name_the_script_and_line_and_count_once() {
    transcript(
        r##"
        SET k text                                   => OK
        EVAL "\n\nreturn redis.call('incr', 'k')" 0  => (error) ERR value is not an * script: *, on @user_script:3.
        EVAL "return redis.pcall('nope')" 0          => (error) ERR Unknown Redis command called from script
        INFO errorstats                              => *errorstat_ERR:count=2*
        INFO commandstats                            => *cmdstat_eval:calls=2,*rejected_calls=0,failed_calls=2*
        EVAL "return select(2, pcall(redis.call, 'multi'))" 0 => "ERR This Redis command is not allowed from script"
        EVAL "error('x')" 0                          => (error) ERR user_script:1: x script: *, on @user_script:1.
        EVAL "return redis.error_reply('-MINE b')" 0 => (error) MINE b
        EVAL "return (" 0                            => (error) ERR Error compiling script (new function): user_script:1: *
        EVAL "return 1" 2 a                          => (error) ERR Number of keys can't be greater than number of args
    "##,
    );
}

#[test]
fn scripts_cannot_leave_the_sandbox_or_change_it() {
    transcript(
        r##"
        EVAL "return io" 0                        => (error) *nonexistent global variable 'io'*
        EVAL "return getfenv" 0                   => (error) *nonexistent global variable 'getfenv'*
        EVAL "return os.execute('x')" 0           => (error) *attempt to call field 'execute'*
        EVAL "return 1LL" 0                       => (error) *malformed number near '1LL'
        EVAL "return type((loadstring(string.dump(function() end))))" 0 => "nil"
        EVAL "return loadstring('return io')()" 0 => (error) *nonexistent global variable 'io'*
        EVAL "x = 1" 0                            => (error) *Attempt to modify a readonly table*
        EVAL "rawset(_G, 'x', 1)" 0               => (error) *Attempt to modify a readonly table*
        EVAL "table.insert(redis, 1)" 0           => (error) *Attempt to modify a readonly table*
        EVAL "setmetatable(_G, nil)" 0            => (error) *Attempt to modify a readonly table*
        EVAL "getmetatable('').__index.len = 1" 0 => (error) *Attempt to modify a readonly table*
        EVAL "local _, t = pairs(math) pcall(rawset, t, 'pi', 3) return math.pi > 3" 0 => 1
    "##,
    );
}

#[test]
fn recursion_ends_in_an_error() {
    transcript(
        r##"
        EVAL "local function f() return 1 + f() end f()" 0           => (error) *stack overflow*
        EVAL "local function f() ('a'):gsub('.', f) end f()" 0       => (error) *stack overflow*
        EVAL "local function f() coroutine.wrap(f)() end f()" 0      => (error) *stack overflow*
        EVAL "local t = {} t[1] = t return cjson.encode(t)" 0        => (error) *excessive nesting (1001)*
        EVAL "return cjson.decode(string.rep('[', 1e5))" 0           => (error) *too many nested data structures*
        EVAL "return cmsgpack.unpack(string.rep('\\145', 1e5))" 0    => (error) *stack overflow*
        EVAL "return unpack({}, 0, 2^31 - 1)" 0                      => (error) *too many results to unpack*
    "##,
    );
}

#[test]
fn memory_is_bounded() {
    larder_transcript(
        r##"
        EVAL "return #string.rep('x', 1.5 * 2^30)" 0 => (error) ERR not enough memory*
        EVAL "return 1" 0                            => 1
    "##,
    );
}

#[test]
fn nothing_blocks_and_time_stands_still() {
    transcript(
        r##"
        EVAL "return redis.call('blpop', 'l', 0)" 0                        => (nil)
        EVAL "return redis.call('xread', 'block', 0, 'streams', 's', '$')" 0 => (nil)
        EVAL "local t = redis.call('time') for i = 1, 1e5 do end return t[2] == redis.call('time')[2]" 0 => 1
        DEBUG SET-DISABLE-DENY-SCRIPTS 1                                   => OK
        EVAL "redis.call('psetex', 'k', 1, 1) redis.call('debug', 'sleep', 0.01) return redis.call('exists', 'k')" 0 => 1
    "##,
    );
}

#[test]
fn libraries_behave_as_in_redis() {
    transcript(
        r##"
        EVAL "return cjson.encode({1e15, 0.1, 'a/\\1', {}, {[3]=true}})" 0 => "[1e+15,0.1,\"a\\/\\u0001\",{},[null,null,true]]"
        EVAL "return cjson.decode(ARGV[1]).a" 0 '{"a": [-2e1, "\ud83d\ude00\n"]}' => [-20, "\xf0\x9f\x98\x80\n"]
        EVAL "return cjson.decode('[1 2]')" 0            => (error) *Expected comma or array end but found T_NUMBER at character 4*
        EVAL "return cmsgpack.pack(-33, 300, 1.5, {a={}})" 0 => "\xd0\xdf\xcd\x01,\xca?\xc0\x00\x00\x81\xa1a\x90"
        EVAL "return {cmsgpack.unpack(cmsgpack.pack(-2^31 - 1, {'x', 2^32}))}" 0 => [-2147483649, ["x", 4294967296]]
        EVAL "return {cmsgpack.unpack_one('\\1\\2\\3', 1)}" 0 => [2, 2]
        EVAL "return struct.pack('>!4bic2s', -1, 2, 'abc', 'z')" 0 => "\xff\x00\x00\x00\x00\x00\x00\x02abz\x00"
        EVAL "return {struct.unpack('<hBc0', '\\254\\255\\1ab')}" 0 => [-2, "a", 5]
        EVAL "return bit.tohex(65535, -2^31)" 0          => "0000FFFF"
        EVAL "math.randomseed(5) math.random() return math.random(100)" 0 => 28
        EVAL "local t = {1, 3} table.insert(t, 2, math.mod(5, 3)) return t" 0 => [1, 2, 3]
        EVAL "return ('a.b'):match('a\\.b')" 0           => "a.b"
    "##,
    );
}

#[test]
fn flags_decide_what_may_write_and_when() {
    transcript(
        r##"
        EVAL_RO "return redis.call('del', 'k')" 0     => (error) ERR Write commands are not allowed from read-only scripts*
        EVAL_RO "#!lua\nreturn 1" 0                   => (error) ERR Can not execute a script with write flag*
        EVAL "#!lua flags=x\nreturn 1" 0              => (error) ERR Unexpected flag in script shebang: x
        CONFIG SET maxmemory 1                        => OK
        EVAL "return 1" 0                             => 1
        EVAL "#!lua\nreturn 1" 0                      => (error) OOM *
        EVAL "return redis.call('set', 'k', 1)" 0     => (error) OOM *
        EVAL "redis.call('del', 'k') return redis.call('set', 'k', 1)" 0 => OK
        EVAL "#!lua flags=allow-oom\nreturn redis.call('set', 'k', 1)" 0 => OK
    "##,
    );
}

#[test]
fn only_scripts_sent_with_eval_are_evicted() {
    let evals: String = (2..=502).map(|n| format!("EVAL \"return {n}\" 0 => {n}\n")).collect();
    transcript(&format!(
        r#"
        SCRIPT LOAD "return 1" => "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"
        {evals}
        EVALSHA E0E1F9FABFC9D4800C877A703B823AC0578FF8DB 0 => 1
        EVALSHA 7f923f79fe76194c868d7e1d0820de36700eb649 0 => (error) NOSCRIPT *
        INFO stats   => *evicted_scripts:1\r*
        SCRIPT FLUSH => OK
        SCRIPT EXISTS e0e1f9fabfc9d4800c877a703b823ac0578ff8db => [0]
    "#
    ));
}

#[test]
fn a_runaway_script_yields_to_kill_whatever_it_catches() {
    let conversation = |workers, script| {
        format!(
            r#"
        config io-threads {workers}
        config busy-reply-threshold 5
        PING                       => PONG
        bob: EVAL "{script}" 0     => (later)
        PING                       => eventually (error) BUSY * SCRIPT KILL *
        FUNCTION KILL              => (error) BUSY * SCRIPT KILL *
        SCRIPT KILL                => OK
        bob:                       => (error) ERR Script killed by user*
        bob: EVAL "return 1" 0     => 1
        SCRIPT KILL                => (error) NOTBUSY *
    "#
        )
    };
    transcript(&conversation(1, "while 1 do pcall(function() while 1 do end end) end"));
    larder_transcript(&conversation(
        4,
        "local function f() while 1 do end end while 1 do xpcall(coroutine.wrap(f), f) end",
    ));
}

#[test]
fn a_script_that_has_written_cannot_be_killed() {
    transcript(
        r##"
        config busy-reply-threshold 5
        bob: EVAL "redis.call('set', 'k', 1) while 1 do end" 0 => (later)
        SCRIPT KILL     => eventually (error) UNKILLABLE *
        SHUTDOWN NOSAVE => (closed)
    "##,
    );
}

#[test]
fn libraries_change_all_at_once_or_not_at_all() {
    transcript(
        r##"
        FUNCTION LOAD "#!lua name=a\nredis.register_function('f', function(k, a) return {k, a} end)" => "a"
        FCALL F 1 k v                               => [["k"], ["v"]]
        FUNCTION LOAD "#!lua name=a\n"              => (error) ERR Library 'a' already exists
        FUNCTION LOAD REPLACE "#!lua name=a\nx = 1" => (error) ERR Error registering functions: *readonly table
        FUNCTION LOAD "#!lua name=b\nredis.call()"  => (error) *nonexistent global variable 'call'
        FUNCTION LOAD "#!lua name=b\nredis.register_function('f', function() end)" => (error) ERR Function f already exists
        FCALL_RO f 0                                => (error) ERR Can not execute a script with write flag*
        FUNCTION LOAD REPLACE "#!lua name=a\nredis.register_function{function_name='g', flags={'no-writes'}, callback=function() return math.floor(1) end}" => "a"
        FCALL f 0                                   => (error) ERR Function not found
        DEBUG RELOAD                                => OK
        FCALL_RO g 0                                => 1
        FUNCTION LIST => [["library_name", "a", "engine", "LUA", "functions", [["name", "g", "description", (nil), "flags", [no-writes]]]]]
        FUNCTION DELETE a                           => OK
        FUNCTION STATS => ["running_script", (nil), "engines", ["LUA", ["libraries_count", 0, "functions_count", 0]]]
    "##,
    );
}

#[test]
fn scripts_are_logged_as_their_effects() {
    transcript(
        r##"
        config appendonly yes
        EVAL "redis.call('set', 'a', math.random(1e9)) redis.call('copy', 'a', 'b')" 0 => (nil)
        EVAL "redis.set_repl(redis.REPL_NONE) redis.call('set', 'c', 1)" 0             => (nil)
        FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() return redis.call('incr', 'n') end)" => "l"
        FCALL f 0      => 1
        DEBUG LOADAOF  => OK
        EXISTS a b c   => 2
        FCALL f 0      => 2
    "##,
    );
}
