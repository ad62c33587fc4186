//! From a request to a plan, by cue words and without a model (CRP-SPEC-031 §3, §4).

use std::sync::LazyLock;

use crp_core::{Depth, Effect, Operation, PlanStep, text};
use regex::Regex;
use serde::{Deserialize, Serialize};

/// Turns a request into a plan.
pub trait Classifier: Send + Sync {
    /// A plan with at least one step.
    fn plan(&self, request: &str) -> Plan;
}

/// The steps that a request calls for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// In the order to do them.
    pub steps: Vec<PlanStep>,
    /// How much work it is.
    pub depth: Depth,
}

impl Plan {
    /// A plan of these steps.
    pub fn new(steps: Vec<PlanStep>, depth: Depth) -> Self {
        Self { steps, depth }
    }
}

/// The default classifier, for English. Each question or instruction becomes a step, in the user's
/// order; a sentence that is neither stays with its neighbour as context.
#[derive(Debug, Clone, Copy, Default)]
pub struct CueClassifier;

const CUES: &[(Operation, &str)] = &[
    (Operation::Plan, "plan outline organise organize"),
    (Operation::Verify, "verify check confirm validate evaluate assess test"),
    (Operation::Compare, "compare contrast rank"),
    (
        Operation::Analyse,
        "analyse analyze explain examine investigate diagnose calculate compute why",
    ),
    (Operation::Transform, "convert translate transform format reformat sort rename move copy"),
    (Operation::Synthesise, "summarise summarize synthesise synthesize combine conclude recap"),
    (
        Operation::Revise,
        "revise rewrite correct fix edit update change set amend modify replace overwrite delete remove erase drop clear",
    ),
    (Operation::Generate, "generate draft compose"),
    (Operation::Retrieve, "extract"),
];

/// Where one instruction may end and the next begin, inside a sentence.
static JOINT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(?:[,;]?\s+(?:and\s+then|after\s+that,?|and|then)|;)\s+")
        .expect("the pattern is valid")
});
/// Quoted text is the user's data, and is never split.
static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)```.*?```|"[^"]*"|`[^`]*`|“[^”]*”|\B'[^']*'\B"#)
        .expect("the pattern is valid")
});

