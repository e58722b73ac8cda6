use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::thread;

use redis::{Commands, Connection, FromRedisValue, RedisResult};

use crate::server::{Server, assert_command_lines_fail, run_with_each_worker_count};
use crate::support::{TEST_TIMEOUT, wait_until};

fn with_server(body: impl Fn(Server)) {
    run_with_each_worker_count(|workers| body(Server::start(workers, "redis", &[])));
}

fn connect_client(server: &Server) -> Connection {
    let client = redis::Client::open(format!("redis://{}", server.addr)).unwrap();
    let connection = client.get_connection_with_timeout(TEST_TIMEOUT).unwrap();
    connection.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    connection.set_write_timeout(Some(TEST_TIMEOUT)).unwrap();
    connection
}

fn run_command<T: FromRedisValue>(connection: &mut Connection, words: &str) -> RedisResult<T> {
    let words: Vec<_> = words.split(' ').collect();
    redis::cmd(words[0]).arg(&words[1..]).query(connection)
}

/// Sends raw bytes, and returns everything that comes back.
fn send_raw_request(server: &Server, request: &[u8]) -> String {
    let mut stream = server.connect();
    stream.write_all(request).and_then(|()| stream.shutdown(Shutdown::Write)).unwrap();
    io::read_to_string(stream).unwrap()
}

#[test]
fn every_command_answers_as_redis_does() {
    with_server(|server| {
        let db = &mut connect_client(&server);
        assert_eq!(db.ping(), Ok("PONG".to_owned()));
        assert_eq!(run_command(db, "ping hello"), Ok("hello".to_owned()));
        assert_eq!(run_command(db, "Echo hello"), Ok("hello".to_owned()));

        let (key, value) = (b"\r\n\0\xff", (0..=255).collect::<Vec<u8>>().repeat(4000));
        assert_eq!(db.get(key), Ok(None::<Vec<u8>>));
        assert_eq!(db.set(key, &value), Ok(()));
        assert!(db.get(key) == Ok(value));
        assert_eq!(db.set("", ""), Ok(()));
        assert_eq!(db.get(""), Ok(Some(String::new())));

        assert_eq!(run_command(db, "INCR n"), Ok(1));
        assert_eq!(db.incr("n", -43), Ok(-42));
        assert_eq!(db.get("n"), Ok("-42".to_owned()));
        assert_eq!(run_command(db, "DBSIZE"), Ok(3));
        assert_eq!(db.del(&["n", "absent", "", "n"]), Ok(2));
        assert_eq!(send_raw_request(&server, b"QUIT\r\nPING\r\n"), "+OK\r\n");
    });
}

#[test]
fn a_bad_command_is_refused_and_the_connection_goes_on() {
    with_server(|server| {
        let db = &mut connect_client(&server);
        assert_eq!([db.set("text", "abc"), db.set("most", i64::MAX)], [Ok(()), Ok(())]);
        for (command, expected_message) in [
            ("FLY\r\n+OK", "unknown command 'FLY  +OK'"),
            ("GET", "wrong number of arguments for 'GET'"),
            ("SUBSCRIBE", "wrong number of arguments"),
            ("INCR text", "not an integer"),
            ("INCR most", "would overflow"),
            ("INCRBY most 1.5", "not an integer"),
            ("SET text new EX", "syntax error"),
            ("SET text new KX 1", "syntax error"),
            ("SET text new EX 0", "invalid expire time"),
            ("SET text new PX 9223372036854775807", "invalid expire time"),
        ] {
            let message = run_command::<()>(db, command).unwrap_err().to_string();
            assert!(message.contains(expected_message), "{command}: {message}");
        }
        assert_eq!(db.get("text"), Ok("abc".to_owned()));
        assert_eq!(db.get("most"), Ok(i64::MAX));
    });
}

