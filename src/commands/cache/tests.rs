//! What needs no token. The races are in `tests/it/cache.rs`.

use crate::testing::larder_transcript;

#[test]
fn one_caller_gets_the_lease_and_it_is_no_key() {
    larder_transcript(
        r#"
        CACHE.GET k                  => [(nil), "*"]
        CACHE.GET k WAIT 0           => [(nil), (nil)]
        CACHE.GET k WAIT 1           => [(nil), (nil)]
        DBSIZE                       => 0
        CACHE.SET k guess v EX 10    => (nil)
        CACHE.RELEASE k guess        => 0
        MULTI                        => OK
        CACHE.GET k                  => QUEUED
        EXEC                         => [[(nil), (nil)]]
        bob: CACHE.GET k WAIT 60000  => (blocks)
        SET k v                      => OK
        bob:                         => ["v", (nil)]
        CACHE.GET k REFRESH 1000     => ["v", (nil)]
        INFO stats                   => *cache_leases_granted:1*cache_waits_saved:1*cache_stale_sets_refused:1*
        "#,
    );
}

#[test]
fn bad_requests_are_refused() {
    larder_transcript(
        r#"
        RPUSH list a                     => 1
        CACHE.GET list                   => (error) WRONGTYPE *
        CACHE.GET k LEASE 0              => (error) ERR *
        CACHE.GET k WAIT -1              => (error) ERR *
        CACHE.GET k WAIT                 => (error) ERR syntax error
        CACHE.SET k t v JITTER 5         => (error) ERR syntax error
        CACHE.SET k t v EXAT 5           => (error) ERR syntax error
        CACHE.SET k t v EX 0             => (error) ERR invalid expire time in 'cache.set' command
        SET k v JITTER 5                 => (error) ERR syntax error
        SET k v EXAT 4102444800 JITTER 5 => (error) ERR syntax error
        SET k v EX 10 JITTER 101         => (error) ERR JITTER must be *
        SET k v JITTER 50 EX 1000        => OK
        TTL k                            => between 990 1500
        "#,
    );
}

#[test]
fn invalidation_keeps_to_the_pattern_the_database_and_the_user() {
    larder_transcript(
        r#"
        MSET a:1 x a:2 x b:1 x "" x            => OK
        other: SELECT 1                        => OK
        other: SET a:1 x                       => OK
        CACHE.GET b:2                          => [(nil), "*"]
        ACL SETUSER ann on >pw +@all ~a:* %R~* => OK
        ann: AUTH ann pw                       => OK
        ann: CACHE.INVALIDATE *:1              => 1
        ann: CACHE.INVALIDATE *                => 1
        CACHE.GET b:2 WAIT 0                   => [(nil), (nil)]
        MULTI                                  => OK
        CACHE.INVALIDATE *                     => QUEUED
        EXEC                                   => [2]
        CACHE.GET b:2 WAIT 0                   => [(nil), "*"]
        other: DBSIZE                          => 1
        "#,
    );
}
