//! Files of line protocol, named as the line protocol routes name things.

use anyhow::Result;
use evenkeel_series::{Field, Reading, Values};
use jiff::Timestamp;

use super::export::LINE_HEADER;
use super::intake::Intake;
use super::report::Reason;
use super::source::{LONGEST_ROW, Source};
use crate::files::{ReadingOptions, bad_line};
use crate::{Line, LineReader, Precision};

const PRECISIONS: [(&str, &str); 4] =
    [("ns", "nanoseconds"), ("us", "microseconds"), ("ms", "milliseconds"), ("s", "seconds")];
/// Early 1973. A time in a coarser unit than it is read in lands within weeks of 1970.
const LIKELY_FROM: Timestamp = Timestamp::constant(100_000_000, 0);
const SAMPLE_LINES: usize = 10;

fn is_comment(line: &str) -> bool {
    // `influx_inspect export` starts with this statement.
    line.trim_start().starts_with('#') || line.starts_with("CREATE DATABASE ")
}

/// Whether at least half of its first lines are line protocol.
pub fn is_in(source: &Source) -> Result<bool> {
    let mut reader =
        LineReader::new(&[], "", Precision::NANOSECONDS).with_default_time(Timestamp::UNIX_EPOCH);
    let is_data = |line: &str| !line.trim().is_empty() && !is_comment(line);
    let lines = source.lines()?.map_while(Result::ok).filter(|(_, line)| is_data(line));
    let mut is_line = |line: &str| {
        reader.read(line).is_ok()
            || (LineReader::is_unfinished(line) && reader.read(&format!("{line}\"")).is_ok())
    };
    let fits = Vec::from_iter(lines.take(SAMPLE_LINES).map(|(_, line)| is_line(&line)));
    Ok(!fits.is_empty() && 2 * fits.iter().filter(|fits| **fits).count() >= fits.len())
}

pub fn read(source: &Source, options: &ReadingOptions, intake: &mut Intake) -> Result<()> {
    let naming = &options.naming;
    let reader_for = |precision| {
        LineReader::new(&naming.device_column, naming.prefix.as_deref().unwrap_or_default(), precision)
    };
    let (mut reader, mut lines) = (options.precision.map(reader_for), source.lines()?);
    intake.report.format = "line protocol".into();
    intake.report.time = "epoch, in the unit of --precision".into();
    // An export's measurement for the fields that have none.
    let mut bare = None::<String>;
    while let Some((number, mut line)) = lines.next().transpose()? {
        if let Some(measurement) = line.strip_prefix(LINE_HEADER) {
            (reader, bare) = (Some(reader_for(Precision::NANOSECONDS)), Some(measurement.trim().into()));
            intake.report.time = "epoch nanoseconds".into();
            continue;
        }
        if is_comment(&line) {
            intake.report.skipped.add(number, Reason::Comment);
        }
        if is_comment(&line) || line.trim().is_empty() {
            continue;
        }
        let mut is_open = LineReader::is_unfinished(&line);
        while is_open
            && line.len() <= LONGEST_ROW
            && let Some((_, more)) = lines.next().transpose()?
        {
            line += &more;
            is_open = !more.contains('"') || LineReader::is_unfinished(&line);
        }
        // The first line's time shows the unit, and the rest must agree.
        let reader = reader.get_or_insert_with(|| {
            let mut precisions =
                PRECISIONS.into_iter().filter_map(|(name, unit)| Some((name.parse().ok()?, unit)));
            let is_likely = |(precision, _): &(_, _)| {
                reader_for(*precision).read(&line).is_ok_and(|it| it.reading.time() >= LIKELY_FROM)
            };
            let (precision, unit) =
                precisions.find(is_likely).unwrap_or((Precision::NANOSECONDS, PRECISIONS[0].1));
            intake.report.time = format!("epoch {unit}");
            reader_for(precision)
        });
        let Line { device, naming_tags, reading, .. } = reader
            .read(&line)
            .map_err(|problem| bad_line(number, problem.replace("device_tags", "--device-column")))?;
        let spelled = intake.spool.spellings.check(device, naming_tags.iter().map(|(_, text)| text.as_str()));
        spelled.map_err(|problem| bad_line(number, problem))?;
        if reading.fields().as_slice().is_empty() {
            intake.report.skipped.add(number, Reason::NoData);
            continue;
        }
        if options.precision.is_none() && bare.is_none() && reading.time() < LIKELY_FROM {
            return Err(bad_line(number, format!("the time would be {}; give --precision", reading.time())));
        }
        let reading = without_measurement(reading, bare.as_deref());
        intake.add(number, device, without_own_device_tag(reading, intake))?;
    }
    Ok(())
}

fn without_measurement(reading: Reading, measurement: Option<&str>) -> Reading {
    let fields = reading.fields().as_slice();
    let Some(measurement) = measurement.filter(|_| fields.iter().all(|it| it.measurement() == measurement))
    else {
        return reading;
    };
    let bare = |field: &Field| Field::new(field.name[measurement.len() + 1..].into(), field.value.clone());
    Reading::in_series(
        reading.time(),
        reading.series().clone(),
        Values::new(fields.iter().map(bare).collect()),
    )
}

fn without_own_device_tag(reading: Reading, intake: &Intake) -> Reading {
    let is_own = |(name, text): &(&str, &str)| intake.is_own_device_tag(name, text);
    if !reading.series().tags().any(|tag| is_own(&tag)) {
        return reading;
    }
    let (time, series) = (reading.time(), reading.series().tags().filter(|tag| !is_own(tag)).collect());
    Reading::in_series(time, series, reading.into_fields())
}
