//! Installs from servers: signed lists, downloads and OCI registries.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::json;

use crate::support::{
    Mcp, Mock, Ran, Served, World, assert_has, assert_lacks, counting, entry, eventually, list,
    sha256,
};

/// A server whose files a test can change.
struct Site {
    mock: Mock,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
}

impl Site {
    fn new() -> Self {
        let files = Arc::<Mutex<HashMap<String, Vec<u8>>>>::default();
        let served = files.clone();
        let mock = Mock::http(move |seen| {
            served
                .lock()
                .unwrap()
                .get(&seen.target)
                .map_or(Served::ok("").status(404), |file| Served::ok(file.clone()))
        });
        Self { mock, files }
    }

    fn put(&self, path: &str, bytes: impl Into<Vec<u8>>) -> &Self {
        self.files
            .lock()
            .unwrap()
            .insert(path.to_owned(), bytes.into());
        self
    }

    fn publish(&self, list: &str, key: &Key) {
        self.put("/team/list.yaml", list)
            .put("/team/list.yaml.minisig", key.sign(list));
    }

    fn trusted_by(&self, key: &str) -> World {
        let world = World::new();
        world.settings(format!(
            "reviewed_lists: [{{source: '{}', key: '{key}'}}]",
            self.mock.url("/team/list.yaml")
        ));
        world
    }
}

/// Signs as `minisign -l` does. Every key has the same id, so only the signature tells them apart.
struct Key(Ed25519KeyPair);

impl Key {
    fn new(seed: u8) -> Self {
        Self(Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap())
    }

    fn public(&self) -> String {
        BASE64_STANDARD.encode([b"Ed12345678", self.0.public_key().as_ref()].concat())
    }

    fn sign(&self, text: &str) -> String {
        let signature = self.0.sign(text.as_bytes());
        let whole = BASE64_STANDARD.encode(self.0.sign(&[signature.as_ref(), b"list"].concat()));
        format!(
            "untrusted comment: test\n{}\ntrusted comment: list\n{whole}\n",
            BASE64_STANDARD.encode([b"Ed12345678", signature.as_ref()].concat())
        )
    }
}

#[test]
fn a_signature_from_minisign_itself_is_accepted() {
    let site = Site::new();
    site.put("/team/list.yaml", "version: 1\nserial: 1\nentries: []\n")
        .put(
            "/team/list.yaml.minisig",
            "untrusted comment: signature from minisign secret key
RUS5tDpOisklSARJzrxh2qAa5H7bK/nIZqQAUxi6wSTf7Xa02ZcvYlB7slQHVN+x+KcFbGa3lkupVv7xaLQg+2dP3HYzXZ9Erwo=
trusted comment: list
T3ykBvSxnAIQGtFYKx2kmw8MRB9hXQbMoZs9CkcqPJnIoy56GJ999PsAU3R1yOB11KmCo+rh9O/hPMBFRbUfCg==
",
        );
    let world = site.trusted_by("RWS5tDpOisklSHVt1yH4vMnvtVZsWdmghj+YUcoiiKbRccFebRgGmvn8");
    world.run(&["verify"]).ok();
    site.put("/team/list.yaml", "version: 1\nserial: 2\nentries: []\n");
    world.run(&["verify"]).fails(6, "no valid signature");
}

#[test]
fn a_remote_list_needs_its_signature_and_a_serial_that_never_goes_down() {
    let (site, key, hello) = (Site::new(), Key::new(1), counting(1, &["count"]));
    let world = site.trusted_by(&key.public());
    let at = |serial| {
        list(
            serial,
            &[entry("hello", "1.0.0", "./hello.wasm", &hello)],
            &[],
        )
    };
    world.run(&["install", "hello"]).fails(1, "404");
    site.put("/team/hello.wasm", hello.clone())
        .put("/team/list.yaml", at(7));
    world
        .run(&["install", "hello"])
        .fails(6, "no valid signature");
    site.publish(&at(7), &Key::new(2));
    world
        .run(&["install", "hello"])
        .fails(6, "no valid signature");
    assert!(
        !site
            .mock
            .requests()
            .contains(&"GET /team/hello.wasm".to_owned())
    );

    site.publish(&at(7), &key);
    assert_has(
        &world
            .run(&["install", "hello"])
            .blocked(5, &site.mock.url("/team/hello.wasm")),
        &site.mock.url("/team/list.yaml"),
    );
    site.publish(&at(6), &key);
    assert_has(
        &world.run(&["install", "hello"]).fails(6, "7 or more"),
        "serial:   6",
    );
    world.assert_nothing_installed();

    site.files.lock().unwrap().remove("/team/list.yaml");
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello"])
        .fails(0, "last good copy");
    drop(site);
    assert_has(&world.run(&["call", "hello_count"]).ok(), "1");
    world.run(&["update"]).fails(0, "last good copy");
}