#[test]
fn keys_expire_and_are_freed_unread() {
    with_server(|server| {
        let db = &mut connect_client(&server);
        assert_eq!(db.set_ex("lasting", 1, 1000), Ok(()));
        assert_eq!(db.incr("lasting", 1), Ok(2));
        assert!((900..=1000).contains(&db.ttl::<_, i64>("lasting").unwrap()));
        for set in ["kept old EX 1", "kept new", "brief 7 px 20", "unread 7 PX 20"] {
            assert_eq!(run_command(db, &format!("SET {set}")), Ok(()));
        }

        wait_until(|| db.get("brief") == Ok(None::<i64>));
        assert_eq!([db.ttl("brief"), db.ttl("kept"), db.del("brief")], [Ok(-2), Ok(-1), Ok(0)]);
        wait_until(|| run_command(db, "DBSIZE") == Ok(2));
    });
}

#[test]
fn a_pipeline_is_answered_in_order_even_if_it_is_sent_before_any_reply_is_read() {
    with_server(|server| {
        // Requests and replies each outgrow the buffers of the sockets.
        let (mut pipeline, padding) = (redis::pipe(), "x".repeat(8000));
        for _ in 0..2000 {
            pipeline.incr("n", 1).cmd("ECHO").arg(&padding).ignore();
        }
        assert_eq!(
            pipeline.query(&mut connect_client(&server)),
            Ok((1..=2000).collect::<Vec<i64>>())
        );
    });
}

#[test]
fn concurrent_increments_all_count() {
    with_server(|server| {
        thread::scope(|scope| {
            for mut db in [(); 8].map(|()| connect_client(&server)) {
                scope.spawn(move || (0..100).for_each(|_| db.incr("n", 1).unwrap()));
            }
        });
        assert_eq!(connect_client(&server).get("n"), Ok(800));
    });
}

#[test]
fn subscribers_get_their_topics_messages_in_order_until_they_leave() {
    with_server(|server| {
        let [mut publisher, mut first, mut second] = [(); 3].map(|()| connect_client(&server));
        let (mut both, mut one) = (first.as_pubsub(), second.as_pubsub());
        both.subscribe("news").and(both.subscribe("sport")).and(one.subscribe("news")).unwrap();
        for number in 0..100 {
            assert_eq!(publisher.publish("news", number), Ok(2));
        }
        assert_eq!([publisher.publish("sport", 100), publisher.publish("art", 0)], [Ok(1), Ok(0)]);
        for (subscriber, last) in [(&mut both, 100), (&mut one, 99)] {
            for number in 0..=last {
                let message = subscriber.get_message().unwrap();
                assert_eq!(message.get_channel_name(), if number < 100 { "news" } else { "sport" });
                assert_eq!(message.get_payload::<i32>().unwrap(), number);
            }
        }

        one.unsubscribe("news").unwrap();
        assert_eq!(publisher.publish("news", 0), Ok(1));
        assert!(send_raw_request(&server, b"SUBSCRIBE art\n").ends_with(":1\r\n"));
        assert_eq!(publisher.publish("art", 0), Ok(0), "a closed connection is unsubscribed");
    });
}

#[test]
fn a_subscriber_has_few_commands_until_it_unsubscribes() {
    with_server(|server| {
        let replies = send_raw_request(&server, b"SUBSCRIBE a\nGET k\nPING\nUNSUBSCRIBE\nGET k\n");
        assert_eq!(
            replies.replace("\r\n", " "),
            "*3 $9 subscribe $1 a :1 \
             -ERR a subscriber may only SUBSCRIBE, UNSUBSCRIBE, PING or QUIT \
             *2 $4 pong $0  *3 $11 unsubscribe $1 a :0 $-1 "
        );
    });
}

#[test]
fn a_subscriber_that_never_reads_is_dropped_without_blocking_the_publisher() {
    with_server(|server| {
        let (mut publisher, mut slow_subscriber) =
            (connect_client(&server), connect_client(&server));
        assert_eq!(run_command(&mut slow_subscriber, "SUBSCRIBE news"), Ok(()));
        let message = vec![0u8; 4 << 20];
        let delivered = (0..40).take_while(|_| publisher.publish("news", &message) == Ok(1));
        assert!(delivered.count() >= 16);
        wait_until(|| publisher.publish("news", "") == Ok(0));
    });
}

