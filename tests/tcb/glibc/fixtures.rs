//! Safe wrappers of the glibc calls that several files use.

use std::ffi::{CStr, CString, c_int, c_void};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use greenstd::TaskMode;

use crate::fixtures::{TASK_MODE_VARIABLE, WORKER_COUNTS};
use crate::support::Child;

/// A child in `Isolated` mode, whatever the parent's environment and the default are.
pub fn make_isolated_mode_child() -> Child {
    Child::new().env(TASK_MODE_VARIABLE, "isolated")
}

#[track_caller]
pub fn assert_isolated_mode() {
    let stats = greenstd::stats();
    assert_eq!((stats.task_mode, stats.task_mode_fallback), (TaskMode::Isolated, None));
}

/// Runs `body` on a non-worker thread in `Isolated` mode, with each worker count.
pub fn run_in_isolated_mode(body: impl Fn()) {
    for worker_count in WORKER_COUNTS {
        make_isolated_mode_child().workers(worker_count).run(|| {
            assert_isolated_mode();
            body();
        });
    }
}

/// Calls `setuid` with the current user id. That needs no privilege, and still makes glibc signal
/// every thread and wait for its handler.
#[track_caller]
pub fn set_current_uid() {
    // SAFETY: neither call has preconditions.
    assert_eq!(unsafe { libc::setuid(libc::getuid()) }, 0);
}

/// Calls `getaddrinfo` for the IPv4 address of `localhost`, which is in `/etc/hosts`.
pub fn resolve_localhost(port: u16) -> SocketAddrV4 {
    let service = CString::new(port.to_string()).unwrap();
    // SAFETY: zero is valid for each field of `hints`. After success, `list` is not empty, and
    // holds addresses of the requested family until it is freed.
    let address = unsafe {
        let hints = libc::addrinfo { ai_family: libc::AF_INET, ..std::mem::zeroed() };
        let mut list = ptr::null_mut();
        assert_eq!(
            libc::getaddrinfo(c"localhost".as_ptr(), service.as_ptr(), &hints, &mut list),
            0
        );
        let address = (*list).ai_addr.cast::<libc::sockaddr_in>().read();
        libc::freeaddrinfo(list);
        address
    };
    let ip = Ipv4Addr::from_bits(u32::from_be(address.sin_addr.s_addr));
    SocketAddrV4::new(ip, u16::from_be(address.sin_port))
}

/// A pthread key whose values are integers. Zero is the null value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Key(pub libc::pthread_key_t);

impl Key {
    /// The values of keys below this index are in the thread descriptor. Others are on the heap.
    pub const INLINE_COUNT: libc::pthread_key_t = 32;

    /// Creates keys until one has at least `min_index`, and returns that one.
    pub fn create(min_index: libc::pthread_key_t, destructor: extern "C" fn(*mut c_void)) -> Key {
        loop {
            let mut index = 0;
            // SAFETY: `index` is valid for writes, and `destructor` is safe for any value.
            assert_eq!(unsafe { libc::pthread_key_create(&mut index, Some(destructor)) }, 0);
            if index >= min_index {
                return Key(index);
            }
        }
    }

    pub fn get(self) -> usize {
        // SAFETY: glibc validates the key.
        unsafe { libc::pthread_getspecific(self.0) }.addr()
    }

    pub fn set(self, value: usize) {
        // SAFETY: glibc validates the key, and nothing dereferences the value.
        assert_eq!(unsafe { libc::pthread_setspecific(self.0, ptr::without_provenance(value)) }, 0);
    }
}

/// A handle from `dlopen`, for a library that these tests have built.
pub struct Library(*mut c_void);

// SAFETY: a handle is valid on every thread.
unsafe impl Send for Library {}

impl Library {
    pub fn open(path: &Path) -> Library {
        // SAFETY: a failed `dlopen` leaves a message for `dlerror`.
        let get_error = || unsafe { CStr::from_ptr(libc::dlerror()) };
        Library::try_open(path, libc::RTLD_NOW).unwrap_or_else(|| panic!("{:?}", get_error()))
    }

    pub fn is_loaded(path: &Path) -> bool {
        Library::try_open(path, libc::RTLD_NOW | libc::RTLD_NOLOAD).map(Library::close).is_some()
    }

    fn try_open(path: &Path, flags: c_int) -> Option<Library> {
        let path = CString::new(path.as_os_str().as_bytes()).unwrap();
        // SAFETY: the constructors of these libraries have no preconditions.
        let handle = unsafe { libc::dlopen(path.as_ptr(), flags) };
        (!handle.is_null()).then_some(Library(handle))
    }

    /// # Safety
    ///
    /// `F` is the type of a pointer to the function `name`, and is called only while that is loaded.
    pub unsafe fn find_function<F>(&self, name: &CStr) -> F {
        // SAFETY: the handle is open.
        let address = unsafe { libc::dlsym(self.0, name.as_ptr()) };
        assert!(!address.is_null(), "the library does not export {name:?}");
        // SAFETY: passed on to the caller.
        unsafe { std::mem::transmute_copy(&address) }
    }

    pub fn close(self) {
        // SAFETY: the handle is open, and is consumed.
        assert_eq!(unsafe { libc::dlclose(self.0) }, 0);
    }
}
