//! The `fetch` plugin: read web pages and send HTTP requests.

mod body;
mod hop;
mod markdown;
mod nesting;
mod plain;

use portcullis_sdk::{Context, Error, Result};

use body::Body;
use hop::Hop;

const PAGE_BYTES: usize = 50_000;
/// `request` has no pages, because asking for the next one would repeat its effect.
const REQUEST_BYTES: usize = 1 << 20;
const ERROR_BYTES: usize = 4000;

struct Fetch;
portcullis_sdk::plugin!(Fetch);

impl exports::portcullis::fetch::tools::Guest for Fetch {
    fn get(
        url: String,
        page: Option<u32>,
        raw: Option<bool>,
        headers: Option<Vec<String>>,
    ) -> Result<String> {
        let page = page.unwrap_or(1) as usize;
        if page == 0 {
            return Err(Error::failed("`page` is counted from 1."));
        }
        let (response, redirected) = Hop::new("GET", &url, headers, None)?.follow()?;
        let status = response.status();
        let text = Body::read(response).and_then(|body| body.text(raw != Some(true)));
        if !(200..300).contains(&status) {
            let text = text.unwrap_or_else(|error| format!("[{error}]"));
            let text = body::start(&text, ERROR_BYTES);
            return Err(Error::failed(format!(
                "{redirected}HTTP {status} from {url}\n\n{text}"
            )));
        }
        Ok(redirected + &body::page(&text.context(&url)?, page, PAGE_BYTES)?)
    }

    fn request(
        method: String,
        url: String,
        headers: Option<Vec<String>>,
        body: Option<String>,
    ) -> Result<String> {
        let (response, mut text) = Hop::new(&method, &url, headers, body)?.follow()?;
        let status = response.status();
        text += &format!("HTTP {status}\n");
        for (name, value) in response.headers() {
            text.extend([name, ": ", value, "\n"]);
        }
        text.push('\n');
        // The request has had its effect, so its status is reported whatever becomes of the body.
        match Body::read(response).map(|body| body.text(false)) {
            Ok(Ok(body)) => text += &body::start(&body, REQUEST_BYTES),
            Ok(Err(not_text)) => text += &format!("[Not shown: {not_text}]"),
            Err(broken) => return Err(Error::failed(format!("{text}[Not read: {broken}]"))),
        }
        if status < 400 {
            Ok(text)
        } else {
            Err(Error::Failed(text))
        }
    }
}
