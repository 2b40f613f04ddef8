//! The region, the endpoint and the retries, from the `AWS_` variables and the profile in `~/.aws`.

use std::collections::BTreeMap;
use std::time::Duration;

use aggrow_value::{Code, Result, ensure, error};
use aws_config::profile::{self, ProfileSet};
use aws_config::{BehaviorVersion, Region};
use aws_types::os_shim_internal::{Env, Fs};
use aws_types::service_config::ServiceConfigKey;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ClientConfigKey, RetryConfig};

use super::credentials::Keys;
use super::errors::{with_causes, worded};
use super::listing;

#[expect(deprecated, reason = "the library's own functions take this name")]
type ProfileFiles = profile::profile_file::ProfileFiles;

const DEFAULT_REGION: &str = "us-east-1";
const DEFAULT_ATTEMPTS: usize = 11;
/// The library's 30 seconds are too few for many ranges at once on a slow line.
const TIME_OF_AN_ATTEMPT: &str = "2m";

/// The variables that decide a connection. An empty one counts as not set.
#[derive(Clone, PartialEq)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn now() -> Variables {
        let texts = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let relevant = texts
            .filter(|(name, _)| name.starts_with("AWS_") || name == "HOME")
            .filter(|(_, value)| !value.is_empty());
        Variables(relevant.collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }

    /// Whether they settle how requests are signed, so that no profile is asked for keys.
    pub fn settle_keys(&self) -> bool {
        self.get("AWS_ACCESS_KEY_ID").is_some() || self.is_on("AWS_SKIP_SIGNATURE")
    }

    /// Those that object_store knows, such as `AWS_REQUEST_PAYER`.
    fn options(&self) -> impl Iterator<Item = (Key, &String)> {
        self.0
            .iter()
            .filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value)))
    }
}

pub struct Settings {
    pub variables: Variables,
    pub profiles: ProfileSet,
    /// Those that the profiles come from.
    files: ProfileFiles,
}

impl Settings {
    /// A malformed credentials file is passed over if its keys are not needed. A malformed config file never is, since
    /// it may name another server than Amazon's.
    pub async fn load(variables: Variables) -> Result<Settings> {
        match Settings::from_files(variables.clone(), ProfileFiles::default()).await {
            Err(_) if variables.settle_keys() => {
                let config = ProfileFiles::builder().include_default_config_file(true);
                Settings::from_files(variables, config.build()).await
            }
            loaded => loaded,
        }
    }

    async fn from_files(variables: Variables, files: ProfileFiles) -> Result<Settings> {
        let name = variables.get("AWS_PROFILE").unwrap_or("default").to_owned();
        let profiles = profile::load(&Fs::real(), &Env::real(), &files, Some(name.into()))
            .await
            .map_err(|cause| error!(Code::BAD_VALUE, "{}", with_causes(&cause)))?;
        Ok(Settings {
            variables,
            profiles,
            files,
        })
    }

    /// It is never asked of the instance.
    pub fn region(&self) -> Region {
        let name = self
            .variables
            .get("AWS_REGION")
            .or(self.variables.get("AWS_DEFAULT_REGION"))
            .or(self.profiles.get("region"))
            .unwrap_or(DEFAULT_REGION);
        Region::new(name.to_owned())
    }

    /// `None` for Amazon's own.
    async fn endpoint(&self) -> Option<String> {
        let shared = aws_config::defaults(BehaviorVersion::latest())
            .profile_name(self.profiles.selected_profile())
            .profile_files(self.files.clone())
            .region(self.region())
            .retry_config(aws_config::retry::RetryConfig::disabled())
            .no_credentials()
            .load()
            .await;
        let key = ServiceConfigKey::builder()
            .service_id("S3")
            .env("AWS_ENDPOINT_URL")
            .profile("endpoint_url")
            .build()
            .expect("the key has all its parts");
        let for_s3 = shared
            .service_config()
            .and_then(|services| services.load_config(key));
        let candidates = [
            for_s3.as_deref(),
            shared.endpoint_url(),
            self.variables.get("AWS_ENDPOINT"),
        ];
        candidates
            .into_iter()
            .flatten()
            .find(|url| !url.is_empty())
            .map(str::to_owned)
    }

    fn retries(&self) -> Result<RetryConfig> {
        let given = self
            .variables
            .get("AWS_MAX_ATTEMPTS")
            .or(self.profiles.get("max_attempts"));
        let attempts = given.map_or(Some(DEFAULT_ATTEMPTS), |text| text.parse().ok());
        let max_retries = attempts.and_then(|attempts| attempts.checked_sub(1));
        let rule = "AWS_MAX_ATTEMPTS, or a profile's max_attempts, is a positive number";
        Ok(RetryConfig {
            max_retries: max_retries.ok_or_else(|| error!(Code::BAD_VALUE, "{rule}"))?,
            // By default the library gives up after three minutes, however many attempts are left.
            retry_timeout: Duration::MAX,
            ..RetryConfig::default()
        })
    }

    pub async fn store(&self, bucket: &str) -> Result<AmazonS3> {
        let mut builder = AmazonS3Builder::new()
            .with_config(Key::Client(ClientConfigKey::Timeout), TIME_OF_AN_ATTEMPT);
        if let Some(url) = self.endpoint().await {
            let is_plain = url.starts_with("http://");
            ensure!(
                is_plain || url.starts_with("https://"),
                Code::BAD_VALUE,
                "AWS_ENDPOINT_URL, or a profile's endpoint_url, starts with https:// or http://"
            );
            builder = builder.with_endpoint(url).with_allow_http(is_plain);
        }
        for (key, value) in self.variables.options() {
            if !matches!(key, Key::Endpoint | Key::S3Endpoint) {
                builder = builder.with_config(key, value);
            }
        }
        // Given the keys, object_store does not look for them by its own rules, which end at the instance.
        builder
            .with_credentials(Keys::provider(self)?)
            .with_http_connector(listing::Connector)
            .with_bucket_name(bucket)
            .with_region(self.region().to_string())
            .with_retry(self.retries()?)
            .build()
            .map_err(worded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_number_of_attempts_ends_the_retries() {
        let settings = Settings {
            variables: Variables(BTreeMap::new()),
            profiles: ProfileSet::default(),
            files: ProfileFiles::default(),
        };
        let retries = settings.retries().unwrap();
        assert_eq!(retries.max_retries, 10);
        assert!(retries.retry_timeout > Duration::from_secs(24 * 60 * 60));
    }
}
