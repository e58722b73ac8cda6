//! The thread pointer: the FS base on x86-64, and `TPIDR_EL0` on aarch64.

use std::arch::{asm, naked_asm};
use std::mem::{ManuallyDrop, MaybeUninit};

/// A value of the thread pointer register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct ThreadPointer(pub(super) usize);

impl ThreadPointer {
    #[inline(always)]
    pub(super) fn current() -> ThreadPointer {
        let value;
        // SAFETY: the ABI makes the first word of a TCB on x86-64 point to itself. Neither
        // instruction writes anything.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("mov {}, fs:[0]", out(reg) value, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!("mrs {}, tpidr_el0", out(reg) value, options(nostack, readonly, preserves_flags));
        }
        ThreadPointer(value)
    }

    /// # Safety
    ///
    /// The register is [writable](is_writable), and `self` addresses a TCB that no other OS thread
    /// uses. No function that is on the stack uses TLS until the previous value is back.
    #[inline(always)]
    pub(super) unsafe fn write(self) {
        // SAFETY: passed on to the caller.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("wrfsbase {}", in(reg) self.0, options(nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!("msr tpidr_el0, {}", in(reg) self.0, options(nostack, preserves_flags));
        }
    }

    /// Calls `f` under this thread pointer, and then restores the caller's. If `f` unwinds, the
    /// process aborts.
    ///
    /// The write, the call and the restore are one assembly function. So `f` cannot be inlined into
    /// a caller that has already computed the address of a thread-local.
    ///
    /// # Safety
    ///
    /// The register is [writable](is_writable), and `self` addresses a TCB that no other OS thread
    /// uses.
    #[inline]
    pub(super) unsafe fn call<F: FnOnce() -> T, T>(self, f: F) -> T {
        struct Call<F, T> {
            function: ManuallyDrop<F>,
            result: MaybeUninit<T>,
        }

        unsafe extern "C" fn invoke<F: FnOnce() -> T, T>(call: *mut ()) {
            // SAFETY: `call` is the value below, whose function is taken only here.
            unsafe {
                let call = &mut *call.cast::<Call<F, T>>();
                call.result.write(ManuallyDrop::take(&mut call.function)());
            }
        }

        let mut call =
            Call::<F, T> { function: ManuallyDrop::new(f), result: MaybeUninit::uninit() };
        // SAFETY: the caller vouches for `self`, and `invoke` has written the result on return.
        unsafe {
            call_trampoline((&raw mut call).cast(), invoke::<F, T>, self);
            call.result.assume_init()
        }
    }

    /// The address that is `offset` bytes from the thread pointer.
    #[inline(always)]
    pub(super) fn offset<T>(self, offset: isize) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0.wrapping_add_signed(offset))
    }

    pub(super) fn offset_of(self, address: usize) -> isize {
        address.wrapping_sub(self.0).cast_signed()
    }
}

/// Whether user space may write the register. On x86-64 that takes Linux 5.9.
pub(super) fn is_writable() -> bool {
    const HWCAP2_FSGSBASE: libc::c_ulong = 1 << 1;
    // SAFETY: `getauxval` has no preconditions.
    cfg!(target_arch = "aarch64")
        || unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_FSGSBASE != 0
}

#[unsafe(naked)]
unsafe extern "C" fn call_trampoline(
    argument: *mut (),
    function: unsafe extern "C" fn(*mut ()),
    thread_pointer: ThreadPointer,
) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rbx",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbx, -16",
        "mov rbx, fs:[0]",
        "wrfsbase rdx",
        "call rsi",
        "wrfsbase rbx",
        "pop rbx",
        ".cfi_def_cfa_offset 8",
        ".cfi_restore rbx",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x19, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x19, -16",
        ".cfi_offset x30, -8",
        "mrs x19, tpidr_el0",
        "msr tpidr_el0, x2",
        "blr x1",
        "msr tpidr_el0, x19",
        "ldp x19, x30, [sp], #16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x19",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    );
}
