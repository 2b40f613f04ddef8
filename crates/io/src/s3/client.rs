//! S3 through the object_store crate, whose requests run on threads of their own while ours wait.

use std::collections::{HashMap, VecDeque};
use std::error::Error as _;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use aggrow_value::{Code, Error, Result, ensure, error};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{
    ClientConfigKey, GetOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    RetryConfig,
};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

use super::{Bucket, Download, Upload};
use crate::input::Stamp;

/// An upload has at most 10,000 parts, so their size doubles after each thousand.
const FIRST_PART_BYTES: usize = 8 << 20;
const PARTS_OF_A_SIZE: usize = 1000;
const PARTS_UNDER_WAY: usize = 4;

type Variables = Vec<(String, String)>;

/// A process's threads, and its connections for each bucket and its settings. A forked process has none of them.
struct Connections {
    process: u32,
    runtime: Runtime,
    clients: HashMap<String, (Variables, Arc<Client>)>,
}

static CONNECTIONS: Mutex<Option<Connections>> = Mutex::new(None);

pub fn connect(bucket: &str) -> Result<Arc<dyn Bucket>> {
    let mut all = CONNECTIONS.lock().unwrap_or_else(PoisonError::into_inner);
    std::mem::forget(all.take_if(|all| all.process != std::process::id()));
    let Connections {
        runtime, clients, ..
    } = match &mut *all {
        Some(all) => all,
        None => {
            let threads =
                std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
            let runtime = Builder::new_multi_thread()
                .worker_threads(threads)
                .enable_all()
                .build();
            let runtime = runtime.map_err(|cause| {
                error!(
                    Code::FILE_STREAM_FAILED,
                    "cannot start the threads: {cause}"
                )
            })?;
            all.insert(Connections {
                process: std::process::id(),
                runtime,
                clients: HashMap::new(),
            })
        }
    };
    let texts = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let variables: Variables = texts
        .filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty())
        .collect();
    if clients
        .get(bucket)
        .is_none_or(|(used, _)| *used != variables)
    {
        let client = Client {
            store: store(bucket, &variables)?,
            runtime: runtime.handle().clone(),
        };
        clients.insert(bucket.to_owned(), (variables, Arc::new(client)));
    }
    Ok(clients[bucket].1.clone())
}

fn store(bucket: &str, variables: &Variables) -> Result<AmazonS3> {
    let get = |name: &str| {
        variables
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, value)| value.as_str())
    };
    let is_on =
        |name| get(name).is_some_and(|value| ["true", "1"].contains(&&*value.to_ascii_lowercase()));
    let has_keys = is_on("AWS_SKIP_SIGNATURE")
        || [
            "ACCESS_KEY_ID",
            "WEB_IDENTITY_TOKEN_FILE",
            "CONTAINER_CREDENTIALS_RELATIVE_URI",
            "CONTAINER_CREDENTIALS_FULL_URI",
        ]
        .iter()
        .any(|name| get(&format!("AWS_{name}")).is_some());
    let advice = "`aws configure export-credentials --format env` prints its keys as variables";
    ensure!(
        has_keys || get("AWS_PROFILE").is_none(),
        Code::NOT_IMPLEMENTED,
        "aggrow does not read AWS_PROFILE; {advice}"
    );
    ensure!(
        has_keys || !is_on("AWS_EC2_METADATA_DISABLED"),
        Code::UNAUTHORIZED,
        "{NO_KEYS}"
    );

    let endpoint = get("AWS_ENDPOINT_URL_S3")
        .or(get("AWS_ENDPOINT_URL"))
        .or(get("AWS_ENDPOINT"));
    let is_plain = endpoint.is_some_and(|url| url.starts_with("http://"));
    let is_url = is_plain || endpoint.is_none_or(|url| url.starts_with("https://"));
    ensure!(
        is_url,
        Code::BAD_VALUE,
        "AWS_ENDPOINT_URL starts with https:// or http://"
    );
    let mut retry = RetryConfig::default();
    if let Some(attempts) = get("AWS_MAX_ATTEMPTS") {
        let retries = attempts
            .parse()
            .ok()
            .and_then(|attempts: usize| attempts.checked_sub(1));
        retry.max_retries = retries
            .ok_or_else(|| error!(Code::BAD_VALUE, "AWS_MAX_ATTEMPTS is a positive number"))?;
    }
    // The library's 30 seconds are too few for many ranges at once on a slow line.
    let defaults = AmazonS3Builder::new()
        .with_allow_http(is_plain)
        .with_config(Key::Client(ClientConfigKey::Timeout), "2m");
    let settings = variables
        .iter()
        .filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value)));
    let builder = settings.fold(defaults, |builder, (key, value)| {
        builder.with_config(key, value)
    });
    builder
        .with_bucket_name(bucket)
        .with_retry(retry)
        .build()
        .map_err(worded)
}

