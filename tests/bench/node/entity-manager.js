// The baseline for merged reads: entity-manager pages through the 32 shards of the DATA table's one device.
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { DynamoDBDocument } from "@aws-sdk/lib-dynamodb";
import { EntityManager } from "@karmaniverous/entity-manager";

const SHARDS = 32;
const limit = Number(process.argv[2]);
const TableName = process.env.DATA_TABLE;
const table = DynamoDBDocument.from(new DynamoDBClient({}));

/** Its types describe entities of its own making, and these rows are evenkeel's. @type {any} */
const config = {
  hashKey: "hashKey",
  rangeKey: "rangeKey",
  entities: {
    reading: {
      uniqueProperty: "id",
      timestampProperty: "created",
      shardBumps: [{ timestamp: 0, charBits: 5, chars: 1 }],
    },
  },
  generatedProperties: { sharded: {}, unsharded: {} },
  indexes: { series: { hashKey: "hashKey", rangeKey: "rangeKey" } },
  propertyTranscodes: { id: "string", created: "timestamp" },
};
/** @type {any} */
const manager = new EntityManager(config, { debug() {}, error: console.error });

const { Items: [sample] = [] } = await table.scan({ TableName, Limit: 1 });
const prefix = sample.pk.slice(0, -5);
let [read, queries] = [0, 0];
// entity-manager starts a finished shard over while another has rows left, and so would never end.
const finished = new Set();

/** @type {(hashKey: string, pageKey: { rangeKey: string } | undefined, pageSize: number) => Promise<object>} */
async function series(hashKey, pageKey, pageSize) {
  if (finished.has(hashKey)) return { count: 0, items: [] };
  const pk = prefix + String(parseInt(hashKey.slice(-1), SHARDS)).padStart(5, "0");
  const { Items = [], LastEvaluatedKey } = await table.query({
    TableName,
    KeyConditionExpression: "pk = :pk",
    ExpressionAttributeValues: { ":pk": pk },
    ExclusiveStartKey: pageKey && { pk, sk: pageKey.rangeKey.slice("id#".length).replaceAll("_", "#") },
    Limit: pageSize,
  });
  [read, queries] = [read + Items.length, queries + 1];
  if (!LastEvaluatedKey) finished.add(hashKey);
  // Its own keys keep `#` for themselves.
  const items = Items.map(({ sk }) => ({ id: sk.replaceAll("#", "_") }));
  const last = LastEvaluatedKey && { hashKey, rangeKey: `id#${items.at(-1)?.id}` };
  return { count: items.length, items, pageKey: last };
}

// A shard's page can be its share of the limit, or the whole limit, which makes the first page right.
for (const pageSize of [Math.ceil(limit / SHARDS), limit]) {
  const query = {
    entityToken: "reading",
    item: {},
    shardQueryMap: { series },
    limit,
    pageSize,
    sortOrder: [{ property: "id" }],
  };
  const seen = new Set();
  let [pages, faults, latest, pageKeyMap] = [0, 0, "", undefined];
  [read, queries] = [0, 0];
  finished.clear();
  for (;;) {
    /** @type {{ items: { id: string }[], pageKeyMap: any }} */
    const page = await manager.query({ ...query, pageKeyMap });
    if (page.items.length === 0) break;
    for (const { id } of page.items) {
      if (id <= latest) faults += 1;
      else latest = id;
      seen.add(id);
    }
    [pages, pageKeyMap] = [pages + 1, page.pageKeyMap];
  }
  const cost = `${(read / seen.size).toFixed(2)} items read per item returned`;
  const page = `${Math.round(seen.size / pages)} items and ${Math.round(queries / pages)} queries a page`;
  console.log(`  entity-manager, ${pageSize} a shard: ${cost}, ${faults} out of order, ${page}`);
}
