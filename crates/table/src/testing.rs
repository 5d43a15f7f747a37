//! Tables for tests, with no AWS account.

use std::net::Ipv4Addr;
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use aws_sdk_dynamodb::config::{BehaviorVersion, Credentials, Region};
use aws_sdk_dynamodb::{Client, Config};
use jiff::Timestamp;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime;

use crate::{Ambient, Clock, Database, Error, Model, Random, Result, Schema, Table};

const ENDPOINT_VARIABLE: &str = "EVENKEEL_TEST_DYNAMODB_ENDPOINT";

/// One engine serves the whole process, so that a transaction can span test tables.
static ENGINE: LazyLock<Result<String, String>> =
    LazyLock::new(|| start_engine().map_err(|it| it.to_string()));

/// An empty table of a [`Model`], with a name of its own. It derefs to the [`Table`], and is deleted when dropped.
pub struct TestTable<S: Schema> {
    table: Table<S>,
    endpoint: String,
    ahead: Arc<Mutex<Duration>>,
}

impl<S: Schema> Model<S> {
    /// Creates a table on [Dynoxide](https://crates.io/crates/dynoxide-rs), which runs in this process, in memory.
    /// If the variable `EVENKEEL_TEST_DYNAMODB_ENDPOINT` is set, the table is made there instead.
    pub async fn test_table(&self) -> Result<TestTable<S>> {
        let named = std::env::var(ENDPOINT_VARIABLE).ok().filter(|endpoint| !endpoint.is_empty());
        let endpoint =
            named.map_or_else(|| ENGINE.clone(), Ok).map_err(|it| Error::Unavailable(it.into()))?;
        self.test_table_at(&endpoint).await
    }

    /// Creates a table on an emulator such as DynamoDB Local. Its credentials are dummies, which AWS would refuse.
    pub async fn test_table_at(&self, endpoint: &str) -> Result<TestTable<S>> {
        let (ahead, system) = (Arc::<Mutex<Duration>>::default(), Clock::system());
        let shared = ahead.clone();
        let clock = Clock::from_fn(move || {
            system
                .now()
                .checked_add(*shared.lock().unwrap_or_else(PoisonError::into_inner))
                .unwrap_or(Timestamp::MAX)
        });
        let random = Random::from_entropy();
        let name = format!("test-{:016x}", random.number());
        let table = Database::new(config(endpoint), Ambient::new(clock, random)).table(&name);
        let table = TestTable { table, endpoint: endpoint.into(), ahead };
        self.create_table(&table).await.map(|()| table)
    }
}

impl<S: Schema> TestTable<S> {
    /// Moves this table's clock on, so that reads hide expired items without a wait. Nothing deletes them.
    pub fn advance(&self, by: Duration) {
        let mut ahead = self.ahead.lock().unwrap_or_else(PoisonError::into_inner);
        *ahead = ahead.saturating_add(by);
    }

    /// The SDK's client, to store items as another program would. [`Table::name`] gives the table's name.
    pub fn client(&self) -> &Client {
        &self.table.database.client
    }
}

impl<S: Schema> Deref for TestTable<S> {
    type Target = Table<S>;

    fn deref(&self) -> &Table<S> {
        &self.table
    }
}

impl<S: Schema> Drop for TestTable<S> {
    /// This blocks the test's runtime, so the request needs another, and a connection of its own.
    fn drop(&mut self) {
        let table = Database::new(config(&self.endpoint), Ambient::system()).table::<S>(self.name()).once();
        let delete = move || {
            let request = table.database.client.delete_table().table_name(table.name());
            let runtime = runtime::Builder::new_current_thread().enable_all().build();
            if let Ok(Err(error)) = runtime.map(|runtime| runtime.block_on(table.send(request))) {
                tracing::warn!(%error, "a test table is left behind");
            }
        };
        let _ = std::thread::spawn(delete).join();
    }
}

/// It takes no profile from the environment, and for plain HTTP no proxy.
fn config(endpoint: &str) -> Config {
    let mut config = Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::from_static("us-east-1"))
        .credentials_provider(Credentials::new("local", "local", None, None, "test table"))
        .endpoint_url(endpoint);
    let plain = || aws_smithy_http_client::Builder::new().build_http();
    config.set_http_client(endpoint.starts_with("http:").then(plain));
    config.build()
}

/// Returns the engine's endpoint. It blocks the thread that serves it, so it gets one of its own.
fn start_engine() -> Result<String, Box<dyn std::error::Error>> {
    let (database, runtime) =
        (dynoxide::Database::memory()?, runtime::Builder::new_current_thread().enable_all().build()?);
    let listener = listen(&runtime)?;
    let endpoint = format!("http://{}", listener.local_addr()?);
    let serve = move || {
        runtime.block_on(dynoxide::server::serve_with_shutdown(listener, database, std::future::pending()))
    };
    std::thread::Builder::new().name("dynoxide".into()).spawn(serve)?;
    Ok(endpoint)
}

fn listen(runtime: &runtime::Runtime) -> std::io::Result<TcpListener> {
    let (_entered, socket) = (runtime.enter(), TcpSocket::new_v4()?);
    // With Nagle's delay, a small reply takes 40 ms.
    socket.set_nodelay(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    socket.listen(1_024)
}
