//! Leaves of a table's URLs only what [`Parts::URI_OF_WRITES`](crate::field::Parts::URI_OF_WRITES)
//! stands for, so that far fewer rows differ.

use foldhash::HashMap;

use super::decode::{Cells, Table};
use super::row_list::RowList;
use super::schema::index_of;
use crate::event::target::{ResourcePath, decoded_path, is_filled_from_body};

const VERB: usize = index_of("verb");
const URI: usize = index_of("request_uri");

/// Serves the tables of one row group.
#[derive(Default)]
pub struct WriteUris {
    /// For each key of the verbs' dictionary, if that is known.
    is_write: Vec<Option<bool>>,
    /// For each key of the URLs' dictionary, the key that stands for it, or 0 if that is not known yet.
    stand_ins: Vec<u32>,
    /// The first key with each namespace. `None` is for the URLs that name no resource.
    by_namespace: HashMap<Option<Box<[u8]>>, u32>,
}

impl WriteUris {
    /// Takes the URL from all but creates and updates. Those get the first one in their namespace.
    pub fn simplify(&mut self, table: &mut Table) {
        let Ok([Cells::Strings(verbs), Cells::Strings(uris)]) =
            table.columns.get_disjoint_mut([VERB, URI])
        else {
            return;
        };
        self.stand_ins.resize(uris.dictionary_keys(), 0);
        // Writes come at random, so they are found without a branch.
        let mut writes = Vec::new();
        let is_write = |row| verbs.value(row).is_some_and(is_filled_from_body);
        self.is_write.resize(verbs.dictionary_keys(), None);
        let verdicts = verbs.keys.iter().enumerate().map(|(row, &key)| {
            match self.is_write.get_mut(key as usize) {
                Some(known) => *known.get_or_insert_with(|| is_write(row)),
                None => is_write(row),
            }
        });
        RowList::First(verbs.keys.len() as u32).pick(0, verdicts, &mut writes);
        let mut keys = vec![0; uris.keys.len()];
        for row in writes.into_iter().map(|row| row as usize) {
            let key = uris.keys[row];
            keys[row] = key;
            if let Some(stand_in) = self.stand_ins.get_mut(key as usize) {
                if *stand_in == 0
                    && let Some(uri) = uris.value(row).filter(|uri| uri.is_ascii())
                {
                    let namespace =
                        ResourcePath::parse(&decoded_path(uri)).map(|it| it.namespace.into());
                    *stand_in = *self.by_namespace.entry(namespace).or_insert(key);
                }
                keys[row] = if *stand_in == 0 { key } else { *stand_in };
            }
        }
        uris.keys = keys;
    }
}
