//! The text by which a state folder knows a destination, however that was spelled.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};
use reqwest::Url;

use super::destination::Destination;
use crate::input::local_file::{FileStamp, follow_links};
use crate::storage::bucket;
use crate::sys::hash::short_hash;

pub const STDOUT: &str = "-";

/// Creates nothing, and makes no request.
pub fn location_of(destination: &Destination) -> Result<String> {
    Ok(match destination {
        Destination::Stdout => STDOUT.to_owned(),
        Destination::Bucket(url) => url.trim_end_matches('/').to_owned(),
        Destination::Folder(path) | Destination::File(path) => {
            let real = real_path(path).with_context(|| format!("cannot find {}", path.display()));
            real?.to_string_lossy().into_owned()
        }
        Destination::Http(url) => {
            let url = Url::parse(url).context("the output's URL is wrong")?;
            // The query may choose a tenant or an index, and it may hold a secret.
            let query = url.query().filter(|query| !query.is_empty());
            let query = query.map(|query| format!("?{}", short_hash(query))).unwrap_or_default();
            format!("{}{}{query}", url.origin().ascii_serialization(), url.path())
        }
    })
}

/// The one spelling of a location. Only a bucket has several: slashes before its prefix are
/// ignored.
pub fn canonical(location: &str) -> String {
    let split = location.split_once("://").filter(|_| bucket::is_url(location));
    match split.and_then(|(scheme, rest)| Some((scheme, rest.split_once('/')?))) {
        Some((scheme, (name, prefix))) => {
            format!("{scheme}://{name}/{}", prefix.trim_start_matches('/'))
        }
        None => location.to_owned(),
    }
}

pub fn without_query(location: &str) -> &str {
    let split = location.split_once('?').filter(|_| location.starts_with("http"));
    split.map_or(location, |(address, _)| address)
}

/// What `canonicalize` will give once the folder has been created.
pub fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            real.pop();
        } else {
            real.push(component);
            real = real.canonicalize().unwrap_or_else(|_| follow_links(&real));
        }
    }
    Ok(real)
}

/// Fails if two outputs lead into one dataset, where each event would be stored twice. A reader
/// takes all below a folder, so a dataset within another is a part of that. Each of `datasets` is
/// the name of an output and its location.
pub fn check_datasets_apart<'a>(datasets: impl Iterator<Item = (&'a str, &'a str)>) -> Result<()> {
    let mut earlier: Vec<(&str, PathBuf)> = Vec::new();
    for (own_name, location) in datasets {
        let place = PathBuf::from(canonical(location));
        for (name, other) in &earlier {
            let outer = [(&place, other), (other, &place)].into_iter().find(|(a, b)| holds(a, b));
            if let Some((outer, _)) = outer {
                bail!(
                    "the outputs {name} and {own_name} both lead into the dataset {}, which would get their \
                     events twice; give each a place of its own",
                    outer.display()
                );
            }
        }
        earlier.push((own_name, place));
    }
    Ok(())
}

fn holds(outer: &Path, inner: &Path) -> bool {
    // A folder can be mounted at two paths, so one that exists is known by its inode.
    let identity = |path: &Path| {
        let found = |folder: &Path| {
            Some((FileStamp::at(folder)?.identity(), path.strip_prefix(folder).ok()?.to_owned()))
        };
        path.ancestors().find_map(found).filter(|_| path.is_absolute())
    };
    let own = identity(outer);
    inner.ancestors().any(|folder| folder == outer || own.is_some() && identity(folder) == own)
}
