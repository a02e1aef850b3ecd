//! What `count` is asked: the fields to group by, the measures, and which rows in which order.

use anyhow::{Result, bail, ensure};

use crate::field::NamedField;

/// A figure of each row. Every row has the first two.
#[derive(Debug, Clone)]
pub enum Measure {
    Requests,
    Bytes,
    /// The duration that one of [`PERCENTILES`] has, by its index there.
    Percentile(usize),
    Errors,
    First,
    Last,
    Distinct(NamedField),
}

/// The name of each percentile of the duration, and the share of requests that take no longer.
pub const PERCENTILES: [(&str, u64); 4] = [("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)];

const MEASURE_NAMES: &str = "p50, p90, p99, max, errors, first, last and distinct:FIELD";

/// What a figure's number stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FigureUnit {
    Count,
    Microseconds,
    /// Microseconds since 1970.
    Time,
}

impl Measure {
    pub fn parse(name: &str) -> Result<Self, String> {
        let name = name.trim();
        if let Some(field) = name.strip_prefix("distinct:") {
            return NamedField::parse(field).map(Self::Distinct);
        }
        let plain = [Self::Requests, Self::Bytes, Self::Errors, Self::First, Self::Last];
        let mut all = plain.into_iter().chain((0..PERCENTILES.len()).map(Self::Percentile));
        all.find(|measure| measure.name() == name)
            .ok_or(format!("the measures are {MEASURE_NAMES}"))
    }

    pub fn name(&self) -> String {
        match self {
            Self::Requests => "requests".into(),
            Self::Bytes => "bytes".into(),
            Self::Percentile(index) => PERCENTILES[*index].0.into(),
            Self::Errors => "errors".into(),
            Self::First => "first".into(),
            Self::Last => "last".into(),
            Self::Distinct(field) => format!("distinct:{}", field.name()),
        }
    }

    pub fn unit(&self) -> FigureUnit {
        match self {
            Self::Percentile(_) => FigureUnit::Microseconds,
            Self::First | Self::Last => FigureUnit::Time,
            _ => FigureUnit::Count,
        }
    }
}

/// The column that puts the rows in order, by its index among the fields or the measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SortColumn {
    Field(usize),
    Measure(usize),
}

#[derive(Debug, Clone)]
pub struct CountQuery {
    pub(super) fields: Vec<NamedField>,
    /// Starts with `requests` and `bytes`, and has no measure twice.
    pub(super) measures: Vec<Measure>,
    pub(super) sort: Option<SortColumn>,
    pub(super) top: Option<u64>,
}

impl CountQuery {
    /// Asks for the requests and bytes of all rows.
    pub fn by(fields: &[NamedField]) -> Self {
        let measures = vec![Measure::Requests, Measure::Bytes];
        Self { fields: fields.into(), measures, sort: None, top: None }
    }

    /// `sort` names a field or a measure, which is added if `measures` lacks it. `top` without
    /// `sort` asks for the rows with the most requests.
    pub fn new(
        fields: &[NamedField],
        measures: &[Measure],
        sort: Option<&str>,
        top: Option<u64>,
    ) -> Result<Self> {
        for (index, field) in fields.iter().enumerate() {
            let is_new = fields[..index].iter().all(|earlier| earlier.name() != field.name());
            ensure!(is_new, "--by names {} twice", field.name());
        }
        let mut query = Self { top, ..Self::by(fields) };
        for measure in measures {
            query.include(measure.clone());
        }
        if let Some(name) = sort.or(top.map(|_| "requests")) {
            query.sort = Some(query.column(name.trim())?);
        }
        Ok(query)
    }

    /// The names of the fields, and then those of the measures.
    pub fn column_names(&self) -> Vec<String> {
        let fields = self.fields.iter().map(|field| field.name().to_owned());
        fields.chain(self.measures.iter().map(Measure::name)).collect()
    }

    fn include(&mut self, measure: Measure) -> usize {
        let known = self.measures.iter().position(|known| known.name() == measure.name());
        known.unwrap_or_else(|| {
            self.measures.push(measure);
            self.measures.len() - 1
        })
    }

    fn column(&mut self, name: &str) -> Result<SortColumn> {
        if let Some(index) = self.fields.iter().position(|field| field.name() == name) {
            return Ok(SortColumn::Field(index));
        }
        match Measure::parse(name) {
            Ok(measure) => Ok(SortColumn::Measure(self.include(measure))),
            Err(cause) if name.starts_with("distinct:") => bail!("--sort {name}: {cause}"),
            Err(_) => bail!(
                "--sort {name} is no column; it takes a field of --by, or one of requests, bytes, \
                 {MEASURE_NAMES}"
            ),
        }
    }

    pub(super) fn distinct_fields(&self) -> impl Iterator<Item = &NamedField> {
        self.measures.iter().filter_map(|measure| match measure {
            Measure::Distinct(field) => Some(field),
            _ => None,
        })
    }
}
