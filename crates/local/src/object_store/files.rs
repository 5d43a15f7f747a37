//! `s3s-fs`, with three faults fixed. It never deletes the two metadata files that it keeps for each object.
//! Each listing walks down from the bucket's root, so listing every day's folder takes quadratic time. And it
//! reads an object 4 KB at a time, each on another thread, which takes longer than the query that asked for it.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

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

fn read(path: &Path, range: Option<dto::Range>) -> S3Result<dto::GetObjectOutput> {
    let mut file = File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => S3ErrorCode::NoSuchKey.into(),
        _ => S3Error::internal_error(error),
    })?;
    let size = file.metadata().map_err(S3Error::internal_error)?.len();
    let part = range.map(|range| range.check(size)).transpose()?;
    let std::ops::Range { start, end } = part.clone().unwrap_or(0..size);
    let mut bytes = vec![0; (end - start) as usize];
    file.seek(SeekFrom::Start(start))
        .and_then(|_| file.read_exact(&mut bytes))
        .map_err(S3Error::internal_error)?;
    Ok(dto::GetObjectOutput {
        content_length: Some(bytes.len() as i64),
        content_range: part.map(|_| format!("bytes {start}-{}/{size}", end - 1)),
        body: Some(s3s::Body::from(bytes).into()),
        ..Default::default()
    })
}

type Reply<T> = S3Result<S3Response<T>>;

#[async_trait::async_trait]
impl S3 for Files {
    async fn get_object(&self, request: S3Request<dto::GetObjectInput>) -> Reply<dto::GetObjectOutput> {
        let dto::GetObjectInput { bucket, key, range, .. } = request.input;
        let path = Path::new(&bucket).join(key);
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(S3ErrorCode::NoSuchKey.into());
        }
        let path = self.root.join(path);
        let read = tokio::task::spawn_blocking(move || read(&path, range));
        read.await.map_err(S3Error::internal_error)?.map(S3Response::new)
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
