//! An input that is larger than the window: read in parts, whose notes are then joined, level by level.

use crp_ckf::{Fact, read_text};
use crp_context::{Cue, Dag, IntentError, envelope};
use crp_text as text;

use super::{
    job::{Job, JobError},
    passage::{Material, Passage},
};

/// What a part's label and instruction may cost.
const FRAMING_TOKENS: usize = 96;
/// The most tokens in the notes on one part.
const NOTE_TOKENS: usize = 256;
const INPUT: &str = "input";

/// What the model wrote about some parts, and its node.
struct Note {
    text: String,
    node: usize,
}

struct Layout {
    /// How many notes one window joins, and how long each may be.
    width: usize,
    note_tokens: usize,
    total: usize,
}

impl Job {
    /// The task's input, or the notes on it, as the last window is to have them; and that window's parents.
    pub(super) async fn read_input(&mut self) -> Result<(Vec<Passage>, Vec<usize>), JobError> {
        let task = self.count(&self.intent.description) + FRAMING_TOKENS;
        // Reserve room for the text so far, which a continuation window must also hold.
        let room =
            envelope::room(self.limit, self.system(true).tokens, task, (self.limit / 3).min(600));
        let input = &self.intent.task_input;
        let parts = if input.trim().is_empty() {
            let stored = self.documents_to_read().await?;
            self.parts(stored, room)?
        } else if input.len() <= 8 * room && self.count(input) <= room {
            vec![Fact::new("", "", input.trim())]
        } else {
            self.parts(read_text(INPUT, input), room)?
        };
        if parts.len() <= 1 {
            return Ok((
                parts.into_iter().map(|part| self.part(0, "The text", part)).collect(),
                Vec::new(),
            ));
        }
        let note_tokens = (room / 4).min(self.reserve).clamp(1, NOTE_TOKENS);
        // Leave slack for each note's label, and for a server that counts tokens differently.
        let width = (room / (note_tokens * 3 / 2 + 16)).clamp(2, Dag::MAX_CHILDREN);
        let notes =
            self.spread(&parts, 0, &[], &Layout { width, note_tokens, total: parts.len() }).await?;
        Ok((self.as_passages(&notes, room), notes.iter().map(|note| note.node).collect()))
    }

    /// Merges passages into as few parts of at most `room` tokens as possible.
    fn parts(&self, facts: Vec<Fact>, room: usize) -> Result<Vec<Fact>, IntentError> {
        let (mut parts, mut used, mut before) = (Vec::<Fact>::new(), 0, None);
        for mut fact in facts {
            let words = fact.after(before.replace(fact.clone()).as_ref());
            let tokens = self.count(&words) + 1;
            used += tokens;
            match parts.last_mut() {
                _ if tokens > room => {
                    return Err(IntentError::TooLong {
                        tokens: self.limit - room + tokens,
                        room: self.limit,
                    });
                }
                Some(part) if used <= room => part.text.extend(["\n\n", &words]),
                _ => {
                    (fact.text, fact.findings, used) = (words, Vec::new(), tokens);
                    parts.push(fact);
                }
            }
        }
        Ok(parts)
    }

    fn part(&self, number: usize, label: &str, mut part: Fact) -> Passage {
        if part.source.is_empty() {
            part.source = INPUT.into();
        }
        self.given(format!("part-{number}"), label, &part.text.clone(), Some(part))
    }

    /// Splits the parts among the children of a new node, and returns their notes. `first` is the first part's index.
    async fn spread(
        &mut self,
        parts: &[Fact],
        first: usize,
        parents: &[usize],
        layout: &Layout,
    ) -> Result<Vec<Note>, JobError> {
        let fork = [self.turn.seal(parents, 0, "", None)?];
        // Give each child a power of `width` parts, which minimises the windows needed to merge the notes.
        let mut sizes = std::iter::successors(Some(1), |size| Some(size * layout.width));
        let size = sizes.find(|size| size * layout.width >= parts.len()).unwrap_or(1);
        let mut notes = Vec::new();
        for (group, first) in parts.chunks(size).zip((first..).step_by(size)) {
            let (passages, parents) = match group {
                [part] => (
                    vec![self.part(
                        first + 1,
                        &format!("Part {} of {}", first + 1, layout.total),
                        part.clone(),
                    )],
                    fork.into(),
                ),
                _ => {
                    let below = Box::pin(self.spread(group, first, &fork, layout)).await?;
                    (
                        self.as_passages(&below, layout.width * layout.note_tokens * 3 / 2),
                        Vec::from_iter(below.iter().map(|note| note.node)),
                    )
                }
            };
            let task = format!(
                "That is a part of a long text. My task for the whole is: {}\nIn at most {} words, note what this part says that the task needs.",
                self.intent.description,
                layout.note_tokens / 2
            );
            let (reply, node) = self
                .window(
                    &parents,
                    &Material { passages, ..Material::default() },
                    &task,
                    &Cue::default(),
                    layout.note_tokens,
                )
                .await?;
            notes.push(Note { text: reply.text, node });
        }
        Ok(notes)
    }

    /// A note that is longer than was asked is cut to its share of `room`.
    fn as_passages(&self, notes: &[Note], room: usize) -> Vec<Passage> {
        let passage = |(note, number): (&Note, usize)| {
            let (text, share) = (note.text.trim(), room / notes.len());
            let text = text::shorten(
                text,
                text.chars().count() * share / self.count(text).max(share).max(1),
            );
            self.given(
                format!("notes-{}", note.node),
                &format!("Notes on part {number} of the text"),
                &text,
                None,
            )
        };
        notes.iter().zip(1..).map(passage).collect()
    }
}
