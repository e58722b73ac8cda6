//! Many connections, and busy ones.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::sync::mpsc;

use greenstd::net::TcpStream;

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{
    count_open_sockets, raise_descriptor_limit, run_with_each_worker_count, run_with_workers,
    skip_in_mode, wait_until,
};

#[test]
fn five_thousand_connections_echo_every_byte() {
    skip_in_mode!(OsThread, "it has ten thousand tasks");
    run_with_each_worker_count(|| {
        // Where the hard limit is lower, this is as many as fit.
        let connections = (raise_descriptor_limit(10_100) - 100) / 2;
        let before = count_open_sockets();
        let (listener, address) = bind_listener();
        greenstd::spawn(move || {
            for stream in listener.incoming().take(connections) {
                greenstd::spawn(move || echo(&stream.unwrap()));
            }
        });

        let connect = move |_| TcpStream::connect(address).unwrap();
        let streams: Vec<_> = run_in_task(move || (0..connections).map(connect).collect());
        wait_until(|| count_open_sockets() == before + 2 * connections);
        let talk = |(seed, mut stream): (usize, TcpStream)| {
            greenstd::spawn(move || {
                stream.set_nodelay(true).unwrap();
                let message = make_test_bytes(seed, 2 + seed % 3000);
                let (first, second) = message.split_at(message.len() / 2);
                let mut reply = vec![0; first.len()];
                stream.write_all(first).unwrap();
                stream.read_exact(&mut reply).unwrap();
                stream.write_all(second).unwrap();
                stream.shutdown(Shutdown::Write).unwrap();
                stream.read_to_end(&mut reply).unwrap();
                assert!(reply == message);
            })
        };
        let clients: Vec<_> = streams.into_iter().enumerate().map(talk).collect();
        clients.into_iter().for_each(|c| c.join().unwrap());
        wait_until(|| count_open_sockets() == before);
    });
}

#[test]
fn connections_that_arrive_one_at_a_time_are_shared_between_workers() {
    crate::support::skip_in_mode!(Isolated, "tasks are spread when they have work, by stealing");
    for acceptor in [Caller::Task, Caller::Thread] {
        run_with_workers(2, || {
            let (listener, address) = bind_listener();
            let (report, reports) = mpsc::channel();
            acceptor.start(move || {
                for stream in listener.incoming() {
                    let report = report.clone();
                    greenstd::spawn(move || {
                        report.send(get_os_thread_id()).unwrap();
                        echo(&stream.unwrap());
                    });
                }
            });

            let mut shares = HashMap::<_, usize>::new();
            let _clients = [(); 100].map(|()| {
                let client = Peer::connect(address).unwrap();
                assert_round_trip(&client);
                *shares.entry(reports.recv().unwrap()).or_default() += 1;
                client
            });
            assert!(shares.values().all(|&share| share <= 60), "{shares:?}");
        });
    }
}
