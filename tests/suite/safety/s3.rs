//! AWS's rules, against one mock on loopback that is S3, STS, and the services of the instance and the container.
//!
//! It has what a real server cannot be made to do. `python/tests` has the real server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use super::{Outcome, Scratch};

const DOCUMENT: &str = "{\"a\":1}\n";
const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "OWN"), ("AWS_SECRET_ACCESS_KEY", "s")];
const NO_INSTANCE: (&str, &str) = ("AWS_EC2_METADATA_DISABLED", "true");
const ROLE: &str = "arn:aws:iam::123456789012:role/reader";

/// Each holds `DOCUMENT`, except that a folder marker is empty.
const OBJECTS: [&str; 18] = [
    "a.json",
    "d/",
    "d//",
    "d/a&b.json",
    "d/a&b.json/",
    "d/empty/",
    "d/sub_$folder$",
    "d/sub/b.json",
    "d/_temporary//x.json",
    "odd/a.json",
    "odd//a.json",
    "odd/../b.json",
    "odd/logs/./c.txt",
    "table/_delta_log/0.json",
    "table/ab/a.json",
    "table/cd/a.json",
    "v/s",
    "v/s/b.json",
];

struct Request {
    method: String,
    target: String,
    /// The key's id, the day and the region, if it is signed.
    scope: String,
}

