//! Runs a program of [`crate::random`] on the library that `lib` names.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;

use super::fixtures::{make_tcp_pair, make_udp_pair};
use super::lib::net::{TcpStream, UdpSocket};
use super::lib::os::unix::net::{UnixDatagram, UnixStream};
use crate::random::{Call, Family, Step};
use crate::support::ms;

/// Returns the result of each step, as text.
pub fn run_program(family: Family, program: &[Step]) -> Vec<String> {
    match family {
        Family::Tcp => {
            let ends: [_; 2] = make_tcp_pair().into();
            ends.iter().for_each(|end| end.set_nodelay(true).unwrap());
            run_on_pair(ends, program)
        }
        Family::Udp => run_on_pair(make_udp_pair().into(), program),
        Family::UnixStream => run_on_pair(UnixStream::pair().unwrap().into(), program),
        Family::UnixDatagram => run_on_pair(UnixDatagram::pair().unwrap().into(), program),
    }
}

fn run_on_pair<S: Endpoint>(ends: [S; 2], program: &[Step]) -> Vec<String> {
    ends.iter().for_each(S::set_short_timeouts);
    let mut ends = ends.map(Some);
    // Keeps the ports of dropped UDP sockets reserved, so that no other test binds them.
    let mut disconnected = Vec::new();
    let fence = Fence::new();
    let mut results = Vec::new();
    for (step_index, (side, call)) in program.iter().enumerate() {
        let Some(end) = ends[*side].take() else { continue };
        let result =
            end.run_common_call(call).or_else(|| end.run_specific_call(call, step_index as u8));
        results
            .push(format!("{step_index}: {:?}", result.map(|r| r.map_err(|e| e.raw_os_error()))));
        ends[*side] = match call {
            Call::Clone => Some(end.duplicate()),
            Call::Convert => Some(S::from(end.into())),
            Call::Drop => {
                disconnected.extend(end.disconnect());
                None
            }
            _ => Some(end),
        };
        fence.wait();
    }
    results
}

/// Loopback delivers in order, so a datagram that has come back was delivered after all earlier packets.
struct Fence(std::net::UdpSocket);

impl Fence {
    fn new() -> Fence {
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(socket.local_addr().unwrap()).unwrap();
        Fence(socket)
    }

    /// Waits for the packets in flight, and for the responses to those.
    fn wait(&self) {
        for _ in 0..2 {
            self.0.send(&[0]).unwrap();
            self.0.recv(&mut [0]).unwrap();
        }
    }
}

/// The result of a call, or `None` if this type has no such call.
type CallResult = Option<io::Result<String>>;

trait CommonCalls: From<OwnedFd> + Into<OwnedFd> {
    fn set_short_timeouts(&self);
    fn duplicate(&self) -> Self;
    fn run_common_call(&self, call: &Call) -> CallResult;
}

trait Endpoint: CommonCalls {
    /// The bytes that are sent count up from `first`.
    fn run_specific_call(&self, call: &Call, first_byte: u8) -> CallResult;

    /// Closes the socket as the peer sees it. Returns the socket if it must stay open to keep its port.
    fn disconnect(self) -> Option<Self> {
        None
    }
}

macro_rules! impl_common_calls {
    ($($type:ty),+) => {$(
        impl CommonCalls for $type {
            fn set_short_timeouts(&self) {
                self.set_read_timeout(Some(ms(1))).unwrap();
                self.set_write_timeout(Some(ms(1))).unwrap();
            }

            fn duplicate(&self) -> Self {
                self.try_clone().unwrap()
            }

            fn run_common_call(&self, call: &Call) -> CallResult {
                match call {
                    Call::SetNonblocking(on) => format_result(self.set_nonblocking(*on)),
                    Call::TakeError => format_result(self.take_error()),
                    Call::HasPeer => format_result(self.peer_addr().map(drop)),
                    _ => None,
                }
            }
        }
    )+};
}

impl_common_calls!(TcpStream, UdpSocket, UnixStream, UnixDatagram);

