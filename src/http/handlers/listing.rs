//! The HTML page for a directory.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use cap_std::fs::Dir;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

/// All but RFC 3986's unreserved characters. So no name is read as a scheme, a query or markup.
pub(super) const ESCAPED_IN_SEGMENT: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Whether a name is neither listed nor served, as `.git` and `.env` must not be.
pub(super) fn is_hidden(name: &[u8]) -> bool {
    name.starts_with(b".") && name != b".well-known"
}

pub(super) fn write_listing(directory: &Dir, page: &mut impl Write) -> io::Result<()> {
    let describe = |entry: io::Result<cap_std::fs::DirEntry>| {
        entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?.is_dir())))
    };
    let mut entries = directory.entries()?.map(describe).collect::<io::Result<Vec<_>>>()?;
    entries.sort_unstable();
    writeln!(
        page,
        "<!doctype html>\n<meta name=\"viewport\" content=\"width=device-width\">\n<pre>"
    )?;
    for (name, is_directory) in entries.iter().filter(|(name, _)| !is_hidden(name.as_bytes())) {
        let (link, slash) = (
            percent_encode(name.as_bytes(), ESCAPED_IN_SEGMENT),
            if *is_directory { "/" } else { "" },
        );
        let text =
            name.to_string_lossy().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        writeln!(page, "<a href=\"{link}{slash}\">{text}{slash}</a>")?;
    }
    writeln!(page, "</pre>")
}
