//! The `api` plugin: find and call the routes of one REST API. Which of them may be called is the
//! host's decision alone.

mod call;
mod search;

use portcullis_sdk::Result;

use call::{Body, Call};

struct Api;
portcullis_sdk::plugin!(Api);

impl exports::portcullis::api::tools::Guest for Api {
    fn routes(query: Option<String>, page: Option<u32>) -> Result<String> {
        let routes = portcullis::host::api::routes()?;
        search::search(
            &routes,
            &query.unwrap_or_default(),
            page.unwrap_or(1) as usize,
        )
    }

    fn get(
        path: String,
        query: Option<Vec<String>>,
        headers: Option<Vec<String>>,
    ) -> Result<String> {
        Self::request("GET".into(), path, query, None, None, headers)
    }

    fn request(
        method: String,
        path: String,
        query: Option<Vec<String>>,
        body: Option<String>,
        form: Option<Vec<String>>,
        headers: Option<Vec<String>>,
    ) -> Result<String> {
        let url = call::url(
            &portcullis::host::api::base_url()?,
            &path,
            &query.unwrap_or_default(),
        )?;
        Call {
            method,
            url,
            headers: headers.unwrap_or_default(),
            body: Body::of(body, form)?,
        }
        .send()
    }
}