#[test]
fn a_remote_list_with_no_key_is_refused_unfetched() {
    let (site, world) = (Site::new(), World::new());
    world
        .settings(format!(
            "reviewed_lists: [{{source: '{}'}}]",
            site.mock.url("/list.yaml")
        ))
        .run(&["install", "hello"])
        .fails(2, "key");
    assert_eq!(site.mock.connections(), 0);
}

#[test]
fn a_remote_revocation_reaches_running_servers_and_no_replay_lifts_it() {
    let (site, key, hello) = (Site::new(), Key::new(1), counting(1, &["count"]));
    let (world, entries) = (
        site.trusted_by(&key.public()),
        [entry("hello", "1.0.0", "hello.wasm", &hello)],
    );
    site.put("/team/hello.wasm", hello.clone())
        .publish(&list(1, &entries, &[]), &key);
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello"])
        .ok();
    let mut client = Mcp::start(&world);
    assert_lacks(&client.call("hello_count", json!({})), "Blocked");

    site.publish(&list(1, &entries, &[&hello]), &key);
    // A server fetches the lists when it starts, which is enough to stop the other.
    let _another = Mcp::start(&world);
    eventually("the revocation", || {
        client
            .call("hello_count", json!({}))
            .contains("Leaks tokens")
            .then_some(())
    });
    site.publish(&list(1, &entries, &[]), &key);
    world.run(&["verify"]).fails(4, "Leaks tokens");
    site.publish(&list(2, &entries, &[]), &key);
    world.run(&["verify"]).ok();
    assert_lacks(&client.call("hello_count", json!({})), "Blocked");
}

#[test]
fn a_remote_list_cannot_name_a_file_on_this_machine() {
    let (site, key, hello) = (Site::new(), Key::new(1), counting(1, &["count"]));
    let world = site.trusted_by(&key.public());
    let path = world
        .write("hello.wasm", &hello)
        .path("hello.wasm")
        .display()
        .to_string();
    for (serial, source, code) in [
        (1, path.clone(), 1),
        (2, format!("file://{path}"), 2),
        (3, format!("file:{path}"), 2),
    ] {
        site.publish(
            &list(serial, &[entry("hello", "1.0.0", &source, &hello)], &[]),
            &key,
        );
        world.run(&["install", "hello"]).fails(code, "hello.wasm");
    }
    assert!(world.questions().is_empty());
}

#[test]
fn a_download_that_differs_or_never_ends_leaves_nothing() {
    let (site, world, hello) = (Site::new(), World::new(), counting(1, &["count"]));
    site.put("/hello.wasm", hello.clone());
    world
        .run(&["review", "add", &site.mock.url("/hello.wasm")])
        .ok();
    world.approve(&sha256(&hello));
    site.put("/hello.wasm", &hello[..30]);
    assert_has(
        &world.run(&["install", "hello"]).fails(6, &sha256(&hello)),
        &sha256(&hello[..30]),
    );
    let endless = Mock::http(|_| Served::chunks(std::iter::repeat(vec![0; 1 << 20])));
    world
        .run(&["review", "add", &endless.url("/endless.wasm")])
        .fails(7, "limit of 256 MiB");
    world.assert_nothing_installed();
}

