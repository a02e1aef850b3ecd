//! Sizes and durations as people type them.

use std::time::Duration;

/// `4096`, `64KiB`, `128M` or `1.5GB`. As in Kubernetes, `Mi` is binary and `M` decimal.
pub fn size(text: &str) -> Result<u64, String> {
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let unit = unit.trim().to_ascii_lowercase();
    let expected = "expected a size above zero, such as 128MiB";
    let factor: u64 = match unit.strip_suffix('b').unwrap_or(&unit) {
        "" => 1,
        "k" => 1_000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "t" => 1_000_000_000_000,
        "ki" => 1 << 10,
        "mi" => 1 << 20,
        "gi" => 1 << 30,
        "ti" => 1 << 40,
        _ => return Err(expected.into()),
    };
    let bytes = (number.parse::<f64>().or(Err(expected))? * factor as f64) as u64;
    if bytes > 0 { Ok(bytes) } else { Err(expected.into()) }
}

/// `200ms`, `5m`, `1h30m` or `7d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    if text.contains(':') {
        return Err("this reads as a time of day; write a duration with units, as in 1h30m".into());
    }
    let days_are_24_hours = jiff::SpanRelativeTo::days_are_24_hours();
    let span = text.parse::<jiff::Span>().and_then(|span| span.to_duration(days_are_24_hours));
    let duration = span.ok().and_then(|span| Duration::try_from(span).ok());
    let duration = duration.filter(|duration| !duration.is_zero());
    Ok(duration.ok_or("expected a duration above zero, such as 200ms, 5m or 2h")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_decimal_or_binary() {
        let sizes = ["4096", "64KiB", "128M", "1.5 GB", "4Gi"].map(|text| size(text).unwrap());
        assert_eq!(sizes, [4096, 65_536, 128_000_000, 1_500_000_000, 4 << 30]);
        assert!(["", "0", "-1", "5 parsecs", "MiB"].iter().all(|text| size(text).is_err()));
    }

    #[test]
    fn durations_need_a_unit() {
        let millis = ["200ms", "5m", "1h30m", "2d"].map(|text| duration(text).unwrap().as_millis());
        assert_eq!(millis, [200, 300_000, 5_400_000, 172_800_000]);
        assert!(["5", "0s", "-1s", "soon"].iter().all(|text| duration(text).is_err()));
    }
}
