//! The HTTP listener behind `--listen`.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use axum::Router;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

/// Serves for as long as the returned runtime is kept.
pub fn serve(address: SocketAddr, router: Router) -> Result<Runtime> {
    let runtime = Runtime::new()?;
    let listener = runtime.block_on(TcpListener::bind(address));
    let listener =
        listener.with_context(|| format!("cannot listen on {address}; choose another with --listen"))?;
    eprintln!("Metrics are at http://{}/metrics", listener.local_addr()?);
    runtime.spawn(axum::serve(listener, router).into_future());
    Ok(runtime)
}
