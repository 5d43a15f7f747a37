//! The file store keeps two metadata files for each object, beside the buckets, and never deletes them.

use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use s3s::access::S3Access;
use s3s::dto::{DeleteObjectInput, DeleteObjectsInput};
use s3s::{S3Error, S3Request, S3Result};

pub(super) struct MetadataFiles {
    pub root: PathBuf,
}

impl MetadataFiles {
    /// Deletes the files whose object is gone, which a data folder of version 0.1 has.
    pub fn delete_orphans(&self) -> Result<()> {
        for entry in self.root.read_dir()? {
            let file = entry?.path();
            if self.object_of(&file).is_some_and(|object| !object.exists()) {
                std::fs::remove_file(file)?;
            }
        }
        Ok(())
    }

    fn object_of(&self, file: &Path) -> Option<PathBuf> {
        let decode = |name: &str| String::from_utf8(URL_SAFE_NO_PAD.decode(name).ok()?).ok();
        let (bucket, rest) = file.file_name()?.to_str()?.strip_prefix(".bucket-")?.split_once(".object-")?;
        Some(self.root.join(decode(bucket)?).join(decode(rest.split_once('.')?.0)?))
    }

    async fn delete(&self, bucket: &str, key: &str) -> S3Result<()> {
        let [bucket, key] = [bucket, key].map(|name| URL_SAFE_NO_PAD.encode(name));
        for kind in ["metadata", "internal"] {
            let file = self.root.join(format!(".bucket-{bucket}.object-{key}.{kind}.json"));
            match tokio::fs::remove_file(file).await {
                // A name that is too long to exist has no file either.
                Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) => {
                    return Err(S3Error::internal_error(error));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// These hooks run just before the delete itself. An object without its metadata still reads.
#[async_trait::async_trait]
impl S3Access for MetadataFiles {
    async fn delete_object(&self, request: &mut S3Request<DeleteObjectInput>) -> S3Result<()> {
        self.delete(&request.input.bucket, &request.input.key).await
    }

    async fn delete_objects(&self, request: &mut S3Request<DeleteObjectsInput>) -> S3Result<()> {
        for object in &request.input.delete.objects {
            self.delete(&request.input.bucket, &object.key).await?;
        }
        Ok(())
    }
}
