-- The archive as an Athena table. Replace ARCHIVE_BUCKET with the stack's ArchiveBucketName output.
--
-- Only the date is a partition, so that one query can span devices: Athena reads the registration
-- folders below each date. A reading can be in several objects; see docs/archive.md.
CREATE EXTERNAL TABLE readings (
  device string,
  `time` timestamp,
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
  'projection.date.range' = '2000-01-01,NOW',
  'projection.date.interval' = '1',
  'projection.date.interval.unit' = 'DAYS',
  'storage.location.template' = 's3://ARCHIVE_BUCKET/readings/date=${date}/'
);
