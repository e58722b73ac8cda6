//! The file of a Unix listener.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use socket2::SockAddr;

/// The file that binding a socket has created. Dropping this removes it, unless another file has
/// replaced it.
pub(super) struct SocketFile {
    path: PathBuf,
    /// The device and inode numbers.
    file_id: (u64, u64),
}

impl SocketFile {
    pub(super) fn for_address(address: &SockAddr) -> Option<SocketFile> {
        let path = path::absolute(address.as_pathname()?).ok()?;
        Some(SocketFile { file_id: read_file_id(&path)?, path })
    }
}

fn read_file_id(path: &Path) -> Option<(u64, u64)> {
    fs::symlink_metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if read_file_id(&self.path) == Some(self.file_id) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
