//! Why a task parks, as a dump shows it, and why it resumes.

/// Why `park` returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ParkResult {
    /// By a wake, or spuriously.
    Unparked,
    /// The deadline has passed.
    TimedOut,
}

macro_rules! reasons {
    ($($name:ident => $text:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(u8)]
        #[allow(dead_code, reason = "some belong to optional features")]
        pub(crate) enum WaitReason {
            $($name,)*
        }

        impl WaitReason {
            /// Every reason, at the index of its discriminant.
            pub(super) const ALL: &[WaitReason] = &[$(WaitReason::$name,)*];

            pub(in crate::sched) fn describe(self) -> &'static str {
                match self {
                    $(WaitReason::$name => $text,)*
                }
            }
        }
    };
}

reasons! {
    Accept => "accept",
    Barrier => "barrier",
    Blocking => "blocking call",
    Close => "close",
    Condvar => "condvar",
    Connect => "connect",
    Future => "future",
    Join => "join",
    Lookup => "name lookup",
    Mutex => "mutex",
    Once => "once",
    Park => "park",
    Read => "read",
    Receive => "channel receive",
    RwLock => "rwlock",
    Select => "select",
    Send => "channel send",
    Sleep => "sleep",
    Span => "tracing span",
    WaitGroup => "wait group",
    Write => "write",
}