#[test]
fn a_private_authority_works_once_it_is_configured_and_a_login_is_never_shown() {
    let (world, hello) = (World::new(), counting(1, &["count"]));
    let mock = Mock::https(|_| Served::ok(counting(1, &["count"])));
    let url = mock.url_at("me:SECRET@localhost", "/hello.wasm");
    assert_lacks(
        &world
            .run(&["review", "add", &url])
            .fails(1, "extra_ca_certs"),
        "SECRET",
    );
    assert!(mock.seen().is_empty());
    world.settings(format!("extra_ca_certs: ['{}']", Mock::ca().display()));
    assert_lacks(&world.run(&["review", "add", &url]).ok(), "SECRET");
    world
        .run(&["install", "hello"])
        .blocked(5, "https://localhost");
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello", "--project"])
        .ok();
    assert_lacks(
        &(world.read(".portcullis/lock.yaml") + &world.read("~/.portcullis/installed.json")),
        "SECRET",
    );
    assert!(
        mock.seen()
            .iter()
            .all(|seen| seen.header("authorization").is_some())
    );
}

#[test]
fn downloads_go_through_the_proxy_that_the_environment_names() {
    let (world, proxy) = (
        World::new(),
        Mock::http(|_| Served::ok(counting(1, &["count"]))),
    );
    let mut review = world.command(&["review", "add", "http://mock.test/hello.wasm"]);
    Ran::from(review.env("HTTP_PROXY", proxy.url("")).output().unwrap()).ok();
    assert_eq!(proxy.requests(), ["GET http://mock.test/hello.wasm"]);
}

/// Debian's `docker-registry` on loopback.
struct Registry {
    child: Child,
    address: String,
}

const LOGIN: &str = "team:open-sesame";
const PASSWORDS: &str = "team:$2b$04$nBw.cLUkEGew0ra/6RntUen2FJXnfBm5iseVimvj1UbBVb6xuVh5C\n";

impl Registry {
    /// `None` where it is not installed, except in CI. All registries of one world share their storage.
    fn start(world: &World, http: &str, auth: &str) -> Option<Self> {
        let storage = world.path("~/registry");
        let config = format!(
            "version: 0.1\nlog: {{accesslog: {{disabled: true}}}}\nstorage: {{filesystem: {{rootdirectory: '{}'}}}}\nhttp: {{addr: '127.0.0.1:0', {http}}}\n{auth}",
            storage.display()
        );
        let config = world.write("~/registry.yml", config).path("~/registry.yml");
        let mut child = match Command::new("docker-registry")
            .arg("serve")
            .arg(config)
            .stderr(Stdio::piped())
            .spawn()
        {
            Err(error) if std::env::var_os("CI").is_none() => {
                eprintln!("skipped, for want of docker-registry: {error}");
                return None;
            }
            child => child.unwrap(),
        };
        let mut log = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let address = log.find_map(|line| {
            Some(
                line.split_once("listening on ")?
                    .1
                    .split([',', '"'])
                    .next()?
                    .to_owned(),
            )
        });
        std::thread::spawn(move || log.count());
        Some(Self {
            child,
            address: address.unwrap(),
        })
    }

    #[allow(deprecated, reason = "the same provider as the host's")]
    async fn push(&self, tag: &str, media_type: &str, bytes: &[u8]) {
        use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = oci_client::Client::new(ClientConfig {
            protocol: ClientProtocol::Http,
            no_proxy: Some("*".into()),
            ..ClientConfig::default()
        });
        let config = Config::new(
            &br#"{"architecture": "wasm", "os": "wasip2"}"#[..],
            "application/vnd.wasm.config.v0+json".into(),
            None,
        );
        let (reference, layer) = (
            format!("{}/team/hello:{tag}", self.address)
                .parse()
                .unwrap(),
            ImageLayer::new(bytes.to_vec(), media_type.into(), None),
        );
        client
            .push(
                &reference,
                &[layer],
                config,
                &oci_client::secrets::RegistryAuth::Anonymous,
                None,
            )
            .await
            .unwrap();
    }

