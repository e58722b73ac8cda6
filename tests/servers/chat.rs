use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Instant;

use crate::server::{Server, assert_command_lines_fail, run_with_each_worker_count};
use crate::support::ms;

struct Member {
    name: String,
    stream: BufReader<TcpStream>,
}

impl Member {
    fn join(server: &Server) -> Member {
        let stream = server.connect();
        let name = stream.local_addr().unwrap().to_string();
        let mut member = Member { name: name.clone(), stream: BufReader::new(stream) };
        member.expect_line(&format!("* you are {name}"));
        member.expect_line(&format!("* {name} has joined"));
        member
    }

    /// Returns two members, with nothing left to read.
    fn join_pair(server: &Server) -> (Member, Member) {
        let (mut first, second) = (Member::join(server), Member::join(server));
        first.expect_line(&format!("* {} has joined", second.name));
        (first, second)
    }

    fn send_text(&self, text: &str) {
        self.stream.get_ref().write_all(text.as_bytes()).unwrap();
    }

    fn read_line(&mut self) -> Option<String> {
        (&mut self.stream).lines().next().map(Result::unwrap)
    }

    #[track_caller]
    fn expect_line(&mut self, line: &str) {
        assert_eq!(self.read_line().as_deref(), Some(line));
    }
}

#[test]
fn every_member_receives_every_line_join_and_leave_in_order() {
    run_with_each_worker_count(|workers| {
        let server = Server::start(workers, "chat", &[]);
        let (mut sender, mut receiver) = Member::join_pair(&server);
        let name = sender.name.clone();
        sender.send_text(&(0..500).map(|number| format!("line {number}\r\n")).collect::<String>());
        sender.send_text("unfinished");
        sender.stream.get_ref().shutdown(Shutdown::Write).unwrap();
        for member in [&mut sender, &mut receiver] {
            (0..500).for_each(|number| member.expect_line(&format!("{name}: line {number}")));
            member.expect_line(&format!("{name}: unfinished"));
            member.expect_line(&format!("* {name} has left"));
        }
        assert_eq!(sender.read_line(), None);
    });
}

#[test]
fn an_idle_member_is_dropped() {
    run_with_each_worker_count(|workers| {
        let server = Server::start(workers, "chat", &["1"]);
        let start = Instant::now();
        let mut member = Member::join(&server);
        member.expect_line(&format!("* {} was idle for too long", member.name));
        assert!(start.elapsed() >= ms(1000));
        assert_eq!(member.read_line(), None);
    });
}

#[test]
fn a_line_may_fill_the_limit_and_no_more() {
    run_with_each_worker_count(|workers| {
        let server = Server::start(workers, "chat", &[]);
        let (sender, mut receiver) = Member::join_pair(&server);
        let longest = "x".repeat(4095);
        sender.send_text(&format!("{longest}\n{longest}x"));
        receiver.expect_line(&format!("{}: {longest}", sender.name));
        receiver.expect_line(&format!("* {} sent too long a line", sender.name));
    });
}

#[test]
fn a_member_that_never_reads_is_dropped_and_the_room_goes_on() {
    run_with_each_worker_count(|workers| {
        let server = Server::start(workers, "chat", &[]);
        let (mut sender, slow_member) = Member::join_pair(&server);
        let mut writer = sender.stream.get_ref().try_clone().unwrap();
        let line = "x".repeat(4000) + "\n";
        thread::spawn(move || while writer.write_all(line.as_bytes()).is_ok() {});
        let leave_message = format!("* {} has left", slow_member.name);
        while sender.read_line().unwrap() != leave_message {}
        assert!(sender.read_line().unwrap().ends_with('x'));
    });
}

#[test]
fn sigterm_notifies_members_and_exits() {
    run_with_each_worker_count(|workers| {
        let server = Server::start(workers, "chat", &[]);
        let members = Member::join_pair(&server);
        server.terminate();
        for mut member in <[Member; 2]>::from(members) {
            member.expect_line("* the server is shutting down");
            assert_eq!(member.read_line(), None);
        }
        server.assert_exits_cleanly();
    });
}

#[test]
fn an_invalid_command_line_gets_an_error_message() {
    assert_command_lines_fail(&[
        (&["chat", "127.0.0.1:0", "0"], "usage: chat"),
        (&["chat", "127.0.0.1:0", "1", "extra"], "usage: chat"),
        (&["chat", "127.0.0.1"], "missing port"),
    ]);
}
