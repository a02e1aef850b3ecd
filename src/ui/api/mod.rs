//! What the page can ask. Each file puts one command's code behind a route. This is no stable
//! interface: the page and the server always come from one binary.

mod counts;
mod events;
mod extent;
mod history;
mod incidents;
mod parameters;
mod roles;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use self::incidents::IncidentSearch;
use self::parameters::Parameters;
use super::archive::Archive;
use crate::detect::RuleConfig;
use crate::field::table::FIELDS;
use crate::sys::signals::Stop;

pub enum Answer {
    Json(String),
    /// A file to save, and a sentence for each thing that it lacks.
    Download {
        file: File,
        partial: Vec<String>,
    },
}

pub struct Api {
    archive: Arc<Archive>,
    incidents: IncidentSearch,
}

impl Api {
    pub fn new(archive: Arc<Archive>, rules: RuleConfig, baseline: Vec<PathBuf>) -> Result<Self> {
        Ok(Self { incidents: IncidentSearch::new(archive.clone(), rules, baseline)?, archive })
    }

    /// Blocks until the answer is there, or `stop` is set. `query` is that of the URL.
    pub fn answer(&self, route: &str, query: &str, stop: &Stop) -> Result<Answer> {
        let (archive, asked) = (&*self.archive, &Parameters::parse(query));
        let json = match route {
            "status" => self.status()?,
            "check" => asked.narrow(archive)?.route.selectors.resolve().map(|_| json!({}))?,
            "extent" => extent::answer(archive, stop)?,
            "counts" => counts::answer(archive, asked, stop)?,
            "requests" => events::requests(archive, asked, stop)?,
            "stages" => events::stages(archive, asked, stop)?,
            "changes" => history::of_namespace(archive, asked, stop)?,
            "object" => history::of_object(archive, asked, stop)?,
            "roles" => roles::answer(archive, asked, stop)?,
            "incidents" => return self.incidents.answer(asked).map(Answer::Json),
            "download" => return events::download(archive, asked, stop),
            _ => bail!("there is no such question"),
        };
        Ok(Answer::Json(json.to_string()))
    }

    fn status(&self) -> Result<Value> {
        let Archive { named, scope, .. } = &*self.archive;
        let fields = FIELDS.iter().map(|it| json!({"name": it.name, "help": it.help}));
        Ok(json!({
            "inputs": Vec::from_iter(named.iter().map(|input| input.to_string_lossy())),
            "redacts": scope.route.redacts(),
            "fields": Vec::from_iter(fields),
            "converting": self.archive.converting()?,
        }))
    }
}
