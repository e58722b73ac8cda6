//! Run-time lookup of what glibc exports for its dynamic loader and for `libthread_db`.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

use crate::faults;
use crate::tcb::arch::ThreadPointer;

/// The error says which assumption about the C library does not hold.
pub(in crate::tcb) type CheckResult<T = ()> = Result<T, String>;

pub(in crate::tcb) fn ensure(condition: bool, failure: &str) -> CheckResult {
    if condition { Ok(()) } else { Err(failure.to_owned()) }
}

/// 2.34 merged libpthread into libc, and exported the tables that are used here.
const MIN_VERSION: (u32, u32) = (2, 34);

pub(super) struct Symbols {
    pub(super) allocate_tls: unsafe extern "C" fn(ThreadPointer) -> *mut c_void,
    pub(super) deallocate_tls: unsafe extern "C" fn(ThreadPointer, bool),
    pub(super) init_ctype: unsafe extern "C" fn(),
    pub(super) call_tls_destructors: unsafe extern "C" fn(),
    pub(super) close_resolver: unsafe extern "C" fn(*mut c_void),
    pub(super) getrandom: unsafe extern "C" fn(*mut u8, usize, u32) -> isize,
    /// `pthread_attr_setsigmask_np`. Linking to it would prevent loading on glibc before 2.32.
    pub(super) set_signal_mask:
        unsafe extern "C" fn(*mut libc::pthread_attr_t, *const libc::sigset_t) -> c_int,
    /// glibc's own, even where another library replaces `malloc` and `free`.
    pub(super) malloc: unsafe extern "C" fn(usize) -> *mut c_void,
    pub(super) free: unsafe extern "C" fn(*mut c_void),

    /// The extent of a TCB, and the alignment of its thread pointer.
    pub(super) block: Range<isize>,
    pub(super) alignment: usize,
    pub(super) descriptor: Range<isize>,
    pub(super) thread_id: isize,
    pub(super) list_node: isize,
    pub(super) dtv: isize,
    pub(super) start_routine: isize,
    pub(super) keys: KeyTables,
    /// The thread-local `__resp`, which points to the thread's resolver state.
    pub(super) resolver_pointer: isize,
    /// From glibc 2.35.
    pub(super) rseq_area: Option<isize>,
    /// libc's own part of static TLS.
    pub(super) libc_tls: Range<isize>,
    /// The addresses at which libc is loaded.
    pub(super) libc_image: Range<usize>,
    /// The address of `_rtld_global._dl_stack_user`.
    pub(super) user_thread_list: usize,
}

/// Where `pthread_setspecific` keeps values, and `pthread_key_create` destructors.
pub(super) struct KeyTables {
    /// The descriptor's array of pointers to tables of values. The first table is in the
    /// descriptor, and the others are on the heap.
    pub(super) table_pointers: Range<isize>,
    pub(super) keys_per_table: usize,
    pub(super) value_stride: usize,
    pub(super) value_offset: usize,
    /// The address of the destructor of key 0.
    pub(super) destructors: usize,
    pub(super) destructor_stride: usize,
}

/// The loaded libc. A lookup by its handle also searches the dynamic loader, and nothing else.
struct Library(*mut c_void);

impl Library {
    fn find(&self, name: &CStr) -> CheckResult<usize> {
        // SAFETY: the handle is open, and `name` is a C string.
        match unsafe { libc::dlsym(self.0, name.as_ptr()) }.expose_provenance() {
            0 => Err(format!("glibc does not export {}", name.to_string_lossy())),
            address => Ok(address),
        }
    }

    /// # Safety
    ///
    /// `F` is the type of a pointer to the function `name`.
    unsafe fn find_function<F>(&self, name: &CStr) -> CheckResult<F> {
        // SAFETY: passed on to the caller.
        Ok(unsafe { std::mem::transmute_copy(&self.find(name)?) })
    }

    /// # Safety
    ///
    /// `name` is a constant of type `T`.
    unsafe fn read<T>(&self, name: &CStr) -> CheckResult<T> {
        // SAFETY: passed on to the caller.
        Ok(unsafe { std::ptr::with_exposed_provenance::<T>(self.find(name)?).read() })
    }

    /// Reads a `_thread_db_sizeof_*` constant.
    fn read_size(&self, name: &CStr) -> CheckResult<usize> {
        // SAFETY: `libthread_db`'s protocol gives sizes as 32-bit integers.
        unsafe { self.read::<u32>(name) }.map(|size| size as usize)
    }

    /// Reads a `_thread_db_<struct>_<field>` constant, as a range of bytes within the struct.
    fn read_field(&self, name: &CStr) -> CheckResult<Range<usize>> {
        // SAFETY: `libthread_db`'s protocol describes a field by these three integers.
        let [bit_count, element_count, offset] = unsafe { self.read::<[u32; 3]>(name) }?;
        Ok(offset as usize..(offset + bit_count / 8 * element_count) as usize)
    }
}

impl Symbols {
    pub(super) fn load() -> CheckResult<Symbols> {
        check_version()?;
        // SAFETY: with `RTLD_NOLOAD`, this loads nothing and runs no constructor.
        let library = Library(unsafe {
            libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD)
        });
        ensure(!library.0.is_null(), "libc.so.6 is not loaded")?;

