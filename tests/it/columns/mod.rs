//! Questions on a dataset's columns give the answers that its events give.

mod aids;
mod differential;
mod queries;

use parquet::file::reader::{FileReader, SerializedFileReader};

/// Where the aids of a Parquet file lie, and the same file as a release without aids wrote it.
fn without_aids(file: &[u8]) -> (std::ops::Range<usize>, Vec<u8>) {
    let number = |at: usize| u32::from_le_bytes(*file[at..].first_chunk().unwrap()) as usize;
    let groups =
        SerializedFileReader::new(bytes::Bytes::from(file.to_vec())).unwrap().num_row_groups();
    let magic = file.len() - 8 - number(file.len() - 8) - b"AUDITCRC".len();
    let (count, of_aids) = (number(magic - 4), magic - 4 - 16 * groups);
    let figures = magic - 4 - 4 * count;
    let length: usize = (0..groups).map(|group| number(of_aids + 16 * group)).sum();
    let fewer = (count - 4 * groups) as u32;
    let tail = [&file[figures..of_aids], &fewer.to_le_bytes(), &file[magic..]].concat();
    let aids = figures - 4 - length..figures - 4;
    (aids.clone(), [&file[..aids.start], &crc32fast::hash(&tail).to_le_bytes(), &tail].concat())
}
