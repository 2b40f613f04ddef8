//! What went wrong in S3, in words that name the cause.

use std::error::Error as StdError;

use aggrow_value::{Code, Error, error};

/// S3's codes for keys that are wrong or out of date, as opposed to keys that lack a right.
const BAD_KEYS: [&str; 5] = [
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidToken",
    "SignatureDoesNotMatch",
    "TokenRefreshRequired",
];

/// The error itself, and then what led to it.
fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&inner| inner.source())
}

/// An error's text, and that of each cause that it does not quote, on one line.
pub fn with_causes(error: &(dyn StdError + 'static)) -> String {
    let mut text = error.to_string();
    for cause in causes(error).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Of a server's answer only the code and the message are shown, since the rest may repeat a token.
pub fn worded(cause: object_store::Error) -> Error {
    if let Some(own) = causes(&cause).find_map(|inner| inner.downcast_ref::<Error>()) {
        return own.clone();
    }
    let text = with_causes(&cause);
    let element = |name| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let code = element("Code").unwrap_or_default();
    let said =
        element("Code").map(|code| format!("{code}: {}", element("Message").unwrap_or_default()));
    let detail = said.as_ref().map(|said| format!(" ({said})"));
    let detail = detail.unwrap_or_default();
    let is_forbidden = text.contains("status code: 403") || text.contains("status code: 401");
    match code {
        "NoSuchBucket" => error!(Code::NO_SUCH_PATH, "there is no such bucket"),
        // This and the next come with status 403.
        "InvalidObjectState" => error!(
            Code::FILE_STREAM_FAILED,
            "the object is archived, and must be restored before it can be read{detail}"
        ),
        "RequestTimeTooSkewed" => error!(
            Code::FILE_STREAM_FAILED,
            "this machine's clock is too far from that of S3{detail}"
        ),
        _ if BAD_KEYS.contains(&code) => {
            error!(Code::UNAUTHORIZED, "S3 has refused the keys{detail}")
        }
        _ if is_forbidden => error!(Code::UNAUTHORIZED, "S3 has denied access{detail}"),
        // The answer to HEAD has no body that could say more.
        _ if text.contains("performing HEAD") && text.contains("status code: 400") => error!(
            Code::UNAUTHORIZED,
            "S3 has refused the request; the keys may have expired"
        ),
        _ if code == "PermanentRedirect" || text.contains("redirect without LOCATION") => error!(
            Code::FILE_STREAM_FAILED,
            "the bucket is in another region; name it in AWS_REGION"
        ),
        _ => Error::new(
            Code::FILE_STREAM_FAILED,
            said.unwrap_or_else(|| without_retry_limits(text)),
        ),
    }
}

/// The library tells its own settings after the number of retries, among them a time limit that is never reached.
fn without_retry_limits(mut text: String) -> String {
    while let Some(start) = text.find(", max_retries: ")
        && let Some(len) = text[start..].find(" - ")
    {
        text.replace_range(start..start + len + " -".len(), ":");
    }
    text
}
