//! The XML API of Cloud Storage, for the bucket `audit`. Reading is the same on S3.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use quick_xml::escape::escape;

use super::http::{Answer, Request, Service, decoded};
use super::{Faults, now_millis, timestamp};

#[derive(Clone)]
pub struct StoredObject {
    pub bytes: Arc<[u8]>,
    pub modified: i64,
    pub is_archived: bool,
    generation: u64,
}

#[derive(Default)]
pub struct Bucket {
    pub objects: BTreeMap<String, StoredObject>,
    last_generation: u64,
    /// The parts of each upload that is under way.
    uploads: HashMap<String, BTreeMap<u32, Vec<u8>>>,
    pub entries_in_page: Option<usize>,
    /// A method, or `LIST`.
    pub denied: Option<&'static str>,
    pub faults: Faults,
    /// If set, each write and delete loses its first reply, and is noted here.
    pub lost_replies: Option<HashSet<String>>,
    /// The prefix of each listing.
    pub listings: Vec<String>,
    pub reads: usize,
    pub last_authorization: String,
}

fn error(status: u16, code: &str) -> Option<Answer> {
    Some(Answer::new(status, format!("<Error><Code>{code}</Code></Error>")))
}

impl StoredObject {
    fn e_tag(&self) -> String {
        format!("\"{}\"", self.generation)
    }

    fn describe(&self, answer: Answer) -> Option<Answer> {
        let answer = answer.with("etag", self.e_tag()).with("x-goog-generation", self.generation);
        Some(answer.with_time("last-modified", self.modified))
    }
}

impl Bucket {
    pub fn put(&mut self, key: &str, bytes: impl AsRef<[u8]>) -> &mut StoredObject {
        self.last_generation += 1;
        let (bytes, generation) = (bytes.as_ref().into(), self.last_generation);
        let object = StoredObject { bytes, modified: now_millis(), is_archived: false, generation };
        self.objects.entry(key.into()).insert_entry(object).into_mut()
    }

    fn list(&mut self, query: &HashMap<String, String>) -> Option<Answer> {
        let prefix = query.get("prefix").cloned().unwrap_or_default();
        let mut from = query.get("continuation-token").unwrap_or(&prefix).clone();
        let mut room = self.entries_in_page.unwrap_or(1000);
        if self.faults.strikes("empty page") {
            room = 0;
        }
        let mut xml = String::from("<ListBucketResult>");
        while let Some((key, object)) = self.objects.range(from.clone()..).next()
            && let Some(rest) = key.strip_prefix(&prefix)
        {
            if room == 0 {
                // The same token twice would mean that the server does not go on.
                self.last_generation += 1;
                let token = escape(&from);
                write!(xml, "<IsTruncated>true</IsTruncated>").unwrap();
                write!(
                    xml,
                    "<NextContinuationToken>{token}#{}</NextContinuationToken>",
                    self.last_generation
                )
                .unwrap();
                break;
            }
            room -= 1;
            if let Some((name, _)) =
                rest.split_once('/').filter(|_| query.contains_key("delimiter"))
            {
                let folder = format!("{prefix}{name}");
                write!(
                    xml,
                    "<CommonPrefixes><Prefix>{}/</Prefix></CommonPrefixes>",
                    escape(&folder)
                )
                .unwrap();
                from = folder + "0";
                continue;
            }
            let (size, time, e_tag) =
                (object.bytes.len(), timestamp(object.modified), object.e_tag());
            write!(xml, "<Contents><Key>{}</Key><Size>{size}</Size>", escape(key)).unwrap();
            write!(xml, "<LastModified>{time}</LastModified><ETag>{e_tag}</ETag></Contents>")
                .unwrap();
            from = format!("{key}!");
        }
        self.listings.push(prefix);
        Some(Answer::new(200, xml + "</ListBucketResult>"))
    }

    fn read(&mut self, key: &str, request: &Request) -> Option<Answer> {
        let Some(object) = self.objects.get(key) else { return error(404, "NoSuchKey") };
        if request.headers.get("if-match").is_some_and(|wanted| *wanted != object.e_tag()) {
            return error(412, "PreconditionFailed");
        }
        if object.is_archived && request.method == "GET" {
            return error(403, "InvalidObjectState");
        }
        self.reads += usize::from(request.method == "GET");
        let Some(range) = request.headers.get("range") else {
            return object.describe(Answer::new(200, &*object.bytes));
        };
        let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
        let size = object.bytes.len();
        let (first, last): (usize, _) =
            (first.parse().ok()?, last.parse::<usize>().ok()?.min(size - 1));
        let answer = Answer::new(206, &object.bytes[first..=last]);
        object.describe(answer.with("content-range", format!("bytes {first}-{last}/{size}")))
    }

    fn write(&mut self, key: &str, request: &Request) -> Option<Answer> {
        let Request { query, headers, body, .. } = request;
        let exists = self.objects.contains_key(key);
        if exists && headers.get("x-goog-if-generation-match").is_some_and(|it| it == "0") {
            return error(412, "PreconditionFailed");
        } else if exists && self.denied == Some("DELETE") {
            // To replace an object takes the right to delete it.
            return error(403, "AccessDenied");
        }
        if query.contains_key("uploads") {
            self.uploads.insert(key.into(), BTreeMap::new());
            return Some(Answer::new(
                200,
                "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>",
            ));
        } else if let Some(number) = query.get("partNumber") {
            self.uploads.get_mut(key)?.insert(number.parse().ok()?, body.clone());
            return Some(Answer::new(200, "").with("etag", number));
        }
        let (bytes, said): (Arc<[u8]>, _) = if query.contains_key("uploadId") {
            let Some(parts) = self.uploads.remove(key) else { return error(404, "NoSuchUpload") };
            let said =
                "<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>";
            (parts.into_values().flatten().collect(), said)
        } else if let Some(source) = headers.get("x-goog-copy-source") {
            let source = self.objects.get(decoded(source).strip_prefix("audit/")?);
            let Some(source) = source else { return error(404, "NoSuchKey") };
            (source.bytes.clone(), "<CopyObjectResult/>")
        } else {
            (body[..].into(), "")
        };
        self.put(key, bytes).describe(Answer::new(200, said))
    }
}

impl Service for Bucket {
    fn answer(&mut self, request: &Request) -> Option<Answer> {
        self.last_authorization.clone_from(request.headers.get("authorization")?);
        let Some(key) = request.path.strip_prefix("/audit") else {
            return error(404, "NoSuchBucket");
        };
        let key = key.strip_prefix('/').unwrap_or(key);
        let method = if key.is_empty() { "LIST" } else { &*request.method };
        if self.denied == Some(method) {
            return error(403, "AccessDenied");
        } else if self.faults.strikes("throttling") {
            return error(503, "SlowDown");
        }
        let answer = match method {
            "LIST" => {
                let mut query = request.query.clone();
                query
                    .entry("continuation-token".into())
                    .and_modify(|it| it.truncate(it.rfind('#').unwrap()));
                self.list(&query)
            }
            "GET" | "HEAD" => self.read(key, request),
            "DELETE" if request.query.contains_key("uploadId") => Some(Answer::new(204, "")),
            "DELETE" if self.objects.remove(key).is_some() => Some(Answer::new(204, "")),
            "DELETE" => error(404, "NoSuchKey"),
            _ => self.write(key, request),
        };
        if let Some(lost) =
            self.lost_replies.as_mut().filter(|_| matches!(method, "PUT" | "DELETE"))
            && lost.insert(format!("{method} {key}"))
        {
            return None;
        }
        answer.filter(|_| !self.faults.strikes("lost reply"))
    }
}
