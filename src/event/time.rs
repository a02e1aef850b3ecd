//! Event times, as microseconds since 1970 in UTC.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::{Event, EventKey};

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;

/// Reads any RFC 3339 time.
#[inline]
pub fn parse(text: &[u8]) -> Option<i64> {
    ServerTimes::default().parse(text).or_else(|| {
        let time: Timestamp = str::from_utf8(text).ok()?.parse().ok()?;
        Some(time.as_microsecond())
    })
}

/// Reads a time only if [`write`] gives the same text back: UTC with six fraction digits.
/// Neighbours in a log share their minute, so the last one is remembered.
#[derive(Default)]
pub struct ServerTimes {
    last_minute: Option<([u8; 16], i64)>,
}

impl ServerTimes {
    /// Like [`Event::micros`], and quicker for the events of a log.
    #[inline]
    pub(crate) fn micros(&mut self, event: &Event, key: EventKey) -> Option<i64> {
        match event.get(key)?.raw() {
            [b'"', text @ .., b'"'] if let Some(time) = self.parse(text) => Some(time),
            _ => event.micros(key),
        }
    }

    #[inline]
    pub fn parse(&mut self, text: &[u8]) -> Option<i64> {
        let (minute, rest) = text.split_first_chunk()?;
        let start = match self.last_minute {
            Some((last, start)) if last == *minute => start,
            _ => self.last_minute.insert((*minute, start_of_minute(minute)?)).1,
        };
        let &[b':', tens @ b'0'..=b'5', ones, b'.', a, b, c, d, e, f, b'Z'] = rest else {
            return None;
        };
        let micros = start + i64::from(number([tens, ones, a, b, c, d, e, f])?);
        (micros <= Timestamp::MAX.as_microsecond()).then_some(micros)
    }
}

fn start_of_minute(text: &[u8; 16]) -> Option<i64> {
    let [a, b, c, d, b'-', e, f, b'-', g, h, b'T', i, j, b':', k, l] = *text else { return None };
    let (year, month, day) = (number([a, b, c, d])?, number([e, f])?, number([g, h])?);
    let date = Date::new(year as i16, month as i8, day as i8).ok()?;
    let (hour @ ..24, minute @ ..60) = (number([i, j])?, number([k, l])?) else { return None };
    let midnight = date.duration_since(Date::constant(1970, 1, 1)).as_secs();
    Some((midnight + i64::from(hour * 3600 + minute * 60)) * 1_000_000)
}

#[inline(always)]
fn number<const N: usize>(digits: [u8; N]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, &digit| Some(sum * 10 + char::from(digit).to_digit(10)?))
}

/// Appends a time as the server writes it, without quotes.
pub fn write(out: &mut Vec<u8>, micros: i64) {
    let printer = jiff::fmt::temporal::DateTimePrinter::new().precision(Some(6));
    printer.print_timestamp(&timestamp(micros), out).expect("writing to memory cannot fail");
}

/// A time with all its digits, so that `--at` and `--since` take it as the very time of its event.
pub fn exact_time(micros: i64) -> String {
    format!("{:.6}", timestamp(micros))
}

/// The nearest time that jiff can hold.
pub fn timestamp(micros: i64) -> Timestamp {
    let edge = if micros < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_microsecond(micros).unwrap_or(edge)
}

/// The UTC day of a time.
pub fn date(micros: i64) -> Date {
    Offset::UTC.to_datetime(timestamp(micros)).date()
}
