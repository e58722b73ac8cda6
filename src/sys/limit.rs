//! The limit on open descriptors.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::syscall::add_context;

/// Raises the process's soft limit on open descriptors as far as it may, and returns the new limit.
///
/// The crate does this by itself when one of its descriptors comes within an eighth of the limit. Go
/// does it at start-up, but child processes inherit the limit, and one that uses `select(2)` breaks on
/// descriptors above 1,023. Call this if other code opens most of the descriptors.
///
/// ```
/// let limit = greenstd::net::raise_descriptor_limit()?;
/// println!("room for about {limit} connections");
/// # std::io::Result::Ok(())
/// ```
pub fn raise_descriptor_limit() -> io::Result<u64> {
    let (soft_limit, maximum) = (get_soft_limit(), getrlimit(Resource::Nofile).maximum);
    let highest = maximum.unwrap_or(u64::MAX);
    #[cfg(target_vendor = "apple")]
    let highest = highest.min(get_files_per_process()? as u64);
    if soft_limit < highest {
        setrlimit(Resource::Nofile, Rlimit { current: Some(highest), maximum })
            .map_err(|error| add_context(error.into(), "cannot raise the descriptor limit"))?;
    }
    Ok(highest.max(soft_limit))
}

fn get_soft_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Raises the soft limit if `raw_fd` is close to it, so that other code can still open files.
#[inline]
pub(crate) fn raise_limit_if_near(raw_fd: RawFd) {
    /// Lower descriptors need no check.
    static THRESHOLD: AtomicU64 = AtomicU64::new(0);

    let number = u64::from(raw_fd.unsigned_abs());
    if number >= THRESHOLD.load(Relaxed) {
        let threshold = get_soft_limit() / 8 * 7;
        if number >= threshold {
            let _ = raise_descriptor_limit();
        }
        THRESHOLD.store(if number < threshold { threshold } else { u64::MAX }, Relaxed);
    }
}

/// Calls `create`, and again after raising the soft limit if it has failed with `EMFILE`.
#[inline]
pub(crate) fn create_descriptor<T>(mut create: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match create() {
        Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
            let _ = raise_descriptor_limit();
            create()
        }
        result => result,
    }
}

/// On macOS the hard limit is infinite, and this is the real one.
#[cfg(target_vendor = "apple")]
fn get_files_per_process() -> io::Result<libc::c_int> {
    let (mut files, mut size): (libc::c_int, _) = (0, size_of::<libc::c_int>());
    let (name, value) = (c"kern.maxfilesperproc".as_ptr(), (&raw mut files).cast());
    // SAFETY: `name` is a C string, and `value` has room for `size` bytes.
    super::cvt(unsafe { libc::sysctlbyname(name, value, &mut size, std::ptr::null_mut(), 0) })?;
    Ok(files)
}
