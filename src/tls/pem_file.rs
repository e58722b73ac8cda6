//! Splits a PEM file into blocks, so that each is decoded alone and none is lost without an error.
//!
//! A block starts at a BEGIN marker anywhere in the text, not only at the start of a line: `cat`
//! puts one after a byte order mark, or after the END marker of a file with no final newline.

use std::path::Path;
use std::{fs, io};

use super::error::invalid_line;

const BEGIN_MARKER: &str = "-----BEGIN ";
const END_MARKER: &str = "-----END ";
const LABEL_TERMINATOR: &str = "-----";
const LINE_BREAKS: [char; 2] = ['\n', '\r'];

/// The fix for a file that is not PEM text.
pub(super) const CONVERSION_HINT: &str = "convert DER with `openssl x509 -inform DER` or `openssl \
    pkey -inform DER`, and PKCS #12 with `openssl pkcs12 -nodes`; save UTF-16 text as UTF-8";

pub(super) struct Block {
    /// The 1-based line of the BEGIN marker.
    pub(super) line_number: usize,
    pub(super) label: String,
    pub(super) der: Vec<u8>,
}

/// Reads the file at `path` on the calling thread. Text outside the blocks may have any encoding.
pub(super) fn read_text(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path)
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns each block of `text` in order, with an error for each damaged one. `path` is for errors.
pub(super) fn parse_blocks(path: &Path, text: &str) -> Vec<io::Result<Block>> {
    let begin_offsets = text.match_indices(BEGIN_MARKER).map(|(offset, _)| offset);
    let (mut blocks, mut start, mut line_number) = (Vec::new(), 0, 1);
    for end in begin_offsets.chain([text.len()]) {
        // At most one block, and then the text up to the next BEGIN marker.
        let section = &text[start..end];
        let mut block_len = 0;
        if section.starts_with(BEGIN_MARKER) {
            let complete_len = find_block_len(section);
            block_len = complete_len.unwrap_or(section.len());
            let block = match (complete_len, is_in_comment(text, start)) {
                (Some(len), false) => Some(decode_block(&section[..len], line_number)),
                (None, false) => Some(Err("the PEM block has no complete END marker".into())),
                (Some(len), true) if !is_in_comment(text, start + len) => {
                    Some(Err("only the BEGIN marker of the PEM block is commented out".into()))
                }
                (_, true) => None,
            };
            let add_location = |cause| invalid_line(path, line_number, cause);
            blocks.extend(block.map(|block| block.map_err(add_location)));
        }
        let (block_text, outside_text) = section.split_at(block_len);
        line_number += block_text.matches('\n').count();
        if let Some((line_index, cause)) = find_damage(outside_text) {
            blocks.push(Err(invalid_line(path, line_number + line_index, cause)));
        }
        line_number += outside_text.matches('\n').count();
        start = end;
    }
    blocks
}

/// Returns the length of `section` up to the end of its first END marker.
fn find_block_len(section: &str) -> Option<usize> {
    let label_offset = section.find(END_MARKER)? + END_MARKER.len();
    let label_len = section[label_offset..].lines().next()?.find(LABEL_TERMINATOR)?;
    Some(label_offset + label_len + LABEL_TERMINATOR.len())
}

/// Returns whether the line that contains `offset` starts with `#`.
fn is_in_comment(text: &str, offset: usize) -> bool {
    text[..offset].rsplit(LINE_BREAKS).next().is_some_and(is_comment)
}

fn is_comment(line: &str) -> bool {
    line.trim_start_matches(['\u{feff}', ' ', '\t']).starts_with('#')
}

fn decode_block(block_text: &str, line_number: usize) -> Result<Block, String> {
    // `pem` takes everything before an empty line for headers, which only an encrypted key has.
    let lines: Vec<_> = block_text.split(LINE_BREAKS).filter(|line| !line.is_empty()).collect();
    if lines.iter().any(|line| line.contains("Proc-Type:") && line.contains("ENCRYPTED")) {
        // OpenSSL's traditional format, which callers reject as they do PKCS #8's.
        return Ok(Block { line_number, label: "ENCRYPTED PRIVATE KEY".into(), der: Vec::new() });
    }
    let block = pem::parse(lines.join("\n"))
        .map_err(|error| format!("the PEM block is damaged: {error}"))?;
    Ok(Block { line_number, label: block.tag().into(), der: block.into_contents() })
}

/// Finds the remains of a block in the text between blocks. Returns the line index and the cause.
fn find_damage(outside_text: &str) -> Option<(usize, String)> {
    // A C string's terminator is harmless.
    outside_text.trim_matches('\0').lines().enumerate().find_map(|(line_index, line)| {
        let cause = if line.contains('\0') {
            format!("expected PEM text, found binary data: {CONVERSION_HINT}")
        } else if !is_comment(line) && (line.contains("--END") || line.contains("END CERTIFICATE"))
        {
            format!("the END marker has no `{BEGIN_MARKER}` marker before it")
        } else {
            return None;
        };
        Some((line_index, cause))
    })
}