    fn source(&self, tag: &str) -> String {
        format!("oci://{}/team/hello:{tag}", self.address)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[tokio::test]
async fn a_registrys_artifact_installs_and_a_moved_tag_or_a_swapped_blob_does_not() {
    let (world, hello, other) = (
        World::new(),
        counting(1, &["count"]),
        counting(2, &["count"]),
    );
    let Some(registry) = Registry::start(&world, "", "") else {
        return;
    };
    registry.push("1", "application/wasm", &hello).await;
    registry
        .push("image", "application/vnd.oci.image.layer.v1.tar", &hello)
        .await;
    world
        .run(&["review", "add", &registry.source("image")])
        .fails(2, "not a Wasm artifact");
    world
        .run(&["review", "add", &registry.source("none")])
        .fails(1, "manifest unknown");
    assert_has(
        &world.run(&["review", "add", &registry.source("1")]).ok(),
        "Name: hello",
    );
    world.approve(&sha256(&hello));

    registry.push("1", "application/wasm", &other).await;
    assert_has(
        &world.run(&["install", "hello"]).fails(6, &sha256(&hello)),
        &sha256(&other),
    );
    registry.push("1", "application/wasm", &hello).await;
    let blob = format!(
        "~/registry/docker/registry/v2/blobs/sha256/{}/{}/data",
        &sha256(&hello)[..2],
        sha256(&hello)
    );
    assert_has(
        &world
            .write(&blob, &other)
            .run(&["install", "hello"])
            .fails(6, &sha256(&hello)),
        &sha256(&other),
    );
    world.assert_nothing_installed();
    world.write(&blob, &hello).run(&["install", "hello"]).ok();
    assert_has(&world.run(&["call", "hello_count"]).ok(), "1");
}

#[tokio::test]
async fn a_private_registry_takes_dockers_login_and_our_authorities() {
    let world = World::new();
    let Some(open) = Registry::start(&world, "", "") else {
        return;
    };
    open.push("1", "application/wasm", &counting(1, &["count"]))
        .await;
    let (certs, passwords) = (
        Mock::ca().with_file_name("server"),
        world.write("~/passwords", PASSWORDS).path("~/passwords"),
    );
    let tls = format!(
        "tls: {{certificate: '{0}.pem', key: '{0}.key'}}",
        certs.display()
    );
    let registry = Registry::start(
        &world,
        &tls,
        &format!(
            "auth: {{htpasswd: {{realm: test, path: '{}'}}}}",
            passwords.display()
        ),
    )
    .unwrap();
    let review = || world.run(&["review", "add", &registry.source("1")]);
    review().fails(1, "extra_ca_certs");
    world.settings(format!("extra_ca_certs: ['{}']", Mock::ca().display()));
    review().fails(1, "docker login");
    assert!(!world.exists("~/.portcullis/reviewed.yaml"));
    world.write(
        "~/.docker/config.json",
        json!({"auths": {&registry.address: {"auth": BASE64_STANDARD.encode(LOGIN)}}}).to_string(),
    );
    review().ok();
}

#[tokio::test]
async fn a_missing_credential_helper_is_named_and_an_open_registry_still_serves() {
    let world = World::new();
    let Some(registry) = Registry::start(&world, "", "") else {
        return;
    };
    registry
        .push("1", "application/wasm", &counting(1, &["count"]))
        .await;
    for config in [
        json!({"credsStore": "nothere"}),
        json!({"credsStore": "other", "credHelpers": {&registry.address: "nothere"}}),
    ] {
        let warning = world
            .write("~/.docker/config.json", config.to_string())
            .run(&["review", "add", &registry.source("1")])
            .fails(0, "warning: cannot run docker-credential-nothere");
        assert_has(&warning, ".docker/config.json");
    }
}

#[test]
fn an_unsigned_list_blocks_the_others_and_says_why() {
    let site = Site::new();
    site.put("/team/list.yaml", list(1, &[], &[]));
    let world = site.trusted_by(&Key::new(1).public());
    world.write("hello.wasm", counting(1, &["count"]));
    for command in [&["review", "add", "hello.wasm"][..], &["install", "git"]] {
        world.run(command).fails(6, "might revoke or contradict");
    }
    assert!(world.questions().is_empty() && !world.exists("~/.portcullis/reviewed.yaml"));
}
