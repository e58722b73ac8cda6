//! The syntax of `select!`.

/// Waits for the first of several channel operations: Go's `select`.
///
/// | Arm | Runs when |
/// |---|---|
/// | `recv(channel) -> pattern => body` | it has received `Some(value)`, or `None` from a channel that is closed and drained |
/// | `recv(channel) => body` | the same; what was received is dropped |
/// | `send(channel, value) => body` | it has sent; it panics if the channel is closed |
/// | `send(channel, value) -> pattern => body` | it has sent, with `Ok(())`, or found the channel closed, with `Err(SendError(value))` |
/// | `default => body` | no other arm is ready |
///
/// Exactly one arm wins, chosen uniformly among those that are ready, and its body is the value of
/// the `select!`. Bodies run in the caller, so `break`, `continue`, `return` and `?` work, and a body
/// may assign to its own channel. As in a `match`, a body in braces needs no comma after it.
///
/// A channel is a [`Chan`](crate::sync::Chan) or a view of one, an end of an
/// [`mpsc`](crate::sync::mpsc) channel, a [`Timer`](crate::time::Timer) or a
/// [`Ticker`](crate::time::Ticker); or a reference to one; or an `Option` of one, where `None` is
/// never ready, like a nil channel. Channels are evaluated once, in order, and are only borrowed.
///
/// ```
/// use greenstd::sync::Chan;
/// use greenstd::{select, time};
///
/// let (numbers, squares) = (Chan::new(0), Chan::new(8));
/// let feed = numbers.clone();
/// greenstd::spawn(move || {
///     (1..=3).for_each(|n| feed.send(n));
///     feed.close();
/// });
/// loop {
///     select! {
///         recv(numbers) -> number => match number {
///             Some(n) => squares.send(n * n),
///             None => break,
///         },
///         recv(time::after(time::Duration::from_secs(60))) => panic!("the feed has stalled"),
///     }
/// }
/// assert_eq!(squares.try_iter().collect::<Vec<_>>(), [1, 4, 9]);
/// ```
///
/// # The value of a `send`
///
/// As in Go, it is evaluated before the wait, right after its channel, so a receiver never waits for
/// the sender's code. If another arm wins, the value is dropped before that arm's body runs.
///
/// A plain variable is the exception. It moves only if its arm wins, so the other arms still own it,
/// in a loop too:
///
/// ```
/// # #![forbid(unsafe_code)]
/// # use greenstd::{select, sync::Chan};
/// let (no_receivers, line) = (Chan::new(0), String::from("kept"));
/// select! {
///     send(no_receivers, line) => unreachable!(),
///     default => assert_eq!(line, "kept"),
/// }
/// ```
///
/// So bind a value that must not be lost, such as `queue.pop()`, to a variable first. A variable is
/// read after every arm has been evaluated, and is not coerced. `{ variable }` is an expression, which
/// is coerced and always moved. Write a constant or a unit struct that has a destructor in braces too,
/// or else an extra instance is dropped.
///
/// If a variable with a destructor has been sent, and the destructor of another arm's value or of a
/// temporary then panics, the process aborts.
///
/// # What does not compile
///
/// An arm must suit the direction of its channel:
///
/// ```compile_fail,E0277
/// let incoming = greenstd::sync::Chan::new(1).receiver();
/// greenstd::select! { send(incoming, 1) => {} }
/// ```
///
/// A variable is moved in the body of its own arm:
///
/// ```compile_fail,E0382
/// let (lines, line) = (greenstd::sync::Chan::new(1), String::new());
/// greenstd::select! { send(lines, line) => drop(line) }
/// ```
///
/// That includes a mutable reference, which is not reborrowed:
///
/// ```compile_fail,E0382
/// let mut count = 0;
/// let (counters, counter) = (greenstd::sync::Chan::new(1), &mut count);
/// greenstd::select! { send(counters, counter) => *counter += 1 }
/// ```
///
/// The receiver may drop a variable during the select, so no channel may borrow from it:
///
/// ```compile_fail,E0505
/// # use greenstd::sync::Chan;
/// let (requests, reply) = (Chan::new(1), Chan::<u8>::new(1));
/// greenstd::select! { send(requests, reply) => {} recv(reply) => {} }
/// ```
///
/// Nor may a temporary that has a destructor:
///
/// ```compile_fail,E0505
/// # use greenstd::sync::Chan;
/// let (cells, cell) = (Chan::new(1), std::cell::RefCell::new(0));
/// let inputs = [Chan::<u8>::new(1)];
/// greenstd::select! { send(cells, cell) => {} recv(inputs[*cell.borrow()]) => {} }
/// ```
///
/// A variable must have exactly the channel's type:
///
/// ```compile_fail,E0308
/// let (lines, boxed) = (greenstd::sync::Chan::<String>::new(1), Box::new(String::new()));
/// greenstd::select! { send(lines, boxed) => {} }
/// ```
///
/// std's own channels block their thread, and cannot take part:
///
/// ```compile_fail,E0277
/// let (_sender, receiver) = std::sync::mpsc::channel::<u8>();
/// greenstd::select! { recv(receiver) => {} }
/// ```
///
/// A pattern must cover a closed channel too:
///
/// ```compile_fail,E0005
/// let numbers = greenstd::sync::Chan::<u8>::new(1);
/// greenstd::select! { recv(numbers) -> Some(n) => drop(n) }
/// ```
#[macro_export]
macro_rules! select {
    ($($arms:tt)*) => {
        $crate::__select!(@parse [] [] $($arms)*)
    };
}

