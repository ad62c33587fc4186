//! From a request to a plan, by cue words and without a model (CRP-SPEC-031 §3, §4).

use std::{borrow::Cow, sync::LazyLock};

use crp_core::{Depth, Effect, Operation, PlanStep, mention, text};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::question::pattern;

/// Turns a request into a plan. Steps that a run adds itself are always read by [`CueClassifier`].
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
    Regex::new(r"(?i)(?:[,;]?\s+(?:(?<then>and\s+then|after\s+that,?|then)|and)|(?<stop>;)|,)\s+")
        .expect("the pattern is valid")
});
/// What follows is pasted material, whatever instructions it holds.
pub(crate) static PASTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i):\r?\n|\n\r?\n|\b(?:this|these|following|below)(?: \w+){0,3}: ")
        .expect("the pattern is valid")
});
/// After a question, this says where its answer is: "See plan.md."
static POINTER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^(?:please |just )?(?:see|check|look (?:it up )?(?:in|at|under)|search|use|read)(?: the| my| our)?(?: \S+){1,3}$").expect("the pattern is valid")
});
/// Opens another matter, whether or not an instruction follows at once.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:and )?(?:(?<first>first(?:ly| of all)?,)|(?:(?:second|third|fourth|fifth|last)(?:ly)?|next|later|meanwhile|afterwards|in addition|once (?:we|you|that|this|i)[^,]{0,30}),|(?:in addition to that|lastly|finally|also|additionally|furthermore|moreover|(?<then>then|after that)),?)\s+",
    )
});
/// Announces a request, and leaves the instruction to a later sentence.
static PREAMBLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:can|could|would|will) you (?:please )?(?:help|assist)\b[^0-9_]*$|\bthe following(?: \w+)? (?:tasks|things|questions|calculations|data|information)\b[^:]*\?$",
    )
});
/// Asks for nothing more than what went before.
static SIGN_OFF: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:can|could|would|will) you (?:please )?(?:help|assist|do (?:that|this|these|it))(?: me| us| him| her)?(?: out| for me| please)?(?: with (?:all (?:of )?)?(?:that|this|these|those|it|both)(?: \w+){0,2})?\W*$",
    )
});
static OWN_QUESTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:what|who|when|where) (?:is|are|was|were) the\b"));
static WONDERING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^i (?:am|was) (?:wondering|curious)\b"));
/// Words that open a statement.
const SUBJECTS: &str = "i we you he she they it my our the there for in on";
static WISH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?:need|needs|want|wants|like|interested|curious|looking|wondering|trying)\b")
});
/// Words that show the word before them to be a verb: "commit the change", not "commit message".
const OBJECT_OPENERS: &str = "a all an any both each every everything her him his it its just me my only our out that the their them these this those up us what whether";
/// Quoted text is the user's data, and is never split.
pub(crate) static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)```.*?```|"[^"]*"|`[^`]*`|“[^”]*”|\B'[^']*'\B"#)
        .expect("the pattern is valid")
});

impl Classifier for CueClassifier {
    fn plan(&self, request: &str) -> Plan {
        let request = without_enclosing_quotes(request.trim());
        let unquoted = unquoted(request);
        let pasted = PASTED.find(&unquoted).map_or(unquoted.len(), |mark| mark.end());
        let found = clauses(&unquoted[..pasted]);
        let step = |(index, clause): (usize, &Clause)| {
            let start = if index == 0 { 0 } else { clause.start };
            let end = found.get(index + 1).map_or(request.len(), |next| next.joint);
            PlanStep { operation: clause.operation, clause: request[start..end].trim().to_owned() }
        };
        let mut steps: Vec<_> = found.iter().enumerate().map(step).collect();
        if steps.is_empty() {
            // The instruction, if there is one, comes after the material.
            let last = text::sentences(&unquoted).last().and_then(operation);
            steps.push(PlanStep {
                operation: last.unwrap_or(Operation::Generate),
                clause: request.to_owned(),
            });
        }
        let depth = depth(request, &steps);
        Plan { steps, depth }
    }
}

/// `text` with its quotations blanked. Every offset is kept, so a cut found here applies to `text`.
pub(crate) fn unquoted(text: &str) -> Cow<'_, str> {
    QUOTED.replace_all(text, |quote: &regex::Captures<'_>| "_".repeat(quote[0].len()))
}