        let (mut static_size, mut alignment) = (0, 0);
        type GetStaticInfo = unsafe extern "C" fn(&mut usize, &mut usize);
        let name =
            faults::replace_check_input("symbols", c"_dl_get_tls_static_info", c"_dl_missing");
        // SAFETY: that is its signature in `elf/dl-tls.c`.
        unsafe { library.find_function::<GetStaticInfo>(name)?(&mut static_size, &mut alignment) };
        let descriptor_size = library.read_size(c"_thread_db_sizeof_pthread")?.cast_signed();
        let static_size = static_size.cast_signed();
        // The static size includes the descriptor only where that follows the thread pointer.
        let (descriptor, block) = if cfg!(target_arch = "x86_64") {
            (0..descriptor_size, descriptor_size - static_size..descriptor_size)
        } else {
            (-descriptor_size..0, -descriptor_size..static_size)
        };
        let find_field = |name| {
            let field = library.read_field(name)?;
            CheckResult::Ok(
                descriptor.start + field.start.cast_signed()
                    ..descriptor.start + field.end.cast_signed(),
            )
        };
        let value_stride = library.read_size(c"_thread_db_sizeof_pthread_key_data")?;
        let keys = KeyTables {
            table_pointers: find_field(c"_thread_db_pthread_specific")?,
            keys_per_table: library.read_size(c"_thread_db_sizeof_pthread_key_data_level2")?
                / value_stride,
            value_stride,
            value_offset: library.read_field(c"_thread_db_pthread_key_data_data")?.start,
            destructors: library.find(c"__pthread_keys")?
                + library.read_field(c"_thread_db_pthread_key_struct_destr")?.start,
            destructor_stride: library.read_size(c"_thread_db_sizeof_pthread_key_struct")?,
        };
        let (libc_tls, libc_image) =
            find_libc_segments().ok_or("libc's TLS segment was not found")?;

        // SAFETY: each function has had this signature, and `__rseq_offset` this type, in every
        // version that exports it.
        unsafe {
            Ok(Symbols {
                allocate_tls: library.find_function(c"_dl_allocate_tls")?,
                deallocate_tls: library.find_function(c"_dl_deallocate_tls")?,
                init_ctype: library.find_function(c"__ctype_init")?,
                call_tls_destructors: library.find_function(c"__call_tls_dtors")?,
                close_resolver: library.find_function(c"__res_nclose")?,
                getrandom: library.find_function(c"getrandom")?,
                set_signal_mask: library.find_function(c"pthread_attr_setsigmask_np")?,
                malloc: library.find_function(c"__libc_malloc")?,
                free: library.find_function(c"__libc_free")?,
                thread_id: find_field(c"_thread_db_pthread_tid")?.start,
                list_node: find_field(c"_thread_db_pthread_list")?.start,
                dtv: find_field(c"_thread_db_pthread_dtvp")?.start,
                start_routine: find_field(c"_thread_db_pthread_start_routine")?.start,
                // For a thread-local, `dlsym` gives the caller's instance.
                resolver_pointer: ThreadPointer::current().offset_of(library.find(c"__resp")?),
                rseq_area: library.read(c"__rseq_offset").ok(),
                user_thread_list: library.find(c"_rtld_global")?
                    + library.read_field(c"_thread_db_rtld_global__dl_stack_user")?.start,
                block,
                alignment,
                descriptor,
                keys,
                libc_tls,
                libc_image,
            })
        }
    }
}

fn check_version() -> CheckResult {
    // SAFETY: it returns a static C string.
    let text = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) };
    let text = faults::replace_check_input("version", text, c"2.31").to_string_lossy();
    let mut numbers = text.split('.').map(|number| number.parse().unwrap_or(0));
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    ensure(version >= MIN_VERSION, &format!("glibc {text} is older than 2.34"))
}

/// Finds the module whose TLS holds `errno`, and returns that TLS and the module's addresses.
fn find_libc_segments() -> Option<(Range<isize>, Range<usize>)> {
    type Segments = Option<(Range<isize>, Range<usize>)>;

    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        result: *mut c_void,
    ) -> c_int {
        // SAFETY: glibc passes a valid description with its program headers, and `result` below.
        let (info, headers, result, errno_address) = unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (&*info, headers, &mut *result.cast::<Segments>(), libc::__errno_location().addr())
        };
        let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
        let tls_size = of_type(libc::PT_TLS).next().map_or(0, |header| header.p_memsz as usize);
        let tls = info.dlpi_tls_data.addr()..info.dlpi_tls_data.addr() + tls_size;
        if tls.contains(&errno_address) {
            let base = info.dlpi_addr as usize;
            let size = of_type(libc::PT_LOAD).map(|header| header.p_vaddr + header.p_memsz).max();
            let to_offset = |address| ThreadPointer::current().offset_of(address);
            *result = Some((
                to_offset(tls.start)..to_offset(tls.end),
                base..base + size.unwrap_or(0) as usize,
            ));
        }
        result.is_some().into()
    }

    let mut result: Segments = None;
    // SAFETY: `visit` has the callback's signature, and gets a pointer to a `Segments`.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut result).cast()) };
    result
}
