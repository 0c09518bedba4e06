//! Python's `datetime` and `timedelta`, as far as templates use them.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use jiff::fmt::strtime::{self, BrokenDownTime, Config};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ZonedDateTime, civil};
use minijinja::value::{Object, ObjectRepr};
use minijinja::{ErrorKind, State, Value};

use super::text;
use crate::call::{Builtin, Call, strict, string};
use crate::error::{Outcome, TemplateError};

pub static FILTERS: &[Builtin] =
    &[strict("to_datetime", "format", parse), strict("strftime", "second utc", format_epoch)];

#[derive(Debug)]
struct DateTime {
    clock: civil::DateTime,
    offset: Option<Offset>,
}

#[derive(Debug)]
struct TimeDelta(SignedDuration);

pub fn now(_: &Value, call: &Call<'_>) -> Outcome {
    let now = DateTime { clock: Timestamp::now().to_zoned_datetime(zone(call)?).datetime(), offset: None };
    match call.optional("fmt")? {
        Some(pattern) => format(&text(&pattern), &now.zoned()?),
        None => Ok(Value::from_object(now)),
    }
}

fn zone(call: &Call<'_>) -> Outcome<TimeZone> {
    Ok(if call.flag("utc")? { TimeZone::UTC } else { TimeZone::system() })
}

fn format_epoch(pattern: &Value, call: &Call<'_>) -> Outcome {
    let instant = match call.optional("second")? {
        Some(seconds) => {
            let seconds = text(&seconds)
                .parse()
                .map_err(|_| TemplateError::new(format_args!("'{seconds}' is not a number of seconds")))?;
            SignedDuration::try_from_secs_f64(seconds).and_then(Timestamp::from_duration).map_err(TemplateError::new)?
        }
        None => Timestamp::now(),
    };
    format(string(pattern)?, &instant.to_zoned_datetime(zone(call)?))
}

fn format(pattern: &str, time: &ZonedDateTime) -> Outcome {
    let config = Config::new().custom(strtime::PosixCustom::new()).lenient(true);
    let pattern = pattern.split("%%").map(|part| part.replace("%f", "%6f")).collect::<Vec<_>>().join("%%");
    Ok(BrokenDownTime::from(time).to_string_with_config(&config, pattern).map_err(TemplateError::new)?.into())
}

fn parse(subject: &Value, call: &Call<'_>) -> Outcome {
    let (subject, pattern) = (string(subject)?, call.text_or("format", "%Y-%m-%d %H:%M:%S")?);
    let zulu = subject.strip_suffix('Z').filter(|_| pattern.ends_with("%z")).map(|rest| format!("{rest}+0000"));
    let subject = zulu.as_deref().unwrap_or(subject);
    let parsed = strtime::parse(&pattern, subject)
        .or_else(|error| strtime::parse(pattern.replace("%z", "%:z"), subject).or(Err(error)));
    let parsed =
        parsed.map_err(|error| TemplateError::new(format_args!("'{subject}' does not match '{pattern}': {error}")))?;
    let date =
        || civil::Date::new(parsed.year().unwrap_or(1900), parsed.month().unwrap_or(1), parsed.day().unwrap_or(1));
    let date = parsed.to_date().or_else(|_| date()).map_err(TemplateError::new)?;
    Ok(Value::from_object(DateTime {
        clock: date.to_datetime(parsed.to_time().unwrap_or_default()),
        offset: parsed.offset(),
    }))
}

/// `None` unless both sides are times or differences of times.
pub fn arithmetic(left: &Value, symbol: &str, right: &Value) -> Option<Value> {
    let delta = |duration| Some(Value::from_object(TimeDelta(duration)));
    if let (Some(left), "-", Some(right)) = (left.downcast_object_ref(), symbol, right.downcast_object_ref()) {
        return delta(DateTime::since(left, right)?);
    }
    let TimeDelta(step) = right.downcast_object_ref()?;
    let step = match symbol {
        "+" => *step,
        "-" => step.checked_neg()?,
        _ => return None,
    };
    match left.downcast_object_ref() {
        Some(DateTime { clock, offset }) => {
            Some(Value::from_object(DateTime { clock: clock.checked_add(step).ok()?, offset: *offset }))
        }
        None => delta(left.downcast_object_ref::<TimeDelta>()?.0.checked_add(step)?),
    }
}

