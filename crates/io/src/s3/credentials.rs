//! The keys that sign requests. AWS's own library finds them, so that they are those of its other tools.

use std::sync::Arc;
use std::time::SystemTime;

use aggrow_value::{Code, Error, Result, ensure, error};
use async_trait::async_trait;
use aws_config::BehaviorVersion;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::imds;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_credential_types::Credentials;
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use tokio::sync::Mutex;

use super::errors::with_causes;
use super::settings::{Settings, Variables};

/// What a profile's `credential_source` calls the instance service.
const INSTANCE: &str = "Ec2InstanceMetadata";

#[derive(Debug)]
pub struct Keys {
    chain: CredentialsProviderChain,
    /// A failure is kept too, so that the requests that wait do not each ask again. The library tells its cause only once.
    held: Mutex<Option<Result<Held>>>,
}

#[derive(Debug)]
struct Held {
    found: Credentials,
    /// Halfway to their expiry, if they have one.
    renewal: Option<SystemTime>,
}

impl Held {
    fn new(found: Credentials) -> Held {
        let now = SystemTime::now();
        let halfway = |expiry: SystemTime| now + expiry.duration_since(now).unwrap_or_default() / 2;
        Held {
            renewal: found.expiry().map(halfway),
            found,
        }
    }
}

fn has_come(time: Option<SystemTime>) -> bool {
    time.is_some_and(|time| time <= SystemTime::now())
}

impl Keys {
    /// It asks no one until a request is signed.
    pub fn provider(settings: &Settings) -> Result<AwsCredentialProvider> {
        check_intent(settings)?;
        let config = ProviderConfig::without_region()
            .with_region(Some(settings.region()))
            .with_behavior_version(Some(BehaviorVersion::latest()));
        let instance = instance(&settings.variables, &config)?;
        let variables = EnvironmentVariableCredentialsProvider::new();
        let profile = ProfileFileCredentialsProvider::builder()
            .configure(&config)
            .profile_name(settings.profiles.selected_profile())
            .with_custom_provider(INSTANCE, instance.clone());
        let web_identity = WebIdentityTokenCredentialsProvider::builder().configure(&config);
        let container = EcsCredentialsProvider::builder().configure(&config);
        let mut chain = CredentialsProviderChain::first_try("Environment", variables)
            .or_else("Profile", profile.build());
        if settings.profiles.get("role_arn").is_some() {
            // The library takes a role whose source is missing for no profile at all, and would go on as someone else.
            let reason =
                "the profile has a role_arn, but its source_profile is missing or has no keys";
            let refusal =
                move || async move { Err(CredentialsError::invalid_configuration(reason)) };
            chain = chain.or_else("ProfileWithoutSource", provide_credentials_fn(refusal));
        }
        let chain = chain
            .or_else("WebIdentityToken", web_identity.build())
            .or_else("EcsContainer", container.build())
            .or_else(INSTANCE, instance);
        Ok(Arc::new(Keys {
            chain,
            held: Mutex::default(),
        }))
    }

    async fn fetch(&self) -> Result<Held> {
        let found = self.chain.provide_credentials().await;
        found.map(Held::new).map_err(worded)
    }

    async fn current(&self) -> Result<AwsCredential> {
        let mut held = self.held.lock().await;
        let latest = match held.take() {
            None => self.fetch().await,
            Some(Ok(old)) if has_come(old.renewal) => match self.fetch().await {
                // While the old keys work, a renewal may fail and be tried again.
                Err(_) if !has_come(old.found.expiry()) => Ok(Held::new(old.found)),
                renewed => renewed,
            },
            Some(unchanged) => unchanged,
        };
        let Held { found, .. } = held.insert(latest).as_ref().map_err(Error::clone)?;
        Ok(AwsCredential {
            key_id: found.access_key_id().to_owned(),
            secret_key: found.secret_access_key().to_owned(),
            token: found.session_token().map(str::to_owned),
        })
    }
}

#[async_trait]
impl CredentialProvider for Keys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let wrapped = |error| object_store::Error::Generic {
            store: "S3",
            source: Box::new(error),
        };
        self.current().await.map(Arc::new).map_err(wrapped)
    }
}

/// The chain would pass over half a pair of keys or a mistyped profile, and go on as someone else.
fn check_intent(settings: &Settings) -> Result<()> {
    let Settings {
        variables,
        profiles,
        ..
    } = settings;
    let has_id = variables.get("AWS_ACCESS_KEY_ID").is_some();
    let has_secret = variables.get("AWS_SECRET_ACCESS_KEY").is_some();
    ensure!(
        has_id == has_secret,
        Code::BAD_VALUE,
        "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither"
    );
    let name = profiles.selected_profile();
    let is_needed = !variables.settle_keys() && name != "default";
    let mut known: Vec<&str> = profiles.profiles().collect();
    known.sort_unstable();
    ensure!(
        !is_needed || known.contains(&name),
        Code::BAD_VALUE,
        "AWS_PROFILE names {name:?}, but the profiles are [{}]",
        known.join(", ")
    );
    Ok(())
}

/// The only way to the instance service, for the chain and for profiles alike.
fn instance(variables: &Variables, config: &ProviderConfig) -> Result<SharedCredentialsProvider> {
    if variables.is_on("AWS_EC2_METADATA_DISABLED") {
        let reason = "AWS_EC2_METADATA_DISABLED forbids asking the instance";
        let refusal = move || async move { Err(CredentialsError::not_loaded(reason)) };
        return Ok(SharedCredentialsProvider::new(provide_credentials_fn(
            refusal,
        )));
    }
    let mut client = imds::Client::builder().configure(config);
    // This is object_store's name for it. The library reads AWS's own.
    if let Some(url) = variables.get("AWS_METADATA_ENDPOINT") {
        client = client
            .endpoint(url)
            .map_err(|cause| error!(Code::BAD_VALUE, "AWS_METADATA_ENDPOINT: {cause}"))?;
    }
    let provider = ImdsCredentialsProvider::builder()
        .configure(config)
        .imds_client(client.build());
    Ok(SharedCredentialsProvider::new(provider.build()))
}

fn worded(cause: CredentialsError) -> Error {
    match cause {
        CredentialsError::CredentialsNotLoaded(_) => error!(
            Code::UNAUTHORIZED,
            "there are no keys for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, \
             or AWS_SKIP_SIGNATURE=true for a public bucket"
        ),
        _ => error!(
            Code::UNAUTHORIZED,
            "cannot get the keys for S3: {}",
            with_causes(&cause)
        ),
    }
}
