//! The paths that a clause can mean, so that the runtime copies one and the model does not retype it.

use crp_core::{
    mention::{self, MentionKind},
    text,
};

use crate::plan::QUOTED;

/// Later paths in a long clause are ignored.
const MAX_PATHS: usize = 32;

/// The files and folders that a clause names.
pub(crate) struct Paths<'a> {
    files: Vec<(&'a str, Role)>,
    folders: Vec<&'a str>,
}

/// What the word before a file says of it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// "to a.txt"
    Target,
    /// "of a.txt"
    Origin,
    /// "in a.txt"
    Place,
    /// "delete a.txt"
    Object,
}

impl<'a> Paths<'a> {
    /// `listed` are the words of `clause` that a listing has shown to exist.
    pub(crate) fn of(clause: &'a str, listed: impl Iterator<Item = &'a str>) -> Self {
        // A quotation is one word here: a path with spaces, or text that only mentions one.
        let (mut words, mut end) = (Vec::new(), 0);
        for quote in QUOTED.find_iter(clause) {
            words.extend(clause[end..quote.start()].split_whitespace().chain([quote.as_str()]));
            end = quote.end();
        }
        words.extend(clause[end..].split_whitespace());

        let mut paths = Self { files: Vec::new(), folders: Vec::new() };
        let before =
            |at: usize| at.checked_sub(1).map_or(String::new(), |at| words[at].to_lowercase());
        let found =
            words.iter().enumerate().filter_map(|(at, word)| Some((at, mention::path(word)?)));
        let is_path = |(at, path): &(usize, mention::Mention<'_>)| {
            !path.text.contains(' ') || text::listed("file folder", &before(*at))
        };
        for (at, path) in found.filter(is_path).take(MAX_PATHS) {
            let role = match before(at).as_str() {
                "to" | "into" | "as" | "called" | "named" => Role::Target,
                "of" | "from" | "about" | "on" => Role::Origin,
                "in" => Role::Place,
                _ => Role::Object,
            };
            match path.kind {
                MentionKind::File => paths.files.push((path.text, role)),
                _ => paths.folders.push(path.text),
            }
        }
        for item in listed.filter(|item| paths.files.iter().all(|(file, _)| file != item)) {
            paths.folders.extend((!paths.folders.contains(&item)).then_some(item));
        }
        paths
    }

    /// Whether some word of the clause may be a folder that only a listing would reveal.
    pub(super) fn may_be_incomplete(clause: &str) -> bool {
        let paths = Paths::of(clause, std::iter::empty());
        let places = text::says(clause, "folder directory into inside under");
        paths.folders.is_empty()
            && (places || paths.files.iter().all(|(file, _)| !file.contains('/')))
    }

    /// Whether a file is named as the thing to make, and not as the subject of some writing.
    pub(crate) fn names_file_to_make(&self) -> bool {
        self.files.iter().any(|(_, role)| matches!(role, Role::Target | Role::Object))
    }

    /// The pattern for a file that is sought by name or kind: "the lease file", "a file called x".
    pub(super) fn glob(clause: &str) -> Option<String> {
        let words: Vec<_> = clause.split_whitespace().map(mention::bare).collect();
        let is_file = |word: &str| text::listed("file files document documents", word);
        let named = words.windows(2).find_map(|pair| match (pair[0], pair[1]) {
            (before, name) if text::listed("called named", before) => Some(name),
            (kind, file)
                if is_file(file)
                    && !text::is_stop_word(&kind.to_lowercase())
                    && !text::listed(
                        "all many every each new newest latest oldest first last",
                        kind,
                    ) =>
            {
                Some(kind)
            }
            _ => None,
        });
        let bare_file = Paths::of(clause, std::iter::empty()).files.first().map(|(file, _)| *file);
        let topic = words
            .windows(2)
            .position(|pair| is_file(pair[0]) && text::listed("about on for", pair[1]));
        let topic = topic
            .and_then(|at| words[at + 2..].iter().copied().find(|word| !text::is_stop_word(word)));
        let name = bare_file.or(named).or(topic).filter(|name| !name.contains(['/', '*']))?;
        Some(format!("**/*{name}*"))
    }