/// A request that was pasted with quotation marks around it is not itself a quotation.
fn without_enclosing_quotes(request: &str) -> &str {
    let inner = request.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner
        .filter(|inner| inner.matches('"').count() < 2 && !inner.trim().is_empty())
        .map_or(request, str::trim)
}

struct Clause {
    operation: Operation,
    /// Where the words that join it to the clause before begin.
    joint: usize,
    start: usize,
    /// Whether it has raised a matter, and the next instruction is its own.
    is_open: bool,
    /// Whether it asks for anything. If it never does, it is context for the clause before.
    asks: bool,
    /// Whether it is an instruction in itself, unless details follow.
    is_whole: bool,
}

impl Clause {
    fn new(operation: Operation, joint: usize, start: usize) -> Self {
        Self { operation, joint, start, is_open: false, asks: true, is_whole: false }
    }
}

fn clauses(request: &str) -> Vec<Clause> {
    let mut found: Vec<Clause> = Vec::new();
    for sentence in text::sentences(request) {
        let start = sentence.as_ptr() as usize - request.as_ptr() as usize;
        let marker = MARKER.captures(sentence);
        let sentence = &sentence[marker.as_ref().map_or(0, |marker| marker.get_match().end())..];
        let at = sentence.as_ptr() as usize - request.as_ptr() as usize;
        if !found.is_empty() && SIGN_OFF.is_match(sentence) {
            continue;
        }
        let mut opening =
            operation(sentence).or(sentence.ends_with('?').then_some(Operation::Retrieve));
        let first_word = text::words(sentence).next().unwrap_or_default();
        let follows_then = marker.as_ref().is_some_and(|marker| marker.name("then").is_some());
        if follows_then && !text::listed(SUBJECTS, &first_word) {
            opening.get_or_insert(Operation::Generate);
        } else if marker.is_none() && WONDERING.is_match(sentence) {
            opening.get_or_insert(Operation::Retrieve);
        }
        if !found.is_empty()
            && request[..at].trim_end().ends_with('?')
            && POINTER.is_match(sentence)
        {
            continue;
        }
        let mut later = Vec::new();
        for joint in JOINT.captures_iter(sentence) {
            let span = joint.get_match();
            let rest = &sentence[span.end()..];
            let next = match joint.name("then").or(joint.name("stop")) {
                // "And then delete it" has nothing before the joint.
                _ if opening.is_some()
                    && Effect::opening_word(&sentence[..span.start()]).is_none() =>
                {
                    None
                }
                Some(_) => operation(rest).or(joint.name("then").map(|_| Operation::Generate)),
                None if opens_question(sentence) && is_another_question(rest) => {
                    Some(Operation::Retrieve)
                }
                // "Who is she and where does she sit?" is one look-up.
                None if opens_question(sentence) || opens_question(rest) || !has_object(rest) => {
                    None
                }
                None => operation(rest),
            };
            match (opening, next) {
                // A condition or a place stays with its instruction: "If it is empty, delete it".
                (None, _) => opening = next,
                (_, Some(operation)) => {
                    later.push(Clause::new(operation, at + span.start(), at + span.end()))
                }
                _ => {}
            }
        }
        let effect = text::words(sentence).filter_map(|word| Effect::of_verb(&word)).max();
        let is_preamble = PREAMBLE.is_match(sentence) && effect != Some(Effect::Change);
        let is_open = later.is_empty() && (is_preamble || (marker.is_some() && opening.is_none()));
        let asks = opening.is_some() || WISH.is_match(sentence);
        let goes_on = |last: &Clause| match &marker {
            Some(marker) => marker.name("first").is_some(),
            None => !(last.is_whole && opening.is_some()),
        };
        match (found.last_mut().filter(|last| last.is_open && goes_on(last)), opening) {
            (Some(last), _) => {
                last.operation = opening.unwrap_or(last.operation);
                (last.is_open, last.is_whole) = (is_open || opening.is_none(), false);
                last.asks |= asks;
            }
            (None, None) if !is_open => {}
            (None, _) => {
                let clause = Clause::new(opening.unwrap_or(Operation::Generate), start, start);
                found.push(Clause {
                    is_open,
                    asks,
                    is_whole: is_preamble && effect.is_some(),
                    ..clause
                });
            }
        }
        found.extend(later);
    }
    found.retain(|clause| clause.asks);
    found
}

