//! An embedded S3 server over plain files.

mod files;

use std::path::Path;

use anyhow::{Result, anyhow};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use s3s::auth::SimpleAuth;
use s3s::service::S3ServiceBuilder;
use tokio_util::task::AbortOnDropHandle;

use self::files::Files;
use crate::engine::loopback_listener;
use crate::wire::DUMMY_CREDENTIAL;

pub(crate) struct ObjectStore {
    pub endpoint: String,
    _serving: AbortOnDropHandle<()>,
}

impl ObjectStore {
    pub fn start<'a>(root: &Path, buckets: impl Iterator<Item = &'a String>) -> Result<Self> {
        std::fs::create_dir_all(root)?;
        for bucket in buckets {
            std::fs::create_dir_all(root.join(bucket))?;
        }
        let inner = s3s_fs::FileSystem::new(root)
            .map_err(|error| anyhow!("cannot open {}: {error:?}", root.display()))?;

        let mut service = S3ServiceBuilder::new(Files { root: root.into(), inner });
        service.set_auth(SimpleAuth::from_single(DUMMY_CREDENTIAL, DUMMY_CREDENTIAL));
        let (service, listener) = (service.build(), loopback_listener()?);
        let endpoint = format!("http://{}", listener.local_addr()?);
        let serving = tokio::spawn(async move {
            loop {
                let Ok((socket, _)) = listener.accept().await else { continue };
                // A reply's head and body are written apart, and the body must not wait for the head's acknowledgement.
                let _ = socket.set_nodelay(true);
                let (server, service) = (auto::Builder::new(TokioExecutor::new()), service.clone());
                tokio::spawn(async move { server.serve_connection(TokioIo::new(socket), service).await });
            }
        });
        Ok(Self { endpoint, _serving: AbortOnDropHandle::new(serving) })
    }
}
