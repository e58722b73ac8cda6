//! A TLS 1.2 server that requests renegotiation. rustls cannot, so its keys are used directly.

use std::io::{Read, Write};
use std::sync::Arc;

use greenstd::net::{self, Conn};
use greenstd::spawn;
use greenstd::tls;
use greenstd::tls::rustls::crypto::cipher::{
    InboundOpaqueMessage, MessageDecrypter, MessageEncrypter, OutboundPlainMessage,
};
use greenstd::tls::rustls::version::TLS12;
use greenstd::tls::rustls::{
    AlertDescription, ConnectionTrafficSecrets, ContentType, Error, ProtocolVersion,
    ServerConnection, SupportedCipherSuite,
};

use super::{get_rustls_error, get_session, make_client_config_for_version};
use crate::pki::Authority;
use crate::support::sockets::*;
use crate::support::tasks::{
    run_in_task_and_thread, run_isolated_in_task, spawn_and_wait_until_parked,
};

const HELLO_REQUEST: &[u8] = &[0; 4];
const NO_RENEGOTIATION_WARNING: &[u8] = &[1, 100];
const HANDSHAKE_FAILURE: &[u8] = &[2, 40];

/// A server that reads and writes single records.
struct RecordServer {
    transport: Conn,
    encrypter: Box<dyn MessageEncrypter>,
    decrypter: Box<dyn MessageDecrypter>,
    write_sequence: u64,
    read_sequence: u64,
}

impl RecordServer {
    fn write_record(&mut self, typ: ContentType, payload: &[u8]) {
        let version = ProtocolVersion::TLSv1_2;
        let message = OutboundPlainMessage { typ, version, payload: payload.into() };
        let record = self.encrypter.encrypt(message, self.write_sequence).unwrap();
        self.write_sequence += 1;
        self.transport.write_all(&record.encode()).unwrap();
    }

    #[track_caller]
    fn expect_record(&mut self, expected_type: ContentType, expected_payload: &[u8]) {
        let header = read_bytes(&self.transport, 5);
        let mut body =
            read_bytes(&self.transport, u16::from_be_bytes([header[3], header[4]]).into());
        let record =
            InboundOpaqueMessage::new(header[0].into(), ProtocolVersion::TLSv1_2, &mut body);
        let message = self.decrypter.decrypt(record, self.read_sequence).unwrap();
        self.read_sequence += 1;
        assert_eq!((message.typ, message.payload), (expected_type, expected_payload));
    }
}

/// Returns a client and its server, after their handshake.
fn connect_record_server((client, mut transport): (Conn, Conn)) -> (Conn, RecordServer) {
    let authority = Authority::new();
    let config = make_client_config_for_version(&authority, &TLS12);
    let client = tls::client(client, "localhost", Arc::new(config)).unwrap();
    let client_task =
        spawn(with_clone(&client, |client| get_session(&client).handshake().map(drop)));

    let mut config = authority.make_server_config(&["localhost"]);
    config.enable_secret_extraction = true;
    let mut engine = ServerConnection::new(Arc::new(config)).unwrap();
    while engine.is_handshaking() || engine.wants_write() {
        engine.complete_io(&mut transport).unwrap();
    }
    client_task.join().unwrap().unwrap();

    let Some(SupportedCipherSuite::Tls12(suite)) = engine.negotiated_cipher_suite() else {
        panic!("expected a TLS 1.2 cipher suite");
    };
    let secrets = engine.dangerous_extract_secrets().unwrap();
    let (
        (write_sequence, ConnectionTrafficSecrets::Aes256Gcm { key: write_key, iv: write_iv }),
        (read_sequence, ConnectionTrafficSecrets::Aes256Gcm { key: read_key, iv: read_iv }),
    ) = (secrets.tx, secrets.rx)
    else {
        panic!("expected AES-256-GCM, got {suite:?}");
    };
    let (salt, explicit_nonce) = write_iv.as_ref().split_at(4);
    let encrypter = suite.aead_alg.encrypter(write_key, salt, explicit_nonce);
    let decrypter = suite.aead_alg.decrypter(read_key, &read_iv.as_ref()[..4]);
    (client, RecordServer { transport, encrypter, decrypter, write_sequence, read_sequence })
}

#[test]
fn a_read_sends_the_alert_and_returns_the_servers_response() {
    run_in_task_and_thread(|| {
        let (client, mut server) = connect_record_server(make_tcp_conn_pair());
        let reader = spawn(with_clone(&client, |mut client| client.read(&mut [0])));
        server.write_record(ContentType::Handshake, HELLO_REQUEST);
        server.expect_record(ContentType::Alert, NO_RENEGOTIATION_WARNING);
        server.write_record(ContentType::Alert, HANDSHAKE_FAILURE);
        let expected = Error::AlertReceived(AlertDescription::HandshakeFailure);
        assert_eq!(get_rustls_error(reader.join().unwrap()), expected);
    });
}

#[test]
fn an_expired_write_deadline_does_not_prevent_the_alert_and_stays_set() {
    run_in_task_and_thread(|| {
        let (mut client, mut server) = connect_record_server(make_tcp_conn_pair());
        client.set_write_deadline(deadline_now()).unwrap();
        let reader = spawn(with_clone(&client, |client| read_bytes(&client, 4)));
        server.write_record(ContentType::Handshake, HELLO_REQUEST);
        server.expect_record(ContentType::Alert, NO_RENEGOTIATION_WARNING);
        server.write_record(ContentType::ApplicationData, b"data");
        assert_eq!(reader.join().unwrap(), b"data");

        assert_timed_out(get_session(&client).transport().write(b"unsent"));
        client.set_write_deadline(None).unwrap();
        client.write_all(b"sent").unwrap();
        server.expect_record(ContentType::ApplicationData, b"sent");
    });
}

#[test]
fn a_blocked_writer_sends_the_alert_and_does_not_block_the_reader() {
    run_isolated_in_task(|| {
        // A pipe has no buffer, so the writer is blocked until the server reads.
        let (client, mut server) = connect_record_server(net::pipe());
        let writer =
            spawn_and_wait_until_parked(with_clone(&client, |mut client| client.write(b"ping")));
        let reader = spawn(with_clone(&client, |client| read_bytes(&client, 4)));
        server.write_record(ContentType::Handshake, HELLO_REQUEST);
        server.write_record(ContentType::ApplicationData, b"data");
        assert_eq!(reader.join().unwrap(), b"data");

        server.expect_record(ContentType::ApplicationData, b"ping");
        server.expect_record(ContentType::Alert, NO_RENEGOTIATION_WARNING);
        assert_eq!(writer.join().unwrap().unwrap(), 4);
        // Or the client's drop would wait to send close_notify.
        server.transport.close().unwrap();
    });
}