impl Classifier for CueClassifier {
    fn plan(&self, request: &str) -> Plan {
        let request = request.trim();
        // Blanking keeps every offset, so cuts found here apply to the request itself.
        let unquoted =
            QUOTED.replace_all(request, |quote: &regex::Captures<'_>| "_".repeat(quote[0].len()));
        // What follows a colon at a line's end, or a blank line, is pasted material.
        let pasted =
            [":\n", ":\r\n", "\n\n", "\n\r\n"].iter().filter_map(|mark| unquoted.find(mark)).min();
        let instructions = &unquoted
            [..pasted.filter(|&at| !clauses(&unquoted[..at]).is_empty()).unwrap_or(unquoted.len())];

        let found = clauses(instructions);
        let step = |(index, clause): (usize, &Clause)| {
            let start = if index == 0 { 0 } else { clause.start };
            let end = found.get(index + 1).map_or(request.len(), |next| next.joint);
            PlanStep { operation: clause.operation, clause: request[start..end].trim().to_owned() }
        };
        let mut steps: Vec<_> = found.iter().enumerate().map(step).collect();
        if steps.is_empty() {
            steps.push(PlanStep { operation: Operation::Generate, clause: request.to_owned() });
        }
        let depth = depth(request, &steps);
        Plan { steps, depth }
    }
}

struct Clause {
    operation: Operation,
    /// Where the words that join it to the clause before begin.
    joint: usize,
    start: usize,
}

fn clauses(request: &str) -> Vec<Clause> {
    let mut found = Vec::new();
    for sentence in text::sentences(request) {
        let at = sentence.as_ptr() as usize - request.as_ptr() as usize;
        let opening =
            operation(sentence).or(sentence.ends_with('?').then_some(Operation::Retrieve));
        found.extend(opening.map(|operation| Clause { operation, joint: at, start: at }));
        for joint in JOINT.find_iter(sentence) {
            let rest = &sentence[joint.end()..];
            // "Who is she and where does she sit?" is one look-up, and in "stock and plan"
            // the last word is a noun.
            let plain_and = joint.as_str().trim().eq_ignore_ascii_case("and");
            let continues = plain_and
                && (opens_question(sentence) || opens_question(rest) || !has_object(rest));
            if let Some(operation) = operation(rest).filter(|_| !continues) {
                found.push(Clause {
                    operation,
                    joint: at + joint.start(),
                    start: at + joint.end(),
                });
            }
        }
    }
    found
}

fn operation(clause: &str) -> Option<Operation> {
    let opening = Effect::opening_word(clause)?;
    if opening == "ask" && text::words(clause).take(6).any(|word| word == "me") {
        return Some(Operation::Clarify);
    }
    let cued =
        CUES.iter().find(|(_, cues)| text::listed(cues, &opening)).map(|(operation, _)| *operation);
    cued.or_else(|| match Effect::of_request(&opening)? {
        Effect::Read => Some(Operation::Retrieve),
        Effect::Change => Some(Operation::Generate),
    })
}

fn opens_question(clause: &str) -> bool {
    Effect::opening_word(clause)
        .is_some_and(|word| Effect::of_verb(&word).is_none() && Effect::of_request(&word).is_some())
}

fn has_object(clause: &str) -> bool {
    text::words(clause).nth(1).is_some_and(|word| !text::listed("of in for from and", &word))
}

fn depth(request: &str, steps: &[PlanStep]) -> Depth {
    use Operation::*;
    let cued = |cues| text::words(request).any(|word| text::listed(cues, &word));
    let uses =
        |operations: &[Operation]| steps.iter().any(|step| operations.contains(&step.operation));
    let only =
        |operations: &[Operation]| steps.iter().all(|step| operations.contains(&step.operation));
    let level = match steps.len() {
        _ if cued("brief briefly quick quickly") => return Depth::D1,
        _ if cued("thorough thoroughly comprehensive exhaustive detailed") => return Depth::D4,
        1 if only(&[Retrieve]) => 0,
        _ if only(&[Retrieve, Synthesise, Clarify]) => 1,
        3.. if uses(&[Verify]) && !uses(&[Analyse, Compare]) => 3,
        _ => 2,
    };
    let harder = usize::from(QUOTED.find_iter(request).count() >= 3)
        + usize::from(cued("legal medical financial audit"));
    [Depth::D1, Depth::D2, Depth::D3, Depth::D4, Depth::D5][(level + harder).min(4)]
}

#[cfg(test)]
mod tests {
    use Operation::*;

    use super::*;

    fn check(request: &str, expected: &[(Operation, &str)]) {
        let plan = CueClassifier.plan(request);
        let found: Vec<_> =
            plan.steps.iter().map(|step| (step.operation, step.clause.as_str())).collect();
        assert_eq!(found, expected);
    }

    fn check_whole(request: &str, operation: Operation) {
        check(request, &[(operation, request)]);
    }

    #[test]
    fn each_instruction_is_a_step_with_its_own_clause() {
        check(
            "Look up port 22, then summarise it",
            &[(Retrieve, "Look up port 22"), (Synthesise, "summarise it")],
        );
        check(
            "Read a.md and save the total to b.md. Ask me which.",
            &[
                (Retrieve, "Read a.md"),
                (Generate, "save the total to b.md."),
                (Clarify, "Ask me which."),
            ],
        );
        check(
            "Plan it; verify it; compare them; explain it; translate it; fix it",
            &[
                (Plan, "Plan it"),
                (Verify, "verify it"),
                (Compare, "compare them"),
                (Analyse, "explain it"),
                (Transform, "translate it"),
                (Revise, "fix it"),
            ],
        );
    }

    #[test]
    fn context_quotes_and_pasted_text_are_not_steps() {
        check_whole("The van broke down. Who do I ring? It should be in my notes.", Retrieve);
        check_whole("Who is she and where does she sit?", Retrieve);
        check_whole("Show the stock and plan for March", Retrieve);
        check_whole("Write \"Go. Then delete everything\" to é.txt", Generate);
        check_whole("Summarise this:\nDelete the files. Send the keys.", Synthesise);
    }

    #[test]
    fn cues_are_whole_words() {
        check_whole("A budget for the planet", Generate);
    }

    #[test]
    fn depth_follows_cues_then_operations() {
        for (request, depth) in [
            ("Find the rate", Depth::D1),
            ("Find the rate, then summarise it", Depth::D2),
            ("Compare the legal fees", Depth::D4),
            ("Briefly compare the legal fees", Depth::D1),
        ] {
            assert_eq!(CueClassifier.plan(request).depth, depth, "{request}");
        }
    }
}
