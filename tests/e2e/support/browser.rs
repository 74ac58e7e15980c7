//! Headless Chromium, driven through WebDriver with real clicks and key presses.

use std::process::Command;

use serde_json::{Value, json};

use super::{Listening, eventually, request};

pub struct Browser {
    session: String,
    _driver: Listening,
    _home: tempfile::TempDir,
}

impl Browser {
    /// `None` if there is no Chromium, unless the run requires one.
    pub fn open(url: &str) -> Option<Self> {
        let version = Command::new("chromedriver").arg("--version").output();
        if !super::is_at_hand("Chromium and chromedriver on PATH", version.is_ok()) {
            return None;
        }
        let home = tempfile::tempdir().unwrap();
        let mut driver = Listening::start(
            Command::new("chromedriver")
                .arg("--port=0")
                .env("HOME", home.path()),
        );
        let port = eventually("the driver's port", || {
            Some(
                driver
                    .line()
                    .split_once("successfully on port ")?
                    .1
                    .trim_end_matches('.')
                    .to_owned(),
            )
        });
        let flags = "--headless --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --window-size=1100,1000";
        let flags: Vec<_> = flags
            .split(' ')
            .chain(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--no-sandbox"),
            )
            .collect();
        let options = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let mut browser = Self {
            session: format!("http://127.0.0.1:{port}/session"),
            _driver: driver,
            _home: home,
        };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.go(url);
        Some(browser)
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let response = request(
            "POST",
            &format!("{}{path}", self.session),
            &[],
            body.to_string(),
        );
        let (status, text) = (response.status, response.text());
        assert_eq!(status, 200, "{path} {body}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }

    pub fn go(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// The value of a JavaScript expression, once it is no longer a promise.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("const $ = (s) => document.querySelector(s); return {expression}"), "args": []}))
    }

    pub fn until(&self, expression: &str) -> &Self {
        eventually(expression, || {
            (self.eval(&format!("Boolean({expression})")) == true).then_some(self)
        })
    }

    /// Waits until the page shows `text`.
    pub fn shows(&self, text: &str) -> &Self {
        self.until(&format!(
            "document.body.innerText.includes({})",
            json!(text)
        ))
    }

    /// Waits until the page takes answers.
    pub fn settled(&self) -> &Self {
        self.until("!$('.unsettled, [aria-busy]')")
    }

    pub fn click(&self, selector: &str) -> &Self {
        self.until(&format!("$({})?.checkVisibility()", json!(selector)));
        let element = self.post(
            "/element",
            json!({"using": "css selector", "value": selector}),
        );
        let id = element
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .as_str()
            .unwrap();
        self.post(&format!("/element/{id}/click"), json!({}));
        self
    }

    pub fn keys(&self, keys: &str) -> &Self {
        let presses: Vec<_> = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})))
            .collect();
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keyboard", "actions": presses}]}),
        );
        self
    }

    /// Moves the mouse over an element and holds its button down.
    pub fn press(&self, selector: &str) -> &Self {
        let onto = json!({"type": "pointerMove", "origin": self.eval(&format!("$({})", json!(selector))), "x": 0, "y": 0});
        self.mouse(json!([onto, {"type": "pointerDown", "button": 0}]))
    }

    pub fn mouse(&self, actions: Value) -> &Self {
        self.post(
            "/actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}),
        );
        self
    }

    /// Pretends to be a screen this wide, in `light` or `dark`.
    pub fn emulate(&self, width: u32, scheme: &str) -> &Self {
        let devtools = |command, params| {
            self.post(
                "/goog/cdp/execute",
                json!({"cmd": format!("Emulation.{command}"), "params": params}),
            )
        };
        devtools(
            "setDeviceMetricsOverride",
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false}),
        );
        devtools(
            "setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        self
    }

    /// Errors and warnings on the console since the last look, which is where a refused load shows.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        request("DELETE", &self.session, &[], "");
    }
}
