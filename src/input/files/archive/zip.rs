//! The files of a zip. The crate reads its directory; each member is then a range of the stored
//! bytes.

use std::io::{self, Read};
use std::sync::Arc;

use ::zip::{CompressionMethod, ZipArchive};
use anyhow::Result;
use flate2::CrcReader;
use flate2::read::DeflateDecoder;

use super::{ArchiveEntries, ArchiveEntry};
use crate::input::ByteReader;
use crate::input::files::Input;
use crate::input::files::decode::Archive;
use crate::input::files::listed::Missed;
use crate::input::files::ranges::RangeReader;
use crate::parquet::RandomAccess;

pub fn entries(input: &Input, archive: Archive) -> Result<ArchiveEntries> {
    let stored: Arc<dyn RandomAccess> =
        input.stored_or_copy(b"PK\x03\x04", archive.reader)?.0.into();
    let mut zip = match ZipArchive::new(RangeReader::whole(stored.clone())) {
        Ok(zip) => zip,
        Err(error) => return Ok(Box::new([Err(error.into())].into_iter())),
    };
    let twice = zip.has_duplicate_names().then(|| Err(io::Error::other("it has a name twice")));
    let entries =
        (0..zip.len()).filter_map(move |index| entry(&mut zip, index, &stored).transpose());
    Ok(Box::new(entries.chain(twice)))
}

fn entry(
    zip: &mut ZipArchive<RangeReader>,
    index: usize,
    stored: &Arc<dyn RandomAccess>,
) -> io::Result<Option<ArchiveEntry>> {
    let file = zip.by_index_raw(index)?;
    let Some(start) = file.data_start().filter(|_| file.is_file()) else { return Ok(None) };
    let (data, crc) = (start..start.saturating_add(file.compressed_size()), file.crc32());
    let (method, stored) = (file.compression(), stored.clone());
    let open = move || -> io::Result<ByteReader> {
        let bytes = RangeReader::new(stored.clone(), data.clone());
        let text: ByteReader = match method == CompressionMethod::DEFLATE {
            true => Box::new(DeflateDecoder::new(bytes)),
            false => Box::new(bytes),
        };
        Ok(Box::new(CrcChecked { text: CrcReader::new(text), crc }))
    };
    let open = if file.encrypted() {
        Err("it is encrypted; unpack the zip and name the folder".to_owned())
    } else if ![CompressionMethod::STORE, CompressionMethod::DEFLATE].contains(&method) {
        Err("it is not compressed with Deflate; unpack the zip and name the folder".to_owned())
    } else {
        Ok(Arc::new(open) as _)
    };
    let path = String::from_utf8_lossy(file.name_raw()).into_owned();
    Ok(Some(ArchiveEntry { path, size: Some(file.size()), open, offset_in_stream: None }))
}

/// Fails at the end of a member if its checksum is wrong.
struct CrcChecked {
    text: CrcReader<ByteReader>,
    crc: u32,
}

impl Read for CrcChecked {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = self.text.read(into).map_err(Missed::unless_of_storage)?;
        let is_damaged = read == 0 && !into.is_empty() && self.text.crc().sum() != self.crc;
        if is_damaged { Err(Missed::Damaged.into()) } else { Ok(read) }
    }
}
