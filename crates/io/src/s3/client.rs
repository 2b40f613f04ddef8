//! S3 through the object_store crate, whose requests run on threads of their own while ours wait.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use aggrow_value::{Code, Error, Result, error};
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{GetOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::Handle;

use super::errors::worded;
use super::settings::{Settings, Variables};
use super::{Bucket, Download, ODD_PART, Upload, listing};
use crate::input::Stamp;
use crate::network::{Pending, PerProcess, runtime};

/// An upload has at most 10,000 parts, so their size doubles after each thousand.
const FIRST_PART_BYTES: usize = 8 << 20;
const PARTS_OF_A_SIZE: usize = 1000;
const PARTS_UNDER_WAY: usize = 4;

/// For each bucket, with its settings.
static CLIENTS: PerProcess<HashMap<String, Arc<Client>>> = PerProcess::new();

pub fn connect(bucket: &str) -> Result<Arc<dyn Bucket>> {
    let variables = Variables::now();
    let current = |clients: &mut HashMap<String, Arc<Client>>| {
        let is_current = |client: &&Arc<Client>| {
            client.variables == variables && !client.has_failed.load(Relaxed)
        };
        if let Some(client) = clients.get(bucket).filter(is_current) {
            return Ok(client.clone());
        }
        let client = Arc::new(Client::new(bucket, variables, &runtime()?)?);
        clients.insert(bucket.to_owned(), client.clone());
        Ok(client)
    };
    Ok(CLIENTS.with(|| Ok(HashMap::new()), current)?)
}

fn changed() -> Error {
    error!(
        Code::FILE_STREAM_FAILED,
        "the object was changed or removed while it was read"
    )
}

/// The library would drop a slash at either end, and so mean another object.
fn path(key: &str) -> Result<Path> {
    let refusal = || {
        error!(
            Code::BAD_VALUE,
            "cannot use {:?}: a key has no part that is empty, . or .., and no control character",
            key.replace(ODD_PART, "")
        )
    };
    Path::parse(key)
        .ok()
        .filter(|path| path.as_ref() == key && !key.is_empty())
        .ok_or_else(refusal)
}

fn stamp_of(object: ObjectMeta) -> Stamp {
    Stamp {
        len: object.size,
        tag: object.e_tag,
    }
}

struct Client {
    store: AmazonS3,
    runtime: Handle,
    variables: Variables,
    /// The next query then reads the profile again, whose keys the user may have renewed.
    has_failed: Arc<AtomicBool>,
}

impl Client {
    fn new(bucket: &str, variables: Variables, runtime: &Handle) -> Result<Client> {
        let settings = Settings::load(variables.clone());
        let bucket = bucket.to_owned();
        let store = Pending::new(runtime, async move { settings.await?.store(&bucket).await });
        Ok(Client {
            store: store.wait()?,
            runtime: runtime.clone(),
            variables,
            has_failed: Arc::default(),
        })
    }

    fn start<T: Send + 'static, F>(&self, request: impl FnOnce(AmazonS3) -> F) -> Pending<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let request = request(self.store.clone());
        let has_failed = self.has_failed.clone();
        Pending::new(&self.runtime, async move {
            request
                .await
                .inspect_err(|_| has_failed.store(true, Relaxed))
        })
    }
}

impl Bucket for Client {
    fn stamp(&self, key: &str) -> Result<Option<Stamp>> {
        let path = path(key)?;
        let store = self.store.clone();
        let answer = Pending::new(&self.runtime, async move {
            match store.head(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                other => other.map(stamp_of).map(Some).map_err(worded),
            }
        });
        // A refusal is routine here: to keys that may not list, S3 says so of any object that is not there.
        answer.wait().inspect_err(|error| {
            if error.code() != Code::UNAUTHORIZED {
                self.has_failed.store(true, Relaxed);
            }
        })
    }

