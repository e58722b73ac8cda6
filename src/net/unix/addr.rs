//! Conversions between std's Unix address, whose bytes are private, and `SockAddr`.

use std::ffi::OsStr;
use std::io;
#[cfg(target_os = "linux")]
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::SocketAddr;
use std::path::Path;

use socket2::SockAddr;

pub(super) fn from_std(address: &SocketAddr) -> io::Result<SockAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = address.as_abstract_name() {
        return SockAddr::unix(OsStr::from_bytes(&[b"\0", name].concat()));
    }
    SockAddr::unix(address.as_pathname().unwrap_or(Path::new("")))
}

pub(super) fn to_std(address: SockAddr) -> io::Result<SocketAddr> {
    // An unbound sender's address is empty, without even a family.
    if address.len() > 0 && !address.is_unix() {
        let message = "file descriptor did not correspond to a Unix socket";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    #[cfg(target_os = "linux")]
    if let Some(name) = address.as_abstract_namespace() {
        return SocketAddr::from_abstract_name(name);
    }
    // Some systems count the padding after a path.
    let padded = address.as_pathname().map_or(&[][..], |path| path.as_os_str().as_bytes());
    let path = padded.split(|&byte| byte == 0).next().unwrap_or_default();
    // Linux lets a peer bind a path one byte longer than std can express. Such a peer is reported
    // as unnamed, so that its connection or datagram is not lost.
    SocketAddr::from_pathname(OsStr::from_bytes(path)).or_else(|_| SocketAddr::from_pathname(""))
}