#[test]
fn a_request_may_be_typed_or_come_a_byte_at_a_time() {
    with_server(|server| {
        assert_eq!(
            send_raw_request(&server, b"\r\n set  k\tv\n*0\r\nGET k\r\n"),
            "+OK\r\n$1\r\nv\r\n"
        );
        let mut stream = server.connect();
        b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n".chunks(1).try_for_each(|b| stream.write_all(b)).unwrap();
        let mut reply = [0; 7];
        stream.read_exact(&mut reply).unwrap();
        assert_eq!(&reply, b"$1\r\nv\r\n");

        // One that is never finished has no effect.
        assert_eq!(send_raw_request(&server, b"*2\r\n$3\r\nDEL\r\n$1\r\nk"), "");
        assert_eq!(send_raw_request(&server, b"DEL k"), "");
        assert_eq!(send_raw_request(&server, b"DBSIZE\n"), ":1\r\n");
    });
}

#[test]
fn an_oversized_or_malformed_request_gets_an_error_and_the_connection_ends() {
    with_server(|server| {
        let half = format!("$9000000\r\n{}\r\n", "x".repeat(9_000_000));
        for (request, expected_message) in [
            ("*65537\r\n", "more than 65536 arguments"),
            ("*1\r\n$16777217\r\n", "a request of more than 16777216 bytes"),
            (&format!("*2\r\n{half}$9000000\r\n"), "a request of more than 16777216 bytes"),
            (&"x".repeat(100_000), "a line of more than 16384 bytes"),
            ("*-1\r\n", "expected '*' and a length"),
            ("*99999999999999999999\r\n", "expected '*' and a length"),
            ("*1\r\n:4\r\n", "expected '$' and a length"),
            ("*1\r\n$2\r\nPING\r\n", "a string does not end where its length says"),
            ("SET k \"two words\"\r\n", "an inline command takes no quotes"),
        ] {
            let replies =
                send_raw_request(&server, format!("PING\r\n{request}PING\r\n").as_bytes());
            assert_eq!(replies, format!("+PONG\r\n-ERR Protocol error: {expected_message}\r\n"));
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_length_without_data_allocates_no_memory_for_it() {
    with_server(|server| {
        let streams = [(); 32].map(|()| server.connect());
        let send_to_all = |request: &[u8]| {
            for mut stream in &streams {
                stream.write_all(request).and_then(|()| stream.read_exact(&mut [0; 7])).unwrap();
            }
        };
        send_to_all(b"PING\r\n");
        let initial_size = server.read_data_size();
        // The lengths add up to 512 MB.
        send_to_all(b"PING\r\n*1\r\n$16000000\r\n");
        let growth = server.read_data_size().saturating_sub(initial_size);
        assert!(growth < 256 << 20, "the server allocated {growth} bytes");
    });
}

#[test]
fn sigterm_delivers_the_pending_replies_and_exits() {
    with_server(|server| {
        let [mut db, mut subscriber] = [(); 2].map(|()| connect_client(&server));
        assert_eq!(run_command(&mut subscriber, "SUBSCRIBE news"), Ok(()));
        assert_eq!(db.set("big", vec![b'x'; 8 << 20]), Ok(()));
        let mut pending_client = server.connect();
        pending_client
            .write_all(b"GET big\r\n")
            .and_then(|()| pending_client.peek(&mut [0]))
            .unwrap();

        server.terminate();
        assert_eq!(
            io::read_to_string(pending_client).unwrap().len(),
            "$8388608\r\n\r\n".len() + (8 << 20)
        );
        server.assert_exits_cleanly();
    });
}

#[test]
fn an_invalid_command_line_gets_an_error_message() {
    assert_command_lines_fail(&[(&["redis", "127.0.0.1:0", "extra"], "usage: redis")]);
}
