//! The contract of `Conn`, on every kind of connection, and what TLS adds to it.

#[cfg(feature = "tls")]
#[path = "../support/pki.rs"]
mod pki;
#[path = "../support/mod.rs"]
mod support;

mod contract;
#[cfg(feature = "tls")]
mod tls;

use greenstd::net::Conn;

use crate::support::sockets::{make_tcp_conn_pair, make_unix_conn_pair};

/// Makes a module of tests for each kind of connection.
macro_rules! conformance {
    ($($(#[$cfg:meta])* $kind:ident: $pair:expr,)*) => {$(
        $(#[$cfg])*
        mod $kind {
            conformance!(@each $pair;
                data_arrives_intact_in_chunks_of_any_size
                both_directions_flow_at_once
                ping_pong_keeps_its_order
                one_write_sends_everything
                writers_never_interleave
                readers_share_the_stream_without_loss
                an_empty_read_neither_waits_nor_consumes
                a_past_deadline_fails_calls_until_it_is_cleared
                a_past_deadline_fails_a_read_with_data_ready
                each_direction_has_its_own_deadline
                a_present_deadline_ends_parked_calls
                a_future_deadline_fires_on_time_and_loses_nothing
                an_extended_deadline_does_not_end_a_parked_read
                a_write_that_times_out_counts_what_arrives
                racing_reads_all_time_out
                racing_writes_all_end
                close_ends_parked_calls
                every_call_fails_after_close
                the_peer_reads_to_the_end_after_the_last_drop
                writes_to_a_closed_peer_fail
                close_write_leaves_the_other_direction_open
                all_methods_can_be_called_at_once
            );
        }
    )*};
    (@each $pair:expr; $($test:ident)*) => {$(
        #[test]
        fn $test() {
            crate::run_with_conn_pair($pair, crate::contract::$test);
        }
    )*};
}

conformance! {
    over_tcp: crate::make_tcp_conn_pair,
    over_unix: crate::make_unix_conn_pair,
    over_pipe: greenstd::net::pipe,
    #[cfg(feature = "tls")]
    over_tls: || crate::tls::secure(crate::make_tcp_conn_pair(), &greenstd::tls::rustls::version::TLS13),
    #[cfg(feature = "tls")]
    over_tls12: || crate::tls::secure(crate::make_tcp_conn_pair(), &greenstd::tls::rustls::version::TLS12),
}

/// Runs `body` in a task and on a non-worker thread, which get the ends in opposite orders.
fn run_with_conn_pair(make_pair: fn() -> (Conn, Conn), body: fn(Conn, Conn)) {
    support::tasks::for_each_caller(|caller| {
        let (a, b) = make_pair();
        let (a, b) = if caller == support::tasks::Caller::Task { (a, b) } else { (b, a) };
        caller.start(move || body(a, b)).wait();
    });
}
