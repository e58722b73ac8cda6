//! A kernel that only implements Linux's system calls, as gVisor does.

use std::io::Write;

use greenstd::net::{self, TcpStream};
use socket2::SockRef;

use crate::fixtures::*;
use crate::support::tasks::run_in_task;
use crate::support::{run_with_workers, sandbox};

#[test]
fn sockets_work_without_the_optimizations_for_linux() {
    run_with_workers(1, || {
        /// Makes `uname` report version 2.6, to the caller and to the threads that it starts.
        const UNAME26: libc::c_ulong = 0x0002_0000;
        // SAFETY: the call takes no pointer.
        if unsafe { libc::personality(UNAME26) } == -1
            || !sandbox::deny_syscalls(&[libc::SYS_splice], libc::EIO)
        {
            return println!("this system allows no change of personality or no seccomp filter");
        }
        run_in_task(|| {
            let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
            let mut client = net::dial("tcp", listener.addr()).unwrap();
            let (server, (to, sink)) = (listener.accept().unwrap(), connect_to_peer());
            greenstd::spawn(move || client.write_all(&make_test_bytes(1, 4 << 20)));
            let reader = std::thread::spawn(move || read_all(sink));
            assert_eq!(server.copy_to(&to).unwrap(), 4 << 20);
            drop(to);
            assert!(reader.join().unwrap() == make_test_bytes(1, 4 << 20));
            assert!(
                SockRef::from(server.downcast_ref::<TcpStream>().unwrap()).keepalive().unwrap()
            );
        });
    });
}
