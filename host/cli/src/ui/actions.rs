//! What the page's buttons do. Each replies with a sentence for the person.

use std::path::Path;
use std::str::FromStr;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use axum::{Form, Router};
use portcullis::admin::{Admin, AutoWindow};
use portcullis::policy::{Mode, printable};
use portcullis::{Answer, Error, ErrorKind, Host, Result};

use super::off_thread;
use super::panels::remembered_id;
use crate::print::visible;
use crate::{commands, usage};

pub fn routes() -> Router<Host> {
    Router::new()
        .route("/answer", reply(answer))
        .route("/mode", reply(set_mode))
        .route("/auto/start", reply(start_auto))
        .route(
            "/auto/pause",
            reply(|admin, _| {
                admin
                    .approvals
                    .pause_auto(true)
                    .map(|_| "Auto-approval is paused.".into())
            }),
        )
        .route(
            "/auto/resume",
            reply(|admin, _| {
                admin
                    .approvals
                    .pause_auto(false)
                    .map(|_| "Auto-approval is on again.".into())
            }),
        )
        .route(
            "/auto/stop",
            reply(|admin, _| {
                admin
                    .approvals
                    .stop_auto()
                    .map(|()| "Auto-approval is off.".into())
            }),
        )
        .route("/revoke", reply(revoke))
        .route("/undo", reply(undo))
}

/// Replies to a form with what `act` gives, or with its error as text.
pub fn reply(act: fn(Admin<'_>, &Fields) -> Result<String>) -> MethodRouter<Host> {
    post(async move |State(host): State<Host>, Form(fields)| {
        match off_thread(&host, move |admin| act(admin, &Fields(fields))).await {
            Ok(done) => (StatusCode::OK, done),
            Err(error) => (status(&error), visible(&error.to_string())),
        }
    })
}

fn status(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::Usage => StatusCode::BAD_REQUEST,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        _ => StatusCode::CONFLICT,
    }
}

/// A form's fields. A group of checkboxes repeats its name.
pub struct Fields(Vec<(String, String)>);

impl Fields {
    fn all<T: FromStr>(&self, name: &str) -> Result<Vec<T>> {
        let values = self
            .0
            .iter()
            .filter(|(field, value)| field == name && !value.is_empty());
        values
            .map(|(_, value)| {
                value
                    .parse()
                    .map_err(|_| usage(format!("`{}` is not a valid {name}", printable(value))))
            })
            .collect()
    }

    pub fn one<T: FromStr>(&self, name: &str) -> Result<T> {
        <[T; 1]>::try_from(self.all(name)?)
            .map(|[value]| value)
            .map_err(|_| usage(format!("give one {name}")))
    }
}

fn answer(admin: Admin<'_>, fields: &Fields) -> Result<String> {
    let answer = match fields.one::<String>("answer")?.as_str() {
        "once" => Answer::Once,
        "remember" => Answer::Remember,
        "deny" => Answer::Deny,
        _ => return Err(usage("the answers are once, remember and deny")),
    };
    commands::answered(admin, &fields.one::<String>("id")?, answer)
}

fn set_mode(admin: Admin<'_>, fields: &Fields) -> Result<String> {
    let mode = fields.one("mode")?;
    admin.settings().set_mode(mode)?;
    Ok(format!(
        "The mode is now {}.",
        if mode == Mode::FullControl {
            "Full Control"
        } else {
            "Safe Edit"
        }
    ))
}

fn start_auto(admin: Admin<'_>, fields: &Fields) -> Result<String> {
    let window = AutoWindow {
        kinds: fields.all("kind")?.into_iter().collect(),
        answers_left: fields.one("count")?,
        credits_per_call: fields.all("credits-per-call")?.pop().unwrap_or(0),
        credits_left: fields.all("credits")?.pop().unwrap_or(0),
        installs: fields.all("install")?,
        ..AutoWindow::default()
    };
    if window.installs.len() != fields.all::<String>("pick")?.len() {
        return Err(usage(
            "an install can be picked only once its question is shown: wait for it, or untick it",
        ));
    }
    let length = fields.one::<humantime::Duration>("length")?;
    admin
        .approvals
        .start_auto(window, length.into(), admin.current()?.policy().mode())?;
    Ok("Auto-approval is on.".into())
}

fn revoke(admin: Admin<'_>, fields: &Fields) -> Result<String> {
    let id: String = fields.one("id")?;
    let answer = admin
        .approvals
        .remembered(None)?
        .into_iter()
        .find(|answer| remembered_id(answer) == id);
    let answer = answer
        .ok_or_else(|| Error::new(ErrorKind::NotFound, "that answer is no longer remembered"))?;
    admin
        .approvals
        .forget(Path::new(&answer.project), &answer.text)?;
    Ok(format!("Revoked: {}", answer.text))
}

fn undo(admin: Admin<'_>, fields: &Fields) -> Result<String> {
    let undone = admin.undo().call(&fields.one::<String>("call")?)?;
    let warnings = undone
        .warnings
        .iter()
        .map(|warning| format!("\nWarning: {warning}"));
    Ok(commands::undo_report(&undone) + &warnings.collect::<String>())
}
