//! `s3s-fs`, with two faults fixed. It never deletes the two metadata files that it keeps for each object. And
//! each listing walks down from the bucket's root, so listing every day's folder takes quadratic time.

use std::io::ErrorKind;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use s3s::{S3, S3Error, S3ErrorCode, S3Request, S3Response, S3Result, dto};

pub(super) struct Files {
    pub root: PathBuf,
    pub inner: s3s_fs::FileSystem,
}

impl Files {
    /// It goes just before the object, which still reads without it.
    async fn delete_metadata(&self, bucket: &str, key: &str) -> S3Result<()> {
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

type Reply<T> = S3Result<S3Response<T>>;

#[async_trait::async_trait]
impl S3 for Files {
    async fn get_object(&self, request: S3Request<dto::GetObjectInput>) -> Reply<dto::GetObjectOutput> {
        self.inner.get_object(request).await
    }

    async fn put_object(&self, request: S3Request<dto::PutObjectInput>) -> Reply<dto::PutObjectOutput> {
        self.inner.put_object(request).await
    }

    async fn delete_objects(
        &self,
        request: S3Request<dto::DeleteObjectsInput>,
    ) -> Reply<dto::DeleteObjectsOutput> {
        for object in &request.input.delete.objects {
            self.delete_metadata(&request.input.bucket, &object.key).await?;
        }
        self.inner.delete_objects(request).await
    }

    /// The first page of one folder is listed as if that folder were a bucket.
    async fn list_objects_v2(
        &self,
        mut request: S3Request<dto::ListObjectsV2Input>,
    ) -> Reply<dto::ListObjectsV2Output> {
        let input = &mut request.input;
        let is_first = input.continuation_token.is_none() && input.start_after.is_none();
        let Some(folder) = input.prefix.take_if(|prefix| is_first && prefix.ends_with('/')) else {
            return self.inner.list_objects_v2(request).await;
        };
        input.bucket = format!("{}/{folder}", input.bucket);
        let mut page = match self.inner.list_objects_v2(request).await {
            Err(error) if *error.code() == S3ErrorCode::NoSuchBucket => Default::default(),
            page => page?.output,
        };
        let keys = page.contents.iter_mut().flatten().map(|object| &mut object.key);
        let folders = page.common_prefixes.iter_mut().flatten().map(|inner| &mut inner.prefix);
        let relative = keys.chain(folders).chain([&mut page.next_continuation_token]);
        relative.flatten().for_each(|key| key.insert_str(0, &folder));
        Ok(S3Response::new(page))
    }
}
