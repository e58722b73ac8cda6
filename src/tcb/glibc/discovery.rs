//! Derives the [`Layout`] from two probe threads, and verifies each assumption on the way.

use std::io;
use std::ops::Range;

use super::layout::{Layout, MallocWord, Template};
use super::probe::{self, Probe, WORD_SIZE};
use super::symbols::{CheckResult, Symbols, ensure};
use super::thread_list::{LOCK_OFFSET, ListNode, ThreadList};
use crate::faults::replace_check_input;

/// The size of the kernel's `struct rseq`.
const RSEQ_AREA_SIZE: isize = 32;

/// The outer error is a lack of threads or memory, which says nothing about glibc.
pub(in crate::tcb) fn discover_layout() -> io::Result<CheckResult<Layout>> {
    let symbols = match Symbols::load() {
        Ok(symbols) => symbols,
        Err(failure) => return Ok(Err(failure)),
    };
    // The word after the lock is its padding.
    let lock_offset = replace_check_input("list_lock", LOCK_OFFSET, LOCK_OFFSET + 4);
    let head = symbols.user_thread_list;
    // SAFETY: both are in `_rtld_global`, where other fields follow the list's head.
    let thread_list = unsafe { ThreadList::new(head, head + lock_offset) };
    if !thread_list.has_lock_state() || !probe::does_glibc_take_lock(&symbols, thread_list)? {
        return Ok(Err("the lock of glibc's thread list was not found".to_owned()));
    }
    let probes = [Probe::run(&symbols, thread_list)?, Probe::run(&symbols, thread_list)?];
    Ok(derive_layout(symbols, thread_list, &probes))
}

fn derive_layout(
    symbols: Symbols,
    thread_list: ThreadList,
    probes: &[Probe; 2],
) -> CheckResult<Layout> {
    probes.iter().try_for_each(|probe| check_descriptor(&symbols, probe))?;
    let start_argument = derive_from_both(probes, "the start argument", |probe| {
        probe.fresh_descriptor.find(probe.start_argument)
    })?;
    let template =
        derive_from_both(probes, "the contents of a new thread's descriptor", |probe| {
            Some(create_template(&symbols, probe, start_argument))
        })?;
    let resolver_state = derive_from_both(probes, "the resolver state", |probe| {
        let pointer_offset =
            replace_check_input("resolver", symbols.resolver_pointer, symbols.libc_tls.start);
        let offset = probe.thread_pointer.offset_of(probe.fresh_libc_tls.get(pointer_offset)?);
        symbols.descriptor.contains(&offset).then_some(offset)
    })?;
    let malloc_words =
        derive_from_both(probes, "malloc's thread cache and arena", find_malloc_words)?;
    let random_state = derive_from_both(probes, "the state of getrandom", |probe| {
        let after = &probe.descriptor_after_getrandom;
        let after = replace_check_input("getrandom", after, &probe.descriptor_after_messages);
        let mut changed =
            probe.fresh_descriptor.diff(after).filter(|&offset| !is_volatile(&symbols, offset));
        // Before glibc 2.41, or Linux 6.11, there is no such state.
        let offset = changed.next();
        changed.next().is_none().then_some(offset)
    })?;
    let message_buffers =
        derive_from_both(probes, "the buffers of strerror and strsignal", |probe| {
            let descriptor = replace_check_input(
                "buffers",
                &probe.descriptor_after_messages,
                &probe.fresh_descriptor,
            );
            let [error, signal] = probe.message_buffers.map(|address| descriptor.find(address));
            Some([error?, signal?])
        })?;
    Ok(Layout {
        symbols,
        thread_list,
        template,
        start_argument,
        resolver_state,
        malloc_words,
        random_state,
        message_buffers,
    })
}