    fn list(&self, start: &str) -> Result<Vec<(String, Stamp)>> {
        let start = start.to_owned();
        self.start(async move |store| listing::list(&store, &start).await)
            .wait()
    }

    fn get(&self, key: &str, stamp: &Stamp, range: Range<u64>) -> Download {
        let path = path(key);
        let Stamp { len, tag } = stamp.clone();
        let pending = self.start(async move |store| {
            let failed = |cause| match cause {
                object_store::Error::Precondition { .. } | object_store::Error::NotFound { .. } => {
                    changed()
                }
                other => worded(other),
            };
            let options = GetOptions {
                if_match: tag.clone(),
                range: Some(range.into()),
                ..GetOptions::default()
            };
            let answer = store.get_opts(&path?, options).await.map_err(failed)?;
            // Not every server heeds the condition.
            let tags = tag.iter().zip(&answer.meta.e_tag);
            if answer.meta.size != len
                || tags
                    .into_iter()
                    .any(|(a, b)| a.trim_matches('"') != b.trim_matches('"'))
            {
                return Err(changed());
            }
            answer.bytes().await.map_err(failed)
        });
        Box::new(|| pending.wait())
    }

    fn upload(&self, key: &str) -> Result<Box<dyn Upload>> {
        let path = path(key)?;
        let upload = self
            .start(async move |store| store.put_multipart(&path).await.map_err(worded))
            .wait()?;
        let (held, under_way, parts) = Default::default();
        Ok(Box::new(Multipart {
            upload: Some(upload),
            held,
            under_way,
            parts,
            runtime: self.runtime.clone(),
        }))
    }

    fn delete(&self, key: &str) -> Result<()> {
        let path = path(key)?;
        self.start(async move |store| store.delete(&path).await.map_err(worded))
            .wait()
    }
}

struct Multipart {
    /// `None` once it has been completed.
    upload: Option<Box<dyn MultipartUpload>>,
    held: Vec<u8>,
    under_way: VecDeque<Pending<()>>,
    parts: usize,
    runtime: Handle,
}

impl Multipart {
    /// Sends what is held, and waits until no more than `most` parts are under way.
    fn send(&mut self, most: usize) -> io::Result<()> {
        if let Some(upload) = self.upload.as_mut().filter(|_| !self.held.is_empty()) {
            let part = upload.put_part(std::mem::take(&mut self.held).into());
            self.under_way.push_back(Pending::new(&self.runtime, async {
                part.await.map_err(worded)
            }));
            self.parts += 1;
        }
        let oldest = self.under_way.len().saturating_sub(most);
        self.under_way
            .drain(..oldest)
            .try_for_each(Pending::wait)
            .map_err(io::Error::other)
    }
}

impl Write for Multipart {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let size = FIRST_PART_BYTES << (self.parts / PARTS_OF_A_SIZE);
        let taken = bytes.len().min(size - self.held.len());
        self.held.extend_from_slice(&bytes[..taken]);
        if self.held.len() == size {
            self.send(PARTS_UNDER_WAY).map(|()| taken)
        } else {
            Ok(taken)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Multipart {
    fn commit(mut self: Box<Self>) -> io::Result<()> {
        self.send(0)?;
        let mut upload = self.upload.take().expect("it is committed once");
        let complete = async move { Ok((upload.complete().await, upload)) };
        let (outcome, upload) = Pending::new(&self.runtime, complete)
            .wait()
            .map_err(io::Error::other)?;
        self.upload = outcome.is_err().then_some(upload);
        outcome
            .map(drop)
            .map_err(|cause| io::Error::other(worded(cause)))
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        // A part that arrived after the abort would stay in the bucket, unseen.
        for part in self.under_way.drain(..) {
            _ = part.wait();
        }
        if let Some(mut upload) = self.upload.take() {
            _ = Pending::new(&self.runtime, async move {
                upload.abort().await.map_err(worded)
            })
            .wait();
        }
    }
}
