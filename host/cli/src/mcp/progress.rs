//! Passes a call's progress, and its waiting for an answer, on to a client that asked to hear.

use std::sync::Arc;

use portcullis::policy::printable;
use portcullis::{Listener, Notice};
use rmcp::model::{ProgressNotificationParam, ProgressToken};
use rmcp::{Peer, RoleServer};
use tokio::sync::mpsc;

/// A guest that reports faster than the client reads has the surplus dropped.
const BACKLOG: usize = 32;
const MAX_MESSAGE_BYTES: usize = 1000;

struct Step {
    /// `None` while it waits.
    done: Option<f64>,
    total: Option<f64>,
    message: String,
}

pub struct Progress {
    token: ProgressToken,
    steps: mpsc::Receiver<Step>,
    sent: Option<f64>,
}

impl Progress {
    pub fn new(token: ProgressToken) -> (Self, Listener) {
        let (sender, steps) = mpsc::channel(BACKLOG);
        let listener = move |notice: Notice<'_>| {
            let step = match notice {
                Notice::Progress {
                    done,
                    total,
                    message,
                } if done.is_finite() => {
                    let message =
                        printable(&message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)])
                            .into_owned();
                    Step {
                        done: Some(done),
                        total: total.filter(|total| total.is_finite()),
                        message,
                    }
                }
                Notice::Waiting { question, .. } => Step {
                    done: None,
                    total: None,
                    message: format!("Waiting for approval: {}", question.question),
                },
                _ => return,
            };
            drop(sender.try_send(step));
        };
        (
            Self {
                token,
                steps,
                sent: None,
            },
            Arc::new(listener),
        )
    }

    /// Runs `call`, and sends its progress ahead of its result.
    pub async fn report<T>(mut self, peer: &Peer<RoleServer>, call: impl Future<Output = T>) -> T {
        let mut call = std::pin::pin!(call);
        let result = loop {
            tokio::select! {
                biased;
                result = &mut call => break result,
                Some(step) = self.steps.recv() => self.send(peer, step).await,
            }
        };
        while let Ok(step) = self.steps.try_recv() {
            self.send(peer, step).await;
        }
        result
    }

    async fn send(&mut self, peer: &Peer<RoleServer>, step: Step) {
        // MCP wants each number to be larger than the last. Waiting adds little, to leave the guest's own their room.
        let least = self.sent.map_or(0.0, |sent| (sent + 0.001).next_up());
        let progress = step.done.map_or(least, |done| done.max(least));
        self.sent = Some(progress);
        let mut notification =
            ProgressNotificationParam::new(self.token.clone(), progress).with_message(step.message);
        notification.total = step.total;
        // A client that has gone will not get the result either.
        let _ = peer.notify_progress(notification).await;
    }
}
