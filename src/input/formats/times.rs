//! Times as exporters and spreadsheets write them.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use regex::Regex;

use crate::event::time;

/// Whether `text` is RFC 3339, which every reader of events takes.
pub fn is_standard(text: &[u8]) -> bool {
    let has_zone = matches!(text, [.., b'Z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    text.get(10) == Some(&b'T') && has_zone && time::parse(text).is_some()
}

/// Writes a time in microseconds as a JSON string, the way the server does.
pub fn to_json(micros: i64) -> Vec<u8> {
    let mut json = vec![b'"'];
    time::write(&mut json, micros);
    json.push(b'"');
    json
}

/// Parses a time into microseconds. A time without a zone is in UTC. `None` if it is no time, or if
/// day and month cannot be told apart.
pub fn parse(text: &str) -> Option<i64> {
    let text = text.trim().trim_end_matches(" UTC");
    if let Some(micros) = time::parse(text.as_bytes()).or_else(|| since_1970(text)) {
        return Some(micros);
    }
    let iso = as_iso(text)?;
    time::parse(iso.as_bytes()).or_else(|| {
        let time = Offset::UTC.to_timestamp(iso.parse::<DateTime>().ok()?).ok()?;
        Some(time.as_microsecond())
    })
}

/// Parses seconds, milliseconds, microseconds or nanoseconds since 1970. The unit is told by the
/// number of digits that such times have from 2001 to 2286.
fn since_1970(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = format!("{whole}{fraction:0<6}");
    let is_time =
        [10, 13, 16, 19].contains(&whole.len()) && digits.bytes().all(|it| it.is_ascii_digit());
    is_time.then(|| digits[..16].parse().ok())?
}

fn as_iso(text: &str) -> Option<String> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        let date = r"(\d{1,4})([-/.])(\d\d?)[-/.](\d{1,4})";
        let clock = r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d{1,9})?)?)";
        let pattern = format!(r"^{date},?[ T]{clock}[ \u{{202f}}]?((?i:[AP]M)|) ?(Z|[-+][\d:]+|)$");
        Regex::new(&pattern.replace(r"\d", "[0-9]")).expect("it is valid")
    });
    let [first, separator, second, third, hour, clock, half, zone] =
        TIME.captures(text)?.extract().1;
    let [a, b, c, hour] =
        [first, second, third, hour].map(|digits| digits.parse::<u32>().unwrap_or(0));
    let (year, month, day) = match (first.len(), third.len()) {
        (4, _) => (a, b, c),
        (_, 4) if a > 12 || a == b || separator == "." => (c, b, a),
        (_, 4) if b > 12 => (c, a, b),
        _ => return None,
    };
    let hour = match half.as_bytes().first() {
        Some(b'A' | b'a') => hour % 12,
        Some(_) => hour % 12 + 12,
        None => hour,
    };
    Some(format!("{year:04}-{month:02}-{day:02}T{hour:02}{clock}{zone}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_unless_it_is_ambiguous() {
        let same = "2026-12-25 13:45:27.32|2026-12-25T14:45:27.320+0100|2026-12-25 13:45:27.32 +0000 UTC|\
                    2026/12/25 13:45:27,320|12/25/2026, 1:45:27.320 PM|25/12/2026 13:45:27.320|\
                    25.12.2026 13:45:27.32|1798206327.32|1798206327320|1798206327320000123";
        for text in same.split('|') {
            assert_eq!(parse(text), Some(1_798_206_327_320_000), "{text}");
        }
        for text in [
            "01/02/2026, 1:45:27 PM",
            "12/25/26 13:45",
            "45:27.3",
            "2026-12-25",
            "2026-13-25 13:45",
            "17",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
