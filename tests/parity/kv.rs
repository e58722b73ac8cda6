//! The `kv` example as it stands, and as it is with `std` in its `use` line.

#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/kv.rs"]
mod example;

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::{env, fs, io};

use crate::support::{TEST_TIMEOUT, TempDir, run_with_each_worker_count};

fn send_requests(server: SocketAddr, requests: &[u8]) -> TcpStream {
    let mut client = TcpStream::connect(server).unwrap();
    client.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    client.write_all(requests).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    client
}

#[track_caller]
fn assert_replies(client: TcpStream, replies: &str) {
    assert_eq!(io::read_to_string(client).unwrap(), replies);
}

fn assert_serves(server: SocketAddr) {
    let requests = b"GET a\nset  a two words\r\nGET a\nCOUNT\nDEL a\nWAIT a 5\nCOUNT\nQUIT\n";
    let replies = "NONE\nOK\nVALUE two words\nVALUE 1\nVALUE two words\nNONE\nVALUE 0\n";
    assert_replies(send_requests(server, requests), replies);

    let requests = [b"GET\nWAIT a soon\n\xff\nSET a ", &[b'x'; 70_000][..], b"\nGET a"].concat();
    let replies = "\
        ERROR the commands are SET key value, GET key, DEL key, WAIT key milliseconds, COUNT and QUIT\n\
        ERROR \"soon\" is not a number of milliseconds\n\
        ERROR a line has to be UTF-8\n\
        ERROR a line may have 65536 bytes\n\
        NONE\n";
    assert_replies(send_requests(server, &requests), replies);

    let request = |n| format!("SET own{n} {n}\nWAIT shared 60000\nGET own{n}\n");
    let waiters: Vec<_> = (0..100).map(|n| send_requests(server, request(n).as_bytes())).collect();
    assert_replies(send_requests(server, b"WAIT own99 60000\nSET shared go\n"), "VALUE 99\nOK\n");
    for (n, waiter) in waiters.into_iter().enumerate() {
        assert_replies(waiter, &format!("OK\nVALUE go\nVALUE {n}\n"));
    }
}

#[test]
fn it_serves_on_greenstd() {
    run_with_each_worker_count(|| {
        let listener = greenstd::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || example::serve(&listener));
        assert_serves(address);
    });
}

#[test]
fn it_serves_alike_on_std_with_one_line_changed() {
    struct Server(Child);

    impl Drop for Server {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).unwrap();
        }
    }

    let directory = TempDir::new();
    let (source, program) = (directory.path("kv.rs"), directory.path("kv"));
    let text = include_str!("../../examples/kv.rs").replacen("use greenstd::", "use std::", 1);
    fs::write(&source, text).unwrap();
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--edition=2024", "-Dwarnings", "-o"]).args([&program, &source]);
    assert!(rustc.status().unwrap().success());

    let mut server = Server(Command::new(program).arg("0").stdout(Stdio::piped()).spawn().unwrap());
    let greeting = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_serves(greeting.strip_prefix("listening on ").unwrap().parse().unwrap());
}
