//! The execution modes, as shapes of plan. `reacting` has the one whose frames differ.

use crp_core::{
    Contract, EventData, ExecutionMode, Message, ModelReply, ModelRequest, Operation, PlanStep,
    Role, schema::closed, text,
};
use serde_json::{Value, json};

use super::{
    Advance, Environment, Phase, Run, Step,
    tasks::{Origin, Stage, Task},
    verifying::{Draft, MAX_REVISIONS},
};
use crate::{
    Classifier, CueClassifier, Status,
    demand::{Demand, only_reads},
    frame::prompt,
};

const MAX_PLANNED: usize = 12;
const PLANNING: &str = "Split the user's request into the fewest steps, in order. Each step is one short instruction that \
    keeps the user's own names and numbers. Add nothing that was not asked. Reply only with JSON: {\"steps\": [\"…\"]}";
const REVIEWING: &str = "You check answers. Say whether the answer replies to the request and is borne out by the tool \
    output. Reply only with JSON: {\"correct\": true or false, \"problem\": \"what is wrong, if anything\"}";

/// The one task that stands for the whole request in this mode, if one does. The user's own steps stay
/// the measure of what was asked.
pub(super) fn shape(
    mode: ExecutionMode,
    request: &str,
    asked: &[PlanStep],
) -> Option<(Task, Vec<PlanStep>)> {
    let operation = match mode {
        ExecutionMode::RetrievalThenAnswer => Operation::Retrieve,
        ExecutionMode::SingleShot | ExecutionMode::PlannerActor | ExecutionMode::React => {
            asked.iter().find(|step| Demand(step).wants_change()).or(asked.first())?.operation
        }
        _ => return None,
    };
    let mut whole = Task::new(0, PlanStep { operation, clause: request.into() }, Origin::User);
    (whole.stage, whole.is_joined) = (Stage::Planned, asked.len() > 1);
    Some((whole, asked.to_vec()))
}

impl Run {
    /// A change that the user asked for, if no tool that could make one has run.
    fn change_not_made(&self, env: &Environment<'_>) -> Option<&PlanStep> {
        let has_changed = self
            .tools_run
            .iter()
            .filter_map(|tool| env.desk.tool(tool))
            .any(|tool| !only_reads(tool));
        let tools = || env.desk.ids().filter_map(|id| env.desk.tool(id));
        let needs_one = |step: &&PlanStep| {
            Demand(step).needs_a_tool() || tools().any(|tool| Demand(step).is_work_for(tool))
        };
        self.asked.iter().filter(|_| !has_changed).find(needs_one)
    }

    /// Words must not stand in for a change. Says whether that ended the run.
    pub(super) fn fail_if_unchanged(&mut self, env: &Environment<'_>) -> Advance<bool> {
        let Some(step) = self.change_not_made(env) else { return Ok(false) };
        let message = format!(
            "This was not done in the {} mode: {}",
            self.settings.mode,
            text::one_line(&step.clause, 200)
        );
        self.end(Status::Failed, "no_change", message).map(|()| true)
    }

    /// The question that is put to a planner or a verifier.
    pub(super) fn consult_model(&mut self, env: &Environment<'_>) -> Advance<Option<Step>> {
        let refusal = self.task().progress.refusals.last();
        let refusal = refusal.map(|reason| {
            format!("\nYour last reply could not be used: {}.", text::shorten(reason, 200))
        });
        let request = |allowance: usize| {
            let (system, user, schema) = match &self.phase {
                Phase::Reviewing(draft) => {
                    let findings = self.relevant_findings(&self.request, MAX_PLANNED);
                    let shown = findings.iter().map(|(_, finding)| {
                        finding.show(&self.request, allowance / findings.len())
                    });
                    let answer =
                        text::shorten(draft.written.as_deref().unwrap_or_default(), allowance);
                    let user = format!(
                        "{}\n\nRequest: {}\nAnswer: {answer}",
                        shown.collect::<Vec<_>>().join("\n\n"),
                        self.request
                    );
                    (
                        REVIEWING,
                        user,
                        json!({"correct": {"type": "boolean"}, "problem": {"type": "string"}}),
                    )
                }
                _ => {
                    let steps = json!({"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": MAX_PLANNED});
                    (PLANNING, self.request.clone(), json!({"steps": steps}))
                }
            };
            let user = user.trim_start().to_owned() + refusal.as_deref().unwrap_or_default();
            let messages = vec![Message::new(Role::System, system), Message::new(Role::User, user)];
            let request =
                ModelRequest::new(messages, Contract::Json(closed(schema)), self.reply_tokens);
            let tokens = prompt::tokens(&request, env.count_tokens);
            (tokens <= self.frame_budget).then_some((request, tokens))
        };
        let Some((request, tokens)) = self.allowances().find_map(request) else {
            return self.fail_for_room().map(|()| None);
        };
        self.frame_tokens = tokens;
        Ok(Some(Step::Generate(request)))
    }

    pub(super) fn on_plan(&mut self, reply: &ModelReply) -> Advance {
        let plan: Value = serde_json::from_str(&reply.text).unwrap_or_default();
        let clauses = plan["steps"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let clauses = clauses.filter(|clause| clause.contains(char::is_alphanumeric));
        let steps: Vec<_> = clauses.flat_map(|clause| CueClassifier.plan(clause).steps).collect();
        let changes = |steps: &[PlanStep]| steps.iter().any(|step| Demand(step).wants_change());
        if !(1..=MAX_PLANNED).contains(&steps.len()) {
            return self.refuse_or_fail(format!("it must have 1 to {MAX_PLANNED} steps"));
        } else if changes(&steps) && !changes(&self.asked) {
            return self.refuse_or_fail("it changes something, and I asked for no change".into());
        }
        self.tasks.clear();
        for (index, step) in steps.into_iter().enumerate() {
            self.tasks.push(Task::new(index, step.clone(), Origin::User));
            self.journal.record("", EventData::PlanGrew { step, index })?;
        }
        self.update_goal();
        self.phase = Phase::Preparing;
        Ok(())
    }

    /// Opens a pass in which the model checks `draft`, if the mode has one and it is still due.
    pub(super) fn begin_review(&mut self, draft: &Draft) -> Advance<bool> {
        let is_due = self.settings.mode == ExecutionMode::Verifier
            && !draft.is_cut
            && draft.written.is_some()
            && draft.written != self.reviewed;
        if is_due {
            self.close_pass()?;
            self.journal.operation = Some(Operation::Verify);
            self.journal
                .record("", EventData::OperationPositioned { clause: "Check the answer".into() })?;
            self.progress().refusals.clear();
            self.phase = Phase::Reviewing(draft.clone());
        }
        Ok(is_due)
    }

    pub(super) fn on_review(&mut self, draft: Draft, reply: &ModelReply) -> Advance {
        let review: Value = serde_json::from_str(&reply.text).unwrap_or_default();
        match review["correct"].as_bool() {
            None => self.refuse_or_fail(r#"it needs "correct", as true or false"#.into()),
            Some(true) => {
                self.integrate("verified", false)?;
                self.reviewed.clone_from(&draft.written);
                self.phase = Phase::Verifying(draft);
                Ok(())
            }
            Some(false) if self.totals.revisions < MAX_REVISIONS => {
                let problem = text::one_line(review["problem"].as_str().unwrap_or_default(), 200);
                self.write_again(format!(
                    "a check found it wrong: {}",
                    problem.trim_end_matches('.')
                ))
            }
            Some(false) => self.end(
                Status::Failed,
                "not_verified",
                "No answer passed the model's own check.".into(),
            ),
        }
    }
}
