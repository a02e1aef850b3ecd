//! Event times, as microseconds since 1970 in UTC.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

const SERVER_FORM: &[u8; 27] = b"0000-00-00T00:00:00.000000Z";

/// Reads any RFC 3339 time.
#[inline]
pub fn parse(text: &[u8]) -> Option<i64> {
    parse_server_form(text).or_else(|| {
        let time: Timestamp = str::from_utf8(text).ok()?.parse().ok()?;
        Some(time.as_microsecond())
    })
}

/// Reads a time only if [`write`] gives the same text back: UTC with six fraction digits.
#[inline]
pub fn parse_server_form(text: &[u8]) -> Option<i64> {
    let text: &[u8; 27] = text.try_into().ok()?;
    // Without an early exit, so that the compiler checks all bytes at once.
    let fits = text.iter().zip(SERVER_FORM).fold(true, |fits, (&byte, &form)| {
        fits & (byte.wrapping_sub(form) <= if form == b'0' { 9 } else { 0 })
    });
    if !fits {
        return None;
    }
    let number = |at: usize, digits: usize| {
        text[at..at + digits].iter().fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'))
    };
    let date = Date::new(number(0, 4) as i16, number(5, 2) as i8, number(8, 2) as i8).ok()?;
    let (hour, minute, second) = (number(11, 2), number(14, 2), number(17, 2));
    if hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let midnight = date.duration_since(Date::constant(1970, 1, 1)).as_secs();
    let seconds = midnight + i64::from(hour * 3600 + minute * 60 + second);
    let micros = seconds * 1_000_000 + i64::from(number(20, 6));
    (micros <= Timestamp::MAX.as_microsecond()).then_some(micros)
}

/// Appends a time as the server writes it, without quotes.
pub fn write(out: &mut Vec<u8>, micros: i64) {
    let printer = jiff::fmt::temporal::DateTimePrinter::new().precision(Some(6));
    printer.print_timestamp(&timestamp(micros), out).expect("writing to memory cannot fail");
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
