//! Asking about an install. No mode, rule or flag is consulted here, so none can skip the question.

use portcullis_policy::{Digest, ExtensionName, Rule, printable};

use super::candidate::Candidate;
use super::catalog::Catalog;
use super::wording::already_given;
use super::{Installs, Reviewed, Wanted};
use crate::approvals::Answered;
use crate::install::record::Record;
use crate::{Answer, Error, ErrorKind, Question, Result};

/// Proof that a person said yes to one install, and that this is in the audit. Only [`Installs::consent`] makes one.
pub(in crate::install) struct InstallPermit(());

impl Installs<'_> {
    /// The question that an install of this entry asks. Its file is fetched and verified to write it.
    pub async fn question(&self, entry: &Reviewed) -> Result<Question> {
        Ok(self.question_about(&self.candidate(entry).await?))
    }

    fn question_about(&self, candidate: &Candidate) -> Question {
        let Reviewed {
            name,
            version,
            sha256,
            ..
        } = &candidate.entry;
        let (sentence, detail) = self.wording(candidate);
        let action = format!("install({name}@{version} sha256:{sha256})");
        let mut question = self.install_question(name, *sha256, sentence, detail, action);
        let addon = candidate.entry.addon.as_ref();
        let pick = addon.map_or(*sha256, |setup| setup.digest_with(*sha256));
        // A yes that was given ahead of time covers only the grants that its question showed.
        let grants = candidate.grants.particular();
        question.pick = Some(match grants.as_str() {
            "" => pick,
            grants => Digest::of(format!("{pick} {name} {grants}").as_bytes()),
        });
        let setup = candidate
            .entry
            .api
            .as_ref()
            .map(|setup| format!("{:?}{}", setup.api, setup.wording()));
        question.key = key(
            name,
            *sha256,
            &candidate.plugin.extension.needs,
            &(setup
                .or(addon.map(|_| pick.to_string()))
                .unwrap_or_default()
                + &grants),
        );
        question
    }

    fn install_question(
        &self,
        name: &ExtensionName,
        sha256: Digest,
        sentence: String,
        detail: String,
        action: String,
    ) -> Question {
        let mut question = Question::default();
        question.question = sentence;
        question.detail = Some(detail);
        question.actions = vec![action];
        question.extension = name.to_string();
        question.tool = "install".to_owned();
        question.project = printable(&self.admin.project().to_string_lossy()).into_owned();
        question.install = Some(sha256);
        question
    }

    /// Asks about an add-on's new tool list. Nobody can have seen that ahead of time, so no earlier yes counts.
    pub(super) async fn consent_to_tools(
        &self,
        name: &ExtensionName,
        Record {
            version, sha256, ..
        }: &Record,
        needs: &[Rule],
        tools: Digest,
        changes: String,
    ) -> Result<InstallPermit> {
        let sentence = format!("Approve the changed tools of {name} {version}?");
        let action = format!("install({name}@{version} tools:{tools})");
        let grants = self.grants(name, needs)?;
        let detail = format!("{changes}\n{}", already_given(name, &grants));
        let detail = detail.trim_end().to_owned();
        let mut question = self.install_question(name, *sha256, sentence, detail, action);
        question.key = key(
            name,
            *sha256,
            &[],
            &format!("tools {tools}{}", grants.particular()),
        );
        self.admin
            .consent(question, self.approver, |_| Ok(None))
            .await?;
        Ok(InstallPermit(()))
    }

    /// Says yes to one install of these bytes within the hour. `show` is given each question first.
    pub async fn approve(
        &self,
        sha256: Digest,
        show: impl Fn(&Question) -> Result<()>,
    ) -> Result<()> {
        let approvals = self.admin.approvals;
        if let Some(waiting) = approvals
            .pending()?
            .into_iter()
            .rfind(|question| question.install == Some(sha256))
        {
            show(&waiting)?;
            return approvals.answer(&waiting.id, Answer::Once).map(drop);
        }
        let catalog = self.catalog().await?;
        let entries = catalog.with_digest(sha256);
        if entries.is_empty() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("no reviewed list has an entry with the SHA-256 {sha256}"),
            ));
        }
        let snapshot = self.host().snapshot()?;
        let is_in_use = |name: &ExtensionName| {
            snapshot
                .extension(name)
                .is_ok_and(|in_use| in_use.plugin.digest == sha256)
        };
        let all_in_use = entries.iter().all(|entry| is_in_use(&entry.name));
        let mut keys = Vec::new();
        for entry in entries
            .into_iter()
            .filter(|entry| all_in_use || !is_in_use(&entry.name))
        {
            let wanted = Wanted {
                name: entry.name.clone(),
                version: Some(entry.version.clone()),
            };
            let question = self.question(catalog.find(&wanted)?).await?;
            show(&question)?;
            keys.push(question.key);
        }
        approvals.approve_ahead(&keys)
    }

    pub(super) async fn consent(&self, candidate: &Candidate) -> Result<InstallPermit> {
        let (approvals, sha256) = (self.admin.approvals, candidate.entry.sha256);
        let question = self.question_about(candidate);
        let mut keys = vec![question.key.clone()];
        if candidate.entry.api.is_some() && candidate.grants.particular().is_empty() {
            // Ahead of time there is only the plugin's own entry to say yes to, whose question says what that covers.
            // It cannot show what the settings give a name that is not chosen yet.
            keys.push(key(&Wanted::api_plugin()?.name, sha256, &[], ""));
        }
        let given = |question: &Question| {
            for key in &keys {
                if approvals.take_approval(key)? {
                    return Ok(Some(Answered::Person));
                }
            }
            let drawn =
                approvals.draw_for_install(question.pick.unwrap_or(sha256), &question.key)?;
            Ok(drawn.then_some(Answered::Auto))
        };
        self.admin.consent(question, self.approver, given).await?;
        Ok(InstallPermit(()))
    }
}

impl Catalog {
    /// One entry for each name that these bytes are listed under, and for each way that an add-on is run from them.
    fn with_digest(&self, sha256: Digest) -> Vec<&Reviewed> {
        let mut names = std::collections::HashSet::new();
        self.entries
            .iter()
            .filter(|entry| {
                entry.sha256 == sha256
                    && names.insert((
                        &entry.name,
                        entry.addon.as_ref().map(|setup| setup.digest_with(sha256)),
                    ))
            })
            .collect()
    }
}

/// What an answer is an answer to.
fn key(name: &ExtensionName, sha256: Digest, needs: &[Rule], setup: &str) -> String {
    Digest::of(format!("install {name} {sha256} {needs:?}{setup}").as_bytes()).to_string()
}
