use std::io::{Read, Write};

use tungstenite::{Error, Message};

use crate::run_client_and_server;
use crate::support::{make_test_bytes, run_with_each_worker_count};
use crate::tls::Tls;

fn serve_websocket_echo(stream: impl Read + Write) {
    let mut socket = tungstenite::accept(stream).map_err(|e| e.to_string()).unwrap();
    loop {
        match socket.read() {
            Ok(data @ (Message::Text(_) | Message::Binary(_))) => socket.send(data).unwrap(),
            Ok(_) => {}
            Err(Error::ConnectionClosed) => return,
            Err(error) => panic!("{error}"),
        }
    }
}

fn run_websocket_client(stream: impl Read + Write) {
    let handshake = tungstenite::client("ws://localhost/echo", stream);
    let (mut socket, _) = handshake.map_err(|e| e.to_string()).unwrap();
    let messages =
        [Message::text("h\u{e9}llo"), Message::text(""), make_test_bytes(0, 4 << 20).into()];
    for message in messages {
        socket.send(message.clone()).unwrap();
        assert!(socket.read().unwrap() == message);
    }
    socket.send(Message::Ping("there?".into())).unwrap();
    assert_eq!(socket.read().unwrap(), Message::Pong("there?".into()));
    socket.close(None).unwrap();
    assert_eq!(socket.read().unwrap(), Message::Close(None));
}

#[test]
fn tungstenite_serves_fifty_handshakes_at_once() {
    run_with_each_worker_count(|| {
        let client = |stream| {
            let (mut socket, _) = tungstenite::client("ws://localhost/", stream).unwrap();
            socket.close(None).unwrap();
            assert!(socket.read().unwrap().is_close());
        };
        let pairs: Vec<_> = (0..50)
            .map(|_| greenstd::spawn(move || run_client_and_server(serve_websocket_echo, client)))
            .collect();
        pairs.into_iter().for_each(|pair| pair.join().unwrap());
    });
}

#[test]
fn tungstenite_echoes_pings_and_closes() {
    run_with_each_worker_count(|| {
        run_client_and_server(serve_websocket_echo, run_websocket_client)
    });
}

#[test]
fn tungstenite_runs_over_rustls() {
    run_with_each_worker_count(|| {
        let tls = Tls::new();
        let server_tls = tls.clone();
        run_client_and_server(
            |stream| serve_websocket_echo(server_tls.server(stream)),
            |stream| run_websocket_client(tls.client(stream)),
        );
    });
}
