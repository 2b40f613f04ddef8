//! Listings with each key as S3 has it.
//!
//! object_store turns keys into paths of its own. One key such as `logs//a` then fails the whole page, and the folder
//! marker `logs/` becomes an object `logs`. So the library signs, sends and retries the request, and the answer is
//! set aside before it can parse it.

use aggrow_value::{Code, Result, error};
use async_trait::async_trait;
use bytes::Bytes;
use object_store::ClientOptions;
use object_store::aws::AmazonS3;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use serde::Deserialize;

use super::errors::worded;
use crate::input::Stamp;

/// What the library gets in place of a page.
const EMPTY_PAGE: &[u8] = b"<ListBucketResult/>";

/// Marks a request whose answer is to be set aside.
#[derive(Clone)]
struct WantsXml;

#[derive(Clone)]
struct Xml(Bytes);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<Entry>,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    key: String,
    size: u64,
    e_tag: Option<String>,
}

/// Every object whose key starts so. The store has been built with [`Connector`].
pub async fn list(store: &AmazonS3, start: &str) -> Result<Vec<(String, Stamp)>> {
    let mut all = Vec::new();
    let mut page_token = None;
    loop {
        let page = page(store, start, page_token).await?;
        for entry in page.contents {
            let stamp = Stamp {
                len: entry.size,
                tag: entry.e_tag,
            };
            all.push((entry.key, stamp));
        }
        // Some servers end with an empty token.
        page_token = page
            .next_continuation_token
            .filter(|token| !token.is_empty());
        if page_token.is_none() {
            return Ok(all);
        }
    }
}

async fn page(store: &AmazonS3, start: &str, page_token: Option<String>) -> Result<Page> {
    let mut options = PaginatedListOptions {
        page_token,
        ..PaginatedListOptions::default()
    };
    options.extensions.insert(WantsXml);
    let answer = store.list_paginated(Some(start), options).await;
    let extensions = answer.map_err(worded)?.result.extensions;
    let Xml(xml) = extensions.get().expect("the connector has set it aside");
    quick_xml::de::from_reader(&xml[..])
        .map_err(|cause| error!(Code::FILE_STREAM_FAILED, "invalid listing: {cause}"))
}

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Service(client)))
    }
}

#[derive(Debug)]
struct Service(HttpClient);

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let wants_xml = request.extensions().get::<WantsXml>().is_some();
        let response = self.0.execute(request).await?;
        if !wants_xml || !response.status().is_success() {
            return Ok(response);
        }
        let (mut parts, body) = response.into_parts();
        parts.extensions.insert(Xml(body.bytes().await?));
        let body = Bytes::from_static(EMPTY_PAGE);
        Ok(HttpResponse::from_parts(parts, body.into()))
    }
}
