-- Count, sum, minimum and maximum for each original key and one-minute window.
-- Change the brokers, the topics and the two payload columns to yours.

-- Each subtask totals its own records first, so the hot key does not meet again in the shuffle.
SET 'table.optimizer.agg-phase-strategy' = 'TWO_PHASE';
-- A partition can fall silent when salting ends, and would hold every window open.
SET 'table.exec.source.idle-timeout' = '30 s';
SET 'table.local-time-zone' = 'UTC';
SET 'execution.checkpointing.interval' = '10 s';

CREATE TABLE records (
  record_key STRING,
  `time` BIGINT,
  `value` DECIMAL(28, 9),
  headers MAP<STRING, BYTES> METADATA VIRTUAL,
  -- A missing time would stop the job, and one far ahead would close every window before it. Both become 1970.
  event_time AS TO_TIMESTAMP_LTZ(
    CASE WHEN `time` BETWEEN 1 AND (UNIX_TIMESTAMP() + 1800) * 1000 THEN `time` ELSE CAST(0 AS BIGINT) END, 3
  ),
  -- The Kafka source keeps one for each partition, and passes on the slowest.
  WATERMARK FOR event_time AS event_time - INTERVAL '5' SECOND
) WITH (
  'connector' = 'kafka',
  'properties.bootstrap.servers' = '127.0.0.1:9092',
  'properties.group.id' = 'evenkeel-flink',
  -- Java's default would also count the records of aborted transactions.
  'properties.isolation.level' = 'read_committed',
  'properties.allow.auto.create.topics' = 'false',
  'topic' = 'trades',
  'scan.startup.mode' = 'earliest-offset',
  'key.format' = 'raw',
  'key.fields' = 'record_key',
  'value.format' = 'json',
  -- Without this, one unreadable record would fail the job at every restart.
  'value.json.ignore-parse-errors' = 'true',
  'value.fields-include' = 'EXCEPT_KEY'
);

-- Only the header says that a key is salted: `user_42` without one stays `user_42`.
CREATE VIEW unsalted AS
SELECT
  CASE
    WHEN headers['evenkeel-salt'] IS NULL THEN record_key
    ELSE REGEXP_REPLACE(record_key, '_[0-9]+$', '')
  END AS original_key,
  `value`,
  event_time
FROM records
WHERE record_key IS NOT NULL AND `value` IS NOT NULL AND event_time > TO_TIMESTAMP_LTZ(0, 3);

-- The sink is at-least-once. A repeated row is identical, so key it by key and window_start.
CREATE TABLE totals (
  `key` STRING,
  window_start TIMESTAMP(3),
  window_end TIMESTAMP(3),
  `count` BIGINT,
  `sum` DECIMAL(38, 9),
  `min` DECIMAL(28, 9),
  `max` DECIMAL(28, 9)
) WITH (
  'connector' = 'kafka',
  'properties.bootstrap.servers' = '127.0.0.1:9092',
  'topic' = 'totals',
  'format' = 'json',
  'json.timestamp-format.standard' = 'ISO-8601',
  'json.encode.decimal-as-plain-number' = 'true'
);

INSERT INTO totals
SELECT original_key, window_start, window_end, COUNT(*), SUM(`value`), MIN(`value`), MAX(`value`)
FROM TABLE(TUMBLE(TABLE unsalted, DESCRIPTOR(event_time), INTERVAL '1' MINUTE))
GROUP BY original_key, window_start, window_end;
