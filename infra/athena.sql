-- The archive in Athena. Replace ARCHIVE_BUCKET with the stack's ArchiveBucketName output, run the
-- statements one at a time, and query the view `readings` or `fleet`.

-- Every row of every object. A reading can be in several objects, so this table holds copies.
--
-- `time` is declared as a number, the microseconds since 1970. As a timestamp, Athena would cut it to
-- the millisecond, and two readings of one millisecond would pass for copies.
--
-- Only the date is a partition, so that one query can span devices: Athena reads the registration
-- folders below each date. It looks at every date of the range that a query does not rule out, so
-- filter on `date`. It never looks outside the range: for readings from before 1900, move its start.
CREATE EXTERNAL TABLE archived_rows (
  device string,
  `time` bigint,
  nanos int,
  numbers map<string, double>,
  integers map<string, bigint>,
  strings map<string, string>,
  booleans map<string, boolean>
)
PARTITIONED BY (`date` string)
STORED AS PARQUET
LOCATION 's3://ARCHIVE_BUCKET/readings/'
TBLPROPERTIES (
  'projection.enabled' = 'true',
  'projection.date.type' = 'date',
  'projection.date.format' = 'yyyy-MM-dd',
  'projection.date.range' = '1900-01-01,NOW',
  'projection.date.interval' = '1',
  'projection.date.interval.unit' = 'DAYS',
  'storage.location.template' = 's3://ARCHIVE_BUCKET/readings/date=${date}/'
);

-- Each reading once. `time` is to the millisecond, and `epoch_micros` with `nanos` is the exact instant.
-- `tags` has those of `strings` that are tags. docs/archive.md gives the rule.
CREATE OR REPLACE VIEW readings AS
SELECT DISTINCT
  device,
  date_add('millisecond', ("time" - ("time" % 1000 + 1000) % 1000) / 1000, TIMESTAMP '1970-01-01 00:00:00.000') AS "time",
  "time" AS epoch_micros,
  nanos, numbers, integers, strings, booleans,
  map_filter(strings, (name, text) -> (is_a_line AND strpos(name, '.') = 0) <> contains(map_keys(booleans), name)) AS tags,
  "date"
FROM (
  SELECT *,
    all_match(others, name -> strpos(name, '.') > 0)
      AND any_match(others || map_keys(strings), name -> strpos(name, '.') > 0) AS is_a_line
  FROM (
    SELECT *,
      map_keys(numbers) || map_keys(integers) || map_keys(map_filter(booleans, (name, flag) -> flag IS NOT NULL)) AS others
    FROM archived_rows
  )
);

-- The files that `evenkeel devices --json` wrote, one for each owner, once you have copied them here.
CREATE EXTERNAL TABLE devices (
  id string,
  owner string,
  tags map<string, string>,
  named_by map<string, string>
)
ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe'
WITH SERDEPROPERTIES ('case.insensitive' = 'false')
LOCATION 's3://ARCHIVE_BUCKET/devices/';

-- Each reading with its device's owner, and with the tags that the API sees. No device may be in two files.
CREATE OR REPLACE VIEW fleet AS
SELECT
  r.device, d.owner, r."time", r.epoch_micros, r.nanos, r.numbers, r.integers, r.strings, r.booleans,
  map_concat(coalesce(d.named_by, map()), r.tags, coalesce(d.tags, map())) AS tags,
  r."date"
FROM readings r LEFT JOIN devices d ON d.id = r.device;