const NO_KEYS: &str = "there are no keys for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket";

/// Of a server's answer only the code and the message are shown, since the rest may repeat a token.
fn worded(cause: object_store::Error) -> Error {
    let text = cause.to_string();
    let element = |name| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let said =
        element("Code").map(|code| format!("{code}: {}", element("Message").unwrap_or_default()));
    if element("Code") == Some("NoSuchBucket") {
        error!(Code::NO_SUCH_PATH, "there is no such bucket")
    } else if text.contains("/latest/api/token") {
        error!(Code::UNAUTHORIZED, "{NO_KEYS}")
    } else if text.contains("status code: 403") || text.contains("status code: 401") {
        error!(
            Code::UNAUTHORIZED,
            "S3 has refused the keys ({})",
            said.as_deref().unwrap_or("access is denied")
        )
    } else if element("Code") == Some("PermanentRedirect")
        || text.contains("redirect without LOCATION")
    {
        error!(
            Code::FILE_STREAM_FAILED,
            "the bucket is in another region; name it in AWS_REGION"
        )
    } else {
        let root = std::iter::successors(cause.source(), |&inner| inner.source())
            .last()
            .map(ToString::to_string);
        let root = root
            .filter(|root| !text.contains(root))
            .map(|root| format!(": {root}"));
        error!(
            Code::FILE_STREAM_FAILED,
            "{}",
            said.unwrap_or_else(|| text.clone() + &root.unwrap_or_default())
        )
    }
}

fn changed() -> Error {
    error!(
        Code::FILE_STREAM_FAILED,
        "the object was changed or removed while it was read"
    )
}

/// The library would drop a slash at either end, and so mean another object.
fn path(key: &str) -> Result<Path> {
    let rule = "a key has no part that is empty, . or .., and no control character";
    Path::parse(key)
        .ok()
        .filter(|path| path.as_ref() == key && !key.is_empty())
        .ok_or_else(|| error!(Code::BAD_VALUE, "{rule}"))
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
}

/// A request that is under way, until this is dropped.
struct Pending<T>(mpsc::Receiver<Result<T>>, AbortHandle);

impl<T: Send + 'static> Pending<T> {
    fn new(
        runtime: &Handle,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        Pending(
            receiver,
            runtime
                .spawn(async move { _ = sender.send(request.await) })
                .abort_handle(),
        )
    }

    /// The library panics on settings that make no valid request.
    fn wait(self) -> Result<T> {
        self.0
            .recv()
            .map_err(|_| error!(Code::BAD_VALUE, "the AWS variables make no valid request"))?
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.1.abort();
    }
}

impl Client {
    fn start<T: Send + 'static, F>(&self, request: impl FnOnce(AmazonS3) -> F) -> Pending<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Pending::new(&self.runtime, request(self.store.clone()))
    }
}

impl Bucket for Client {
    fn stamp(&self, key: &str) -> Result<Option<Stamp>> {
        let path = path(key)?;
        self.start(async move |store| match store.head(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(stamp_of).map(Some).map_err(worded),
        })
        .wait()
    }

    fn list(&self, start: &str) -> Result<Vec<(String, Stamp)>> {
        let start = start.to_owned();
        self.start(async move |store| {
            let (mut all, mut page_token) = (Vec::new(), None);
            loop {
                let options = PaginatedListOptions {
                    page_token,
                    ..PaginatedListOptions::default()
                };
                let page = store
                    .list_paginated(Some(&start), options)
                    .await
                    .map_err(worded)?;
                all.extend(
                    page.result
                        .objects
                        .into_iter()
                        .map(|object| (object.location.to_string(), stamp_of(object))),
                );
                page_token = page.page_token;
                if page_token.is_none() {
                    return Ok(all);
                }
            }
        })
        .wait()
    }

    fn get(&self, key: &str, stamp: &Stamp, range: Range<u64>) -> Download {
        let (path, Stamp { len, tag }) = (path(key), stamp.clone());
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
        self.under_way.drain(..).for_each(|part| _ = part.wait());
        if let Some(mut upload) = self.upload.take() {
            _ = Pending::new(&self.runtime, async move {
                upload.abort().await.map_err(worded)
            })
            .wait();
        }
    }
}
