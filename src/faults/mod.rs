//! Fault injection, for testing the crate. It exists only under `--cfg greenstd_faults`.
//!
//! | variable | meaning |
//! |---|---|
//! | `GREENSTD_FAULT_SEED` | A whole number. Nothing is injected without it. |
//! | `GREENSTD_FAULTS` | Some of `eintr,short,wake,enobufs,enomem`. The default is all. |
//! | `GREENSTD_FAIL_CHECK` | The name of one start-up check of `tcb`, which then gets a wrong input. |
//!
//! The first three must be invisible to a caller. The last two reach it as errors, after which the
//! same call can be made again with nothing lost.
//!
//! The seed fixes which of the successive chances of each fault are taken. Which call gets which
//! chance is up to the scheduling of threads.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, IoSlice};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Something that the kernel or the scheduler may do at any time, but seldom does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// A system call fails with `EINTR`.
    Interrupt,
    /// A write to a stream takes only some of its bytes.
    ShortWrite,
    /// A wait ends for no reason.
    SpuriousWake,
    /// A transfer or an accept fails with `ENOBUFS`.
    NoBuffers,
    /// A transfer, an accept, a registration or a submission fails with `ENOMEM`.
    NoMemory,
}

impl Fault {
    /// Every fault.
    pub const ALL: [Fault; 5] = [
        Fault::Interrupt,
        Fault::ShortWrite,
        Fault::SpuriousWake,
        Fault::NoBuffers,
        Fault::NoMemory,
    ];

    /// Returns the fault's name in `GREENSTD_FAULTS`.
    pub fn name(self) -> &'static str {
        ["eintr", "short", "wake", "enobufs", "enomem"][self as usize]
    }

    /// Returns how often the fault has been injected.
    pub fn injected(self) -> u64 {
        INJECTED[self as usize].load(Relaxed)
    }

    /// The fault takes one chance in this many.
    fn rarity(self) -> u64 {
        match self {
            Fault::ShortWrite => 3,
            Fault::Interrupt | Fault::SpuriousWake => 8,
            Fault::NoBuffers | Fault::NoMemory => 32,
        }
    }

    /// Takes the next chance. If the fault strikes, returns a random number for it to use.
    fn strike(self) -> Option<u64> {
        let plan = PLAN.as_ref().filter(|plan| plan.faults.contains(&self))?;
        let mut hasher = DefaultHasher::new();
        (plan.seed, self, CHANCES[self as usize].fetch_add(1, Relaxed)).hash(&mut hasher);
        let roll = hasher.finish();
        roll.is_multiple_of(self.rarity()).then(|| {
            INJECTED[self as usize].fetch_add(1, Relaxed);
            roll / self.rarity()
        })
    }

    fn fail_with(self, code: libc::c_int) -> io::Result<()> {
        self.strike().map_or(Ok(()), |_| Err(io::Error::from_raw_os_error(code)))
    }
}

type Counters = [AtomicU64; Fault::ALL.len()];

static CHANCES: Counters = [const { AtomicU64::new(0) }; Fault::ALL.len()];
static INJECTED: Counters = [const { AtomicU64::new(0) }; Fault::ALL.len()];

struct Plan {
    seed: u64,
    faults: Vec<Fault>,
}

static PLAN: LazyLock<Option<Plan>> = LazyLock::new(|| {
    let seed = env::var("GREENSTD_FAULT_SEED").ok()?;
    let seed = seed.trim().parse().expect("GREENSTD_FAULT_SEED takes a whole number");
    let named = |name: &str| {
        let fault = Fault::ALL.into_iter().find(|fault| fault.name() == name.trim());
        fault.expect("GREENSTD_FAULTS takes some of eintr,short,wake,enobufs,enomem")
    };
    let faults = match env::var("GREENSTD_FAULTS") {
        Ok(names) => names.split(',').map(named).collect(),
        Err(_) => Fault::ALL.into(),
    };
    Some(Plan { seed, faults })
});

/// Whether a park should return although nothing has woken it.
pub(crate) fn spurious_wake() -> bool {
    Fault::SpuriousWake.strike().is_some()
}

/// Comes before a call for which the kernel allocates.
pub(crate) fn inject_enomem() -> io::Result<()> {
    Fault::NoMemory.fail_with(libc::ENOMEM)
}

/// Comes before a transfer or an accept. On an error the call is not made.
pub(crate) fn syscall() -> io::Result<()> {
    Fault::Interrupt.fail_with(libc::EINTR)?;
    Fault::NoBuffers.fail_with(libc::ENOBUFS)?;
    inject_enomem()
}

/// What to write in place of `bufs`, if the write should be short: a part of the first slice.
pub(crate) fn short_write<'a>(bufs: &'a [IoSlice<'_>]) -> Option<[IoSlice<'a>; 1]> {
    let first = bufs.first().filter(|first| first.len() > 1)?;
    let len = 1 + Fault::ShortWrite.strike()? as usize % (first.len() - 1);
    Some([IoSlice::new(&first[..len])])
}

/// Gives the start-up check named in `GREENSTD_FAIL_CHECK` a `wrong` input, as an unknown C library
/// might.
pub(crate) fn replace_check_input<T>(check: &str, actual: T, wrong: T) -> T {
    if env::var("GREENSTD_FAIL_CHECK").is_ok_and(|name| name == check) { wrong } else { actual }
}