/// `@parse [arms] [default] input` consumes one arm in each step, and gives it three hygienic names:
/// `arm` for the operation, `pointer` for its variable, and `selected` for its result.
///
/// An arm that sends a variable holds a bitwise copy of it, and only that arm's branch moves the
/// variable, to forget it. The value has one owner, for three reasons:
///
/// - `@copy` runs after all of the user's expressions, so none of them can modify the variable.
/// - `@check_borrows` fails to compile if the arms or their temporaries borrow from the variable.
/// - The `SendResult` aborts the process if a panic unwinds between the send and `@forget`.
///
/// The receiver may have dropped the value by the time of that move. Nothing is read through it, but
/// Miri's rules forbid even the move of a dangling `Box`, and Rust has no other way to mark a variable as
/// moved in one branch. An arm that sends an expression, such as `{ value }`, makes no copy.
#[doc(hidden)]
#[macro_export]
macro_rules! __select {
    (@parse
        [$({ $arm:ident $pointer:ident $selected:ident $kind:ident $args:tt $pattern:tt $body:expr })*]
        $default:tt
    ) => {{
        $(let mut $selected = ::core::option::Option::None;)*
        // The borrows of the channels, the unsent values and any temporaries end with this statement.
        match ($(&mut $crate::__select!(@create $selected $kind $args),)*) {
            ($($arm,)*) => {
                $($crate::__select!(@copy $arm $pointer $kind $args);)*
                let cases = &mut [$($arm.as_case()),*];
                $($crate::__select!(@check_borrows cases $pointer $kind $args);)*
                $crate::__select!(@run $default)(cases);
            }
        };
        $(if let ::core::option::Option::Some($selected) = $selected {
            $crate::__select!(@forget $selected $kind $args);
            $crate::__select!(@bind $selected $kind $pattern);
            $body
        } else)* {
            $crate::__select!(@otherwise $default)
        }
    }};
    (@parse $arms:tt [$default:expr] default $($rest:tt)*) => {
        ::core::compile_error!("`select!` takes only one `default` arm")
    };
    (@parse $arms:tt [] default => $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select!(@parse $arms [$body] $($($rest)*)?)
    };
    (@parse $arms:tt [] default => $body:block $($rest:tt)*) => {
        $crate::__select!(@parse $arms [$body] $($rest)*)
    };
    (@parse $arms:tt [] default ($($args:tt)*) $($rest:tt)*) => {
        ::core::compile_error!(
            "`default` takes no arguments; for a timeout, write `recv(time::after(duration)) => ...`"
        )
    };
    (@parse [$($arms:tt)*] $default:tt
        $kind:ident ($($args:tt)*) $(-> $pattern:pat)? => $body:expr $(, $($rest:tt)*)?
    ) => {
        $crate::__select!(
            @parse [$($arms)* { arm pointer selected $kind ($($args)*) [$($pattern)?] $body }]
            $default $($($rest)*)?
        )
    };
    (@parse [$($arms:tt)*] $default:tt
        $kind:ident ($($args:tt)*) $(-> $pattern:pat)? => $body:block $($rest:tt)*
    ) => {
        $crate::__select!(
            @parse [$($arms)* { arm pointer selected $kind ($($args)*) [$($pattern)?] $body }]
            $default $($rest)*
        )
    };
    (@parse $arms:tt $default:tt
        $kind:ident $(($($args:tt)*))? $(-> $pattern:pat)? => $($rest:tt)+
    ) => {
        ::core::compile_error!(::core::concat!(
            "the `", ::core::stringify!($kind), "` arm of this `select!` is malformed: ",
            "is the comma after its body missing, or the channel in parentheses?"
        ))
    };
    (@parse $arms:tt $default:tt $($rest:tt)+) => {
        ::core::compile_error!(::core::concat!(
            "expected `recv(channel) -> pattern => body`, `send(channel, value) => body` or ",
            "`default => body` in `select!`, found `", ::core::stringify!($($rest)+), "`"
        ))
    };

    (@run []) => { $crate::sync::select::wait };
    (@run [$default:expr]) => { $crate::sync::select::poll };

    (@create $selected:ident recv ($channel:expr $(,)?)) => {
        $crate::sync::select::recv(&$channel, &mut $selected)
    };
    (@create $selected:ident send ($channel:expr, $variable:ident $(,)?)) => {
        $crate::sync::select::send_variable(&$channel, &mut $selected)
    };
    (@create $selected:ident send ($channel:expr, $value:expr $(,)?)) => {
        $crate::sync::select::send(&$channel, &mut $selected, $value)
    };
    (@create $selected:ident recv $args:tt) => {
        ::core::compile_error!("`recv` takes one channel: `recv(channel) -> pattern => body`")
    };
    (@create $selected:ident send $args:tt) => {
        ::core::compile_error!("`send` takes a channel and a value: `send(channel, value) => body`")
    };
    (@create $selected:ident $kind:ident $args:tt) => {
        ::core::compile_error!(::core::concat!(
            "an arm of `select!` is `recv`, `send` or `default`, not `", ::core::stringify!($kind), "`"
        ))
    };

    (@copy $arm:ident $pointer:ident send ($channel:expr, $variable:ident $(,)?)) => {
        let reference = &$variable;
        // A separate statement, so that the type that the arm expects cannot coerce `reference`.
        let $pointer = ::core::ptr::from_ref(reference);
        // SAFETY: the pointer comes from a live reference. The macro's documentation gives the rest.
        unsafe { $arm.copy_value($pointer) };
    };
    (@copy $($other:tt)*) => {};

    (@check_borrows $cases:ident $pointer:ident send ($channel:expr, $variable:ident $(,)?)) => {
        if false {
            let moved = $variable;
            $crate::sync::select::forget(moved, $pointer);
            $crate::sync::select::wait($cases);
            ::core::unreachable!();
        }
    };
    (@check_borrows $($other:tt)*) => {};

    (@forget $selected:ident send ($channel:expr, $variable:ident $(,)?)) => {
        // As an argument, a variable of type `&mut _` would be reborrowed rather than moved.
        let moved = $variable;
        $selected.forget_variable(moved);
    };
    (@forget $($other:tt)*) => {};

    (@bind $selected:ident send []) => { $selected.assert_sent(); };
    (@bind $selected:ident send [$pattern:pat]) => { let $pattern = $selected.into_result(); };
    (@bind $selected:ident $kind:ident []) => { let _ = { $selected }; };
    (@bind $selected:ident $kind:ident [$pattern:pat]) => { let $pattern = $selected; };

    (@otherwise []) => { ::core::unreachable!("a select without a default ends with a winner") };
    (@otherwise [$default:expr]) => { $default };
}
