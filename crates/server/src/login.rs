//! Logging in with SCRAM-SHA-256 (RFC 5802 and RFC 7677).

use std::time::Duration;

use aggrow_value::{Result, codes, error};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::random;

codes! { pub LOGIN_FAILED = 18 }

pub const MECHANISM: &str = "SCRAM-SHA-256";

/// As MongoDB's default.
const ITERATIONS: u32 = 15_000;

/// Both slow down guessing.
const MAX_FAILURES: u32 = 3;
const PENALTY: Duration = Duration::from_millis(250);

/// What proves a password. The password itself is not kept.
pub struct Account {
    pub(crate) user: String,
    salt: [u8; 28],
    stored_key: [u8; 32],
    server_key: [u8; 32],
}

fn signed(key: &[u8], text: &str) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes any key");
    mac.chain_update(text).finalize().into_bytes().into()
}

impl Account {
    pub fn new(user: &str, password: &str) -> Result<Account, String> {
        let password = stringprep::saslprep(password)
            .ok()
            .filter(|password| !password.is_empty());
        let password =
            password.ok_or("the password is empty, or has a character that SCRAM forbids")?;
        let salt = random().map_err(|error| error.to_string())?;
        let salted =
            pbkdf2::pbkdf2_array::<Hmac<Sha256>, 32>(password.as_bytes(), &salt, ITERATIONS);
        let salted = salted.expect("HMAC takes any key");
        let stored_key = Sha256::digest(signed(&salted, "Client Key")).into();
        let server_key = signed(&salted, "Server Key");
        Ok(Account {
            user: user.to_owned(),
            salt,
            stored_key,
            server_key,
        })
    }
}

/// One connection's way to being logged in.
pub struct Login<'a> {
    /// `None` if anyone may read.
    account: Option<&'a Account>,
    challenge: Option<Challenge>,
    is_proven: bool,
    failures: u32,
}

struct Challenge {
    /// The messages so far, which both sides sign.
    transcript: String,
    /// What the client's last message must be, up to its proof.
    expected: String,
    /// A wrong user goes the same way as a wrong password, so that neither tells which it was.
    is_user: bool,
}

impl<'a> Login<'a> {
    pub fn new(account: Option<&'a Account>) -> Login<'a> {
        Login {
            account,
            challenge: None,
            is_proven: false,
            failures: 0,
        }
    }

    pub fn is_done(&self) -> bool {
        self.account.is_none() || self.is_proven
    }

    pub fn user(&self) -> Option<&str> {
        self.account
            .filter(|_| self.is_proven)
            .map(|account| &*account.user)
    }

    pub fn has_failed_too_often(&self) -> bool {
        self.failures >= MAX_FAILURES
    }

    fn judged<T>(&mut self, outcome: Option<T>) -> Result<T> {
        outcome.ok_or_else(|| {
            self.failures += 1;
            std::thread::sleep(PENALTY);
            match self.account {
                Some(_) => {
                    error!(
                        LOGIN_FAILED,
                        "the login failed; check the user and the password, and use {MECHANISM}"
                    )
                }
                None => error!(
                    LOGIN_FAILED,
                    "this server has no users; connect without one"
                ),
            }
        })
    }

    /// Answers the client's first message.
    pub fn start(&mut self, mechanism: &str, first: &[u8]) -> Result<String> {
        let own_nonce = BASE64_STANDARD.encode(random::<24>()?);
        let mut challenge = || {
            let account = self.account.filter(|_| mechanism == MECHANISM)?;
            let (header, bare) = str::from_utf8(first).ok()?.split_at_checked(3)?;
            let mut parts = bare.split(',');
            let user = parts.next()?.strip_prefix("n=")?;
            let nonce = parts.next()?.strip_prefix("r=")?;
            let reply = format!(
                "r={nonce}{own_nonce},s={},i={ITERATIONS}",
                BASE64_STANDARD.encode(account.salt)
            );
            self.challenge = matches!(header, "n,," | "y,,").then(|| Challenge {
                transcript: format!("{bare},{reply}"),
                expected: format!("c={},r={nonce}{own_nonce}", BASE64_STANDARD.encode(header)),
                is_user: user.replace("=2C", ",").replace("=3D", "=") == account.user,
            });
            self.challenge.as_ref().map(|_| reply)
        };
        let outcome = challenge();
        self.judged(outcome)
    }

    /// Checks the client's proof, and gives the server's. Old clients then send an empty message, and get one.
    pub fn proceed(&mut self, last: &[u8]) -> Result<String> {
        if self.is_proven && last.is_empty() {
            return Ok(String::new());
        }
        let mut verify = || {
            let account = self.account?;
            let Challenge {
                transcript,
                expected,
                is_user,
            } = self.challenge.take()?;
            let proof = str::from_utf8(last)
                .ok()?
                .strip_prefix(&expected)?
                .strip_prefix(",p=")?;
            let proof: [u8; 32] = BASE64_STANDARD.decode(proof).ok()?.try_into().ok()?;
            let transcript = format!("{transcript},{expected}");
            let signature = signed(&account.stored_key, &transcript);
            let client_key: [u8; 32] = std::array::from_fn(|at| proof[at] ^ signature[at]);
            let is_right =
                bool::from(Sha256::digest(client_key)[..].ct_eq(&account.stored_key)) & is_user;
            is_right.then(|| {
                format!(
                    "v={}",
                    BASE64_STANDARD.encode(signed(&account.server_key, &transcript))
                )
            })
        };
        let outcome = verify();
        self.judged(outcome).inspect(|_| self.is_proven = true)
    }
}
