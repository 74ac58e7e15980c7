//! What a verdict comes to for an add-on, which cannot be asked about a file and starts programs by itself.

use portcullis_policy::{Access, Action, By, Decision, Explanation, Scope, Verdict};

use crate::confine::Kernel;
use crate::exec::{file_action, git, is_denied_program, program_action};

/// Decides an action as a call of the add-on would meet it.
pub(crate) fn explain(
    scope: &Scope,
    tool: Option<usize>,
    action: &Action,
) -> (Verdict, Explanation) {
    let judge = |action: &Action| {
        let verdict = scope.decide(tool, action);
        let why = scope.explain(tool, action, &verdict);
        (verdict, why)
    };
    let (mut verdict, mut why) = judge(action);
    let can_run = tool.is_none_or(|tool| scope.offers(tool));
    match action {
        Action::Call(_) if verdict.decision == Decision::Allow && !Kernel::detect().confines() => {
            verdict.decision = Decision::Ask;
            why.reason = "held for approval because this system cannot confine an add-on".into();
        }
        Action::Fs(file)
            if file.access > Access::Read
                && verdict.decision != Decision::Deny
                && verdict.by != By::Rule
                && let Some((work_tree, inside)) = git::split(&file.path) =>
        {
            if git::is_data(inside) {
                (verdict, why) = explain(scope, tool, &file_action(work_tree, Access::Write));
                why.reason += ", and a program may change git's data where it may write";
            } else {
                (verdict.decision, verdict.by) = (Decision::Deny, By::Protected);
                why.reason = "denied, as it could make git run something else".into();
            }
        }
        Action::Fs(file) if verdict.decision == Decision::Ask => {
            if file.access == Access::Delete && matches!(verdict.by, By::Mode | By::Protected) {
                (verdict, why) = judge(&file_action(&file.path, Access::Write));
                why.reason += ", and an add-on may delete where it may write";
            }
            if verdict.decision == Decision::Ask {
                verdict.decision = Decision::Deny;
                why.reason = format!(
                    "denied, as an add-on cannot be asked about a file that is {}",
                    why.reason
                );
            }
        }
        Action::Exec(program) if can_run => {
            let names = [&program.program, &program.real].map(|path| path.file_name());
            let mut names = names.into_iter().flatten();
            match names.find(|name| is_denied_program(name, |whole| scope.decide(tool, whole))) {
                Some(name) => (verdict, why) = judge(&program_action(name)),
                None => {
                    verdict = Verdict {
                        decision: Decision::Allow,
                        by: By::Mode,
                        rule: None,
                    };
                    why = Explanation {
                        reason: "allowed inside the add-on's confinement, where only a deny of the whole program stops it".into(),
                        remedy: None,
                    };
                }
            }
        }
        _ => {}
    }
    (verdict, why)
}
