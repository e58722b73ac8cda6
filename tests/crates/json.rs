use std::io::{BufRead, BufReader, BufWriter, Write};
use std::net::Shutdown;

use greenstd::net::TcpStream;
use greenstd::thread;
use serde_json::{Deserializer, Value, json};

use crate::run_client_and_server;
use crate::support::{ms, run_with_each_worker_count};

/// Answers each value with a line that holds it, or the reason why it is not one.
fn serve_json_echo(stream: TcpStream) {
    let mut replies = BufWriter::new(&stream);
    for value in Deserializer::from_reader(BufReader::new(&stream)).into_iter::<Value>() {
        serde_json::to_writer(&mut replies, &value.unwrap_or_else(|e| e.to_string().into()))
            .unwrap();
        replies.write_all(b"\n").and_then(|()| replies.flush()).unwrap();
    }
}

#[test]
fn serde_json_streams_values_both_ways_at_once() {
    fn make_record(id: usize) -> Value {
        json!({ "id": id, "text": "\u{e9}\"".repeat(id % 100), "tags": [null, 1.5, true] })
    }

    run_with_each_worker_count(|| {
        run_client_and_server(serve_json_echo, |stream| {
            let mut requests = BufWriter::new(stream.clone());
            greenstd::spawn(move || {
                (0..2000)
                    .for_each(|id| serde_json::to_writer(&mut requests, &make_record(id)).unwrap());
                requests.into_inner().unwrap().shutdown(Shutdown::Write)
            });
            let lines = BufReader::new(stream).lines();
            let replies = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
            assert!(replies.eq((0..2000).map(make_record)));
        });
    });
}

#[test]
fn serde_json_parks_at_its_depth_limit_within_the_default_stack() {
    run_with_each_worker_count(|| {
        run_client_and_server(serve_json_echo, |mut stream| {
            let mut replies = BufReader::new(stream.clone()).lines().map(Result::unwrap);
            let (opening, closing) = (r#"{"k":"#.repeat(127), "}".repeat(127));
            stream.write_all(opening.as_bytes()).unwrap();
            thread::sleep(ms(10));
            write!(stream, "0{closing}").unwrap();
            assert_eq!(replies.next().unwrap(), format!("{opening}0{closing}"));

            write!(stream, "{opening}[").unwrap();
            stream.shutdown(Shutdown::Write).unwrap();
            assert!(replies.next().unwrap().contains("recursion limit exceeded"));
        });
    });
}
