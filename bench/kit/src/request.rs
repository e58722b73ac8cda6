//! The protocol of the `serve-mixed` workload. `go/workloads/handoff.go` implements it too.
//!
//! A request is an operation and its argument, and a reply is one number. Each is a little-endian
//! `u64`. The reply is the argument, except for [`Operation::Compute`].

use clap::ValueEnum;

pub const REQUEST_SIZE: usize = 16;
pub const REPLY_SIZE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Operation {
    /// Reply at once
    Echo = 0,
    /// Reply with the result of that many rounds of arithmetic
    Compute = 1,
    /// Block in nanosleep for that many milliseconds, then reply
    Syscall = 2,
    /// Take a std mutex, reply, and hold it across the runtime's sleep of that many milliseconds
    Lock = 3,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub operation: Operation,
    pub argument: u64,
}

impl Request {
    pub fn encode(self) -> [u8; REQUEST_SIZE] {
        (u128::from(self.argument) << 64 | self.operation as u128).to_le_bytes()
    }

    pub fn decode(bytes: [u8; REQUEST_SIZE]) -> Request {
        let bits = u128::from_le_bytes(bytes);
        let operation = Operation::value_variants()[bits as u64 as usize];
        Request { operation, argument: (bits >> 64) as u64 }
    }

    /// Computes the reply that a server must send.
    pub fn compute_reply(self) -> u64 {
        match self.operation {
            Operation::Compute => crate::work::compute_xorshift(self.argument),
            _ => self.argument,
        }
    }
}
