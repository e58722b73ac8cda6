//! Which kernel the process runs on.

use once_cell::sync::Lazy;

/// The major version of a Linux kernel, or zero on any other.
///
/// gVisor and WSL 1 implement Linux's system calls without its networking code, and report version 4.
static LINUX_VERSION: Lazy<u32> = Lazy::new(|| {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let major_version = release.split('.').next().and_then(|number| number.parse().ok());
    major_version.filter(|_| cfg!(target_os = "linux") && !release.contains("gvisor")).unwrap_or(0)
});

/// Whether sockets have the undocumented behaviour of Linux's own, on which some optimizations rely.
pub(crate) fn has_linux_sockets() -> bool {
    *LINUX_VERSION >= 5
}

/// Early releases of Linux 5.15 and 5.16 stop a Unix read at urgent data, but have no event for it.
pub(crate) fn reports_unix_urgent_data() -> bool {
    *LINUX_VERSION >= 6
}
