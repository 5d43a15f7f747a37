// Writes through InfluxData's JavaScript client: node influx_client.js URL KEY POINT_AS_JSON
import { InfluxDB, Point } from "@influxdata/influxdb-client";

const [url, token, json] = process.argv.slice(2);
const { measurement, tags, fields, time } = JSON.parse(json);
const writer = new InfluxDB({ url, token }).getWriteApi("any", "any", "ms");
const point = new Point(measurement).tag("device", tags.device).tag("room", tags.room).timestamp(time);
point.floatField("celsius", fields.celsius).intField("count", fields.count);
writer.writePoint(point.booleanField("ok", fields.ok).stringField("note", fields.note));
await writer.close();
