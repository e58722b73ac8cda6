//! What TCP and Unix streams share.

/// The tests, given a function that makes a connected pair.
macro_rules! stream_tests {
    ($make_pair:ident) => {
        timeout_tests!($make_pair, read);

        #[test]
        fn a_read_returns_what_has_arrived_and_keeps_the_rest() {
            run_test(|| {
                let (mut a, mut b) = $make_pair();
                assert_eq!(a.write(b"abcde").unwrap(), 5);
                a.flush().unwrap();
                let mut buf = [0; 8];
                assert_eq!(b.read(&mut buf[..2]).unwrap(), 2);
                assert_eq!(b.read(&mut buf[2..]).unwrap(), 3);
                assert_eq!(&buf[..5], b"abcde");
            });
        }

        #[test]
        fn empty_buffers_move_nothing() {
            run_test(|| {
                let (mut a, mut b) = $make_pair();
                assert_eq!(a.write(&[]).unwrap(), 0);
                assert_eq!(a.write_vectored(&[]).unwrap(), 0);
                assert_eq!(a.write_vectored(&[IoSlice::new(&[])]).unwrap(), 0);
                assert_eq!(b.read_vectored(&mut []).unwrap(), 0);
                assert_eq!(b.read_vectored(&mut [IoSliceMut::new(&mut [])]).unwrap(), 0);
                a.write_all(b"x").unwrap();
                assert_eq!(b.read(&mut []).unwrap(), 0);
                assert_eq!(b.read(&mut [0; 4]).unwrap(), 1);
            });
        }

        #[test]
        fn vectored_calls_span_their_slices() {
            run_test(|| {
                let (mut a, mut b) = $make_pair();
                let slices = [&b"ab"[..], b"", b"cde"].map(IoSlice::new);
                assert_eq!(a.write_vectored(&slices).unwrap(), 5);
                let (mut x, mut y) = ([0; 1], [0; 6]);
                let mut slices = [&mut [][..], &mut x, &mut y].map(IoSliceMut::new);
                assert_eq!(b.read_vectored(&mut slices).unwrap(), 5);
                assert_eq!((&x, &y), (b"a", b"bcde\0\0"));
            });
        }

        #[test]
        fn more_slices_than_the_kernel_takes_are_no_error() {
            run_test(|| {
                let (mut a, mut b) = $make_pair();
                let bytes = make_test_bytes(0, 3000);
                let slices: Vec<_> = bytes.chunks(1).map(IoSlice::new).collect();
                let sent = a.write_vectored(&slices).unwrap();
                assert!(sent >= 1024);
                let mut received = vec![0; 3000];
                let mut slices: Vec<_> = received.chunks_mut(1).map(IoSliceMut::new).collect();
                assert_eq!(b.read_vectored(&mut slices).unwrap(), 1024);
                b.read_exact(&mut received[1024..sent]).unwrap();
                assert!(received[..sent] == bytes[..sent]);
            });
        }

        #[test]
        fn one_huge_write_arrives_whole() {
            run_test(|| {
                let (mut a, mut b) = $make_pair();
                let bytes = make_test_bytes(0, 16 << 20);
                let mut received = Vec::new();
                thread::scope(|scope| {
                    let bytes = &bytes;
                    scope.spawn(move || assert_eq!(a.write(bytes).unwrap(), bytes.len()));
                    b.read_to_end(&mut received).unwrap();
                });
                assert!(received == bytes);
            });
        }

        #[test]
        fn a_full_stream_takes_a_part_and_then_would_block() {
            run_test(|| {
                for timed in [false, true] {
                    let (mut a, mut b) = $make_pair();
                    a.set_nonblocking(!timed).unwrap();
                    a.set_write_timeout(timed.then_some(ms(30))).unwrap();
                    let bytes = make_test_bytes(0, 32 << 20);
                    let mut sent = 0;
                    let error = loop {
                        match a.write(&bytes[sent..]) {
                            Ok(n) => sent += n,
                            Err(error) => break error,
                        }
                        assert!(0 < sent && sent < bytes.len());
                    };
                    assert_eq!(error.kind(), WouldBlock);
                    drop(a);
                    let mut received = Vec::new();
                    b.read_to_end(&mut received).unwrap();
                    assert!(received == bytes[..sent]);
                }
            });
        }

        #[test]
        fn a_half_close_ends_one_direction() {
            run_test(|| {
                let (mut a, mut b) = $make_pair();
                write!(a, "{}-{}", 1, 2).unwrap();
                a.shutdown(Shutdown::Write).unwrap();
                assert_eq!(error_kind(a.write(b"x")), BrokenPipe);
                assert_eq!(std::io::read_to_string(&b).unwrap(), "1-2");
                assert_eq!(b.read(&mut [0]).unwrap(), 0);
                assert_eq!(error_kind(b.read_exact(&mut [0])), UnexpectedEof);
                b.write_all(b"back").unwrap();
                drop(b);
                assert_eq!(std::io::read_to_string(&a).unwrap(), "back");
            });
        }

        #[test]
        fn a_shutdown_ends_a_blocked_read() {
            run_test(|| {
                for how in [Shutdown::Read, Shutdown::Both] {
                    let (a, _b) = $make_pair();
                    let mut clone = a.try_clone().unwrap();
                    let reader = thread::spawn(move || clone.read(&mut [0]).unwrap());
                    super::sleep_to_let_others_block();
                    a.shutdown(how).unwrap();
                    assert_eq!(reader.join().unwrap(), 0);
                }
            });
        }

        #[test]
        fn a_shutdown_ends_a_blocked_write() {
            run_test(|| {
                let (a, mut b) = $make_pair();
                let mut clone = a.try_clone().unwrap();
                let writer = thread::spawn(move || clone.write_all(&vec![0; 32 << 20]));
                b.read_exact(&mut [0]).unwrap();
                super::sleep_to_let_others_block();
                a.shutdown(Shutdown::Both).unwrap();
                assert_eq!(error_kind(writer.join().unwrap()), BrokenPipe);
            });
        }

        #[test]
        fn a_timed_read_is_not_delayed_by_another_reader() {
            run_test(|| {
                let (a, mut b) = $make_pair();
                thread::scope(|scope| {
                    let first = scope.spawn(|| (&a).read(&mut [0]));
                    super::sleep_to_let_others_block();
                    a.set_read_timeout(Some(ms(30))).unwrap();
                    assert_eq!(error_kind((&a).read(&mut [0])), WouldBlock);
                    a.set_nonblocking(true).unwrap();
                    assert_eq!(error_kind((&a).read(&mut [0])), WouldBlock);
                    b.write_all(b"x").unwrap();
                    // It has the timeout too if it started late.
                    let _ = first.join().unwrap();
                });
            });
        }

        #[test]
        fn the_connection_lasts_until_its_last_clone_is_dropped() {
            run_test(|| {
                let (a, b) = $make_pair();
                let mut clone = a.try_clone().unwrap();
                drop(a);
                clone.write_all(b"still").unwrap();
                drop(clone);
                assert_eq!(std::io::read_to_string(b).unwrap(), "still");
            });
        }

        #[test]
        fn a_clone_that_becomes_a_descriptor_leaves_the_original_working() {
            run_test(|| {
                let (mut a, mut b) = $make_pair();
                let mut file = std::fs::File::from(OwnedFd::from(a.try_clone().unwrap()));
                file.write_all(b"1").unwrap();
                drop(file);
                let echo =
                    thread::spawn(move || std::io::copy(&mut &b, &mut &b).map(|_| b.flush()));
                a.write_all(b"2").unwrap();
                let mut received = [0; 2];
                a.read_exact(&mut received).unwrap();
                assert_eq!(&received, b"12");
                drop(a);
                echo.join().unwrap().unwrap().unwrap();
            });
        }

        #[test]
        #[cfg(target_os = "linux")]
        fn a_peer_that_leaves_data_unread_resets() {
            run_test(|| {
                let (mut a, mut b) = $make_pair();
                a.write_all(b"ab").unwrap();
                b.read_exact(&mut [0]).unwrap();
                drop(b);
                assert_eq!(error_kind(a.read(&mut [0])), ConnectionReset);
                assert_eq!(a.read(&mut [0]).unwrap(), 0);
                assert_eq!(error_kind(a.write(b"x")), BrokenPipe);
                assert_eq!(error_kind(a.write(b"")), BrokenPipe);
                assert_eq!(error_kind(a.write_vectored(&[IoSlice::new(b"x")])), BrokenPipe);
            });
        }

        #[test]
        #[cfg(target_os = "linux")]
        fn take_error_takes_a_reset_once() {
            run_test(|| {
                let (mut a, mut b) = $make_pair();
                a.write_all(b"ab").unwrap();
                b.read_exact(&mut [0]).unwrap();
                drop(b);
                super::wait_until(|| {
                    a.take_error().unwrap().is_some_and(|error| error.kind() == ConnectionReset)
                });
                assert!(a.take_error().unwrap().is_none());
            });
        }
    };
}
