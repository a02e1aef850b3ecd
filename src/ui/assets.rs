//! The files of `page/`, which are part of the binary. A test checks that this list has them all.

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "index.html",
    "icon.svg",
    "main.js",
    "address.js",
    "api.js",
    "conditions.js",
    "dom.js",
    "format.js",
    "preferences.js",
    "parts/alerts.js",
    "parts/event.js",
    "parts/facets.js",
    "parts/histogram.js",
    "parts/lanes.js",
    "parts/links.js",
    "parts/panel.js",
    "parts/period.js",
    "parts/requests.js",
    "parts/save.js",
    "parts/where.js",
    "styles/caller.css",
    "styles/facets.css",
    "styles/frame.css",
    "styles/histogram.css",
    "styles/incidents.css",
    "styles/objects.css",
    "styles/panels.css",
    "styles/requests.css",
    "styles/theme.css",
    "views/caller.js",
    "views/explore.js",
    "views/incidents.js",
    "views/object.js",
    "views/objects.js",
];

/// The media type and the content of the file at `path` of a URL.
pub fn find(path: &str) -> Option<(&'static str, &'static str)> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let (name, content) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let media_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((media_type, content))
}