impl Endpoint for TcpStream {
    fn run_specific_call(&self, call: &Call, first_byte: u8) -> CallResult {
        match *call {
            // A documented difference: where such a call times out, Linux gives std `Ok(0)`.
            Call::Receive(0) => format_result((&*self).read(&mut []).or_else(timeout_to_zero)),
            Call::Peek(0) => format_result(self.peek(&mut []).or_else(timeout_to_zero)),
            Call::Peek(len) => format_received(len, |buf| self.peek(buf)),
            _ => run_stream_call(self, call, first_byte, |how| self.shutdown(how)),
        }
    }
}

impl Endpoint for UnixStream {
    fn run_specific_call(&self, call: &Call, first_byte: u8) -> CallResult {
        run_stream_call(self, call, first_byte, |how| self.shutdown(how))
    }
}

impl Endpoint for UdpSocket {
    fn run_specific_call(&self, call: &Call, first_byte: u8) -> CallResult {
        match *call {
            Call::Send(len) => format_result(self.send(&make_counting_bytes(len, first_byte))),
            Call::Receive(len) if first_byte.is_multiple_of(2) => {
                format_received(len, |buf| self.recv(buf))
            }
            Call::Receive(len) => format_received(len, |buf| Ok(self.recv_from(buf)?.0)),
            Call::Peek(len) => format_received(len, |buf| self.peek(buf)),
            _ => None,
        }
    }

    fn disconnect(self) -> Option<Self> {
        self.connect(self.local_addr().unwrap()).unwrap();
        Some(self)
    }
}

impl Endpoint for UnixDatagram {
    fn run_specific_call(&self, call: &Call, first_byte: u8) -> CallResult {
        match *call {
            Call::Send(len) => format_result(self.send(&make_counting_bytes(len, first_byte))),
            Call::Receive(len) if first_byte.is_multiple_of(2) => {
                format_received(len, |buf| self.recv(buf))
            }
            Call::Receive(len) => format_received(len, |buf| Ok(self.recv_from(buf)?.0)),
            Call::Shutdown(how) => format_result(self.shutdown(how)),
            _ => None,
        }
    }
}

fn run_stream_call(
    mut stream: impl Read + Write,
    call: &Call,
    first_byte: u8,
    shutdown: impl FnOnce(Shutdown) -> io::Result<()>,
) -> CallResult {
    let buffers = |lens: &[usize]| {
        lens.iter().map(|&len| make_counting_bytes(len, first_byte)).collect::<Vec<_>>()
    };
    match call {
        Call::Send(len) => format_result(stream.write(&make_counting_bytes(*len, first_byte))),
        Call::Receive(len) => format_received(*len, |buf| stream.read(buf)),
        Call::SendVectored(lens) => {
            let buffers = buffers(lens);
            let slices: Vec<_> = buffers.iter().map(|buf| IoSlice::new(buf)).collect();
            format_result(stream.write_vectored(&slices))
        }
        Call::ReceiveVectored(lens) => {
            let mut buffers = buffers(lens);
            let mut slices: Vec<_> = buffers.iter_mut().map(|buf| IoSliceMut::new(buf)).collect();
            format_result(stream.read_vectored(&mut slices).map(|len| (len, buffers)))
        }
        Call::Shutdown(how) => format_result(shutdown(*how)),
        _ => None,
    }
}

fn timeout_to_zero(error: io::Error) -> io::Result<usize> {
    if error.kind() == io::ErrorKind::WouldBlock { Ok(0) } else { Err(error) }
}

fn make_counting_bytes(len: usize, first_byte: u8) -> Vec<u8> {
    (0..len).map(|n| first_byte.wrapping_add(n as u8)).collect()
}

fn format_received(len: usize, receive: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> CallResult {
    let mut buf = vec![0; len];
    format_result(receive(&mut buf).map(|len| &buf[..len]))
}

fn format_result(result: io::Result<impl std::fmt::Debug>) -> CallResult {
    Some(result.map(|value| format!("{value:?}")))
}
