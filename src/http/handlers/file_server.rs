//! Serving the files of a directory.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::{Bound, Range};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use headers::{
    ContentRange, ETag, HeaderMapExt, IfMatch, IfModifiedSince, IfNoneMatch, IfRange,
    IfUnmodifiedSince, LastModified,
};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use percent_encoding::percent_decode_str;

use super::listing::{is_hidden, write_listing};
use crate::http::handler::{Handler, Result};
use crate::http::path::append_query;
use crate::http::request::Request;
use crate::http::writer::ResponseWriter;

/// Serves the files below a directory, with ranges and conditional requests: Go's `http.FileServer`.
///
/// It never leaves that directory, by `..` or by a symbolic link. Names that start with a dot are not
/// served, except `.well-known`. A directory gives its `index.html`, or else a listing.
///
/// ```no_run
/// use greenstd::http::{FileServer, ServeMux, StripPrefix};
///
/// let mut mux = ServeMux::new();
/// mux.handle("GET /static/", StripPrefix::new("/static", FileServer::new("public")?));
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct FileServer {
    /// Opened for each request, so that a deployment can replace the directory.
    root: PathBuf,
    lists_directories: bool,
}

impl FileServer {
    /// Returns a server for `root`.
    ///
    /// # Errors
    ///
    /// If `root` is not a directory that can be opened.
    pub fn new(root: impl AsRef<Path>) -> io::Result<FileServer> {
        let server = FileServer { root: std::path::absolute(root)?, lists_directories: true };
        server
            .open_root()
            .map_err(|error| crate::sys::add_context(error, server.root.display()))?;
        Ok(server)
    }

    /// Sets whether a directory without an `index.html` is listed, as it is by default, or gets a 404.
    #[must_use]
    pub fn list_directories(self, lists_directories: bool) -> FileServer {
        FileServer { lists_directories, ..self }
    }

    fn open_root(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())
    }

    fn serve_path(&self, writer: &mut ResponseWriter, request: &Request) -> Result<()> {
        let (root, target) = (self.open_root()?, request.uri().path());
        let path = convert_path(target).ok_or(io::Error::from(ErrorKind::NotFound))?;
        let (file, metadata) = open_file(&root, &path)?;
        if metadata.is_dir() != target.ends_with('/') {
            // Relative, since a prefix may have been stripped.
            let name = target.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let location =
                if metadata.is_dir() { format!("./{name}/") } else { format!("../{name}") };
            return writer.send_redirect(
                StatusCode::MOVED_PERMANENTLY,
                &append_query(&location, request.uri()),
            );
        }
        if !metadata.is_dir() {
            return serve_file(writer, request, &path, file, &metadata);
        }
        let index_path = path.join("index.html");
        match open_file(&root, &index_path) {
            Ok((file, metadata)) if metadata.is_file() => {
                serve_file(writer, request, &index_path, file, &metadata)
            }
            Err(error) if error.kind() != ErrorKind::NotFound || !self.lists_directories => {
                Err(error.into())
            }
            _ if !self.lists_directories => Err(io::Error::from(ErrorKind::NotFound).into()),
            _ => {
                writer.headers_mut().insert(
                    header::CONTENT_TYPE,
                    HeaderValue::from_static("text/html; charset=utf-8"),
                );
                Ok(write_listing(&Dir::from_std_file(file), writer)?)
            }
        }
    }
}

impl Handler for FileServer {
    fn serve_http(&self, writer: &mut ResponseWriter, request: &mut Request) -> Result<()> {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            writer.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
            return writer.send_status(StatusCode::METHOD_NOT_ALLOWED);
        }
        let Err(error) = self.serve_path(writer, request) else { return Ok(()) };
        match error
            .downcast_ref::<io::Error>()
            .filter(|_| !writer.is_head_sent())
            .map(io::Error::kind)
        {
            Some(ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename) => {
                writer.send_error(StatusCode::NOT_FOUND, "404 page not found")
            }
            Some(ErrorKind::PermissionDenied) => writer.send_status(StatusCode::FORBIDDEN),
            _ => Err(error),
        }
    }
}

