//! Named items, in the order in which they were first defined.

use std::collections::HashMap;

pub struct Definitions<T> {
    list: Vec<(String, FalcoDefinition<T>)>,
    places: HashMap<String, usize>,
    changes: usize,
}

pub struct FalcoDefinition<T> {
    pub item: T,
    /// The sequence numbers of the item's first definition and of its last change. An item can use
    /// only those that were defined before its last change.
    pub first: usize,
    pub last: usize,
}

impl<T> Default for Definitions<T> {
    fn default() -> Self {
        Self { list: Vec::new(), places: HashMap::new(), changes: 0 }
    }
}

impl<T> Definitions<T> {
    pub fn get(&self, name: &str) -> Option<&FalcoDefinition<T>> {
        Some(&self.list[*self.places.get(name)?].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &FalcoDefinition<T>)> {
        self.list.iter().map(|(name, definition)| (name.as_str(), definition))
    }

    pub fn define(&mut self, name: &str, item: T) {
        if let Some(earlier) = self.change(name) {
            *earlier = item;
            return;
        }
        self.places.insert(name.to_owned(), self.list.len());
        let definition = FalcoDefinition { item, first: self.changes, last: self.changes };
        self.list.push((name.to_owned(), definition));
    }

    pub fn change(&mut self, name: &str) -> Option<&mut T> {
        self.changes += 1;
        let definition = &mut self.list[*self.places.get(name)?].1;
        definition.last = self.changes;
        Some(&mut definition.item)
    }
}
