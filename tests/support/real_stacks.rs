//! Keeps locals on the real stack under AddressSanitizer.
//!
//! To catch a use after return, the sanitizer moves locals to a mapping of its own for each
//! coroutine, which corosensei never has it free. That does not suit a binary whose tests measure
//! depth by the addresses of locals, or start more tasks than a process may have mappings.

use std::ffi::c_char;

// SAFETY: the sanitizer defines this symbol weakly, with this signature, for programs to replace.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"detect_stack_use_after_return=0".as_ptr()
}
