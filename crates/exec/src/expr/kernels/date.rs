//! Date operators whose zone, unit and format are constant.
//!
//! A zone's offsets are looked up once for a batch. What depends only on the day is computed once for each day, where the
//! dates of a batch lie close together.

use aggrow_column::{Column, Objects, Rows, StringBuilder, cpu};
use aggrow_functions::Context;
use aggrow_functions::dates::{
    Calendar, DateFormat, FixedBins, Local, Offsets, TimeUnit, Zone, constant_bin_size,
    constant_shift, date_parser,
};
use aggrow_value::calendar::{MILLIS_PER_DAY, days_from_civil};
use arrow::array::Array;

use super::operand::{MAX_ALLOCATED_BYTES, Operand, each_row, exact_ints, settings, strings};

/// Dates and bins up to this size, in milliseconds, are far from every overflow that the definitions report.
const SAFE: i64 = 1 << 60;

/// The times that dates or ObjectIds stand for.
pub fn instants(column: &Column) -> Option<Operand<'_, i64>> {
    let created = |[a, b, c, d, ..]: [u8; 12]| i64::from(i32::from_be_bytes([a, b, c, d])) * 1000;
    Operand::dates(column).or_else(|| Some(Operand::object_ids(column)?.map(created)))
}

/// Dates in a zone.
struct Zoned {
    dates: Vec<i64>,
    offsets: Offsets,
}

impl Zoned {
    fn new(column: &Column, zone: &Zone) -> Option<Zoned> {
        let dates = instants(column)?.into_vec(column.len());
        let [first, last] = cpu::bounds(&dates)?;
        (-SAFE <= first && last <= SAFE).then_some(())?;
        // Finding a change costs as much as the definition does for one date.
        let offsets = zone.offsets(first, last, dates.len())?;
        Some(Zoned { dates, offsets })
    }

    /// A function of each date's local time, in milliseconds.
    #[inline]
    fn map_local<T: Copy>(&self, map: impl Fn(i64) -> T) -> Vec<T> {
        match self.offsets.fixed() {
            Some(offset) => cpu::map(&self.dates, move |date| map(date + offset)),
            None => self
                .dates
                .iter()
                .map(|&date| map(date + self.offsets.at(date)))
                .collect(),
        }
    }

    /// A part that is quick to compute. Every part of every date fits an int.
    fn clock_part(&self, part: impl Fn(Local) -> i64) -> Column {
        Column::Int(self.map_local(|time| part(Local::utc(time)) as i32).into())
    }

    /// A part that depends only on the day.
    fn day_part(&self, part: impl Fn(Local) -> i64) -> Option<Column> {
        self.by_stretch(MILLIS_PER_DAY, |dates| {
            let parts = dates
                .iter()
                .map(|&date| part(Local::utc(date + self.offsets.at(date))) as i32);
            Some(Column::Int(Vec::from_iter(parts).into()))
        })
    }

    /// For a function of dates that is the same within each stretch of that much local time. If the stretches are few,
    /// it gets one date of each.
    fn by_stretch(
        &self,
        width: i64,
        compute: impl FnOnce(&[i64]) -> Option<Column>,
    ) -> Option<Column> {
        let stretches = match width {
            // A constant divisor spares a division for each row.
            MILLIS_PER_DAY => self.map_local(|time| time.div_euclid(MILLIS_PER_DAY)),
            _ => self.map_local(|time| time.div_euclid(width)),
        };
        let [first, last] = cpu::bounds(&stretches)?;
        let count = (last - first) as usize + 1;
        if count > stretches.len() / 2 {
            return compute(&self.dates);
        }
        let codes = Rows::from(cpu::map(&stretches, |stretch| (stretch - first) as u32));
        let mut samples = vec![self.dates[0]; count];
        for (&code, &date) in codes.iter().zip(&self.dates) {
            samples[code as usize] = date;
        }
        Some(compute(&samples)?.coded().take(&codes))
    }
}

fn in_zone(cx: &Context<'_>, arguments: &[Column]) -> Option<Zoned> {
    Zoned::new(
        &arguments[0],
        &Zone::constant(cx, &settings(arguments, 1)?, 1)?,
    )
}

pub fn clock_part(
    cx: &Context<'_>,
    arguments: &[Column],
    part: impl Fn(Local) -> i64,
) -> Option<Column> {
    Some(in_zone(cx, arguments)?.clock_part(part))
}

pub fn day_part(
    cx: &Context<'_>,
    arguments: &[Column],
    part: impl Fn(Local) -> i64,
) -> Option<Column> {
    in_zone(cx, arguments)?.day_part(part)
}

pub fn iso_week_year(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let years = in_zone(cx, arguments)?.map_local(|time| Local::utc(time).iso_week_year());
    Some(Column::Long(years.into()))
}

/// `$dateToParts` by the ordinary calendar.
pub fn to_parts(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    const ISO_8601: usize = 2;
    (!cx.is_given(ISO_8601)).then_some(())?;
    let zoned = in_zone(cx, arguments)?;
    let fields = vec![
        ("year".into(), zoned.day_part(Local::year)?),
        ("month".into(), zoned.day_part(Local::month)?),
        ("day".into(), zoned.day_part(Local::day_of_month)?),
        ("hour".into(), zoned.clock_part(Local::hour)),
        ("minute".into(), zoned.clock_part(Local::minute)),
        ("second".into(), zoned.clock_part(Local::second)),
        ("millisecond".into(), zoned.clock_part(Local::millisecond)),
    ];
    Some(Objects::uniform(arguments[0].len(), fields).into())
}

