//! Embedded Dynoxide, and the upkeep that its private schema needs.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use rusqlite::{Connection, params};
use tokio::net::TcpSocket;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Without it, each write to a table with a stream scans all of the stream's records.
const SEQUENCE_INDEX: &str = "CREATE INDEX IF NOT EXISTS evenkeel_sequence ON _stream_records(table_name, CAST(sequence_number AS INTEGER))";
/// What Dynoxide adds to a stored sequence number before it shows it.
const SEQUENCE_OFFSET: u128 = 100_000_000_000_000_000_000;

pub(crate) struct Engine {
    pub endpoint: String,
    upkeep: Mutex<Connection>,
    _running: DropGuard,
}

impl Engine {
    /// `location` is a file's path or an SQLite URI.
    pub fn start(location: &str) -> Result<Self> {
        let database =
            dynoxide::Database::new(location).with_context(|| format!("cannot open {location}"))?;
        // This leaves SQLite syncing at checkpoints only, which a killed process survives.
        database.disable_bulk_loading()?;
        let upkeep = Connection::open(location)?;
        upkeep.execute(SEQUENCE_INDEX, [])?;

        let listener = loopback_listener()?.into_std()?;
        let endpoint = format!("http://{}", listener.local_addr()?);
        let stop = CancellationToken::new();
        let running = stop.clone().drop_guard();
        // Dynoxide blocks the thread that serves it, so it gets one of its own.
        std::thread::Builder::new().name("dynoxide".into()).spawn(move || {
            if let Err(error) = serve(listener, database, stop) {
                tracing::error!(?error, "the embedded DynamoDB stopped");
            }
        })?;
        Ok(Self { endpoint, upkeep: Mutex::new(upkeep), _running: running })
    }

    /// Deletes the stream records before `passed`, or those over a day old if nothing consumes them.
    /// The last one always stays, because the next number comes from it.
    pub fn trim_stream(&self, table: &str, passed: Option<u128>) -> Result<()> {
        const LAST: &str =
            "SELECT MAX(CAST(sequence_number AS INTEGER)) FROM _stream_records WHERE table_name = ?1";
        const BEFORE: &str =
            "DELETE FROM _stream_records WHERE table_name = ?1 AND CAST(sequence_number AS INTEGER) <";
        let upkeep = self.upkeep.lock().unwrap_or_else(PoisonError::into_inner);
        match passed {
            Some(passed) => {
                let stored = i64::try_from(passed.saturating_sub(SEQUENCE_OFFSET))?;
                upkeep.execute(&format!("{BEFORE} ?2"), params![table, stored])?
            }
            // A stored number is never less than the microsecond at which it was given.
            None => upkeep
                .execute(&format!("{BEFORE} MIN(({LAST}), (unixepoch() - 86400) * 1000000)"), [table])?,
        };
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn serve(listener: TcpListener, database: dynoxide::Database, stop: CancellationToken) -> Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let server = dynoxide::server::serve_with_shutdown(listener, database, stop.cancelled_owned());
    server.await.map_err(anyhow::Error::msg)
}

/// A free port whose connections send at once. With Nagle's delay, a small reply takes 40 ms.
pub(crate) fn loopback_listener() -> std::io::Result<tokio::net::TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    socket.listen(1_024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn finding_the_next_sequence_number_uses_the_index() {
        let engine = Engine::start("file:plan?mode=memory&cache=shared").unwrap();
        // The statement that Dynoxide 3.2.0 runs for every write.
        let plan = "EXPLAIN QUERY PLAN SELECT COALESCE(MAX(CAST(sequence_number AS INTEGER)), 0) + 1 \
                    FROM _stream_records WHERE table_name = 'likes'";
        let step: String = engine.upkeep.lock().unwrap().query_row(plan, [], |row| row.get(3)).unwrap();
        assert!(step.contains("INDEX evenkeel_sequence"), "{step}");
    }
}