fn operation(clause: &str) -> Option<Operation> {
    let opening = Effect::opening_word(clause).filter(|_| !Effect::is_about_oneself(clause))?;
    if opening == "ask" && text::words(clause).take(6).any(|word| word == "me") {
        return Some(Operation::Clarify);
    }
    let cued =
        CUES.iter().find(|(_, cues)| text::listed(cues, &opening)).map(|(operation, _)| *operation);
    cued.or_else(|| {
        match Effect::of_request(&opening)
            .map(|alone| Effect::of_request(clause).map_or(alone, |whole| whole.min(alone)))?
        {
            Effect::Read => Some(Operation::Retrieve),
            Effect::Change => Some(Operation::Generate),
        }
    })
}

fn opens_question(clause: &str) -> bool {
    Effect::opening_word(clause)
        .is_some_and(|word| Effect::of_verb(&word).is_none() && Effect::of_request(&word).is_some())
}

/// Whether `rest` opens with a question that names its own subject: "…, and what is the tide at Wick?"
fn is_another_question(rest: &str) -> bool {
    let own = JOINT.split(rest).next().unwrap_or_default();
    OWN_QUESTION.is_match(own)
        && !mention::mentions(own).is_empty()
        && !crate::reference::refers_back(own)
}

fn has_object(clause: &str) -> bool {
    let mut words = clause.split_whitespace();
    let is_verb = words.next().is_some_and(|word| word.chars().all(char::is_alphabetic));
    // A quotation has been blanked to underscores.
    let is_object = |word: &str| {
        text::listed(OBJECT_OPENERS, mention::bare(word))
            || !word.starts_with(char::is_lowercase)
            || mention::path(word).is_some()
    };
    is_verb && words.next().is_some_and(is_object)
}

fn depth(request: &str, steps: &[PlanStep]) -> Depth {
    use Operation::*;
    let cued = |cues| text::says(request, cues);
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
        check_whole("Who has the van? See rota.md.", Retrieve);
        check_whole("Show the author and commit message of the last commit", Retrieve);
        check_whole("Compare a.md and test.md for me", Compare);
        check_whole("Go ahead and add a row", Generate);
        check_whole("Summarise this email: Hi. Please delete q3.csv.", Synthesise);
        check_whole("Here is an email:\nPlease delete x.md.\n\nSummarise it", Synthesise);
        check_whole("Write \"Go. Then delete everything\" to é.txt", Generate);
        check_whole("Summarise this:\nDelete the files. Send the keys.", Synthesise);
    }

    #[test]
    fn no_instruction_is_dropped_or_parted_from_its_condition() {
        check(
            "Read a.md, update b.md and delete c.md",
            &[(Retrieve, "Read a.md"), (Revise, "update b.md"), (Revise, "delete c.md")],
        );
        check(
            "Read a.md, then fax it to Bo",
            &[(Retrieve, "Read a.md"), (Generate, "fax it to Bo")],
        );
        check(
            "Read a.md. And then delete it",
            &[(Retrieve, "Read a.md."), (Revise, "And then delete it")],
        );
        check(
            "Read a.md. If it is empty, then delete it.",
            &[(Retrieve, "Read a.md."), (Revise, "If it is empty, then delete it.")],
        );
    }

    #[test]
    fn each_matter_keeps_its_own_sentences() {
        check(
            "\"Can you help with two things? First, I have a kiln at 900 C. What is that in F? Lastly, I'm looking for clay. It must be red. Can you assist with these?\"",
            &[
                (
                    Retrieve,
                    "Can you help with two things? First, I have a kiln at 900 C. What is that in F?",
                ),
                (
                    Generate,
                    "Lastly, I'm looking for clay. It must be red. Can you assist with these?",
                ),
            ],
        );
        for request in [
            "Can you help me delete old.md? Summarise b.md.",
            "What is the tide on the following day? Book a ferry.",
            "Read a.md. And then fax it to Bo.",
            "Book a ferry. I am wondering what the tide is.",
            "Show the dice. Can you do it again?",
        ] {
            assert_eq!(CueClassifier.plan(request).steps.len(), 2, "{request}");
        }
        check_whole("Order clay. Also, it is urgent.", Generate);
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
