"""Times the documented DuckDB query on an archive: for one device, and for all."""

import statistics
import sys
import time

import duckdb


def main(archive: str) -> None:
    files = f"read_parquet('{archive}/readings/*/*/*.parquet', hive_types = {{'registration': VARCHAR}})"
    for name, where in (("one device", "WHERE device = 'sensor-01234'"), ("all", "")):
        rows = f"(SELECT DISTINCT * FROM {files})"
        query = f"SELECT device, count(*), avg(numbers['sensor.value']) FROM {rows} {where} GROUP BY device"
        seconds = []
        for _ in range(3):
            began = time.perf_counter()
            answer = duckdb.connect().sql(query).fetchall()
            seconds.append(time.perf_counter() - began)
        print(f"  {name}: {statistics.median(seconds):.2f} s for {sum(row[1] for row in answer)} readings")


if __name__ == "__main__":
    main(sys.argv[1])
