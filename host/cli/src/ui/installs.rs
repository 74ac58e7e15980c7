//! Picking reviewed entries into an auto-approval window. This can fetch, so it is rendered only on request.

use askama::Template;
use axum::Router;
use portcullis::admin::{Admin, Reviewed};
use portcullis::{Host, Question, Result};
use tokio::runtime::Handle;

use super::actions::{Fields, reply};
use super::panels::{html, runs};
use crate::print::visible;

pub fn routes() -> Router<Host> {
    Router::new()
        .route("/installs", reply(available))
        .route("/installs/question", reply(question))
}

fn available(admin: Admin<'_>, _: &Fields) -> Result<String> {
    #[derive(Template)]
    #[template(path = "installs.html")]
    struct Choices {
        entries: Vec<Reviewed>,
    }
    html(Choices {
        entries: Handle::current().block_on(admin.installs().available())?,
    })
}

/// An entry's digest reaches the form only inside this, so nothing is picked unseen.
fn question(admin: Admin<'_>, fields: &Fields) -> Result<String> {
    #[derive(Template)]
    #[template(path = "install_question.html")]
    struct Picked {
        question: Question,
    }
    let (installs, wanted) = (admin.installs(), fields.one("pick")?);
    let question = Handle::current()
        .block_on(async { installs.question(&installs.find(&wanted).await?).await })?;
    html(Picked { question })
}
