//! The wire format: requests in, replies out.

use std::fmt::Display;
use std::io::{self, BufRead, ErrorKind, Read, Write};

pub const MAX_LINE: usize = 16 << 10;
const MAX_ARGS: usize = 1 << 16;
/// For all the arguments of a request together.
const MAX_REQUEST: usize = 16 << 20;

fn malformed(reason: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("Protocol error: {reason}"))
}

/// Reads an array of bulk strings, or a line of words as typed into a terminal.
pub fn read_request(reader: &mut impl BufRead) -> io::Result<Vec<Vec<u8>>> {
    let buffer = &mut Vec::new();
    let line = read_line(reader, buffer)?;
    if !line.starts_with(b"*") {
        if line.contains(&b'"') || line.contains(&b'\'') {
            return Err(malformed("an inline command takes no quotes"));
        }
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        return Ok(words.map(Vec::from).collect());
    }
    let count = parse_length(line, '*')?;
    if count > MAX_ARGS {
        return Err(malformed(format!("more than {MAX_ARGS} arguments")));
    }
    let (mut args, mut remaining) = (Vec::with_capacity(count.min(8)), MAX_REQUEST);
    for _ in 0..count {
        let length = parse_length(read_line(reader, buffer)?, '$')?;
        if length > remaining {
            return Err(malformed(format!("a request of more than {MAX_REQUEST} bytes")));
        }
        remaining -= length;
        let mut arg = read_bytes(reader, length + 2)?;
        if !arg.ends_with(b"\r\n") {
            return Err(malformed("a string does not end where its length says"));
        }
        arg.truncate(length);
        args.push(arg);
    }
    Ok(args)
}

/// Allocates as the bytes arrive, since a client can send a `length` and no data.
fn read_bytes(reader: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() < length {
        let start = bytes.len();
        bytes.resize(length.min(start + MAX_LINE), 0);
        reader.read_exact(&mut bytes[start..])?;
    }
    Ok(bytes)
}

fn read_line<'a>(reader: &mut impl BufRead, line: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    line.clear();
    match reader.take(MAX_LINE as u64).read_until(b'\n', line)? {
        _ if line.ends_with(b"\n") => Ok(line.trim_ascii_end()),
        MAX_LINE => Err(malformed(format!("a line of more than {MAX_LINE} bytes"))),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    }
}

fn parse_length(line: &[u8], prefix: char) -> io::Result<usize> {
    let length = str::from_utf8(line).ok().and_then(|line| line.strip_prefix(prefix)?.parse().ok());
    length.ok_or_else(|| malformed(format!("expected '{prefix}' and a length")))
}

pub type Reply = Vec<u8>;

pub const NULL: &[u8] = b"$-1\r\n";
pub const OK: &[u8] = b"+OK\r\n";
pub const PONG: &[u8] = b"+PONG\r\n";

/// Keeps to one line, since the message may quote the client.
pub fn failure(error: impl Display) -> Reply {
    format!("-ERR {}\r\n", error.to_string().replace(['\r', '\n'], " ")).into()
}

pub fn integer(n: impl Display) -> Reply {
    format!(":{n}\r\n").into()
}

pub fn bulk(value: &[u8]) -> Reply {
    let mut out = Vec::with_capacity(value.len() + 16);
    let _ = write!(out, "${}\r\n", value.len());
    out.extend_from_slice(value);
    out.extend_from_slice(b"\r\n");
    out
}

pub fn array(items: &[Reply]) -> Reply {
    let mut out = format!("*{}\r\n", items.len()).into_bytes();
    for item in items {
        out.extend_from_slice(item);
    }
    out
}
