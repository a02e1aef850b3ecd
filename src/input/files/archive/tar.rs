//! The files of a tar. A compressed one can only be read forwards, so its readers are used again.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::{ArchiveEntries, ArchiveEntry};
use crate::input::ByteReader;
use crate::input::compression::unpack;
use crate::input::files::Input;
use crate::input::files::decode::Archive;
use crate::input::files::listed::Missed;
use crate::input::files::ranges::RangeReader;
use crate::parquet::RandomAccess;

const BLOCK_BYTES: u64 = 512;

/// The limit on all headers of one entry, since the `tar` crate holds a long name in memory whole.
const MAX_HEADER_BYTES: u64 = 1 << 20;

const MAX_IDLE_STREAMS: usize = 8;

const SPARSE_FILE: &str = "it is stored as a sparse file; unpack the tar and name the folder";

struct Tar {
    input: Input,
    /// `None` unless the tar can be read at any offset.
    stored: Option<Arc<dyn RandomAccess>>,
    idle: Mutex<Vec<TarStream>>,
}

/// A reader of the whole tar that knows where it is.
struct TarStream {
    bytes: TarBytes,
    offset: u64,
}

enum TarBytes {
    Stored(RangeReader),
    Piped(ByteReader),
}

impl Read for TarStream {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = match &mut self.bytes {
            TarBytes::Stored(bytes) => bytes.read(into)?,
            TarBytes::Piped(bytes) => bytes.read(into)?,
        };
        self.offset += read as u64;
        Ok(read)
    }
}

impl TarStream {
    fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        if let TarBytes::Stored(bytes) = &mut self.bytes {
            self.offset = bytes.seek(SeekFrom::Start(offset))?;
        }
        let distance = offset - self.offset;
        io::copy(&mut self.take(distance), &mut io::sink()).map(drop)
    }
}

impl Tar {
    /// Returns a reader at `offset`, or at the end of the tar if that comes first.
    fn stream_at(&self, offset: u64) -> io::Result<TarStream> {
        let mut idle = self.idle.lock().expect("no reader has panicked");
        let before = (0..idle.len()).filter(|&index| idle[index].offset <= offset);
        let nearest =
            before.max_by_key(|&index| idle[index].offset).map(|index| idle.remove(index));
        drop(idle);
        let mut stream = nearest.map_or_else(|| self.new_stream(), Ok)?;
        stream.skip_to(offset)?;
        Ok(stream)
    }

    fn new_stream(&self) -> io::Result<TarStream> {
        let bytes = match &self.stored {
            Some(stored) => TarBytes::Stored(RangeReader::whole(stored.clone())),
            None if self.input.size.is_none() => return Err(Missed::Damaged.into()),
            None => TarBytes::Piped(unpack(self.input.open()?)?.reader),
        };
        Ok(TarStream { bytes, offset: 0 })
    }

    fn give_back(&self, stream: TarStream) {
        let mut idle = self.idle.lock().expect("no reader has panicked");
        idle.insert(0, stream);
        idle.truncate(if self.stored.is_some() { 1 } else { MAX_IDLE_STREAMS });
    }
}

pub fn entries(input: &Input, archive: Archive) -> Result<ArchiveEntries> {
    let stored = if archive.is_compressed { None } else { input.stored()?.map(Arc::from) };
    let mut idle = Vec::new();
    if stored.is_none() {
        // A file's size counts towards the limit from the start, so its reader must not count
        // again.
        let reader =
            if input.size.is_some() { unpack(input.open()?)?.reader } else { archive.reader };
        idle.push(TarStream { bytes: TarBytes::Piped(archive.expansion.limit(reader)), offset: 0 });
    }
    let (tar, mut offset) = (Arc::new(Tar { input: input.clone(), stored, idle: idle.into() }), 0);
    Ok(Box::new(std::iter::from_fn(move || next_file(&tar, &mut offset).transpose())))
}

/// Finds the next regular file from `offset` on, and moves `offset` past it. The empty blocks at
/// the end are read too, since tars can be joined and gzip's checksum comes last.
fn next_file(tar: &Arc<Tar>, offset: &mut u64) -> io::Result<Option<ArchiveEntry>> {
    let (mut stream, mut has_ended) = (tar.stream_at(*offset)?, false);
    loop {
        let start = stream.offset;
        let mut headers = ::tar::Archive::new((&mut stream).take(MAX_HEADER_BYTES));
        let header = headers.entries()?.next().transpose()?.map(|entry| {
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let kind = entry.header().entry_type();
            let size =
                if kind.is_gnu_sparse() { entry.header().entry_size() } else { Ok(entry.size()) };
            size.map(|size| (path, size, kind))
        });
        let Some((path, size, kind)) = header.transpose()? else {
            match (stream.offset > start, has_ended) {
                (true, _) => has_ended = true,
                (false, true) => return Ok(None),
                (false, false) => return Err(io::Error::other("it ends in the middle")),
            }
            continue;
        };
        has_ended = false;
        let data = stream.offset..stream.offset.saturating_add(size);
        *offset = data.end.checked_next_multiple_of(BLOCK_BYTES).unwrap_or(u64::MAX);
        if !(kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse()) {
            stream.skip_to(*offset)?;
            continue;
        }
        tar.give_back(stream);
        let offset_in_stream = tar.stored.is_none().then_some(data.start);
        let (size, tar) = (tar.input.size.and(Some(size)), tar.clone());
        let open = match kind.is_gnu_sparse() {
            true => Err(SPARSE_FILE.to_owned()),
            false => Ok(Arc::new(move || TarFile::open(&tar, data.clone())) as _),
        };
        return Ok(Some(ArchiveEntry { path, size, open, offset_in_stream }));
    }
}

/// Reads one file of a tar.
struct TarFile {
    tar: Arc<Tar>,
    /// The stream goes back to the tar at the end of this file, to be used for the next.
    stream: Option<TarStream>,
    end: u64,
}

impl TarFile {
    fn open(tar: &Arc<Tar>, data: Range<u64>) -> io::Result<ByteReader> {
        let stream = Some(tar.stream_at(data.start).map_err(Missed::unless_of_storage)?);
        Ok(Box::new(Self { tar: tar.clone(), stream, end: data.end }))
    }

    fn release(&mut self) {
        self.stream.take().into_iter().for_each(|stream| self.tar.give_back(stream));
    }
}

impl Read for TarFile {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let Some(stream) = &mut self.stream else { return Ok(0) };
        let left = self.end.saturating_sub(stream.offset);
        let read = stream.take(left).read(into).map_err(Missed::unless_of_storage)?;
        if stream.offset >= self.end {
            self.release();
        }
        Ok(read)
    }
}

impl Drop for TarFile {
    fn drop(&mut self) {
        self.release();
    }
}
