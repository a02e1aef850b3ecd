//! Where a file keeps each of our columns, and as what. An engine that rewrites a file may change
//! the columns' order, their types and the inner names of lists and maps.

use std::ops::Range;

use parquet::basic::{ConvertedType, Repetition, Type as PhysicalType};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::numbers::Unit;
use crate::parquet::schema::{COLUMNS, Column, Shape};

#[derive(Debug, Clone)]
pub struct Placement {
    /// The column's leaves among all of the file.
    pub leaves: Range<usize>,
    pub(super) storage: Storage,
}

#[derive(Debug, Clone)]
pub(super) enum Storage {
    /// Holds each leaf's `Entries::item_levels`.
    Strings(Vec<[u8; 2]>),
    Numbers(Unit),
    /// It can be read only if all its rows are null.
    WrongType,
}

impl Placement {
    /// By their index in [`COLUMNS`]. `None` if one is missing.
    pub fn of_all(schema: &SchemaDescriptor) -> Option<Vec<Self>> {
        COLUMNS.iter().map(|column| Self::of(column, schema)).collect()
    }

    fn of(column: &Column, schema: &SchemaDescriptor) -> Option<Self> {
        let fields = schema.root_schema().get_fields();
        let root = fields.iter().position(|field| field.name() == column.name)?;
        let is_own = |leaf: &usize| schema.get_column_root_idx(*leaf) == root;
        let first = (0..schema.num_columns()).find(is_own)?;
        let leaves = first..first + (first..schema.num_columns()).take_while(is_own).count();

        let is_flat = fields[root].is_primitive() && schema.column(first).max_rep_level() == 0;
        let storage = match (column.shape, Unit::of(&schema.column(first)).filter(|_| is_flat)) {
            (Shape::Time, Some(unit)) => Storage::Numbers(unit),
            (Shape::Int | Shape::Text | Shape::Json, Some(Unit::None)) => {
                Storage::Numbers(Unit::None)
            }
            _ => strings(column.shape, &fields[root]).map_or(Storage::WrongType, Storage::Strings),
        };
        Some(Self { leaves, storage })
    }

    pub fn has_numbers(&self) -> bool {
        matches!(self.storage, Storage::Numbers(_))
    }
}

/// The item levels of each leaf, if `field` holds strings in this shape.
fn strings(shape: Shape, field: &Type) -> Option<Vec<[u8; 2]>> {
    let mut leaves = Vec::new();
    find_leaves(field, 0, Vec::new(), &mut leaves)?;
    let depths = Vec::from_iter(leaves.iter().map(Vec::len));
    let fits = match shape {
        // A single string is read as a list of one.
        Shape::TextList => depths == [1] || field.is_primitive(),
        Shape::TextMap => depths == [1, 1],
        Shape::ListMap => depths == [1, 2],
        _ => depths == [0] && field.is_primitive(),
    };
    let pair = |levels: &Vec<u8>| [0, 1].map(|depth| levels.get(depth).copied().unwrap_or(0));
    fits.then(|| leaves.iter().map(pair).collect())
}

/// Adds, for each leaf, the definition levels of the repeated nodes above it.
fn find_leaves(
    node: &Type,
    mut level: u8,
    mut item_levels: Vec<u8>,
    leaves: &mut Vec<Vec<u8>>,
) -> Option<()> {
    let info = node.get_basic_info();
    let repetition = info.has_repetition().then(|| info.repetition())?;
    level = level.checked_add(u8::from(repetition != Repetition::REQUIRED))?;
    if repetition == Repetition::REPEATED {
        item_levels.push(level);
    }
    if node.is_group() {
        let mut children = node.get_fields().iter();
        return children.try_for_each(|it| find_leaves(it, level, item_levels.clone(), leaves));
    }
    let holds_strings = node.get_physical_type() == PhysicalType::BYTE_ARRAY
        && info.converted_type() != ConvertedType::DECIMAL;
    holds_strings.then(|| leaves.push(item_levels))
}