/// One thread alone would miss a word that happens to be zero there, or to equal another.
fn derive_from_both<T: PartialEq>(
    probes: &[Probe; 2],
    subject: &str,
    derive: impl Fn(&Probe) -> Option<T>,
) -> CheckResult<T> {
    match probes.each_ref().map(derive) {
        [Some(first), Some(second)] if first == second => Ok(first),
        _ => Err(format!("glibc's layout of {subject} is not as expected")),
    }
}

fn check_descriptor(symbols: &Symbols, probe: &Probe) -> CheckResult {
    let get_word = |offset| probe.fresh_descriptor.get(offset);
    let start_routine =
        replace_check_input("interposer", probe::start_routine as *const () as usize, 0);
    ensure(
        get_word(symbols.start_routine) == Some(start_routine),
        "pthread_create is intercepted, as it is under a sanitizer",
    )?;
    let thread_id = replace_check_input("descriptor", symbols.thread_id, symbols.list_node);
    let contains =
        |inner: Range<isize>| symbols.block.start <= inner.start && inner.end <= symbols.block.end;
    ensure(
        probe.thread_pointer.offset_of(probe.pthread_self) == symbols.descriptor.start
            && get_word(thread_id).map(|word| word as u32) == Some(probe.thread_id)
            && probe.thread_pointer.0.is_multiple_of(symbols.alignment)
            && probe.has_known_dtv
            && contains(symbols.libc_tls.clone())
            && get_rseq_area(symbols).is_none_or(contains),
        "glibc's thread descriptor is not where its debugging tables say",
    )?;
    ensure(
        replace_check_input("thread_list", probe.is_in_thread_list, false),
        "a new thread is not in glibc's thread list",
    )
}

fn get_rseq_area(symbols: &Symbols) -> Option<Range<isize>> {
    symbols.rseq_area.map(|start| start..start + RSEQ_AREA_SIZE)
}

/// Whether other threads or the kernel write the word at `offset`.
fn is_volatile(symbols: &Symbols, offset: isize) -> bool {
    (symbols.list_node..symbols.list_node + size_of::<ListNode>().cast_signed()).contains(&offset)
        || get_rseq_area(symbols).is_some_and(|area| area.contains(&offset))
}

/// Removes from a fresh descriptor everything that is known to belong to one thread. If two threads
/// then give different templates, glibc has a per-thread field that this module does not know.
fn create_template(symbols: &Symbols, probe: &Probe, start_argument: isize) -> Template {
    let thread_id = replace_check_input("unknown_field", symbols.thread_id, symbols.dtv);
    let stack = probe.stack.range();
    let mut template = Template::default();
    for (offset, word) in probe.fresh_descriptor.iter() {
        let target = probe.thread_pointer.offset_of(word);
        let is_set_later = [thread_id, symbols.dtv, start_argument].contains(&offset)
            || is_volatile(symbols, offset);
        template.words.push(if is_set_later {
            0
        } else if symbols.block.contains(&target) {
            template.relocations.push((offset, target));
            0
        } else if word == stack.start {
            // `stackblock`. Null would mark the main thread.
            template.relocations.push((offset, symbols.block.start));
            0
        } else if stack.contains(&word) {
            // `cleanup_jmp_buf`, which only cancellation and `pthread_exit` use.
            0
        } else {
            word
        });
    }
    debug_assert_eq!(template.words.len() * WORD_SIZE, symbols.descriptor.len());
    template
}

/// `tcache` and `thread_arena`. The second stays null if no arena could be mapped.
fn find_malloc_words(probe: &Probe) -> Option<Vec<MallocWord>> {
    let after = replace_check_input("malloc", &probe.libc_tls_after_malloc, &probe.fresh_libc_tls);
    let describe =
        |offset| Some(MallocWord { offset, initial_value: probe.fresh_libc_tls.get(offset)? });
    let words: Vec<_> = probe.fresh_libc_tls.diff(after).map(describe).collect::<Option<_>>()?;
    (1..=2).contains(&words.len()).then_some(words)
}