struct Aws {
    home: Scratch,
    url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

fn keys_as_json(id: &str) -> String {
    let keys = serde_json::json!({
        "Version": 1, "Code": "Success", "AccessKeyId": id, "SecretAccessKey": "s", "Token": "t",
        "Expiration": "2999-01-01T00:00:00Z",
    });
    keys.to_string()
}

fn listing(query: &str) -> String {
    let prefix = query
        .split('&')
        .find_map(|pair| pair.strip_prefix("prefix="));
    let prefix = prefix.unwrap_or_default().replace("%2F", "/");
    let entry = |key: &&str| {
        let size = if key.ends_with(['/', '$']) {
            0
        } else {
            DOCUMENT.len()
        };
        let key = key.replace('&', "&amp;");
        format!(
            "<Contents><Key>{key}</Key><Size>{size}</Size><ETag>&quot;1&quot;</ETag></Contents>"
        )
    };
    let listed = OBJECTS.iter().filter(|key| key.starts_with(&prefix));
    format!(
        "<ListBucketResult>{}</ListBucketResult>",
        String::from_iter(listed.map(entry))
    )
}

/// The status and the body.
fn answer(request: &Request, body: &str) -> (u16, String) {
    let refusal = |code| format!("<Error><Code>{code}</Code><Message>No</Message></Error>");
    let (path, query) = request
        .target
        .split_once('?')
        .unwrap_or((&request.target, ""));
    match path {
        "/latest/api/token" | "/latest/meta-data/iam/security-credentials/" => (200, "x".into()),
        "/latest/meta-data/iam/security-credentials/x" => (200, keys_as_json("INSTANCE")),
        "/container" => (200, keys_as_json("CONTAINER")),
        "/" => {
            let action = body
                .trim_start_matches("Action=")
                .split('&')
                .next()
                .unwrap();
            let keys = "<Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
                <SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials>";
            let result = format!("<{action}Result>{keys}</{action}Result>");
            (
                200,
                format!("<{action}Response>{result}</{action}Response>"),
            )
        }
        _ if request.scope.starts_with("EXPIRED") => (400, refusal("ExpiredToken")),
        "/bucket" => (200, listing(query)),
        "/bucket/busy.json" => (503, refusal("SlowDown")),
        _ if request.method == "GET"
            && let Some(code) = path.strip_prefix("/bucket/forbidden/") =>
        {
            (403, refusal(code.trim_end_matches(".json")))
        }
        _ if path.starts_with("/bucket/forbidden/") && path.matches('.').count() == 1 => {
            (200, DOCUMENT.into())
        }
        _ if OBJECTS
            .iter()
            .any(|key| path.replace("%26", "&") == format!("/bucket/{key}")) =>
        {
            (206, DOCUMENT.into())
        }
        _ => (404, String::new()),
    }
}

fn serve(mut socket: TcpStream, requests: &Mutex<Vec<Request>>) -> Option<()> {
    let mut reader = BufReader::new(&socket);
    let lines = (&mut reader).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let after = |mark: &str| head.iter().find_map(|line| Some(line.split_once(mark)?.1));
    let mut body = vec![0; after("content-length: ").map_or(0, |text| text.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let mut words = head.first()?.split(' ');
    let request = Request {
        method: words.next()?.to_owned(),
        target: words.next()?.to_owned(),
        scope: after("Credential=").unwrap_or_default().to_owned(),
    };
    let (status, content) = answer(&request, &String::from_utf8_lossy(&body));
    let len = content.len();
    let content = if request.method == "HEAD" {
        ""
    } else {
        &content
    };
    requests.lock().unwrap().push(request);
    let headers = format!(
        "Connection: close\r\nContent-Length: {len}\r\nContent-Range: bytes 0-{}/{len}\r\nETag: \"1\"\r\n\
         Last-Modified: Wed, 01 Jan 2025 00:00:00 GMT\r\nx-aws-ec2-metadata-token-ttl-seconds: 21600",
        len.saturating_sub(1)
    );
    write!(socket, "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{content}").ok()
}

impl Aws {
    fn start() -> Aws {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let aws = Aws {
            home: Scratch::new(),
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = aws.requests.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let requests = requests.clone();
                std::thread::spawn(move || serve(socket, &requests));
            }
        });
        aws
    }

    /// Reads a path in the bucket. Every service's address is the mock's, whatever aggrow makes of the variables.
    fn command(&self, path: &str, variables: &[(&str, &str)]) -> Command {
        self.requests.lock().unwrap().clear();
        let endpoints = [
            "AWS_ENDPOINT_URL",
            "AWS_ENDPOINT_URL_STS",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT",
            "AWS_METADATA_ENDPOINT",
        ];
        let mut command = Command::new(env!("CARGO_BIN_EXE_aggrow"));
        command
            .args(["run", "[]", &format!("s3://bucket/{path}")])
            .env_clear()
            .env("HOME", self.home.path(""))
            .env("PATH", std::env::var_os("PATH").unwrap())
            .envs(endpoints.map(|name| (name, &self.url)))
            .envs(variables.iter().copied());
        command
    }

    fn read(&self, path: &str, variables: &[(&str, &str)]) -> Outcome {
        self.home.finish(&mut self.command(path, variables))
    }

    fn count(&self, start: &str) -> usize {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .filter(|request| request.target.starts_with(start))
            .count()
    }

    /// The key's id and the region with which an object is read.
    #[track_caller]
    fn signer(&self, variables: &[(&str, &str)]) -> String {
        self.read("a.json", variables).assert_gives(DOCUMENT);
        let requests = self.requests.lock().unwrap();
        let parts: Vec<&str> = requests.last().unwrap().scope.split('/').collect();
        format!("{} in {}", parts[0], parts[2])
    }
}

#[test]
fn no_combination_of_variables_reaches_a_disabled_instance() {
    let aws = Aws::start();
    let config =
        format!("[profile ec2]\nrole_arn = {ROLE}\ncredential_source = Ec2InstanceMetadata\n");
    aws.home.write(".aws/config", config);
    let container = format!("{}/absent", aws.url);
    let halves = [
        ("AWS_ACCESS_KEY_ID", "OWN"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "a.json"),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container),
        ("AWS_PROFILE", "ec2"),
        ("AWS_SKIP_SIGNATURE", "false"),
    ];
    for choice in 0..1 << halves.len() {
        let chosen = (0..halves.len()).filter(|bit| choice >> bit & 1 == 1);
        let variables = Vec::from_iter(chosen.map(|bit| halves[bit]).chain([NO_INSTANCE]));
        assert_eq!(aws.read("a.json", &variables).status, 1, "{variables:?}");
        assert_eq!(aws.count("/latest"), 0, "{variables:?}");
    }
    aws.read("a.json", &[NO_INSTANCE])
        .assert_refuses("there are no keys");
    assert_eq!(aws.signer(&[]), "INSTANCE in us-east-1");
    assert_eq!(aws.count("/latest/api/token"), 1);
    assert_eq!(aws.signer(&[("AWS_PROFILE", "ec2")]), "ROLE in us-east-1");
}

