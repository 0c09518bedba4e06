//! Python's `datetime` and `timedelta`, as far as templates use them.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::fmt::strtime::{self, BrokenDownTime, Config};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ZonedDateTime, civil};
use minijinja::value::{DynObject, Object, ObjectRepr};
use minijinja::{ErrorKind, State, Value};

use super::text;
use crate::call::{Arguments, Builtin, Call, integer, strict, string};
use crate::error::{Outcome, TemplateError, fail};

pub static FILTERS: &[Builtin] =
    &[strict("to_datetime", "format", parse), strict("strftime", "second utc", format_epoch)];

#[derive(Clone, Copy, Debug)]
struct DateTime {
    clock: civil::DateTime,
    offset: Option<Offset>,
    /// It is Python's `date`, and its clock is at midnight.
    is_date: bool,
}

#[derive(Debug)]
struct TimeDelta(SignedDuration);

pub fn now(_: &Value, call: &Call<'_>) -> Outcome {
    let now =
        DateTime { clock: Timestamp::now().to_zoned_datetime(zone(call)?).datetime(), offset: None, is_date: false };
    match call.optional("fmt")? {
        Some(pattern) => format(&text(&pattern), &now.zoned()?),
        None => Ok(Value::from_object(now)),
    }
}

pub fn local(time: SystemTime) -> Option<Value> {
    let clock = TimeZone::system().to_datetime(time.try_into().ok()?);
    Some(Value::from_object(DateTime { clock, offset: None, is_date: false }))
}

/// Reads a YAML timestamp. `None` if there is no such day or hour.
pub fn from_yaml(text: &str) -> Option<Value> {
    let (date, rest) = text.split_once(['T', 't', ' ']).unwrap_or((text, ""));
    let (clock, zone) = rest.split_at(rest.find(['Z', '+', '-']).unwrap_or(rest.len()));
    let (clock, date) = (clock.trim().trim_end_matches('.'), civil::Date::strptime("%Y-%m-%d", date).ok()?);
    let time =
        if clock.is_empty() { civil::Time::midnight() } else { civil::Time::strptime("%H:%M:%S%.f", clock).ok()? };
    let offset = match zone.split_at_checked(1) {
        Some((sign, size)) => {
            let seconds =
                size.split(':').zip([3600, 60]).map(|(part, unit)| part.parse().unwrap_or(0) * unit).sum::<i32>();
            Some(Offset::from_seconds(if sign == "-" { -seconds } else { seconds }).ok()?)
        }
        None => None,
    };
    Some(Value::from_object(DateTime { clock: date.to_datetime(time), offset, is_date: rest.is_empty() }))
}

pub fn type_name(value: &Value) -> Option<&'static str> {
    Some(if value.downcast_object_ref::<DateTime>()?.is_date { "date" } else { "datetime" })
}

/// How JSON spells a date or a time. `None` for any other value.
pub fn iso(value: &Value) -> Option<String> {
    Some(value.downcast_object_ref::<DateTime>()?.iso("T"))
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
    let (subject, pattern) = (&*text(subject), call.text_or("format", "%Y-%m-%d %H:%M:%S")?);
    // Python knows only these names of zones, besides the machine's own, and gives a time without one.
    let pattern = pattern.replace("%Z", if subject.contains("GMT") { "GMT" } else { "UTC" });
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
        is_date: false,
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
        Some(time @ DateTime { clock, .. }) => {
            Some(Value::from_object(DateTime { clock: clock.checked_add(step).ok()?, ..*time }))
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

    fn replace(&self, keywords: &[(String, Value)]) -> Outcome {
        let mut clock = self.clock.with();
        for (name, value) in keywords {
            let number = i32::try_from(integer(value)?).map_err(TemplateError::new)?;
            let small = || i8::try_from(number).map_err(TemplateError::new);
            clock = match name.as_str() {
                "year" => clock.year(number.try_into().map_err(TemplateError::new)?),
                "month" => clock.month(small()?),
                "day" => clock.day(small()?),
                "hour" => clock.hour(small()?),
                "minute" => clock.minute(small()?),
                "second" => clock.second(small()?),
                "microsecond" => clock.subsec_nanosecond(number.saturating_mul(1000)),
                _ => return fail(format_args!("replace: unexpected argument '{name}'")),
            };
        }
        Ok(Value::from_object(Self { clock: clock.build().map_err(TemplateError::new)?, ..*self }))
    }

    fn iso(&self, separator: &str) -> String {
        if self.is_date {
            return self.clock.date().to_string();
        }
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

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.since(other.downcast_ref()?)?.cmp(&SignedDuration::ZERO))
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
            ("date", []) => Value::from_object(Self { clock: self.clock.start_of_day(), offset: None, is_date: true }),
            ("replace", [keywords]) if keywords.is_kwargs() => {
                self.replace(&Arguments::from_values(arguments).keywords)?
            }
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