pub fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    Some(arithmetic(left, "-", right)?.downcast_object_ref::<TimeDelta>()?.0.cmp(&SignedDuration::ZERO))
}

impl DateTime {
    fn zoned(&self) -> Outcome<ZonedDateTime> {
        self.clock
            .to_zoned_datetime(self.offset.map_or_else(TimeZone::system, TimeZone::fixed))
            .map_err(TemplateError::new)
    }

    fn since(&self, earlier: &Self) -> Option<SignedDuration> {
        let shift = match (self.offset, earlier.offset) {
            (Some(own), Some(other)) => own.duration_since(other),
            (None, None) => SignedDuration::ZERO,
            _ => return None,
        };
        Some(self.clock.duration_since(earlier.clock) - shift)
    }

    fn iso(&self, separator: &str) -> String {
        let fraction = if self.clock.subsec_nanosecond() < 1000 { "" } else { "%.6f" };
        let clock = self.clock.strftime(&format!("%H:%M:%S{fraction}")).to_string();
        let offset = self.offset.and(self.zoned().ok()).map(|zoned| zoned.strftime("%:z").to_string());
        format!("{}{separator}{clock}{}", self.clock.date(), offset.unwrap_or_default())
    }
}

impl Object for DateTime {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(match key.as_str()? {
            "year" => self.clock.year().into(),
            "month" => self.clock.month().into(),
            "day" => self.clock.day().into(),
            "hour" => self.clock.hour().into(),
            "minute" => self.clock.minute().into(),
            "second" => self.clock.second().into(),
            "microsecond" => (self.clock.subsec_nanosecond() / 1000).into(),
            _ => return None,
        })
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        arguments: &[Value],
    ) -> Result<Value, minijinja::Error> {
        Ok(match (name, arguments) {
            ("strftime", [pattern]) => format(string(pattern)?, &self.zoned()?)?,
            ("isoformat", []) => self.iso("T").into(),
            ("timestamp", []) => self.zoned()?.timestamp().as_duration().as_secs_f64().into(),
            ("weekday", []) => self.clock.weekday().to_monday_zero_offset().into(),
            ("isoweekday", []) => self.clock.weekday().to_monday_one_offset().into(),
            ("date", []) => self.clock.date().to_string().into(),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        })
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.iso(" "))
    }
}

impl TimeDelta {
    /// Days, seconds and microseconds, of which only the first can be negative.
    fn parts(&self) -> [i64; 3] {
        const DAY: i128 = 86_400_000_000;
        let (days, rest) = (self.0.as_micros().div_euclid(DAY), self.0.as_micros().rem_euclid(DAY));
        [days, rest / 1_000_000, rest % 1_000_000].map(|part| part as i64)
    }
}

impl Object for TimeDelta {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let part = ["days", "seconds", "microseconds"].iter().position(|name| Some(*name) == key.as_str())?;
        Some(self.parts()[part].into())
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        _: &[Value],
    ) -> Result<Value, minijinja::Error> {
        if name == "total_seconds" { Ok(self.0.as_secs_f64().into()) } else { Err(ErrorKind::UnknownMethod.into()) }
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [days, seconds, microseconds] = self.parts();
        if days != 0 {
            write!(formatter, "{days} day{}, ", if days.abs() == 1 { "" } else { "s" })?;
        }
        write!(formatter, "{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        if microseconds == 0 { Ok(()) } else { write!(formatter, ".{microseconds:06}") }
    }
}
