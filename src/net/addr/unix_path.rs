//! The syntax of Unix socket addresses.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use socket2::SockAddr;

use crate::net::error::missing_address_error;

/// Converts `path` to a socket address. On Linux a leading `@` marks an abstract name.
pub(in crate::net) fn parse_unix_path(path: &Path) -> io::Result<SockAddr> {
    match path.as_os_str().as_bytes() {
        [] => Err(missing_address_error()),
        #[cfg(target_os = "linux")]
        [b'@' | 0, name @ ..] => SockAddr::unix(OsStr::from_bytes(&[b"\0", name].concat())),
        bytes if bytes.contains(&0) => {
            Err(io::Error::new(io::ErrorKind::InvalidInput, "the path has a NUL byte"))
        }
        bytes => SockAddr::unix(OsStr::from_bytes(bytes)),
    }
}