/// `$dateFromParts` in UTC, down to the hour.
pub fn from_parts(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    const YEAR: usize = 0;
    const MONTH: usize = 1;
    const DAY: usize = 2;
    const HOUR: usize = 6;
    let is_read = |place| matches!(place, YEAR | MONTH | DAY | HOUR);
    let has_other = (0..arguments.len()).any(|place| cx.is_given(place) && !is_read(place));
    (cx.is_given(YEAR) && !has_other).then_some(())?;
    let part = |place: usize, default| match cx.is_given(place) {
        true => {
            exact_ints(&arguments[place]).filter(|all| !all.any(|n| !(default..=9999).contains(&n)))
        }
        false => Some(Operand::One(default)),
    };
    let [years, months, days, hours] = [
        part(YEAR, 1)?,
        part(MONTH, 1)?,
        part(DAY, 1)?,
        part(HOUR, 0)?,
    ];
    let date = |row| {
        let [year, month, day, hour] =
            [&years, &months, &days, &hours].map(|all| i64::from(all.at(row)));
        let days = days_from_civil(year + (month - 1) / 12, (month - 1) % 12 + 1, day);
        days * MILLIS_PER_DAY + hour * (MILLIS_PER_DAY / 24)
    };
    Some(Column::Date(
        Vec::from_iter((0..arguments[0].len()).map(date)).into(),
    ))
}

pub fn trunc(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let settings = settings(arguments, 1)?;
    let size = constant_bin_size(cx, &settings)?;
    let calendar = Calendar::constant(cx, &settings)?;
    let zoned = Zoned::new(&arguments[0], &calendar.zone)?;
    if let Some(FixedBins { origin, width }) =
        calendar.fixed_bins(size).filter(|bins| bins.width <= SAFE)
    {
        let starts = zoned
            .dates
            .iter()
            .map(|&date| date - (date - origin).rem_euclid(width));
        return Some(Column::Date(Vec::from_iter(starts).into()));
    }
    (calendar.unit >= TimeUnit::Day).then_some(())?;
    zoned.by_stretch(MILLIS_PER_DAY, |dates| {
        let starts = each_row(dates.len(), |row| calendar.truncate(dates[row], size).ok())?;
        Some(Column::Date(starts.into()))
    })
}

pub fn diff(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let calendar = Calendar::constant(cx, &settings(arguments, 2)?)?;
    let safe_dates = |column| {
        instants(column).filter(|dates| !dates.any(|date| !(-SAFE..=SAFE).contains(&date)))
    };
    let starts = safe_dates(&arguments[0])?;
    let ends = safe_dates(&arguments[1])?;
    let len = arguments[0].len();
    let counts = match (&*calendar.zone, calendar.fixed_bins(1)) {
        (Zone::Fixed(_), Some(FixedBins { origin, width })) => {
            let bin = |date: i64| (date - origin).div_euclid(width);
            starts.zip(&ends, len, |start, end| bin(end) - bin(start))
        }
        _ => each_row(len, |row| {
            calendar.between(starts.at(row), ends.at(row)).ok()
        })?,
    };
    Some(Column::Long(counts.into()))
}

/// `$dateAdd` with the sign 1, and `$dateSubtract` with -1.
pub fn shift(cx: &Context<'_>, arguments: &[Column], sign: i64) -> Option<Column> {
    let [dates, unit, amounts, zone] = arguments else {
        return None;
    };
    let unread = Column::missing(dates.len());
    let shift = constant_shift(
        cx,
        &settings(&[unread.clone(), unit.clone(), unread, zone.clone()], 0)?,
    )?;
    let amounts =
        Operand::integers(amounts).or_else(|| Some(exact_ints(amounts)?.map(i64::from)))?;
    let starts = instants(dates)?;
    let shifted = |row| shift(starts.at(row), amounts.at(row).checked_mul(sign)?).ok();
    Some(Column::Date(each_row(dates.len(), shifted)?.into()))
}

pub fn to_string(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let format = DateFormat::read(cx, &settings(&arguments[..3], 1)?).ok()??;
    (arguments[0].len() * format.max_bytes() <= MAX_ALLOCATED_BYTES).then_some(())?;
    let zoned = Zoned::new(&arguments[0], &format.zone)?;
    let write = |dates: &[i64]| {
        let mut results = StringBuilder::with_capacity(dates.len(), 0);
        let mut text = String::new();
        for &date in dates {
            text.clear();
            format.write(date, zoned.offsets.at(date), &mut text).ok()?;
            results.push(&text);
        }
        Some(results.finish())
    };
    match format.resolution() {
        Some(width) => zoned.by_stretch(width, write),
        None => write(&zoned.dates),
    }
}

pub fn from_string(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let parse = date_parser(cx, &settings(&arguments[..3], 1)?)?;
    let strings = strings(&arguments[0])?;
    let dates = each_row(strings.len(), |row| parse(strings.value(row)).ok())?;
    Some(Column::Date(dates.into()))
}
