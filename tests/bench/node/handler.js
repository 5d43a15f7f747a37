// The baseline: a Lambda handler on ElectroDB that makes evenkeel's writes for a like and for a batch
// of readings. It leaves out sharding, which only spares it work.
import { createHash } from "node:crypto";
import { Agent, request } from "node:http";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { Entity } from "electrodb";

const LIFETIME_SECONDS = 90 * 86400;
const DEVICE_CACHE_MS = 2000;

const client = new DynamoDBClient({});
const text = /** @type {const} */ ({ type: "string", required: true });
const number = /** @type {const} */ ({ type: "number", required: true });

/** @type {<const Parts extends string[]>(field: string, template: string, ...composite: Parts) => { field: string, template: string, composite: Parts, casing: "none" }} */
const key = (field, template, ...composite) => ({ field, template, composite, casing: "none" });

const Like = new Entity(
  {
    model: { service: "evenkeel", entity: "like", version: "1" },
    attributes: {
      type: text,
      from: text,
      to: text,
      shard: number,
      liked_at: text,
      renewed_at: text,
      expires_at: number,
    },
    indexes: {
      given: { pk: key("pk", "${from}", "from"), sk: key("sk", "${to}", "to") },
      received: {
        index: "reverse",
        pk: key("reverse_pk", "${to}#00000", "to"),
        sk: key("reverse_sk", "${liked_at}#${from}", "liked_at", "from"),
      },
    },
  },
  { client, table: process.env.LIKE_TABLE },
);

const Device = new Entity(
  {
    model: { service: "evenkeel", entity: "device", version: "1" },
    attributes: { id: text, owner: text, registration: text },
    indexes: { device: { pk: key("pk", "device#${id}", "id"), sk: key("sk", "device") } },
  },
  { client, table: process.env.SHARD_TABLE },
);

const Reading = new Entity(
  {
    model: { service: "evenkeel", entity: "reading", version: "1" },
    attributes: {
      type: text,
      device: text,
      registration: text,
      time: text,
      digest: text,
      values: text,
      expires_at: number,
    },
    indexes: {
      series: {
        pk: key("pk", "${device}#${registration}#00000", "device", "registration"),
        sk: key("sk", "${time}#${digest}", "time", "digest"),
      },
    },
  },
  { client, table: process.env.DATA_TABLE },
);

/** @type {(millis: number) => string} */
const instant = (millis) => new Date(millis).toISOString().replace("Z", "000000Z");

/** @type {(from: string, to: string) => Promise<object>} */
async function like(from, to) {
  const now = Date.now();
  const [liked_at, expires_at] = [instant(now), Math.ceil(now / 1000) + LIFETIME_SECONDS];
  await Like.create({ type: "like", from, to, shard: 0, liked_at, renewed_at: liked_at, expires_at }).go({
    response: "none",
  });
  const opposite = await Like.get({ from: to, to: from }).go({ consistent: true });
  return { from, to, liked_at, expires_at: instant(expires_at * 1000), mutual: opposite.data !== null };
}

const scratch = Buffer.alloc(32 * 1024);

/**
 * The digest of `crates/archive/src/values.rs`, so that evenkeel reads these rows as its own.
 * @type {(fields: [string, unknown][]) => string}
 */
function digest(fields) {
  let end = 0;
  /** @type {(length: number) => void} */
  const writeLength = (length) => void (end = scratch.writeUInt32BE(length, scratch.writeUInt32BE(0, end)));
  /** @type {(string: string) => void} */
  const writeText = (string) => {
    writeLength(Buffer.byteLength(string));
    end += scratch.write(string, end);
  };
  for (const [name, value] of fields) {
    writeText(name);
    if (typeof value === "string") {
      end += scratch.write("s", end);
      writeText(value);
    } else if (typeof value === "number") {
      end += scratch.write(Number.isInteger(value) ? "i" : "f", end);
      writeLength(8);
      end = Number.isInteger(value) ? scratch.writeBigInt64BE(BigInt(value), end) : scratch.writeDoubleBE(value, end);
    } else {
      throw new Error(`${name}: must be a number or a string`);
    }
  }
  return createHash("sha256").update(scratch.subarray(0, end)).digest("hex").slice(0, 16);
}

/** @type {Map<string, { registration: string, readAt: number }>} */
const devices = new Map();

/** @type {(id: string) => Promise<string>} */
async function registrationOf(id) {
  const known = devices.get(id);
  if (known && Date.now() - known.readAt < DEVICE_CACHE_MS) return known.registration;
  const { data } = await Device.get({ id }).go({ consistent: true, ignoreOwnership: true });
  if (!data) throw new Error("there is no such device");
  devices.set(id, { registration: data.registration, readAt: Date.now() });
  return data.registration;
}

/** @type {(device: string, readings: { time: number, values: object }[]) => Promise<object>} */
async function ingest(device, readings) {
  const registration = await registrationOf(device);
  const rows = new Map();
  for (const { time, values } of readings) {
    const fields = Object.entries(values).sort(([a], [b]) => (a < b ? -1 : 1));
    const row = {
      type: "reading",
      device,
      registration,
      time: instant(time),
      digest: digest(fields),
      values: JSON.stringify(Object.fromEntries(fields)),
      expires_at: Math.ceil(time / 1000) + LIFETIME_SECONDS,
    };
    rows.set(row.time + row.digest, row);
  }
  const { unprocessed } = await Reading.put([...rows.values()]).go({ concurrency: 8 });
  if (unprocessed.length > 0) throw new Error("items were left unprocessed");
  return { stored: rows.size };
}

const agent = new Agent({ keepAlive: true });

/** @type {(method: string, path: string, body?: string) => Promise<string>} */
const runtime = (method, path, body) =>
  new Promise((resolve, reject) => {
    const url = `http://${process.env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/invocation/${path}`;
    const sent = request(url, { method, agent }, (response) => {
      let received = "";
      response.setEncoding("utf8").on("data", (chunk) => (received += chunk));
      response.on("end", () => resolve(received));
    });
    sent.on("error", reject).end(body);
  });

for (;;) {
  const event = JSON.parse(await runtime("GET", "next"));
  const [, , kind, id, , other] = event.rawPath.split("/");
  const answer = kind === "users" ? await like(id, other) : await ingest(id, JSON.parse(event.body).readings);
  console.log(JSON.stringify({ gateway_request_id: event.requestContext.requestId, status: 200 }));
  await runtime("POST", "request/response", JSON.stringify({ statusCode: 200, body: JSON.stringify(answer) }));
}