    pub(crate) fn has_target(&self) -> bool {
        self.files.iter().any(|(_, role)| *role == Role::Target)
    }

    pub(crate) fn targets(&self) -> Vec<String> {
        self.placed(|role| role == Role::Target)
    }

    /// A file that the clause draws on and does not act on, and whether another is its target.
    pub(crate) fn drawn_on(&self) -> Option<(&'a str, bool)> {
        let (file, role) = self.files.iter().find(|(_, role)| *role != Role::Target)?;
        Some((file, self.has_target() && *role != Role::Object))
    }

    pub(crate) fn folders(&self) -> Vec<String> {
        self.folders.iter().map(|&folder| folder.into()).collect()
    }

    /// Everything named.
    pub(crate) fn existing(&self) -> Vec<String> {
        [self.placed(|_| true), self.folders()].concat()
    }

    /// The files that are not a destination.
    pub(super) fn sources(&self) -> Vec<String> {
        self.placed(|role| role != Role::Target)
    }

    /// The files that may be written; none where the right one may not be named, as for a copy.
    pub(crate) fn to_change(&self, clause: &str) -> Vec<String> {
        let is_copy = |word: &str| text::listed("copy backup duplicate new", &word.to_lowercase());
        let targets = self.targets();
        if !targets.is_empty() || clause.split_whitespace().map(mention::bare).any(is_copy) {
            return targets;
        }
        self.placed(|role| role != Role::Origin)
    }

    /// Where a file goes when it is moved or renamed.
    pub(super) fn destination(&self) -> Option<String> {
        match (&self.files[..], &self.folders[..]) {
            ([(file, _)], [folder]) => Some(join(folder, file.rsplit_once('/')?.1)),
            ([(file, _), (name, Role::Target)], []) => Some(match file.rsplit_once('/') {
                Some((folder, _)) if !name.contains('/') => join(folder, name),
                _ => (*name).into(),
            }),
            _ => None,
        }
    }

    /// The files of some roles. A bare name is also tried inside each folder.
    fn placed(&self, wanted: impl Fn(Role) -> bool) -> Vec<String> {
        let places = |&(file, _): &(&str, Role)| {
            let folders = self.folders.iter().filter(|_| !file.contains('/'));
            folders.map(|folder| join(folder, file)).chain([file.into()]).collect::<Vec<_>>()
        };
        self.files.iter().filter(|(_, role)| wanted(*role)).flat_map(places).collect()
    }
}

fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths<'a>(clause: &'a str, listed: &[&'a str]) -> Paths<'a> {
        Paths::of(clause, listed.iter().copied())
    }

    #[test]
    fn a_destination_is_only_worked_out_when_it_is_plain() {
        for (clause, listed, destination) in [
            ("Move new/a.txt into done", &["done/"][..], Some("done/a.txt")),
            ("Rename new/a.txt to b.txt", &[], Some("new/b.txt")),
            ("Rename new/a.txt to old/b.txt", &[], Some("old/b.txt")),
            ("Move a.txt out of new", &["new"], None),
            ("Move new/a.txt and new/b.txt to done", &[], None),
        ] {
            assert_eq!(paths(clause, listed).destination().as_deref(), destination, "{clause}");
        }
    }

    #[test]
    fn a_file_that_is_only_mentioned_is_never_the_one_to_change() {
        for (clause, expected) in [
            ("Overwrite logs/backup.log with nothing", &["logs/backup.log"][..]),
            ("Save the total from a.csv to b.txt", &["b.txt"]),
            ("Delete the file \"old report.txt\"", &["old report.txt"]),
            ("Write a summary of notes/plan.md", &[]),
            ("Write \"see main.py\" to Makefile", &[]),
            ("Back up a.txt in a new file", &[]),
        ] {
            assert_eq!(paths(clause, &[]).to_change(clause), expected, "{clause}");
        }
    }

    #[test]
    fn a_bare_name_may_be_in_a_named_folder() {
        assert_eq!(
            paths("Read a.txt in done", &["done"]).existing(),
            ["done/a.txt", "a.txt", "done"]
        );
    }
}
