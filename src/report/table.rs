//! Sums by key in bounded memory. A full table forgets its lightest rows, and notes by how much
//! that can have lowered any figure.

use foldhash::HashMap;

use super::counts::Counts;

const MAX_ROWS: usize = if cfg!(test) { 64 } else { 14_000 };
const MAX_KEY_BYTES: usize = 2 << 20;

/// Longer text is cut. The server itself cuts a user agent at half of this.
const MAX_COLUMN_BYTES: usize = 2048;

/// Each column is its length in two bytes and its text, so that no text can pass for two columns.
#[inline]
pub fn write_key(out: &mut Vec<u8>, columns: &[&[u8]]) {
    for column in columns {
        let length = column.len().min(MAX_COLUMN_BYTES + 1);
        out.extend_from_slice(&(length as u16).to_le_bytes());
        out.extend_from_slice(&column[..length]);
    }
}

fn read_key(mut key: &[u8]) -> Vec<String> {
    let mut columns = Vec::new();
    while let Some((&length, rest)) = key.split_first_chunk() {
        let column;
        (column, key) = rest.split_at(u16::from_le_bytes(length).into());
        let mut text = String::from_utf8_lossy(column).into_owned();
        if column.len() > MAX_COLUMN_BYTES {
            text.pop();
            text.push('…');
        }
        columns.push(text);
    }
    columns
}

/// The most that any row, listed or not, can have lost.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub struct Shortfall {
    pub requests: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Table {
    rows: HashMap<Box<[u8]>, Counts>,
    key_bytes: usize,
    /// Always exact.
    pub total: Counts,
    /// `None` as long as the rows are exact.
    pub shortfall: Option<Shortfall>,
}

impl Table {
    pub fn add(&mut self, key: &[u8], counts: &Counts) {
        self.total.add(counts);
        if let Some(row) = self.rows.get_mut(key) {
            return row.add(counts);
        }
        if self.rows.len() >= MAX_ROWS || self.key_bytes >= MAX_KEY_BYTES {
            self.halve();
            while self.key_bytes > MAX_KEY_BYTES / 2 {
                self.halve();
            }
        }
        self.key_bytes += key.len();
        self.rows.insert(key.into(), *counts);
    }

    /// Keeps the top quarter by requests and that by bytes. Rows that tie go together, so the
    /// order of the map has no say.
    fn halve(&mut self) {
        let bar = |figure: fn(&Counts) -> u64| {
            let mut figures: Vec<_> = self.rows.values().map(figure).collect();
            *figures.select_nth_unstable(self.rows.len() * 3 / 4).1
        };
        let (requests, bytes) = (bar(|row| row.requests), bar(|row| row.bytes));
        // A new map, as one with many deleted slots would grow.
        let rows = std::mem::take(&mut self.rows).into_iter();
        self.rows = rows.filter(|(_, row)| row.requests > requests || row.bytes > bytes).collect();
        self.key_bytes = self.rows.keys().map(|key| key.len()).sum();
        let shortfall = self.shortfall.get_or_insert_default();
        shortfall.requests += requests;
        shortfall.bytes += bytes;
    }

    /// In no order.
    pub fn rows(&self) -> impl Iterator<Item = (Vec<String>, Counts)> {
        self.rows.iter().map(|(key, counts)| (read_key(key), *counts))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(columns: &[&[u8]]) -> Vec<u8> {
        let mut key = Vec::new();
        write_key(&mut key, columns);
        key
    }

    #[test]
    fn no_row_is_short_by_more_than_the_table_says() {
        let (mut table, mut truth) = (Table::default(), HashMap::<String, Counts>::default());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let spread = random.u32(1..16);
            let name = random.u32(..1 << spread).to_string();
            let counts = Counts { requests: 1, bytes: random.u64(..999), ..Counts::default() };
            table.add(&key(&[name.as_bytes()]), &counts);
            truth.entry(name).or_default().add(&counts);
            assert!(table.rows.len() <= MAX_ROWS);
        }
        let shortfall = table.shortfall.unwrap();
        let rows: HashMap<_, _> = table.rows().map(|(key, row)| (key.concat(), row)).collect();
        for (name, exact) in &truth {
            let row = rows.get(name).copied().unwrap_or_default();
            assert!(exact.requests - row.requests <= shortfall.requests);
            assert!(exact.bytes - row.bytes <= shortfall.bytes);
        }
        assert_eq!(rows["0"], truth["0"]);
        assert_eq!(table.total.requests, 20_000);
    }

    #[test]
    fn columns_come_back_as_they_went_in_unless_they_are_huge() {
        let columns = read_key(&key(&[b"", b"a\0\x01b", &[b'x'; 70_000]]));
        assert_eq!(columns, ["", "a\0\x01b", &("x".repeat(MAX_COLUMN_BYTES) + "…")]);
    }
}