#[test]
fn the_roles_of_a_container_and_a_web_identity_are_taken() {
    let aws = Aws::start();
    let url = format!("{}/container", aws.url);
    let container = [("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*url), NO_INSTANCE];
    assert_eq!(aws.signer(&container), "CONTAINER in us-east-1");
    let web_identity = [
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "a.json"),
        ("AWS_ROLE_ARN", ROLE),
    ];
    assert_eq!(aws.signer(&web_identity), "ROLE in us-east-1");
    aws.read("a.json", &[("AWS_SKIP_SIGNATURE", "true")])
        .assert_gives(DOCUMENT);
    assert_eq!(aws.count("/latest"), 0);
}

#[test]
fn profiles_give_the_keys_and_the_region() {
    let aws = Aws::start();
    let keys = |name: &str| {
        let id = name.to_uppercase();
        format!("[{name}]\naws_access_key_id = {id}\naws_secret_access_key = s\n")
    };
    aws.home
        .write(".aws/credentials", keys("default") + &keys("work"));
    aws.home.write("keys.json", keys_as_json("PROCESS"));
    let config = format!(
        "[default]\nregion = eu-west-1\n\
         [profile work]\nregion = eu-north-1\n\
         [profile role]\nrole_arn = {ROLE}\nsource_profile = work\n\
         [profile process]\ncredential_process = cat keys.json\n\
         [profile broken]\nrole_arn = {ROLE}\nsource_profile = gone\n\
         [profile failing]\ncredential_process = false\n"
    );
    aws.home.write(".aws/config", config);
    let profile = |name| ("AWS_PROFILE", name);
    assert_eq!(aws.signer(&[]), "DEFAULT in eu-west-1");
    assert_eq!(aws.signer(&[profile("")]), "DEFAULT in eu-west-1");
    assert_eq!(aws.signer(&KEYS), "OWN in eu-west-1");
    assert_eq!(aws.signer(&[profile("work")]), "WORK in eu-north-1");
    assert_eq!(
        aws.signer(&[profile("work"), ("AWS_REGION", "sa-east-1")]),
        "WORK in sa-east-1"
    );
    assert_eq!(aws.signer(&[profile("role")]), "ROLE in us-east-1");
    assert_eq!(aws.signer(&[profile("process")]), "PROCESS in us-east-1");
    for (variable, cause) in [
        (
            profile("wrok"),
            "[broken, default, failing, process, role, work]",
        ),
        (profile("broken"), "source_profile is missing"),
        (profile("failing"), "cannot get the keys"),
        (KEYS[0], "AWS_SECRET_ACCESS_KEY"),
    ] {
        aws.read("a.json", &[variable]).assert_refuses(cause);
        assert_eq!(aws.count("/"), 0);
    }
}

#[test]
fn keys_that_have_expired_are_fetched_again() {
    let aws = Aws::start();
    aws.home
        .write("first.json", keys_as_json("FIRST").replace("2999", "2001"));
    aws.home.write("next.json", keys_as_json("NEXT"));
    let process = "cat first.json; cp next.json first.json";
    aws.home.write("keys.sh", process);
    aws.home.write(
        ".aws/config",
        "[default]\ncredential_process = sh keys.sh\n",
    );
    assert_eq!(aws.signer(&[]), "NEXT in us-east-1");
}

#[test]
fn a_profile_gives_the_endpoint() {
    let aws = Aws::start();
    let url = &aws.url;
    // object_store's own variable comes last, and is here so that no fault can lead to Amazon.
    let last = format!("{url}/last");
    let variables = [KEYS[0], KEYS[1], ("AWS_ENDPOINT", &last)];
    for config in [
        format!("[default]\nendpoint_url = {url}\n"),
        format!("[default]\nservices = own\n[services own]\ns3 =\n  endpoint_url = {url}\n"),
    ] {
        aws.home.write(".aws/config", config);
        let mut command = aws.command("a.json", &variables);
        aws.home
            .finish(command.env_remove("AWS_ENDPOINT_URL"))
            .assert_gives(DOCUMENT);
        assert_eq!(aws.count("/last"), 0);
    }
}

#[test]
fn a_request_is_tried_as_often_as_was_asked() {
    let aws = Aws::start();
    aws.home
        .write(".aws/config", "[default]\nmax_attempts = 2\n");
    aws.read("busy.json", &KEYS)
        .assert_refuses("after 1 retries: Server returned non-2xx status code: 503");
    assert_eq!(aws.count("/"), 2);
    aws.read("busy.json", &[KEYS[0], KEYS[1], ("AWS_MAX_ATTEMPTS", "3")])
        .assert_refuses("503");
    assert_eq!(aws.count("/"), 3);
}

#[test]
fn malformed_credentials_fail_only_a_run_that_needs_them() {
    let aws = Aws::start();
    aws.home.write(
        ".aws/credentials",
        "[default]\naws_secret_access_key hunter2\n",
    );
    aws.home
        .write(".aws/config", "[default]\nregion = eu-west-1\n");
    assert_eq!(aws.signer(&KEYS), "OWN in eu-west-1");
    aws.read("a.json", &[("AWS_SKIP_SIGNATURE", "true")])
        .assert_gives(DOCUMENT);
    aws.read("a.json", &[]).assert_refuses("credentials");
    aws.home.write(".aws/config", "[default\n");
    aws.read("a.json", &KEYS).assert_refuses("config");
}

#[test]
fn markers_and_odd_keys_harm_only_a_query_that_reads_them() {
    let aws = Aws::start();
    aws.read("d", &KEYS).assert_gives(&DOCUMENT.repeat(2));
    aws.read("d/*.json", &KEYS).assert_gives(DOCUMENT);
    aws.read("odd/*.json", &KEYS).assert_gives(DOCUMENT);
    aws.read("odd/*/a.json", &KEYS)
        .assert_refuses("cannot use \"odd//a.");
    aws.read("odd/", &KEYS).assert_refuses("a key has no part");
    aws.read("odd/*/a.json", &KEYS)
        .assert_refuses("s3://bucket/odd//a.json");
}

#[test]
fn an_object_may_also_be_a_prefix() {
    let aws = Aws::start();
    aws.read("v", &KEYS).assert_gives(&DOCUMENT.repeat(2));
}

#[test]
fn a_table_is_found_above_a_prefix() {
    let aws = Aws::start();
    aws.read("table/ab", &KEYS).assert_refuses("Delta Lake");
    aws.read("table/*/a.json", &KEYS)
        .assert_refuses("Delta Lake");
}

#[test]
fn a_refusal_is_called_by_its_cause() {
    let aws = Aws::start();
    for (code, cause) in [
        ("InvalidObjectState", "the object is archived"),
        ("RequestTimeTooSkewed", "this machine's clock"),
        ("AccessDenied", "S3 has denied access"),
        ("InvalidAccessKeyId", "S3 has refused the keys"),
    ] {
        let path = format!("forbidden/{code}.json");
        aws.read(&path, &KEYS)
            .assert_refuses(&format!("{path}: {cause}"));
    }
    aws.read("a.json", &[("AWS_ACCESS_KEY_ID", "EXPIRED"), KEYS[1]])
        .assert_refuses("refused the keys (ExpiredToken");
}