/// Returns `None` for a path that is never served.
fn convert_path(target: &str) -> Option<PathBuf> {
    let mut path = PathBuf::from(".");
    for segment in target.split('/').filter(|segment| !segment.is_empty()) {
        let name: Vec<u8> = percent_decode_str(segment).collect();
        if is_hidden(&name) || name.contains(&b'/') || name.contains(&0) {
            return None;
        }
        path.push(OsStr::from_bytes(&name));
    }
    Some(path)
}

/// Opens a regular file or a directory.
fn open_file(root: &Dir, path: &Path) -> io::Result<(File, Metadata)> {
    // The open of a named pipe would otherwise wait for a writer.
    let file = root
        .open_with(path, OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK))?
        .into_std();
    let metadata = file.metadata()?;
    if metadata.is_file() || metadata.is_dir() {
        Ok((file, metadata))
    } else {
        Err(ErrorKind::NotFound.into())
    }
}

fn serve_file(
    writer: &mut ResponseWriter,
    request: &Request,
    path: &Path,
    mut file: File,
    metadata: &Metadata,
) -> Result<()> {
    let (len, modified_at) = (metadata.len(), metadata.modified()?.max(UNIX_EPOCH));
    let etag: ETag =
        format!("\"{:x}.{:x}-{len:x}\"", metadata.mtime(), metadata.mtime_nsec()).parse()?;
    let (last_modified, conditions) = (LastModified::from(modified_at), request.headers());

    // RFC 9110, section 13.2.2.
    let is_unchanged = match conditions.typed_get::<IfMatch>() {
        Some(condition) => condition.precondition_passes(&etag),
        None => conditions
            .typed_get::<IfUnmodifiedSince>()
            .is_none_or(|since| since.precondition_passes(modified_at)),
    };
    let is_cached = match conditions.typed_get::<IfNoneMatch>() {
        Some(condition) => !condition.precondition_passes(&etag),
        None => conditions
            .typed_get::<IfModifiedSince>()
            .is_some_and(|since| !since.is_modified(modified_at)),
    };
    let is_range_stale = conditions
        .typed_get::<IfRange>()
        .is_some_and(|old| old.is_modified(Some(&etag), Some(&last_modified)));
    if !is_unchanged {
        return writer.send_status(StatusCode::PRECONDITION_FAILED);
    }
    writer.headers_mut().typed_insert(etag);
    writer.headers_mut().typed_insert(last_modified);
    if is_cached {
        writer.set_status(StatusCode::NOT_MODIFIED);
        return Ok(());
    }

    let range = match parse_range(conditions, len).filter(|_| !is_range_stale) {
        None => 0..len,
        Some(range) if range.is_empty() => {
            writer.headers_mut().typed_insert(ContentRange::unsatisfied_bytes(len));
            return writer.send_status(StatusCode::RANGE_NOT_SATISFIABLE);
        }
        Some(range) => {
            writer.set_status(StatusCode::PARTIAL_CONTENT);
            writer.headers_mut().typed_insert(ContentRange::bytes(range.clone(), len)?);
            range
        }
    };
    let media_type = mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream");
    let charset = if media_type.starts_with("text/") { "; charset=utf-8" } else { "" };
    let headers = writer.headers_mut();
    headers.entry(header::CONTENT_TYPE).or_insert(format!("{media_type}{charset}").try_into()?);
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    headers.insert(header::CONTENT_LENGTH, (range.end - range.start).into());
    if request.method() == Method::GET {
        file.seek(SeekFrom::Start(range.start))?;
        let buffer_len = (range.end - range.start).clamp(1, 128 << 10) as usize;
        io::copy(
            &mut BufReader::with_capacity(buffer_len, file.take(range.end - range.start)),
            writer,
        )?;
    }
    Ok(())
}

/// The range to send, which is empty if the file does not reach it. `None` means the whole file, which is
/// also the answer to several ranges.
fn parse_range(headers: &HeaderMap, len: u64) -> Option<Range<u64>> {
    let header = headers.typed_get::<headers::Range>().filter(|_| len > 0)?;
    let mut ranges = header.satisfiable_ranges(len);
    match (ranges.next(), ranges.next()) {
        (Some((Bound::Included(first), Bound::Included(last))), None) if first <= last => {
            Some(first..len.min(last.saturating_add(1)))
        }
        (Some((Bound::Included(first), Bound::Unbounded)), None) => Some(first..len),
        _ => None,
    }
}
