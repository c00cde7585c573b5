//! Chromium, driven through its DevTools pipe. It can reach nothing but loopback.

use std::path::Path;
use std::process::Stdio;

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::eventually;

const START: &str = r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;

pub struct Browser {
    _process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
    _profile: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let is_installed = Command::new("chromium").arg("--version").output().await.is_ok();
        assert!(
            is_installed,
            "chromium is not on PATH: install it, as with `apt-get install chromium`"
        );
        let (profile, mut command) = (TempDir::new().unwrap(), Command::new("sh"));
        command
            .args(["-c", START, "chromium"])
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .args([
                "--headless",
                "--remote-debugging-pipe",
                "--no-sandbox",
                "--disable-gpu",
                "--disable-dev-shm-usage",
                "--hide-scrollbars",
                "--disable-background-networking",
                "--disable-component-update",
                "--no-proxy-server",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ]);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let (input, output) =
            (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()));
        let mut browser = Self {
            _process: process,
            input,
            output,
            session: json!(""),
            calls: 0,
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"})).await.unwrap();
        let attached = browser
            .call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}))
            .await;
        browser.session = attached.unwrap()["sessionId"].take();
        browser.set_screen(1280, "light").await;
        browser
    }

    /// `scheme` is light or dark.
    pub async fn set_screen(&mut self, width: u32, scheme: &str) {
        let screen =
            json!({"width": width, "height": 600, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen).await.unwrap();
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        )
        .await
        .unwrap();
    }

    pub async fn open(&mut self, url: &str) {
        self.go(&format!("location.assign({})", json!(url))).await;
    }

    /// Clicks the first link with this text inside what a selector matches.
    pub async fn click(&mut self, within: &str, text: &str) {
        let links = format!("[...document.querySelectorAll({})]", json!(format!("{within} a")));
        self.go(&format!("{links}.find(it => it.textContent.includes({})).click()", json!(text)))
            .await;
    }

    /// Types into a field, and sends its form.
    pub async fn submit(&mut self, field: &str, text: &str) {
        let field = format!("document.querySelector('input[name={field}]:not([type=hidden])')");
        self.go(&format!("{field}.value = {}; {field}.form.requestSubmit()", json!(text))).await;
    }

    /// The text that is shown of what a selector matches, with one space between words.
    pub async fn text(&mut self, selector: &str) -> String {
        let script = format!(
            "[...document.querySelectorAll({})].map(it => it.innerText).join(' ')",
            json!(selector)
        );
        Vec::from_iter(self.evaluate(&script).await.unwrap().as_str().unwrap().split_whitespace())
            .join(" ")
    }

    pub async fn evaluate(&mut self, script: &str) -> Result<Value, Value> {
        let mut answer = self
            .call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))
            .await?;
        if answer["exceptionDetails"].is_null() {
            Ok(answer["result"]["value"].take())
        } else {
            Err(answer)
        }
    }

    /// Saves the whole page as a PNG.
    pub async fn screenshot(&mut self, path: &Path) {
        let mut clip =
            self.call("Page.getLayoutMetrics", json!({})).await.unwrap()["cssContentSize"].take();
        clip["scale"] = json!(1);
        let mut shot = self
            .call("Page.captureScreenshot", json!({"clip": clip, "captureBeyondViewport": true}))
            .await
            .unwrap();
        std::fs::write(path, serde_json::from_value::<ByteString>(shot["data"].take()).unwrap().0)
            .unwrap();
    }

    /// Runs a script that leaves the page, and waits for the next.
    async fn go(&mut self, script: &str) {
        if let Err(error) = self.evaluate(&format!("window.isOld = true; {script}")).await {
            panic!("{script}: {error}\n{}", self.text("body").await);
        }
        eventually("the next page", async || {
            match self.evaluate("!window.isOld && document.readyState").await {
                Ok(state) if state == "complete" => Ok(()),
                other => Err(other),
            }
        })
        .await;
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.calls += 1;
        let call = json!({"id": self.calls, "method": method, "params": params, "sessionId": self.session});
        self.input.write_all(format!("{call}\0").as_bytes()).await.unwrap();
        loop {
            let mut bytes = Vec::new();
            self.output.read_until(0, &mut bytes).await.unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has exited");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                return if message["error"].is_null() {
                    Ok(message["result"].take())
                } else {
                    Err(message)
                };
            }
        }
    }
}
